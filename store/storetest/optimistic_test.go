package storetest

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
)

type fault int

const (
	sound fault = iota
	savesDespiteError
	hidesError
	marksSavedApart
	ignoresContext
	slotForEachMention
	savesUnchanged
	extraSavesAll
	skipsOnAnyMention
	forgetsMarkers
	neverRemoves
	guardsVersions
	dropsEpoch
	roundsNumbers
	extraAsText
	foldsCase
	trimsKeys
	keepsDeletedMarks
	pagesByPosition
	scanEndsQuietly
	absentKeysUnguarded
	liveKeysUnguarded
	deletedKeysUnguarded
	comparesVersions
	readKeysUnguarded
	absentMarksUnguarded
	presentMarksUnguarded
	readMarksUnguarded
	snapshotIsAScan
	parksNothing
	historyDoubles
)

// An optimistic store decides without a lock, and saves only if what it loaded
// still stands. It has one fault, or none.
type optimistic struct {
	store.Historian[string]
	history handle

	fault   fault
	mu      sync.Mutex
	records map[string]record
	marks   marks
}

func newOptimistic(f fault) *optimistic {
	history := memory.NewWithHistory[string, Row]()
	return &optimistic{Historian: history, history: history, fault: f, records: map[string]record{}, marks: marks{}}
}

func (o *optimistic) index(key string) string {
	switch o.fault {
	case foldsCase:
		return strings.ToLower(key)
	case trimsKeys:
		return strings.TrimRight(key, ` "}`)
	}
	return key
}

func (o *optimistic) Update(ctx context.Context, q query, decide func(*batch) error) error {
	for ctx.Err() == nil || o.fault == ignoresContext {
		loaded, b := o.load(q)
		err := decide(b)
		if err != nil && o.fault == hidesError {
			return errors.New("update failed")
		}
		if err != nil && o.fault != savesDespiteError || o.commit(q, loaded, b) {
			return err
		}
	}
	return ctx.Err()
}

// load returns what is stored, and a copy for decide.
func (o *optimistic) load(q query) (loaded, b *batch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	loaded, b = &batch{Marks: marks{}}, &batch{KeepsHistory: true}
	needed, slots := map[string]bool{}, map[string]*slot{}
	for i, key := range q.Keys {
		if need := q.SkipValue == nil || !q.SkipValue[i]; need || o.fault == skipsOnAnyMention {
			needed[key] = need
		}
	}
	for _, key := range q.Keys {
		r := o.records[o.index(key)]
		loaded.Slots = append(loaded.Slots, &slot{Record: r})
		if slots[key] == nil || o.fault == slotForEachMention {
			s := &slot{Record: r, Skipped: r.State == store.Live && !needed[key]}
			if s.Key = key; s.Skipped {
				s.Value = Row{}
			}
			slots[key] = s
		}
		b.Slots = append(b.Slots, slots[key])
	}
	for _, name := range q.Marks {
		if text, ok := o.marks[name]; ok {
			loaded.Marks[name] = text
		}
	}
	b.Marks = maps.Clone(loaded.Marks)
	return loaded, b
}

func (o *optimistic) conflicts(q query, loaded, b *batch) bool {
	unguarded := map[store.State]fault{store.Absent: absentKeysUnguarded, store.Live: liveKeysUnguarded, store.Deleted: deletedKeysUnguarded}
	for i, key := range q.Keys {
		was, now := loaded.Slots[i].Record, o.records[o.index(key)]
		switch {
		case o.fault != sound && o.fault == unguarded[was.State]:
		case o.fault == readKeysUnguarded && b.Slots[i].Change == store.Unchanged:
		case o.fault == comparesVersions && was.Version == now.Version:
		case show(was) != show(now):
			return true
		}
	}
	for _, name := range q.Marks {
		was, existed := loaded.Marks[name]
		now, exists := o.marks[name]
		switch {
		case o.fault == absentMarksUnguarded && !existed, o.fault == presentMarksUnguarded && existed:
		case o.fault == readMarksUnguarded && b.Marks[name] == was:
		case was != now || existed != exists:
			return true
		}
	}
	return false
}

