package sqlstore_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

var record = flag.Bool("record", false, "write the files of the newest format again; once a format is released, they must stay as they are")

// formats are the folders of testdata. The release that wrote a format recorded its files.
var formats = []string{"format1", newest}

const newest = "format2"

func recorded(name string) string { return filepath.Join("testdata", newest, name) }

func (w *world) read(format, name string) string {
	w.Helper()
	b, err := os.ReadFile(filepath.Join("testdata", format, name))
	w.must(err)
	return string(b)
}

func (w *world) golden(name, got string) {
	w.Helper()
	if *record {
		w.must(os.WriteFile(recorded(name), []byte(got), 0o644))
	}
	w.equal(name, got, strings.ReplaceAll(w.read(newest, name), "\r\n", "\n"))
}

func tableOf(l sqlstore.Layout) string { return "t_" + strings.ReplaceAll(l.String(), "-", "_") }

// createAll sets up a store of each layout, and returns the statements.
func (w *world) createAll() (script string) {
	for _, l := range allLayouts {
		var statements []string
		if l != sqlstore.JSON {
			statements = []string{"CREATE TABLE " + tableOf(l) + " (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, price DECIMAL(8,2), body TEXT)"}
			w.exec(statements...)
		}
		ddl, err := open(w, config{Table: tableOf(l), Layout: l, History: sqlstore.FullHistory}).DDL(w.Context())
		w.must(err)
		w.exec(ddl...)
		script += strings.Join(append(statements, ddl...), ";\n") + ";\n"
	}
	return script
}

func tablesOf(l sqlstore.Layout) []string {
	tables := []string{tableOf(l)}
	for _, suffix := range []string{"ledger", "marks", "parked", "history", "letters", "meta"} {
		if l != sqlstore.JSON || suffix != "ledger" {
			tables = append(tables, tableOf(l)+"_cdc_"+suffix)
		}
	}
	return tables
}

