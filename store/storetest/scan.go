package storetest

import (
	"context"
	"errors"
	"fmt"

	"github.com/cdcapply/cdcapply/store"
)

// scanBreak leaves often enough to exhaust a pool whose connections leak.
func scanBreak(t *table) {
	t.put(nil, live("a", 1), live("b", 1))
	for range 20 {
		calls := 0
		t.first.Scan(t.Context())(func(_ record, err error) bool {
			t.must("Scan", err)
			calls++
			return false
		})
		if calls != 1 {
			t.Fatalf("Scan called yield %d times, though the first call said to stop", calls)
		}
	}
	t.put(nil, live("a", 2))
	t.want(live("a", 2), live("b", 1))
}

// scanWhileUpdating removes, rewrites and adds records under a scan, which
// upsets paging by position or by version.
func scanWhileUpdating(t *table) {
	records := manyRecords()
	t.put(nil, records...)
	ids := map[string]string{}
	for i := range many {
		id := fmt.Sprint("k", i)
		ids[key(id)] = id
	}
	var seen []record
	for r, err := range t.first.Scan(t.Context()) {
		t.must("Scan", err)
		if _, old := ids[r.Key]; !old {
			continue
		}
		seen = append(seen, r)
		if n := len(seen); n > many {
			break
		} else if n%200 == 2 {
			t.put(nil, inState(store.Absent, ids[seen[n-2].Key], 0), live(ids[r.Key], many+int64(n)), live(fmt.Sprint("new", n), 1))
		}
	}
	t.same("Scan", seen, records)
}

func cancelledScan(t *table) {
	t.put(nil, manyRecords()...)
	for _, cancelAt := range []int{0, 1} {
		ctx, cancel := context.WithCancel(t.Context())
		if cancelAt == 0 {
			cancel()
		}
		var failure error
		n := 0
		for _, err := range t.second.Scan(ctx) {
			cancel()
			if failure != nil {
				t.Fatalf("Scan went on after an error")
			}
			failure = err
			n++
		}
		cancel()
		// A scan that is under way may finish, but not end early in silence.
		if finished := cancelAt > 0 && failure == nil && n == many; !finished && !errors.Is(failure, context.Canceled) {
			t.Fatalf("cancelled after %d records, Scan ended after %d of %d with the error %v", cancelAt, n, many, failure)
		}
		if _, err := t.second.Marks(ctx); !errors.Is(err, context.Canceled) {
			t.Fatalf("with a cancelled context Marks returned the error %v", err)
		}
	}
}
