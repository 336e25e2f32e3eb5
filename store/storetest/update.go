package storetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

var (
	states = []store.State{store.Absent, store.Live, store.Deleted, store.Incomplete, store.Erased}

	errRefused = errors.New("refused by the test")
)

func absentKey(t *table) {
	t.want(record{Key: key("a")})
	t.wantMarks(nil)
}

func emptyQuery(t *table) {
	called := false
	t.update(t.first, query{}, func(*batch) { called = true })
	if !called {
		t.Fatalf("decide was not called")
	}
}

// everyState also covers removal, and a version that goes down: a store must
// not guard what it is told to save.
func everyState(t *table) {
	var before, after []record
	for _, from := range states {
		for _, to := range states {
			for _, n := range []int64{4, 5, 6} {
				id := fmt.Sprint(from, " to ", to, n)
				before, after = append(before, inState(from, id, 5)), append(after, inState(to, id, n))
			}
		}
	}
	for _, records := range [][]record{before, after, before} {
		t.put(nil, records...)
		t.want(records...)
	}
}

func exactVersions(t *table) {
	own, err := version.NewScheme("own")
	t.must("NewScheme", err)
	var records []record
	for i, v := range []version.Version{
		version.Int(0), version.Int(math.MinInt64), version.Int(math.MaxInt64), version.Kafka(0, 0),
		version.Start(3), version.Postgres(1<<40, version.Snapshot, 1<<41).WithTie(7).WithEpoch(2),
		own.New(math.MaxUint64, math.MaxUint64, math.MaxUint64).WithTie(math.MaxUint64).WithEpoch(math.MaxUint32),
	} {
		for _, state := range []store.State{store.Live, store.Deleted} {
			r := inState(state, fmt.Sprint(state, i), 1)
			r.Version = v
			records = append(records, r)
		}
	}
	t.put(nil, records...)
	t.want(records...)
}

func exactValues(t *table) {
	for _, row := range []Row{
		{Name: `'); DROP TABLE "t"; -- \ ? $1 %`, Amount: math.MaxInt64, Note: new("é 日本 🙂\n\t<&> ")},
		{Name: "NULL", Amount: math.MinInt64, Note: new("")},
		{Amount: 1<<53 + 1, Note: new("null")},
		{},
	} {
		r := live("a", 1)
		row.ID = r.Value.ID
		r.Value = row
		t.put(nil, r)
		t.want(r)
	}
}

func opaqueExtra(t *table) {
	large := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large) // never fails
	for _, extra := range []string{"\x00\xff\xfe'\\x00 \x00", string(large), "\x00", ""} {
		var records []record
		for _, state := range states[1:] {
			records = append(records, withExtra(inState(state, state.String(), 1), extra))
		}
		t.put(nil, records...)
		t.want(records...)
	}
}