// dump returns the statements that give a table its rows.
func (w *world) dump(table string) string {
	rows, err := w.db.QueryContext(w.Context(), "SELECT * FROM "+table+" ORDER BY 1, 2")
	w.must(err)
	defer rows.Close()
	types, err := rows.ColumnTypes()
	w.must(err)
	script := "DELETE FROM " + table + ";\n"
	for rows.Next() {
		literals := make([]string, len(types))
		for i, v := range w.scan(rows, len(types)) {
			switch name := types[i].DatabaseTypeName(); {
			case !v.Valid:
				literals[i] = "NULL"
			case name == "BYTEA" || name == "BLOB" || name == "LONGBLOB" || name == "VARBINARY":
				literals[i] = fmt.Sprintf(w.pick("x'%x'", `'\x%x'`, "x'%x'"), v.String)
			default:
				literals[i] = "'" + strings.NewReplacer("'", "''", `\`, w.pick(`\`, `\`, `\\`)).Replace(v.String) + "'"
			}
		}
		script += "INSERT INTO " + table + " VALUES (" + strings.Join(literals, ", ") + ");\n"
	}
	w.must(rows.Err())
	return script
}

func TestGoldenDDL(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		w := &world{T: t, db: db}
		w.golden("ddl_"+db.Kind.String()+".sql", w.createAll())
	})
}

func TestGoldenRows(t *testing.T) {
	w := sqlite(t, 0)
	w.createAll()
	var script string
	for _, l := range allLayouts {
		s := open(w, config{Table: tableOf(l)})
		w.apply(s, upsert(1, `{"id":1,"email":"a","price":1.5}`), remove(2, "2"), upsert(3, `{"id":3,"price":"0.001"}`), remove(4, "4"))
		w.must(w.erase(s, `{"id":4}`))
		if l == sqlstore.JSON {
			w.apply(s, keyed("#hashed", remove(5, "")))
		}
		w.must(s.Update(w.Context(), query{Keys: []string{`{"id":1}`}, Marks: []string{"mark"}}, func(b *batch) error {
			b.Marks["mark"], b.Slots[0].Extra, b.Slots[0].Change = "text", []byte("extra"), store.ExtraChanged
			return nil
		}))
		m := cdc.Message{Topic: "topic", Partition: 1, Offset: 2, Key: []byte("k"), Headers: []cdc.Header{{Key: "h"}}}
		w.must(s.DeadLetters().Put(w.Context(), cdc.DeadLetter{Message: m, Key: `{"id":1}`, Reason: "reason"}))
		own := "UPDATE " + tableOf(l) + "_cdc_"
		w.exec(own+"parked SET since = 0, reason = ''", own+"history SET saved = 0", own+"meta SET turn = 0")
		for _, table := range tablesOf(l) {
			script += w.dump(table)
		}
	}
	w.golden("rows.sql", script)
}

// change returns a PostgreSQL change. Without a body it is a delete.
func change(offset int64, lsn, id int, email, body string) cdc.Message {
	op, after := "u", fmt.Sprintf(`{"id":%d,"email":%q,"price":"12.30","body":%q}`, id, email, body)
	if body == "" {
		op, after = "d", "null"
	}
	return cdc.Message{Topic: "shop", Offset: offset, Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: fmt.Appendf(nil,
		`{"before":null,"after":%s,"op":%q,"source":{"connector":"postgresql","db":"shop","schema":"public","table":"t","ts_ms":1700000000000,"lsn":%d,"sequence":"[\"%[3]d\",\"%[3]d\"]"}}`, after, op, lsn)}
}

func (w *world) stream(s *rowStore, messages ...cdc.Message) (*stream.Stream, []string) {
	w.Helper()
	decoder, err := debezium.New(debezium.Config[cdc.Row]{})
	w.must(err)
	st, err := stream.New(stream.Config[cdc.Row]{Store: s, Decoder: decoder, DeadLetters: s.DeadLetters()})
	w.must(err)
	results, err := st.Apply(w.Context(), messages...)
	w.must(err)
	var outcomes []string
	for _, r := range results {
		outcomes = append(outcomes, r.Outcome.String())
	}
	return st, outcomes
}

const unavailable = "__debezium_unavailable_value"

// recordDatabase leaves a row with a patch, a marker, a refused row, an
// incomplete one, an erased key, a dead letter and a position in each layout.
func (w *world) recordDatabase() {
	script := w.createAll()
	for _, l := range allLayouts {
		s := open(w, config{Table: tableOf(l)})
		w.stream(s, change(0, 10, 1, "a", "large"), change(1, 20, 1, "b", unavailable), change(2, 30, 2, "c", "x"), change(3, 40, 2, "", ""))
		w.stream(s, change(4, 50, 3, "b", "refused"), change(5, 70, 4, "d", unavailable), change(6, 80, 5, "e", "private"),
			cdc.Message{Topic: "shop", Offset: 7, Key: []byte(`{"id":6}`), Value: []byte("{")})
		w.must(w.erase(s, `{"id":5}`))
		for _, table := range tablesOf(l) {
			script += w.dump(table)
		}
	}
	if w.db.Kind != dburl.SQLite {
		w.must(os.WriteFile(recorded("dump_"+w.db.Kind.String()+".sql"), []byte(script), 0o644))
		return
	}
	w.must(os.RemoveAll(recorded("sqlite.db")))
	w.exec("VACUUM INTO '" + recorded("sqlite.db") + "'")
}

func (w *world) restoreDatabase(format string) {
	if w.db.Kind != dburl.SQLite {
		for statement := range strings.SplitSeq(strings.ReplaceAll(w.read(format, "dump_"+w.db.Kind.String()+".sql"), "\r\n", "\n"), ";\n") {
			if statement != "" {
				w.exec(statement)
			}
		}
		return
	}
	w.restoreFile(format, "sqlite.db")
}

func (w *world) restoreFile(format, name string) {
	path := filepath.Join(w.TempDir(), "copy.db")
	w.must(os.WriteFile(path, []byte(w.read(format, name)), 0o600))
	db, kind, err := dburl.Open(path)
	w.must(err)
	w.Cleanup(func() { db.Close() })
	w.db = &testdb.DB{DB: db, Kind: kind}
}

func TestRecordedDatabasesGoOn(t *testing.T) {
	if *record {
		testdb.Each(t, func(t *testing.T, db *testdb.DB) { (&world{T: t, db: db}).recordDatabase() })
	}
	for _, format := range formats {
		t.Run(format, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.DB) {
				t.Parallel()
				w := &world{T: t, db: db}
				w.restoreDatabase(format)
				for _, w.layout = range allLayouts {
					w.goOn(setUp(w, config{Table: tableOf(w.layout)}))
				}
			})
		})
	}
}

// goOn checks a table that recordDatabase made, and gives it further changes.
func (w *world) goOn(s *rowStore) {
	st, _ := w.stream(s)
	positions, err := st.Positions(w.Context())
	w.must(err)
	w.equal("the positions", positions, []stream.Position{{Topic: "shop", Next: 8}})
	w.equal("the dead letter", collect(w, s.DeadLetters().All(w.Context()))[0].Message.Value, []byte("{"))
	if w.layout == sqlstore.JSON {
		w.parks(s, "4")
	} else {
		w.parks(s, "3", "4")
	}

	_, outcomes := w.stream(s, change(8, 10, 1, "a", "large"), change(9, 30, 2, "c", "x"), change(10, 60, 4, "old", "late"),
		change(11, 90, 1, "z", unavailable), change(12, 100, 5, "e", "private"))
	w.equal("the outcomes", outcomes[1:], []string{"blocked", "applied", "applied", "erased"})
	w.parks(s)
	w.holds(s, `{"id":1}`, `{"id":1,"email":"z","price":"12.30","body":"large"}`)
	w.holds(s, `{"id":4}`, `{"id":4,"email":"d","price":"12.30","body":"late"}`)
	w.equal("the length of a history", len(collect(w, s.History(w.Context(), `{"id":1}`))), 3)
	if w.layout != sqlstore.JSON {
		w.shows("id, email, body", tableOf(w.layout), "1 z large", "3 b refused", "4 d late")
	}
}
