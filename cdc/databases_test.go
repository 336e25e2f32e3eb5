package cdc_test

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/internal/testing/property"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// onDatabases checks a law in each layout on each database. Some cases write first
// where they can, and others always read first.
func onDatabases(t *testing.T, law storeLaw) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		for _, layout := range []sqlstore.Layout{sqlstore.JSON, sqlstore.Clean, sqlstore.InRow} {
			t.Run(layout.String(), func(t *testing.T) {
				tables := 0 // each case uses them again, since new ones are slow to make
				property.Check(t, 8, func(t *rapid.T) {
					used, readsFirst := 0, rapid.IntRange(0, 2).Draw(t, "reads first") == 2
					law(t, func() rowStore {
						used++
						s := openTable(t, db, fmt.Sprintf("t%d_%d", layout, used), layout, used > tables)
						tables = max(tables, used)
						if empty(t, s); readsFirst {
							return struct{ rowStore }{s} // a wrapper hides the offer of package blind
						}
						return s
					})
				})
			})
		}
	})
}

// openTable returns a new store, since one that has often had to read stops writing first.
func openTable(t *rapid.T, db *testdb.DB, name string, layout sqlstore.Layout, create bool) rowStore {
	s, err := sqlstore.New(db.DB, sqlstore.Config[string, cdc.Row]{Table: name, Layout: layout})
	if err == nil && create && layout != sqlstore.JSON {
		key := "text"
		if db.Kind == dburl.MySQL {
			key = "varchar(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
		}
		_, err = db.ExecContext(t.Context(), "CREATE TABLE "+name+" (id "+key+" PRIMARY KEY, x bigint, y bigint, z bigint)")
	}
	if err == nil && create {
		err = s.Setup(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// empty makes s forget its keys and its truncate.
func empty(t *rapid.T, s rowStore) {
	err := s.Update(t.Context(), store.Query[string]{Keys: keys, Marks: []string{stored.FloorsMark}}, func(b *store.Batch[string, cdc.Row]) error {
		for _, slot := range b.Slots {
			slot.Record, slot.Change = store.Record[string, cdc.Row]{Key: slot.Key}, store.Changed
		}
		clear(b.Marks)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
