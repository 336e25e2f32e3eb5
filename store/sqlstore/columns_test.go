package sqlstore_test

import (
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
	"github.com/cdcapply/cdcapply/version"
)

func TestColumnsOfTheTargetAndOfTheSource(t *testing.T) {
	each(t, typed, func(w *world) {
		s := w.table("id INT PRIMARY KEY, a INT, b INT DEFAULT 7, mine INT DEFAULT 5", config{})
		w.apply(s, upsert(1, `{"id":1,"a":1,"b":1}`), upsert(1, `{"id":2,"a":null}`))
		w.exec("UPDATE t SET mine = 6 WHERE id = 1")
		w.apply(s, patch(2, `{"id":1,"a":2}`))
		w.shows("id, a, b, mine", "t", "1 2 1 6", "2 NULL 7 5")
		w.holds(s, "1", `{"id":1,"a":2,"b":1}`)
		w.holds(s, "2", `{"id":2,"a":null}`)

		w.apply(open(w, config{}), upsert(3, `{"id":1}`)) // another process knows as much
		w.shows("id, a, b, mine", "t", "1 NULL 7 6", "2 NULL 7 5")
		w.holds(s, "1", `{"id":1}`)
	})
}

func TestUnknownColumn(t *testing.T) {
	each(t, typed, func(w *world) {
		s := w.table("id INT PRIMARY KEY", config{})
		w.apply(s, upsert(1, `{"id":1}`))
		batch := []event{upsert(2, `{"id":1,"phone":"secret"}`), upsert(2, `{"id":2}`)}
		w.fails(w.try(s, batch...), sqlstore.ErrUnknownColumn, `"phone"`, "Ignore", "AddColumns")
		w.shows("id", "t", "1")
		w.exec("ALTER TABLE t ADD COLUMN phone TEXT")
		w.apply(s, batch...)
		w.shows("id, phone", "t", "1 secret", "2 NULL")

		ignoring := open(w, config{Ignore: []string{"body"}})
		w.apply(ignoring, upsert(3, `{"id":1,"phone":"3","body":"large"}`))
		w.apply(ignoring, patch(4, `{"id":1,"phone":"4"}`, "body"))
		w.shows("id, phone", "t", "1 4", "2 NULL")

		adding := open(w, config{AddColumns: true})
		const wide = `{"id":3,"flag":true,"n":7,"x":1.5,"none":null,"a\"; DROP":{"b":1}}`
		w.apply(adding, upsert(5, wide))
		w.holds(s, "3", wide)
		w.shows("n + 1", "t", strings.Fields(w.pick("NULL NULL 8", "8 NULL NULL", "NULL NULL 8"))...)

		w.exec("ALTER TABLE t DROP COLUMN x")
		w.apply(s, upsert(6, `{"id":2,"n":1}`))
		w.fails(w.try(s, upsert(7, `{"id":2,"x":1}`)), sqlstore.ErrUnknownColumn, `"x"`)
	})
}

func TestOddIdentifiers(t *testing.T) {
	each(t, allLayouts, func(w *world) {
		quote := func(name string) string {
			mark := w.pick(`"`, `"`, "`")
			return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
		}
		c := config{Table: "Se`l\"ect'; --?" + strings.Repeat("é", 20), History: sqlstore.FullHistory}
		if w.db.Kind != dburl.MySQL {
			c.Table += "." // which MySQL's file names would not have room for
		}
		if w.db.Kind == dburl.Postgres {
			c.Schema = "My Schema"
			w.exec(`CREATE SCHEMA "My Schema"`)
		}
		if w.layout != sqlstore.JSON {
			w.exec("CREATE TABLE " + w.pick("", `"My Schema".`, "") + quote(c.Table) + " (" + quote(`k"?`) + " INT PRIMARY KEY, " +
				quote("order") + " INT, " + quote("a\"b`c$1%s") + " TEXT, c0 INT, t INT, u INT, n INT)")
		}
		s := setUp(w, c)
		const key = `{"k\"?":1}`
		w.apply(s, keyed(key, upsert(1, "{\"order\":1,\"a\\\"b`c$1%s\":\"'); --\",\"c0\":1,\"t\":2,\"u\":3,\"n\":4}")))
		w.apply(s, keyed(key, patch(2, `{"order":2}`)))
		w.holds(s, key, "{\"order\":2,\"a\\\"b`c$1%s\":\"'); --\",\"c0\":1,\"t\":2,\"u\":3,\"n\":4}")
		w.equal("the keys", w.keys(s), []string{key})
	})
}

