package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

func (w *world) begin(level sql.IsolationLevel) *sql.Tx {
	w.Helper()
	tx, err := w.db.BeginTx(w.Context(), &sql.TxOptions{Isolation: level})
	w.must(err)
	w.Cleanup(func() { tx.Rollback() })
	return tx
}

func TestJoinedTransactionOverTwoTables(t *testing.T) {
	each(t, typed, func(w *world) {
		w.exec("CREATE TABLE parents (id INT PRIMARY KEY)")
		parents := setUp(w, config{Table: "parents"})
		children := w.table("id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parents (id)", config{})
		for _, commit := range []bool{false, true} {
			tx := w.begin(sql.LevelDefault)
			w.apply(children.WithTx(tx), upsert(2, `{"id":10,"parent":1}`))
			w.apply(parents.WithTx(tx), upsert(1, `{"id":1}`))
			w.fails(w.try(parents.WithTx(tx), upsert(1, `{"id":2,"unknown":1}`)), sqlstore.ErrUnknownColumn)
			w.must(children.WithTx(tx).RetryParked(w.Context()))
			w.holds(children.WithTx(tx), "10", `{"id":10,"parent":1}`)
			w.holds(children, "10", `{}`)
			if commit {
				w.must(tx.Commit())
			} else {
				w.must(tx.Rollback())
				w.equal("the keys after a rollback", w.keys(parents), []string{})
			}
		}
		w.shows("id, parent", "t", "10 1")
		w.shows("id", "parents", "1")
	})
}

func TestJoinedTransactionWithAnOldSnapshot(t *testing.T) {
	each(t, allLayouts, func(w *world) {
		s := w.table("id INT PRIMARY KEY, n INT", config{})
		w.apply(s, upsert(1, `{"id":1,"n":1}`))
		tx := w.begin(sql.LevelRepeatableRead)
		var count int
		w.must(tx.QueryRowContext(w.Context(), "SELECT count(*) FROM t").Scan(&count))
		w.apply(s, remove(5, "1"), remove(5, "2"))

		err := w.try(s.WithTx(tx), upsert(2, `{"id":1,"n":2}`), upsert(2, `{"id":2,"n":2}`))
		// MySQL reads past the snapshot; the others cannot, and say so.
		if words := w.pick("busy", "READ COMMITTED", ""); words != "" {
			w.fails(err, nil, words)
		} else if !errors.Is(err, sqlstore.ErrTransient) {
			w.must(err)
		}
		w.must(tx.Commit())
		w.holds(s, `{"id":1}`, `{}`)
		w.holds(s, `{"id":2}`, `{}`)
	})
}

func TestJoinedTransactionKeepsItsSettings(t *testing.T) {
	each(t, clean, func(w *world) {
		w.hostile()
		s := w.table("id INT PRIMARY KEY", config{})
		zone := w.pick("SELECT 'none'", "SHOW TimeZone", "SELECT @@time_zone")
		tx := w.begin(sql.LevelDefault)
		w.apply(s.WithTx(tx), upsert(1, `{"id":1}`)) // the pool's only connection is in use
		var got string
		w.must(tx.QueryRowContext(w.Context(), zone).Scan(&got))
		w.equal("the zone", got, w.pick("none", "America/New_York", "-05:00"))
	})
}

func TestOutbox(t *testing.T) {
	each(t, typed, func(w *world) {
		w.exec("CREATE TABLE outbox (line VARCHAR(99))")
		var failure error
		s := w.table("id INT PRIMARY KEY, n INT UNIQUE", config{Outbox: func(ctx context.Context, tx *sql.Tx, changes []store.Record[string, cdc.Row]) error {
			for _, r := range changes {
				if _, err := tx.ExecContext(ctx, "INSERT INTO outbox VALUES ("+w.pick("?", "$1", "?")+")", fmt.Sprintf("%s %v n=%s", r.Key, r.State, r.Value["n"])); err != nil {
					return err
				}
			}
			return failure
		}})
		sent := func(want ...string) {
			w.Helper()
			w.equal("the outbox", w.rows("SELECT line FROM outbox ORDER BY line"), want)
			w.exec("DELETE FROM outbox")
		}
		w.apply(s, upsert(1, `{"id":1,"n":1}`), upsert(2, `{"id":1,"n":2}`), upsert(1, `{"id":2,"n":9}`), remove(2, "2"))
		sent(`{"id":1} live n=2`)
		w.apply(s, upsert(1, `{"id":1,"n":1}`), upsert(1, `{"id":3,"n":2}`))
		sent()
		w.apply(s, remove(3, "1"))
		sent(`{"id":1} deleted n=`, `{"id":3} live n=2`)

		failure = errors.New("the outbox is full")
		w.fails(w.try(s, remove(3, "3")), failure)
		sent()
		w.shows("id", "t", "3")
	})
}
