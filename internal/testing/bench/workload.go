package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// A row has 8 typed columns, and is about 200 bytes in a table.
type row struct {
	ID      int64   `json:"id"`
	Account int32   `json:"account"`
	Active  bool    `json:"active"`
	Name    string  `json:"name"`
	Note    string  `json:"note"`    // the large column, which a patch leaves out
	Cents   int64   `json:"amount"`  // a decimal of scale 2
	Micros  int64   `json:"updated"` // a timestamp without a zone
	Score   float64 `json:"score"`
}

const timestampLayout = "2006-01-02T15:04:05.999999"

func (r *row) key() string        { return `{"id":` + strconv.FormatInt(r.ID, 10) + "}" }
func (r *row) amount() string     { return fmt.Sprintf("%d.%02d", r.Cents/100, r.Cents%100) }
func (r *row) updated() time.Time { return time.UnixMicro(r.Micros).UTC() }

type op uint8

const (
	insert op = iota
	update
	patch // an update that left Note as it was, and does not carry it
	remove
	read // a row of the first snapshot
)

// A change is one entry of the source's log.
type change struct {
	op  op
	lsn uint64
	row // only the ID, for a remove
}

// A shape says what a workload looks like.
type shape struct {
	name    string
	keys    int
	events  int // in each round
	rounds  int
	batch   int
	hot     bool          // nine updates in ten go to hotKeys keys
	patches bool          // a tenth of the events are patches
	stale   bool          // all events have been applied before
	delay   time.Duration // added to each round trip to the database
}

const usualBatch = 5000

var (
	usual   = shape{name: "usual", keys: 100_000, events: 25_000, rounds: 9, batch: usualBatch}
	hot     = shape{name: "hot-keys", keys: 100_000, events: 15_000, rounds: 5, batch: usualBatch, hot: true}
	small   = shape{name: "batches-of-100", keys: 100_000, events: 5000, rounds: 9, batch: 100}
	patches = shape{name: "patches", keys: 100_000, events: 15_000, rounds: 7, batch: usualBatch, patches: true}
	distant = shape{name: "1ms-away", keys: 100_000, events: 3000, rounds: 7, batch: 100, delay: time.Millisecond}
	stale   = shape{name: "stale", keys: 100_000, events: 15_000, rounds: 7, batch: usualBatch, stale: true}
)

// figure returns the name of a figure that was measured on s.
func (s shape) figure(name string) string {
	if s.name == usual.name {
		return name
	}
	return name + "/" + s.name
}

// goals are by the names of shapes.
type goals map[string]float64

const hotKeys = 100

// A workload is a log: inserts that fill the table, then rounds of changes.
type workload struct {
	shape
	fill    []change
	changes []change
}

// generate makes 25% inserts, 65% updates and 10% deletes, the same each time.
// That mix grows a table, so it starts with 60% of the keys.
func generate(s shape) *workload {
	g := generator{Rand: rand.New(rand.NewPCG(1, 2)), letters: make([]byte, 1<<16)}
	for i := range g.letters {
		g.letters[i] = "abcdefghijklmnopqrstuvwxyz    "[g.IntN(30)]
	}
	// ids[:live] are the keys that have a row.
	ids, live := g.Perm(s.keys), s.keys*6/10
	w := &workload{shape: s, fill: make([]change, 0, live), changes: make([]change, 0, s.events*s.rounds)}
	for _, id := range slices.Sorted(slices.Values(ids[:live])) {
		w.fill = append(w.fill, g.change(insert, id))
	}
	hot := min(hotKeys, live/2) // ids[:hot] are never deleted
	for len(w.changes) < cap(w.changes) {
		var i int
		var op op
		switch dice := g.IntN(100); {
		case dice < 25 && live < s.keys:
			op, i = insert, live+g.IntN(s.keys-live)
			ids[i], ids[live] = ids[live], ids[i]
			i, live = live, live+1
		case dice >= 90 && live > hot:
			op, i, live = remove, hot+g.IntN(live-hot), live-1
			ids[i], ids[live] = ids[live], ids[i]
			i = live
		default:
			op, i = update, g.IntN(live)
			if s.hot && g.IntN(10) > 0 {
				i = g.IntN(hot)
			}
			if s.patches && dice >= 80 {
				op = patch
			}
		}
		w.changes = append(w.changes, g.change(op, ids[i]))
	}
	return w
}

func (w *workload) round(n int) []change { return w.changes[n*w.events:][:w.events] }

type generator struct {
	*rand.Rand
	letters []byte
	lsn     uint64
}

func (g *generator) change(op op, id int) change {
	g.lsn += 256
	c := change{op: op, lsn: 1<<32 + g.lsn, row: row{ID: int64(id)}}
	if op == remove {
		return c
	}
	c.Account, c.Active, c.Name = g.Int32N(1e6), g.IntN(2) == 0, g.text(24)
	c.Cents, c.Micros, c.Score = g.Int64N(1e7), c.time().UnixMicro(), float64(g.IntN(1e6))/1000
	if op != patch {
		c.Note = g.text(136)
	}
	return c
}

func (g *generator) text(n int) string { return string(g.letters[g.IntN(len(g.letters)-n):][:n]) }

// time is when the source made c.
func (c *change) time() time.Time { return time.UnixMicro(1_750_000_000_000_000 + int64(c.lsn)) }

// A table is rows by their ID.
type table map[int64]row

// fold replays logs in order. It is the answer that all contenders are held
// to, and shares no code with any of them.
func fold(logs ...[]change) table {
	t := table{}
	for _, log := range logs {
		for _, c := range log {
			if c.op == patch {
				c.Note = t[c.ID].Note
			}
			if t[c.ID] = c.row; c.op == remove {
				delete(t, c.ID)
			}
		}
	}
	return t
}

// wrong counts the rows that are missing from t, extra or different.
func (t table) wrong(want table) (n int) {
	for id, r := range t {
		if w, ok := want[id]; !ok || r != w {
			n++
		}
	}
	for id := range want {
		if _, ok := t[id]; !ok {
			n++
		}
	}
	return n
}