func TestGeneratedColumns(t *testing.T) {
	each(t, typed, func(w *world) {
		id := w.pick("INTEGER", "INT GENERATED ALWAYS AS IDENTITY", "INT AUTO_INCREMENT")
		s := w.table("id "+id+" PRIMARY KEY, n INT, twice INT GENERATED ALWAYS AS (n * 2) STORED", config{})
		w.apply(s, upsert(1, `{"id":0,"n":1,"twice":2}`), upsert(1, `{"id":9,"n":2}`))
		w.apply(s, patch(2, `{"id":0,"n":4,"twice":8}`))
		w.shows("id, twice", "t", "0 8", "9 4")
		w.holds(s, "0", `{"id":0,"n":4,"twice":8}`)
		w.apply(s, remove(3, "9"))
		w.shows("id", "t", "0")
	})
}

func TestPostgresIdentityThatIsNoKey(t *testing.T) {
	w := postgres(t, sqlstore.Clean)
	s := w.table("id INT PRIMARY KEY, serial INT GENERATED ALWAYS AS IDENTITY, n INT", config{})
	w.apply(s, upsert(1, `{"id":1,"serial":70,"n":1}`))
	w.apply(s, upsert(2, `{"id":1,"serial":70,"n":2}`))
	w.apply(s, upsert(3, `{"id":1,"serial":71,"n":3}`))
	w.shows("serial, n", "t", "70 2")
	w.says(w.parks(s, "1")[0].Reason, "identity")
}

func TestPostgresPartitionedTable(t *testing.T) {
	w := postgres(t, sqlstore.InRow)
	w.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT) PARTITION BY RANGE (id)", "CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10)")
	s := setUp(w, config{})
	w.apply(s, upsert(1, `{"id":1,"n":1}`), upsert(1, `{"id":11,"n":1}`))
	w.apply(s, patch(2, `{"id":1,"n":2}`))
	w.shows("id, n", "t", "1 2")
	w.parks(s, "11")
}

func TestMySQLOnUpdateColumnOutlastsAChangeOfExtra(t *testing.T) {
	w := mysql(t, sqlstore.InRow)
	s := w.table("id INT PRIMARY KEY, changed DATETIME NULL ON UPDATE CURRENT_TIMESTAMP", config{})
	const want = `{"id":1,"changed":"2001-01-01T00:00:00"}`
	w.apply(s, upsert(1, want))
	w.must(s.Update(w.Context(), query{Keys: []string{"1"}}, func(b *batch) error {
		b.Slots[0].Extra, b.Slots[0].Change = []byte("x"), store.ExtraChanged
		return nil
	}))
	w.holds(s, "1", want)
}

