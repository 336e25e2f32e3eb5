package replicate_test

import (
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

func newFile(t *testing.T, statements string) *sql.DB {
	db, _, err := dburl.Open(filepath.Join(t.TempDir(), "test.db"))
	if err == nil {
		t.Cleanup(func() { db.Close() })
		_, err = db.Exec(statements)
	}
	if err != nil {
		t.Fatal(err)
	}
	return db
}

func openTable(t *testing.T, db *sql.DB, m replicate.Mapping) *replicate.Table {
	t.Helper()
	table, err := replicate.Open(t.Context(), db, "t", replicate.Options{Mapping: m})
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func openJSON(t *testing.T, db *sql.DB, m replicate.Mapping) *replicate.Table {
	t.Helper()
	table, err := replicate.Open(t.Context(), db, "t", replicate.Options{Mapping: m, Layout: sqlstore.JSON, MaskKey: []byte("sixteen bytes or more")})
	testdb.Require(t, err)
	return table
}

// feed applies an envelope at an offset. A header is given as its name and value.
func feed(t *testing.T, table *replicate.Table, offset int64, op, key, after string, header ...string) {
	t.Helper()
	testdb.Require(t, tryFeed(t, table, offset, op, key, after, header...))
}

func tryFeed(t *testing.T, table *replicate.Table, offset int64, op, key, after string, header ...string) error {
	m := cdc.Message{Topic: "t", Offset: offset, Value: fmt.Appendf(nil,
		`{"op":%q,"before":null,"after":%s,"source":{"connector":"postgresql","schema":"s","table":"origin","lsn":%d,"sequence":"[\"%[3]d\",\"%[3]d\"]"}}`, op, after, 10+(offset+1)/2)}
	if key != "" {
		m.Key = []byte(key)
	}
	if len(header) > 0 {
		m.Headers = []cdc.Header{{Key: header[0], Value: []byte(header[1])}}
	}
	_, err := table.Stream.Apply(t.Context(), m)
	return err
}

func TestARenamedColumnFollowsAKeyChange(t *testing.T) {
	db := newFile(t, "CREATE TABLE t (n INTEGER PRIMARY KEY, text TEXT)")
	table := openTable(t, db, replicate.Mapping{Rename: map[string]string{"id": "n", "t.body": "text"}})
	feed(t, table, 0, "c", `{"id":1}`, `{"id":1,"body":"large"}`)
	feed(t, table, 1, "d", `{"id":1}`, "null", "__debezium.newkey", `{"id":2}`)
	feed(t, table, 2, "c", `{"id":2}`, `{"id":2,"body":"__debezium_unavailable_value"}`, "__debezium.oldkey", `{"id":1}`)
	var got string
	if err := db.QueryRow("SELECT group_concat(n || text) FROM t").Scan(&got); err != nil || got != "2large" {
		t.Errorf("the table holds %q (%v)", got, err)
	}
}

func TestAJobNeedsNoSettings(t *testing.T) {
	db := newFile(t, `CREATE TABLE t (tag TEXT NOT NULL UNIQUE, day DATE);
		CREATE TABLE origin (tag TEXT NOT NULL UNIQUE, day DATE, secret TEXT); INSERT INTO origin VALUES ('a', '1970-01-02', 's')`)
	if _, err := replicate.Find(t.Context(), db, "t", replicate.Options{}); !errors.Is(err, sqlstore.ErrNotSetUp) {
		t.Errorf("before it is opened: %v", err)
	}
	m := replicate.Mapping{Key: []string{"tag"}, Ignore: []string{"secret"}, Types: map[string]debezium.Type{"day": "date"}}
	feed(t, openTable(t, db, m), 0, "c", "", `{"tag":"a","day":1,"secret":"s"}`)

	table, err := replicate.Find(t.Context(), db, "t", replicate.Options{Mapping: replicate.Mapping{Ignore: []string{"unsaved"}}})
	if err != nil {
		t.Fatal(err)
	}
	source, err := table.Source(t.Context(), db, "")
	if err != nil {
		t.Fatal(err)
	}
	if report, err := maintain.New(table.Store).Verify(t.Context(), maintain.VerifyOptions[string]{Source: source}); err != nil || !report.OK() || report.Rows != 1 {
		t.Errorf("got %+v, %v", report, err)
	}
	// A stored form.
	const want = `1{"key":["tag"],"ignore":["secret"],"types":{"day":"date"},"confirmed":["secret"],"source":{"namespace":"s","name":"origin"}}`
	if marks, err := table.Store.Marks(t.Context()); err != nil || marks["replicate"] != want {
		t.Errorf("it saved %s (%v)", marks["replicate"], err)
	}
}

func TestTwoColumnsNeverShareAName(t *testing.T) {
	d := openJSON(t, newFile(t, ""), replicate.Mapping{Rename: map[string]string{"a": "b"}}).Decoder
	_, err := d.Decode(t.Context(), nil, cdc.Message{Key: []byte("k"), Value: []byte(`{"a":"private","b":2}`)})
	if cdc.CodeOf(err) != "renamed-twice" || strings.Contains(err.Error(), "private") {
		t.Errorf("got %v", err)
	}
}

func TestAHashDependsOnTheValueAlone(t *testing.T) {
	m := replicate.Mapping{Mask: map[string]replicate.Mask{"a": replicate.MaskHash}, Rename: map[string]string{"renamed": "a"}}
	d := openJSON(t, newFile(t, ""), m).Decoder
	hashes := map[string]int{}
	for kind, rows := range [][]string{
		{`{"a":100}`, `{"a":1.0E2}`, `{"a":100.0}`, `{"renamed":100}`},
		{`{"a":"100.0"}`},
		{`{"a":"é"}`, `{"a":"\u00e9"}`},
		{`{"a":{"x":1,"y":"é"}}`, `{"a":{"y":"\u00e9", "x":1}}`},
	} {
		for _, row := range rows {
			changes, err := d.Decode(t.Context(), nil, cdc.Message{Key: []byte("k"), Value: []byte(row)})
			if err != nil {
				t.Fatal(err)
			}
			if hashes[string(changes[0].Data["a"])] = kind; len(hashes) != kind+1 || len(changes[0].Data["a"]) != 66 {
				t.Errorf("%s gives %s, among %v", row, changes[0].Data["a"], hashes)
			}
		}
	}
}

func TestAListedTableIsNotItsOwnSource(t *testing.T) {
	target, origin := testdb.MySQL(t), testdb.MySQL(t)
	source, _, err := dburl.Open(origin.AdminURL) // who can read both databases
	testdb.Require(t, err)
	defer source.Close()
	for db, statement := range map[*sql.DB]string{target.DB: "CREATE TABLE t (id INT PRIMARY KEY)", source: "CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 AS id"} {
		_, err := db.Exec(statement)
		testdb.Require(t, err)
	}
	openTable(t, target.DB, replicate.Mapping{})
	names, err := replicate.List(t.Context(), target.DB)
	testdb.Require(t, err)
	table, err := replicate.Find(t.Context(), target.DB, names[0], replicate.Options{})
	testdb.Require(t, err)
	reader, err := table.Source(t.Context(), source, "")
	testdb.Require(t, err)
	if report, err := maintain.New(table.Store).Verify(t.Context(), maintain.VerifyOptions[string]{Source: reader}); err != nil || report.Differences != 1 {
		t.Errorf("table %q: got %+v, %v", names[0], report, err)
	}
}

func TestJobsOnRenamedColumns(t *testing.T) {
	t.Run("erase", erasingFindsTheLetters)
	t.Run("repair", aRepairKeepsWhatItIgnores)
}

func erasingFindsTheLetters(t *testing.T) {
	db := newFile(t, "CREATE TABLE t (n INTEGER PRIMARY KEY)")
	table, err := replicate.Open(t.Context(), db, "t", replicate.Options{
		Mapping: replicate.Mapping{Rename: map[string]string{"id": "n"}}, DeadLetters: replicate.DeadLetterPlace{Table: true},
	})
	testdb.Require(t, err)
	feed(t, table, 0, "c", `{"id":1}`, `{"id":1}`)
	feed(t, table, 1, "u", `{"id":1}`, "private")
	feed(t, table, 2, "u", `{"id":2}`, "private")
	testdb.Require(t, maintain.New(table.Store).Erase(t.Context(), `{"n":1}`))
	feed(t, table, 3, "u", `{"id":1}`, "private")
	var keys []string
	for letter, err := range table.DeadLetters.All(t.Context()) {
		testdb.Require(t, err)
		keys = append(keys, letter.Key)
	}
	if len(keys) != 1 || keys[0] != `{"n":2}` {
		t.Errorf("the letters have the keys %q", keys)
	}
}

func aRepairKeepsWhatItIgnores(t *testing.T) {
	for layout, statement := range map[sqlstore.Layout]string{sqlstore.JSON: "", sqlstore.Clean: "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT, remark TEXT)"} {
		db := newFile(t, "CREATE TABLE origin (id INTEGER PRIMARY KEY, name TEXT, note TEXT); INSERT INTO origin VALUES (1, 'new', 'other');"+statement)
		table, err := replicate.Open(t.Context(), db, "t", replicate.Options{Layout: layout, Mapping: replicate.Mapping{Rename: map[string]string{"note": "remark"}}})
		testdb.Require(t, err)
		feed(t, table, 0, "c", `{"id":1}`, `{"id":1,"name":"old","note":"kept"}`)
		table, err = replicate.Find(t.Context(), db, "t", replicate.Options{Mapping: replicate.Mapping{Ignore: []string{"note"}}})
		testdb.Require(t, err)
		source, err := table.Source(t.Context(), db, "")
		testdb.Require(t, err)
		_, err = maintain.New(table.Store).Repair(t.Context(), maintain.VerifyOptions[string]{Source: source})
		testdb.Require(t, err)
		var got string
		for r, err := range table.Store.Scan(t.Context()) {
			testdb.Require(t, err)
			got += string(r.Value["name"]) + string(r.Value["remark"])
		}
		if got != `"new""kept"` {
			t.Errorf("layout %v holds %s", layout, got)
		}
	}
}
