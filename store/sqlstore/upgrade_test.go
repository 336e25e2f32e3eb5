package sqlstore_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/store"
)

func (w *world) hasFormat(when, want string) {
	w.Helper()
	w.equal("the format "+when, w.rows("SELECT format FROM "+tableOf(w.layout)+"_cdc_meta"), []string{want})
}

// eachOfFormat1 runs test for each table that the first release recorded.
func eachOfFormat1(t *testing.T, test func(*world)) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		t.Parallel()
		w := &world{T: t, db: db}
		w.restoreDatabase("format1")
		for _, w.layout = range allLayouts {
			test(w)
		}
	})
}

func TestTheFirstWriteRaisesTheFormat(t *testing.T) {
	eachOfFormat1(t, func(w *world) {
		s := setUp(w, config{Table: tableOf(w.layout)})
		collect(w, s.Scan(w.Context()))
		w.must(s.Update(w.Context(), query{Keys: []string{`{"id":1}`}}, func(*batch) error { return nil }))
		w.hasFormat("after reading", "1")

		touch := func(b *batch) error { b.Slots[0].Change = store.ExtraChanged; return nil }
		// A transaction that is never committed is what a kill leaves.
		tx, err := w.db.BeginTx(w.Context(), nil)
		w.must(err)
		w.must(s.WithTx(tx).Update(w.Context(), query{Keys: []string{`{"id":1}`}}, touch))
		w.must(tx.Rollback())
		w.hasFormat("after a rollback", "1")

		w.must(s.Update(w.Context(), query{Keys: []string{`{"id":1}`}}, touch))
		w.hasFormat("after a write", "2")
		w.goOn(s)
	})
}

// Each statement of Setup commits by itself, so a kill leaves some first ones done.
func TestAnUpgradeThatIsKilledGoesOn(t *testing.T) {
	told := func(context.Context, *sql.Tx, []store.Record[string, cdc.Row]) error { return nil }
	const statements = 4
	for done := 1; done < statements; done++ {
		t.Run("", func(t *testing.T) {
			eachOfFormat1(t, func(w *world) {
				c := config{Table: tableOf(w.layout), Outbox: told}
				ddl, err := open(w, c).DDL(w.Context())
				w.must(err)
				w.equal("the number of statements", len(ddl), statements)
				w.exec(ddl[:done]...)
				w.hasFormat("before anything is new", "2")

				s := setUp(w, c)
				ddl, err = s.DDL(w.Context())
				w.must(err)
				w.equal("the statements left", len(ddl), 0)
				w.goOn(s)
			})
		})
	}
}