// Text that a database's default collation, or careless quoting, confuses.
var similar = []string{"a", "A", "a ", "a  ", " a", "á", "a\u0301", "", " ", "1", "01", "1.0", "ss", "ß", "🙂", "🙃", "%", "_", "'", `"`, `\`}

func similarKeys(t *table) {
	var records []record
	for i, id := range similar {
		records = append(records, live(id, int64(i)))
		t.put(nil, records[i])
	}
	t.want(records...)
	records[0], records[7] = inState(store.Deleted, similar[0], 99), inState(store.Absent, similar[7], 0)
	t.put(nil, records[0], records[7])
	t.want(records...)
}

func sharedSlots(t *table) {
	t.put(nil, live("b", 1))
	t.update(t.first, query{Keys: []string{key("b"), key("a"), key("b"), key("a")}}, func(b *batch) {
		if s := b.Slots; s[0] != s[2] || s[1] != s[3] || s[0].Key != key("b") || s[1].Key != key("a") {
			t.Errorf("the keys b, a, b, a did not get two slots in that order")
		}
		set(b.Slots[2], live("b", 2))
		set(b.Slots[3], live("a", 3))
	})
	t.want(live("b", 2), live("a", 3))
}

func unchanged(t *table) {
	t.put(nil, live("a", 1))
	t.update(t.first, query{Keys: []string{key("a"), key("b"), key("c")}}, func(b *batch) {
		b.Slots[0].Record = withExtra(live("a", 2), "x")
		b.Slots[1].Record = live("b", 2)
		set(b.Slots[2], live("c", 2))
	})
	t.want(live("a", 1), record{Key: key("b")}, live("c", 2))
}

func extraChanged(t *table) {
	var records []record
	for _, state := range states[1:] {
		records = append(records, inState(state, state.String(), 1))
	}
	t.put(nil, records...)
	for i, extra := range []string{"loaded", "skipped", ""} {
		q := query{Keys: keysOf(records), SkipValue: slices.Repeat([]bool{i > 0}, len(records))}
		t.update(t.first, q, func(b *batch) {
			for j, s := range b.Slots {
				records[j] = withExtra(records[j], extra)
				s.Extra, s.Change = records[j].Extra, store.ExtraChanged
			}
		})
		t.want(records...)
	}
}

func skipValue(t *table) {
	a, b, c, d := withExtra(live("a", 1), "x"), live("b", 2), live("c", 3), live("d", 4)
	t.put(nil, a, b, c, d)
	asked := []record{a, d, b, b, c, c}
	q := query{Keys: keysOf(asked), SkipValue: []bool{true, true, true, false, false, true}}
	t.update(t.first, q, func(loaded *batch) {
		for i, s := range loaded.Slots {
			got := s.Record
			if s.Skipped && i < 2 {
				got.Value = asked[i].Value
			}
			if show(got) != show(asked[i]) || s.Skipped && i >= 2 {
				t.Errorf("slot %d (Skipped: %t) is\n\t%s\nwant\n\t%s", i, s.Skipped, show(got), show(asked[i]))
			}
		}
		set(loaded.Slots[1], live("d", 5))
	})
	t.want(a, b, c, live("d", 5))
}

func largeBatch(t *table) {
	records := manyRecords()
	t.put(nil, records...)
	t.want(records...)
}

// overwrite runs an update that changes, adds and removes records and marks,
// and then ends as end says. It checks that all or nothing was saved, as the
// error tells, and returns that error.
func overwrite(ctx context.Context, t *table, end func() error) error {
	t.Helper()
	before := []record{live("a", 1), {Key: key("b")}, live("c", 1)}
	after := []record{live("a", 2), live("b", 2), {Key: key("c")}}
	wantMarks := marks{"changed": "1", "removed": "1"}
	t.put(wantMarks, before...)
	err := t.first.Update(ctx, query{Keys: keysOf(after), Marks: []string{"changed", "added", "removed"}}, func(b *batch) error {
		for i, r := range after {
			set(b.Slots[i], r)
		}
		b.Marks["changed"], b.Marks["added"] = "2", "2"
		delete(b.Marks, "removed")
		return end()
	})
	if err == nil {
		before, wantMarks = after, marks{"changed": "2", "added": "2"}
	}
	t.want(before...)
	t.wantMarks(wantMarks)
	return err
}

func failedDecide(t *table) {
	if err := overwrite(t.Context(), t, func() error { return errRefused }); !errors.Is(err, errRefused) {
		t.Fatalf("Update returned %v, which does not wrap decide's error", err)
	}
}

func cancelledUpdate(t *table) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := overwrite(ctx, t, func() error { return nil }); !errors.Is(err, context.Canceled) {
		t.Fatalf("with a cancelled context Update returned %v", err)
	}
	// Cancelled this late, it may still succeed.
	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	_ = overwrite(ctx, t, func() error { cancel(); return nil })
}

// whileWriting calls read again and again while another writer moves the keys a
// and b and the mark m together, and fails if read finds them apart.
func whileWriting(t *table, read func() (a, b int64, m string)) {
	t.Helper()
	const rounds = 30
	q := query{Keys: []string{key("a"), key("b")}, Marks: []string{"m"}}
	t.put(marks{"m": "0"}, live("a", 0), live("b", 0))
	var writer sync.WaitGroup
	defer writer.Wait()
	done := make(chan error, 1)
	writer.Go(func() {
		var err error
		for n := int64(1); n <= rounds && err == nil; n++ {
			err = t.first.Update(t.Context(), q, func(b *batch) error {
				set(b.Slots[0], live("a", n))
				set(b.Slots[1], live("b", n))
				b.Marks["m"] = fmt.Sprint(n)
				return nil
			})
		}
		done <- err
	})
	for {
		if a, b, m := read(); a != b || m != fmt.Sprint(a) {
			t.Fatalf("read parts of different updates: the keys are at %d and %d, and the mark is at %s", a, b, m)
		}
		select {
		case err := <-done:
			t.must("Update", err)
			return
		default:
		}
	}
}

// atomicForReaders judges only the last call of decide: earlier ones may see a
// batch that the store goes on to reject.
func atomicForReaders(t *table) {
	whileWriting(t, func() (a, b int64, m string) {
		t.update(t.second, query{Keys: []string{key("a"), key("b")}, Marks: []string{"m"}}, func(loaded *batch) {
			a, b, m = loaded.Slots[0].Value.Amount, loaded.Slots[1].Value.Amount, loaded.Marks["m"]
		})
		return a, b, m
	})
}
