package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// A part is the events of one table in a transaction.
type part struct {
	*rowStore
	events []event
}

func to(s *rowStore, events ...event) part { return part{s, events} }

// transact applies the parts in one transaction, in the order given.
func (w *world) transact(o store.TransactOptions, parts ...part) error {
	return parts[0].Transact(w.Context(), o, func(ctx context.Context) error {
		for _, p := range parts {
			if _, err := cdc.NewApplier(p.rowStore).Apply(ctx, p.events...); err != nil {
				return err
			}
		}
		return nil
	})
}

var whole = store.TransactOptions{NoParking: true}

func TestTransactCommitsAllOrNothing(t *testing.T) {
	each(t, allLayouts, func(w *world) {
		if w.layout != sqlstore.JSON {
			w.exec("CREATE TABLE u (id INT PRIMARY KEY, n INT)")
		}
		a, b := w.table("id INT PRIMARY KEY, n INT, m INT", config{}), setUp(w, config{Table: "u"})
		w.db.SetMaxOpenConns(1) // so that a call outside the transaction would hang
		for _, outcome := range []error{errors.New("no"), nil} {
			err := a.Transact(w.Context(), whole, func(ctx context.Context) error {
				err := errors.Join(
					consume(ctx, a, "p", upsert(1, `{"id":1,"n":1,"m":1}`)),
					consume(ctx, a, "p", upsert(1, `{"id":2,"n":1,"m":1}`)),
					b.Transact(ctx, whole, func(ctx context.Context) error { return consume(ctx, b, "p", upsert(1, `{"id":1,"n":5}`)) }),
					consume(ctx, open(w, config{}), "p", patch(2, `{"id":1,"n":2}`)),
					consume(ctx, a, "p", patch(3, `{"id":1,"m":3}`)),
					consume(ctx, a, "p", patch(4, `{"id":1,"m":4}`)))
				if err != nil {
					return err
				}
				refusal := errors.New("decide fails")
				w.fails(a.Update(ctx, query{}, func(*batch) error { return refusal }), refusal)
				marks, err := a.Marks(ctx)
				w.must(err)
				w.equal("the mark", marks["p"], "+++++")
				w.equal("the number of records", len(collect(w, a.Scan(ctx))), 2)
				return outcome
			})
			if outcome != nil {
				w.fails(err, outcome)
				w.equal("the keys after a rollback", append(w.keys(a), w.keys(b)...), []string{})
			} else {
				w.must(err)
			}
		}
		w.holds(a, `{"id":1}`, `{"id":1,"n":2,"m":4}`)
		w.holds(b, `{"id":1}`, `{"id":1,"n":5}`)
	})
}

func TestTransactRunsAgainAndNamesTheTable(t *testing.T) {
	each(t, clean, func(w *world) {
		w.exec("CREATE TABLE u (id INT PRIMARY KEY)")
		a, b := w.table("id INT PRIMARY KEY, n SMALLINT", config{}), setUp(w, config{Table: "u"})
		w.apply(b, upsert(1, `{"id":1}`))
		stop := func(err error, code, table string) {
			w.Helper()
			e, ok := errors.AsType[*cdc.Error](err)
			if !ok || e.Code != code || e.Table != table {
				w.Fatalf("got %v (%+v), want code %s for table %s", err, e, code, table)
			}
		}
		parts := []part{to(a, upsert(1, `{"id":1,"n":1}`)), to(b, upsert(2, `{"id":1,"added":7}`))}
		stop(w.transact(whole, parts...), "unknown-column", "u")
		w.shows("id", "t")

		w.exec("ALTER TABLE u ADD added INT") // behind the cached definition
		w.must(w.transact(whole, parts...))
		w.shows("id, added", "u", "1 7")

		parts = []part{to(b, upsert(3, `{"id":2}`)), to(a, upsert(3, `{"id":2,"n":"secret"}`))}
		err := w.transact(whole, parts...)
		stop(err, "row-parked", "t")
		w.says(err.Error(), `column "n"`)
		w.shows("id", "u", "1")
		w.must(w.transact(store.TransactOptions{}, parts...))
		w.parks(a, "2")
	})
}

func TestTransactTellsEveryOutbox(t *testing.T) {
	each(t, clean, func(w *world) {
		w.hostile()
		var told []string
		c := config{Outbox: func(_ context.Context, _ *sql.Tx, changes []store.Record[string, cdc.Row]) error {
			for _, r := range changes {
				told = append(told, string(r.Value["n"]))
			}
			return nil
		}}
		a := w.table("id INT PRIMARY KEY, n INT", c)
		w.exec("CREATE TABLE u (id INT PRIMARY KEY, n INT, name VARCHAR(9))")
		c.Table = "u"
		b := setUp(w, c)
		w.must(w.transact(whole, to(a, upsert(1, `{"id":1,"n":1}`)), to(a, upsert(2, `{"id":1,"n":2}`)), to(b, upsert(1, `{"id":1,"n":3,"name":"Zoë"}`))))
		w.equal("what the outboxes heard", told, []string{"1", "2", "3"})
		w.holds(b, "1", `{"id":1,"n":3,"name":"Zoë"}`)
	})
}

func TestTransactComesToAnOutbox(t *testing.T) {
	each(t, clean, func(w *world) {
		a := w.table("id INT PRIMARY KEY, n INT", config{})
		w.exec("CREATE TABLE u (id INT PRIMARY KEY, n INT)")
		w.exec("CREATE TABLE told (n INT)")
		b := setUp(w, config{Table: "u", Outbox: func(ctx context.Context, tx *sql.Tx, _ []store.Record[string, cdc.Row]) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO told VALUES (1)")
			return err
		}})
		for v := range int64(2) {
			w.must(w.transact(whole, to(a, upsert(v+1, `{"id":1,"n":1}`)), to(b, upsert(v+1, `{"id":1,"n":2}`))))
		}
		w.holds(a, "1", `{"id":1,"n":1}`)
		w.shows("n", "told", "1", "1")
	})
}

func TestTransactReturnsNoOutcomeThatWasOnlyAssumed(t *testing.T) {
	each(t, clean, func(w *world) {
		s := w.table("id INT PRIMARY KEY, n INT", config{})
		w.must(w.transact(whole, to(s, upsert(2, `{"id":1,"n":2}`))))
		var returned []cdc.Outcome
		w.must(s.Transact(w.Context(), whole, func(ctx context.Context) error {
			outcomes, err := cdc.NewApplier(s).Apply(ctx, upsert(1, `{"id":1,"n":1}`))
			returned = append(returned, outcomes...)
			return err
		}))
		w.equal("the outcomes of all attempts", returned, []cdc.Outcome{cdc.Stale})
	})
}

func TestConstraints(t *testing.T) {
	each(t, clean, func(w *world) {
		w.exec("CREATE TABLE parents (id INT PRIMARY KEY, n INT UNIQUE)")
		parents := setUp(w, config{Table: "parents"})
		children := w.table("id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parents (id)", config{})
		p, err := parents.Constraints(w.Context())
		w.must(err)
		c, err := children.Constraints(w.Context())
		w.must(err)
		w.equal("the constraints", []any{len(p.Parents), p.Unique, c.Parents, c.Unique, c.Table == p.Table}, []any{0, true, []string{p.Table}, false, false})
	})
}