func (o *optimistic) commit(q query, loaded, b *batch) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.conflicts(q, loaded, b) {
		return false
	}
	for _, s := range b.Slots {
		o.save(s)
	}
	if o.fault == marksSavedApart && b.Marks["m"] != loaded.Marks["m"] {
		o.mu.Unlock()
		time.Sleep(10 * time.Millisecond)
		o.mu.Lock()
	}
	for _, name := range q.Marks {
		was, existed := loaded.Marks[name]
		if text, ok := b.Marks[name]; ok && (!existed || text != was) {
			o.marks[name] = text
		} else if !ok && existed && o.fault != keepsDeletedMarks {
			delete(o.marks, name)
		}
	}
	return o.history.Update(context.Background(), query{Keys: q.Keys}, func(h *batch) error {
		for i, s := range b.Slots {
			*h.Slots[i] = *s // so that it sees erasures
		}
		for i, e := range b.History {
			if o.fault == historyDoubles {
				e.ID[0] += byte(i)
			}
			h.History = append(h.History, e)
		}
		return nil
	}) == nil
}

func (o *optimistic) save(s *slot) {
	r, index := s.Record, o.index(s.Key)
	switch {
	case s.Change == store.Unchanged && o.fault != savesUnchanged,
		o.fault == neverRemoves && r.State == store.Absent,
		o.fault == guardsVersions && r.State == store.Live && r.Version.Less(o.records[index].Version):
		return
	case s.Change == store.ExtraChanged && o.fault != extraSavesAll:
		r = o.records[index]
		r.Extra = s.Extra
	case o.fault == dropsEpoch:
		r.Version = r.Version.WithEpoch(0)
	case o.fault == roundsNumbers:
		r.Value.Amount = int64(float64(r.Value.Amount))
	case o.fault == extraAsText:
		r.Extra = bytes.ToValidUTF8(r.Extra, []byte("?"))
	}
	o.records[index] = r
	if r.State == store.Absent || r.State == store.Deleted && o.fault == forgetsMarkers {
		delete(o.records, index)
	}
}

func (o *optimistic) frozen() (marks, []record) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.marks), slices.SortedFunc(maps.Values(o.records), func(a, b record) int { return strings.Compare(a.Key, b.Key) })
}

func (o *optimistic) Scan(ctx context.Context) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		_, records := o.frozen()
		for i := 0; i < len(records); i++ {
			err := ctx.Err()
			if err != nil && o.fault == scanEndsQuietly || !yield(records[i], err) || err != nil {
				return
			}
			if i%1000 == 999 && o.fault == pagesByPosition {
				_, records = o.frozen()
			}
		}
	}
}

func (o *optimistic) Marks(ctx context.Context) (marks, error) {
	m, _ := o.frozen()
	return m, ctx.Err()
}

func (o *optimistic) Snapshot(ctx context.Context, read func(marks, iter.Seq2[record, error]) error) error {
	m, records := o.frozen()
	if o.fault == snapshotIsAScan {
		return read(m, o.Scan(ctx))
	}
	return read(m, func(yield func(record, error) bool) {
		for _, r := range records {
			if !yield(r, nil) {
				return
			}
		}
	})
}

func (o *optimistic) RetryParked(context.Context) error { return nil }

func (o *optimistic) Parked(ctx context.Context) iter.Seq2[store.Parked[string], error] {
	return func(yield func(store.Parked[string], error) bool) {
		for r, err := range o.Scan(ctx) {
			if r.State == store.Incomplete && o.fault != parksNothing &&
				!yield(store.Parked[string]{Key: r.Key, Reason: "incomplete", Since: time.Now()}, err) {
				return
			}
		}
	}
}
