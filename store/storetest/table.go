package storetest

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"slices"
	"testing"

	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

type (
	handle = store.Store[string, Row]
	query  = store.Query[string]
	batch  = store.Batch[string, Row]
	slot   = store.Slot[string, Row]
	record = store.Record[string, Row]
	marks  = map[string]string
)

// many is more records than a store is likely to put in one page or statement.
const many = 2600

// A table is the store under test. Checks write through one handle and read
// through the other, so that a handle's cache cannot pass for saved data.
type table struct {
	testing.TB
	first, second handle
}

func key(id string) string {
	text, _ := json.Marshal(map[string]string{"id": id}) // strings always marshal
	return string(text)
}

// inState returns a record of id, whose version and content follow from n.
func inState(state store.State, id string, n int64) record {
	r := record{Key: key(id), State: state}
	if state != store.Absent {
		r.Version = version.Int(n)
	}
	switch state {
	case store.Live:
		r.Value = Row{ID: id, Name: fmt.Sprint("name ", n), Amount: n}
	case store.Incomplete:
		r.Extra = fmt.Append(nil, "columns ", n)
	}
	return r
}

func live(id string, n int64) record { return inState(store.Live, id, n) }

func withExtra(r record, extra string) record {
	r.Extra = []byte(extra)
	return r
}

// manyRecords returns rows, with a marker now and then.
func manyRecords() []record {
	records := make([]record, many)
	for i := range records {
		state := store.Live
		if i%7 == 0 {
			state = store.Deleted
		}
		records[i] = inState(state, fmt.Sprint("k", i*7919%many), int64(i))
	}
	return records
}

func keysOf(records []record) (keys []string) {
	for _, r := range records {
		keys = append(keys, r.Key)
	}
	return keys
}

func set(s *slot, r record) { s.Record, s.Change = r, store.Changed }

// show returns text that is equal exactly for equal records.
func show(r record) string {
	row, _ := json.Marshal(r.Value) // a Row always marshals
	extra := fmt.Sprintf("%q", r.Extra)
	if len(r.Extra) > 40 {
		extra = fmt.Sprintf("of %d bytes, CRC %08x", len(r.Extra), crc32.ChecksumIEEE(r.Extra))
	}
	return fmt.Sprintf("%s %v at %v, value %s, extra %s", r.Key, r.State, r.Version, row, extra)
}

func (t *table) must(what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

// update runs an Update that must succeed. Like any decide, edit may run twice.
func (t *table) update(s handle, q query, edit func(*batch)) {
	t.Helper()
	t.must("Update", s.Update(t.Context(), q, func(b *batch) error {
		if len(b.Slots) != len(q.Keys) || b.Marks == nil {
			return fmt.Errorf("the batch has %d slots for %d keys, or nil Marks", len(b.Slots), len(q.Keys))
		}
		edit(b)
		return nil
	}))
}

// put saves the marks and the records in one update.
func (t *table) put(m marks, records ...record) {
	t.Helper()
	t.update(t.first, query{Keys: keysOf(records), Marks: slices.Collect(maps.Keys(m))}, func(b *batch) {
		maps.Copy(b.Marks, m)
		for i, r := range records {
			set(b.Slots[i], r)
		}
	})
}

func (t *table) load(keys ...string) (records []record) {
	t.Helper()
	t.update(t.second, query{Keys: keys}, func(b *batch) {
		records = nil
		for _, s := range b.Slots {
			if s.Skipped || s.Change != store.Unchanged {
				t.Errorf("the slot of %s came with Skipped or Change set", s.Key)
			}
			records = append(records, s.Record)
		}
	})
	return records
}

func collect[E any](t *table, what string, seq iter.Seq2[E, error]) (all []E) {
	t.Helper()
	for e, err := range seq {
		t.must(what, err)
		all = append(all, e)
	}
	return all
}

// want checks that Update loads these records, and that Scan yields no others.
func (t *table) want(records ...record) {
	t.Helper()
	for i, got := range t.load(keysOf(records)...) {
		if show(got) != show(records[i]) {
			t.Fatalf("Update loaded\n\t%s\nwant\n\t%s", show(got), show(records[i]))
		}
	}
	t.same("Scan", collect(t, "Scan", t.second.Scan(t.Context())), records)
}

// same checks that got is, in any order, those of want that are not absent.
func (t *table) same(what string, got, want []record) {
	t.Helper()
	due := map[string]string{}
	for _, r := range want {
		if r.State != store.Absent {
			due[r.Key] = show(r)
		}
	}
	for _, r := range got {
		if text, ok := due[r.Key]; !ok {
			t.Fatalf("%s yielded a record twice, or one that should not exist:\n\t%s", what, show(r))
		} else if text != show(r) {
			t.Fatalf("%s yielded\n\t%s\nwant\n\t%s", what, show(r), text)
		}
		delete(due, r.Key)
	}
	for _, text := range due {
		t.Fatalf("%s left out %d records, such as\n\t%s", what, len(due), text)
	}
}

// wantMarks checks that Marks returns exactly want, and that Update loads it.
func (t *table) wantMarks(want marks) {
	t.Helper()
	got, err := t.second.Marks(t.Context())
	t.must("Marks", err)
	if !maps.Equal(got, want) {
		t.Fatalf("Marks returned %.80q, want %.80q", got, want)
	}
	t.update(t.second, query{Marks: slices.Collect(maps.Keys(want))}, func(b *batch) { got = maps.Clone(b.Marks) })
	if !maps.Equal(got, want) {
		t.Fatalf("Update loaded the marks %.80q, want %.80q", got, want)
	}
}
