package maintain_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

const topic = "items"

type item struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	Body string `json:"body"` // large, so a change that keeps it leaves it out
}

func key(id int) string { return fmt.Sprintf(`{"id":%d}`, id) }

func (i item) row() cdc.Row {
	return cdc.Row{"id": fmt.Append(nil, i.ID), "name": fmt.Appendf(nil, "%q", i.Name), "body": fmt.Appendf(nil, "%q", i.Body)}
}

// A wire is a message's value.
type wire struct {
	Op             cdc.Op
	Item           item
	NoBody         bool
	Snapshot       bool
	Pos            uint64
	Second         int64
	NewKey, OldKey string
}

type decoder struct{}

func (decoder) Decode(_ context.Context, dst []cdc.Change[item], m cdc.Message) ([]cdc.Change[item], error) {
	var w wire
	if err := json.Unmarshal(m.Value, &w); err != nil {
		return nil, err
	}
	c := cdc.Change[item]{Snapshot: w.Snapshot, NewKey: w.NewKey, OldKey: w.OldKey, KeyChange: fmt.Sprint(w.Pos)}
	c.Op, c.Key, c.Data, c.Exhaustive = w.Op, string(m.Key), w.Item, w.Op == cdc.Patch
	phase := version.Streamed
	if w.Snapshot {
		phase = version.Snapshot
	}
	c.Version = version.Binlog(1, w.Pos, phase).WithTie(uint64(m.Offset))
	if w.Second != 0 {
		c.Time = time.Unix(w.Second, 0)
	}
	if w.NoBody {
		c.Unavailable, c.Data.Body = []string{"body"}, ""
	}
	return append(dst, c), nil
}

// A world is a source table and the topic of its changes. Each change takes one
// position and one second. It is a maintain.Reader of the source.
type world struct {
	rows     map[int]item
	log      [][]cdc.Message // by partition
	sent     []cdc.Message   // all, in the source's order
	pos      uint64
	second   int64
	losing   bool // changes do not reach the topic
	timeless bool // messages carry no source time
}

func newWorld(partitions int) *world {
	return &world{rows: map[int]item{}, log: make([][]cdc.Message, partitions), pos: 1000, second: 1_700_000_000}
}

func (w *world) tick() { w.pos, w.second = w.pos+1, w.second+1 }

// at returns the position of the latest change.
func (w *world) at() version.Version { return version.Binlog(1, w.pos, version.Streamed) }

func (w *world) send(c wire) {
	if c.Pos = w.pos; !w.timeless {
		c.Second = w.second
	}
	value, _ := json.Marshal(c)
	if !w.losing {
		w.append(cdc.Message{Topic: topic, Partition: int32(c.Item.ID % len(w.log)), Key: []byte(key(c.Item.ID)), Value: value})
	}
}

func (w *world) append(m cdc.Message) {
	m.Offset = int64(len(w.log[m.Partition]))
	w.log[m.Partition], w.sent = append(w.log[m.Partition], m), append(w.sent, m)
}

// resend sends the last n messages again, as a connector does after a crash.
func (w *world) resend(n int) {
	for _, m := range slices.Clone(w.sent[len(w.sent)-n:]) {
		w.append(m)
	}
}

func (w *world) put(ids ...int) {
	for _, id := range ids {
		w.tick()
		w.rows[id] = item{id, fmt.Sprint("name-", w.second), fmt.Sprint("body-", w.second)}
		w.send(wire{Op: cdc.Upsert, Item: w.rows[id]})
	}
}

func (w *world) rename(id int) {
	w.tick()
	w.rows[id] = item{id, fmt.Sprint("name-", w.second), w.rows[id].Body}
	w.send(wire{Op: cdc.Patch, Item: w.rows[id], NoBody: true})
}

func (w *world) remove(ids ...int) {
	for _, id := range ids {
		w.tick()
		delete(w.rows, id)
		w.send(wire{Op: cdc.Delete, Item: item{ID: id}})
	}
}

func (w *world) move(from, to int) {
	w.tick()
	w.rows[to] = item{to, w.rows[from].Name, w.rows[from].Body}
	delete(w.rows, from)
	w.send(wire{Op: cdc.Delete, Item: item{ID: from}, NewKey: key(to)})
	w.send(wire{Op: cdc.Upsert, Item: w.rows[to], NoBody: true, OldKey: key(from)})
}

func (w *world) truncate() {
	w.tick()
	clear(w.rows)
	w.send(wire{Op: cdc.Truncate})
}

func (w *world) snapshot() {
	w.tick()
	for _, id := range slices.Sorted(maps.Keys(w.rows)) {
		w.send(wire{Op: cdc.Upsert, Item: w.rows[id], Snapshot: true})
	}
}

// change makes one random change to one of a few keys.
func (w *world) change(t *rapid.T) {
	id := rapid.IntRange(0, 7).Draw(t, "id")
	_, exists := w.rows[id]
	switch kind := rapid.IntRange(0, 4).Draw(t, "kind"); {
	case !exists || kind == 0:
		w.put(id)
	case kind <= 2:
		w.remove(id)
	default:
		w.rename(id)
	}
}

func (w *world) changes(t *rapid.T, most int) {
	for range rapid.IntRange(most/3, most).Draw(t, "changes") {
		w.change(t)
	}
}

func (w *world) offsets() (ends []maintain.Offset) {
	for p, messages := range w.log {
		ends = append(ends, maintain.Offset{Topic: topic, Partition: int32(p), Next: int64(len(messages))})
	}
	return ends
}

func (w *world) ends(context.Context) ([]maintain.Offset, error) { return w.offsets(), nil }

// items yields the rows as they are now.
func (w *world) items() iter.Seq2[store.Record[string, item], error] {
	rows := maps.Clone(w.rows)
	return func(yield func(store.Record[string, item], error) bool) {
		for _, id := range slices.Sorted(maps.Keys(rows)) {
			if !yield(store.Record[string, item]{Key: key(id), Value: rows[id]}, nil) {
				return
			}
		}
	}
}

func (w *world) Rows(context.Context) iter.Seq2[store.Record[string, cdc.Row], error] {
	return func(yield func(store.Record[string, cdc.Row], error) bool) {
		for r, err := range w.items() {
			if !yield(store.Record[string, cdc.Row]{Key: r.Key, Value: r.Value.row()}, err) {
				return
			}
		}
	}
}

func (w *world) Lookup(_ context.Context, keys []string) (map[string]cdc.Row, error) {
	rows := map[string]cdc.Row{}
	for id, i := range w.rows {
		if slices.Contains(keys, key(id)) {
			rows[key(id)] = i.row()
		}
	}
	return rows, nil
}