func TestDeletedRowInRow(t *testing.T) {
	each(t, inRow, func(w *world) {
		s := w.table("id INT PRIMARY KEY, name TEXT", config{})
		w.apply(s, upsert(1, `{"id":1,"name":"a"}`))
		w.apply(s, remove(2, "1"), remove(2, "2"))
		w.equal("the technical rows", w.rows("SELECT id, name FROM t WHERE is_deleted ORDER BY id"), []string{"1 NULL", "2 NULL"})
		w.equal("the ledger", w.rows("SELECT row_key FROM t_cdc_ledger"), []string{})
		w.fails(w.try(s, upsert(3, `{"id":1,"is_deleted":true}`)), nil, `"is_deleted"`, "for itself")

		w.exec("CREATE TABLE kept (id INT PRIMARY KEY, name TEXT NOT NULL)")
		s = setUp(w, config{Table: "kept", KeepDeleted: true})
		w.apply(s, upsert(1, `{"id":1,"name":"a"}`))
		w.apply(s, remove(2, "1"), remove(2, "2")) // the table cannot have a row for 2
		w.apply(s, upsert(1, `{"id":2,"name":"late"}`))
		w.equal("the rows", w.rows("SELECT id, name FROM kept WHERE is_deleted"), []string{"1 a"})
		w.shows("id", "kept")
		w.parks(s)
		w.equal("the keys", w.keys(s), []string{`{"id":1}`, `{"id":2}`})
		w.apply(s, upsert(3, `{"id":2,"name":"b"}`))
		w.must(w.erase(s, "1"))
		w.equal("the rows", w.rows("SELECT id, name FROM kept"), []string{"2 b"})
	})
}

func TestAdopt(t *testing.T) {
	each(t, typed, func(w *world) {
		w.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT, body TEXT, mine TEXT)", "INSERT INTO t VALUES (1, 1, 'large', 'x'), (2, 2, 'b', 'y'), (3, 3, 'c', 'z')")
		s := setUp(w, config{})
		w.fails(s.Check(w.Context()), sqlstore.ErrUnversioned, "Adopt")
		w.fails(w.try(s, remove(1, "1")), sqlstore.ErrUnversioned)
		for _, want := range []int{3, 0} {
			n, err := s.Adopt(w.Context())
			w.must(err)
			w.equal("the number adopted", n, want)
		}
		w.must(s.Check(w.Context()))
		w.equal("the version", collect(w, s.Scan(w.Context()))[0].Version, version.Start(0))

		w.apply(s, patch(0, `{"id":1,"n":10}`, "body"), patch(0, `{"id":2,"n":20}`), remove(0, "3"))
		w.apply(s, upsert(1, `{"id":2,"n":21,"body":"B"}`))
		w.apply(s, patch(1, `{"id":1,"n":11}`, "body"))
		w.shows("id, n, body, mine", "t", "1 11 large x", "2 21 B y")
		w.equal("what is left of the deleted row", w.rows("SELECT id FROM t WHERE body = 'c'"), []string{})
	})
}

func TestDamageByHandShowsAndIsMended(t *testing.T) {
	each(t, clean, func(w *world) {
		s := w.table("id INT PRIMARY KEY, n INT", config{})
		w.apply(s, upsert(1, `{"id":1,"n":1}`), remove(1, "2"), upsert(1, `{"id":4,"n":4}`))
		w.exec("DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (2, 0), (3, 0)")
		states := map[string]store.State{}
		for _, r := range collect(w, s.Scan(w.Context())) {
			states[r.Key] = r.State
		}
		w.equal("the states", states, map[string]store.State{`{"id":1}`: store.Incomplete, `{"id":2}`: store.Live, `{"id":3}`: store.Live, `{"id":4}`: store.Live})
		for _, e := range []event{upsert(2, `{"id":1,"n":11}`), upsert(2, `{"id":2,"n":22}`), remove(2, "3")} {
			w.apply(s, e)
		}
		w.shows("id, n", "t", "1 11", "2 22", "4 4")
	})
}

func TestSQLiteDefaultThatIsABareWord(t *testing.T) {
	w := sqlite(t, sqlstore.Clean)
	s := w.table("id INT PRIMARY KEY, word TEXT DEFAULT abc, yes INT DEFAULT true", config{})
	w.apply(s, upsert(1, `{"id":1,"word":"x","yes":0}`))
	w.apply(s, upsert(2, `{"id":1}`))
	w.shows("id, word, yes", "t", "1 abc 1")
}
