package stream_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/inside"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

func sqlTable(t *testing.T, db *testdb.DB, c sqlstore.Config[string, map[string]int]) rowStore {
	c.Layout = sqlstore.JSON
	s, err := sqlstore.New(db.DB, c)
	if err == nil {
		err = s.Setup(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBatchesShareACommit(t *testing.T) {
	db := testdb.SQLite(t)
	a, b := sqlTable(t, db, sqlstore.Config[string, map[string]int]{Table: "a"}), sqlTable(t, db, sqlstore.Config[string, map[string]int]{Table: "b"})
	first, second := newStream(t, config{Store: a}), newStream(t, config{Store: b})
	batches := []*stream.Batch{
		first.Decode(t.Context(), inLog(write("A", 1), truncate(2), write("B", 3))...),
		second.Decode(t.Context(), inLog(write("C", 4))...),
	}
	applyAll := func(end error) error {
		return inside.Of[stream.Result](first).Transact(t.Context(), store.TransactOptions{}, func(ctx context.Context) error {
			for _, batch := range batches {
				if _, err := batch.Apply(ctx); err != nil {
					return err
				}
			}
			return end
		})
	}
	err := applyAll(errDown)
	if rows, _ := read(t.Context(), a); !errors.Is(err, errDown) || len(rows)+len(first.Counts()) > 0 {
		t.Fatalf("a failed transaction left %v, counted as %v (%v)", rows, first.Counts(), err)
	}
	if err := applyAll(nil); err != nil {
		t.Fatal(err)
	}
	wantState(t, a, 3, table{"B": write("B", 3).Row})
	wantState(t, b, 1, table{"C": write("C", 4).Row})
	if diff := cmp.Diff(cdc.Counts{cdc.Applied: 2, cdc.Truncated: 1}, first.Counts()); diff != "" {
		t.Error(diff)
	}
}

func TestSliceAndJoin(t *testing.T) {
	s := memory.New[string, map[string]int]()
	batch := inside.Of[stream.Result](newStream(t, config{Store: s})).Decode(t.Context(), inLog(write("A", 1), write("B", 2), write("C", 3))...)
	joined := batch.Slice(0, 1).Join(batch.Slice(1, 2))
	if got := slices.Collect(joined.Changes(1)); len(got) != 1 || got[0].Key != "B" {
		t.Errorf("the second message holds %v", got)
	}
	if _, err := joined.Apply(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantState(t, s, 2, table{"A": write("A", 1).Row, "B": write("B", 2).Row})
}

type unreachable struct{ error }

func (unreachable) Temporary() bool { return true }

// flaky fails until it has been called often enough.
type flaky struct{ failures int }

func (f *flaky) Decode(ctx context.Context, dst []cdc.Change[map[string]int], m cdc.Message) ([]cdc.Change[map[string]int], error) {
	if f.failures--; f.failures >= 0 {
		return dst, unreachable{errDown}
	}
	return decoder{}.Decode(ctx, dst, m)
}

func TestADecoderThatIsDownIsAskedAgain(t *testing.T) {
	s, l := memory.New[string, map[string]int](), &letters{}
	st, err := stream.New(config{Store: s, Decoder: &flaky{failures: 2}, DeadLetters: l})
	if err != nil {
		t.Fatal(err)
	}
	batch := st.Decode(t.Context(), inLog(write("A", 1), write("B", 2))...)
	if _, err := batch.Apply(t.Context()); !errors.As(err, new(unreachable)) {
		t.Fatalf("while it is down: %v", err)
	}
	if _, err := batch.Apply(t.Context()); err != nil || len(l.kept) > 0 {
		t.Fatalf("once it is back: %v, with letters %v", err, l.kept)
	}
	wantState(t, s, 2, table{"A": write("A", 1).Row, "B": write("B", 2).Row})
}

func TestAResendDoesNotReachTheOutbox(t *testing.T) {
	reported := 0
	s := sqlTable(t, testdb.SQLite(t), sqlstore.Config[string, map[string]int]{Table: "t",
		Outbox: func(_ context.Context, _ *sql.Tx, changes []store.Record[string, map[string]int]) error {
			reported += len(changes)
			return nil
		}})
	_, err := feed(t.Context(), config{Store: s}, 1, inLog(write("A", 1), write("A", 1), patch("A", 2), write("A", 1), patch("A", 2)))
	if err != nil || reported != 2 {
		t.Errorf("two changes were reported %d times (%v)", reported, err)
	}
}
