package storetest

import (
	"errors"
	"iter"
	"maps"
	"sync"
	"time"

	"github.com/cdcapply/cdcapply/store"
)

// ability returns s as an I, or skips the test.
func ability[I any](t *table, s handle) I {
	t.Helper()
	able, ok := s.(I)
	if !ok {
		t.Skipf("%T does not implement this optional interface", s)
	}
	return able
}

func (t *table) skipIfUnsupported(err error) {
	t.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skipf("switched off: %v", err)
	}
}

func (t *table) snapshot(read func(marks, iter.Seq2[record, error]) error) error {
	t.Helper()
	err := ability[store.Snapshotter[string, Row]](t, t.second).Snapshot(t.Context(), read)
	t.skipIfUnsupported(err)
	return err
}

func snapshotMoment(t *table) {
	records, before := manyRecords(), marks{"m": "before"}
	t.put(before, records...)
	var writer sync.WaitGroup
	defer writer.Wait()
	t.must("Snapshot", t.snapshot(func(m marks, seq iter.Seq2[record, error]) error {
		// The store may make this writer wait until the snapshot ends.
		written := make(chan struct{})
		writer.Go(func() {
			defer close(written)
			err := t.first.Update(t.Context(), query{Keys: []string{key("k1"), key("k999"), key("new")}, Marks: []string{"m"}}, func(b *batch) error {
				set(b.Slots[0], live("k1", many))
				set(b.Slots[1], record{Key: key("k999")})
				set(b.Slots[2], live("new", 1))
				b.Marks["m"] = "after"
				return nil
			})
			if err != nil {
				t.Errorf("Update during a snapshot: %v", err)
			}
		})
		await(written)
		t.same("the snapshot", collect(t, "the snapshot", seq), records)
		if !maps.Equal(m, before) {
			t.Errorf("the snapshot has the marks %q, want %q", m, before)
		}
		return nil
	}))
}

func snapshotError(t *table) {
	if err := t.snapshot(func(marks, iter.Seq2[record, error]) error { return errRefused }); !errors.Is(err, errRefused) {
		t.Fatalf("Snapshot returned %v, which does not wrap read's error", err)
	}
}

// parkedKeys cannot cover rows that a table refuses, since this one takes all.
func parkedKeys(t *table) {
	parker := ability[store.Parker[string]](t, t.second)
	t.skipIfUnsupported(parker.RetryParked(t.Context()))
	records := []record{live("a", 1), inState(store.Incomplete, "b", 1), inState(store.Deleted, "c", 1)}
	for _, end := range []store.State{store.Live, store.Deleted, store.Erased, store.Absent} {
		t.put(nil, records...)
		t.must("RetryParked", parker.RetryParked(t.Context()))
		t.want(records...)
		got := collect(t, "Parked", parker.Parked(t.Context()))
		if len(got) != 1 || got[0].Key != key("b") || got[0].Reason == "" || time.Since(got[0].Since).Abs() > 10*time.Minute {
			t.Fatalf("Parked yielded %+v, want the incomplete key with a reason and the present time", got)
		}
		t.put(nil, inState(end, "b", 2))
		if got := collect(t, "Parked", parker.Parked(t.Context())); len(got) != 0 {
			t.Fatalf("Parked still yields a key that is now %v", end)
		}
	}
}
