package storetest

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cdcapply/cdcapply/store"
)

// patience is how long a writer is held in decide for another, whom a store
// that locks will never let in. A slow machine can hide a fault, not invent one.
var patience = 200 * time.Millisecond

func await(c <-chan struct{}) {
	select {
	case <-c:
	case <-time.After(patience):
	}
}

// race runs writers 0 and 1 on a handle each, and holds each in decide until
// both have loaded.
func (t *table) race(q query, edit func(writer int, b *batch)) {
	t.Helper()
	loaded := [2]chan struct{}{make(chan struct{}), make(chan struct{})}
	var errs [2]error
	var writers sync.WaitGroup
	for w, s := range []handle{t.first, t.second} {
		meet := sync.OnceFunc(func() {
			close(loaded[w])
			await(loaded[1-w])
		})
		writers.Go(func() {
			errs[w] = s.Update(t.Context(), q, func(b *batch) error {
				meet()
				edit(w, b)
				return nil
			})
		})
	}
	writers.Wait()
	for _, err := range errs {
		t.must("a racing Update must wait or try again, but returned", err)
	}
}

func increment(s *slot, id string) { set(s, live(id, s.Value.Amount+1)) }

func raceOnKey(state store.State) func(*table) {
	return func(t *table) {
		t.put(nil, inState(state, "a", 0))
		t.race(query{Keys: []string{key("a")}}, func(_ int, b *batch) { increment(b.Slots[0], "a") })
		t.want(live("a", 2))
	}
}

// raceAtSameVersion is what a late patch does, and defeats a store that detects
// conflicts by comparing versions.
func raceAtSameVersion(t *table) {
	want := live("a", 0)
	t.put(nil, want)
	t.race(query{Keys: []string{want.Key}}, func(_ int, b *batch) {
		b.Slots[0].Value.Amount++
		b.Slots[0].Change = store.Changed
	})
	want.Value.Amount = 2
	t.want(want)
}

func raceOnExtra(t *table) {
	t.put(nil, live("a", 1))
	t.race(query{Keys: []string{key("a")}}, func(_ int, b *batch) {
		s := b.Slots[0]
		s.Extra, s.Change = append(slices.Clip(s.Extra), 'x'), store.ExtraChanged
	})
	t.want(withExtra(live("a", 1), "xx"))
}

// raceOnRemoval prunes a marker while a new row replaces it.
func raceOnRemoval(t *table) {
	for pruner := range 2 {
		t.put(nil, inState(store.Deleted, "a", 1))
		t.race(query{Keys: []string{key("a")}}, func(w int, b *batch) {
			if w != pruner {
				set(b.Slots[0], live("a", 2))
			} else if b.Slots[0].State == store.Deleted {
				set(b.Slots[0], record{Key: key("a")})
			}
		})
		t.want(live("a", 2))
	}
}

// raceOnReadKey has each writer read both keys and write its own.
func raceOnReadKey(state store.State) func(*table) {
	return func(t *table) {
		ids := []string{"a", "b"}
		t.put(nil, inState(state, "a", 0), inState(state, "b", 0))
		t.race(query{Keys: []string{key("a"), key("b")}}, func(w int, b *batch) {
			set(b.Slots[w], live(ids[w], b.Slots[1-w].Value.Amount+1))
		})
		if got := t.load(key("a"), key("b")); got[0].Value.Amount+got[1].Value.Amount != 3 {
			t.Fatalf("each writer committed without seeing the other's change to a key that it read")
		}
	}
}

func raceOnMark(before marks) func(*table) {
	return func(t *table) {
		t.put(before)
		t.race(query{Marks: []string{"m"}}, func(_ int, b *batch) { b.Marks["m"] += "+" })
		t.wantMarks(marks{"m": before["m"] + "++"})
	}
}

// raceOnFloor is a truncate: it raises a mark, then scans for older rows. A
// writer that read the old mark must commit before that scan or not at all.
func raceOnFloor(before marks) func(*table) {
	return func(t *table) {
		t.put(before)
		loaded, scanned := make(chan struct{}), make(chan struct{})
		hold := sync.OnceFunc(func() {
			close(loaded)
			await(scanned)
		})
		var writer sync.WaitGroup
		defer writer.Wait()
		var err error
		writer.Go(func() {
			defer hold() // in case decide is never called
			err = t.second.Update(t.Context(), query{Keys: []string{key("a")}, Marks: []string{"floor"}}, func(b *batch) error {
				hold()
				if b.Marks["floor"] != "high" {
					set(b.Slots[0], live("a", 1))
				}
				return nil
			})
		})
		<-loaded
		t.put(marks{"floor": "high"})
		seen := collect(t, "Scan", t.first.Scan(t.Context()))
		close(scanned)
		writer.Wait()
		t.must("Update", err)
		if len(seen) == 0 && t.load(key("a"))[0].State != store.Absent {
			t.Fatalf("a writer that had read the old mark committed after another had changed it and scanned")
		}
	}
}

// manyWriters names the same keys in opposite orders, which deadlocks a store
// that locks them as they come and does not try again.
func manyWriters(t *table) {
	const writers, rounds = 4, 10
	var group sync.WaitGroup
	for w := range writers {
		s, ids := t.first, []string{"a", "b"}
		if w%2 == 1 {
			s, ids = t.second, []string{"b", "a"}
		}
		group.Go(func() {
			for range rounds {
				err := s.Update(t.Context(), query{Keys: []string{key(ids[0]), key(ids[1])}, Marks: []string{fmt.Sprint(w)}}, func(b *batch) error {
					increment(b.Slots[0], ids[0])
					increment(b.Slots[1], ids[1])
					b.Marks[fmt.Sprint(w)] += "+"
					return nil
				})
				if err != nil {
					t.Errorf("Update: %v", err)
				}
			}
		})
	}
	group.Wait()
	t.want(live("a", writers*rounds), live("b", writers*rounds))
}
