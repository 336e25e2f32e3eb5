package sqlstore_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/slow"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
	"github.com/cdcapply/cdcapply/version"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type (
	config   = sqlstore.Config[string, cdc.Row]
	rowStore = sqlstore.Store[string, cdc.Row]
	event    = cdc.Event[string, cdc.Row]
	query    = store.Query[string]
	batch    = store.Batch[string, cdc.Row]
)

var (
	allLayouts = []sqlstore.Layout{sqlstore.JSON, sqlstore.Clean, sqlstore.InRow}
	typed      = allLayouts[1:]
	clean      = allLayouts[1:2]
	inRow      = allLayouts[2:]
)

// A world is an empty database, and the layout to use in it.
type world struct {
	*testing.T
	db     *testdb.DB
	layout sqlstore.Layout
}

// each runs test for every database and each of the layouts. The quick tests
// give SQLite all layouts, PostgreSQL the clean one if it can, and MySQL the last.
func each(t *testing.T, layouts []sqlstore.Layout, test func(*world)) {
	t.Helper()
	for _, layout := range layouts {
		t.Run(layout.String(), func(t *testing.T) {
			t.Parallel()
			on := func(name string, in func(*testing.T, sqlstore.Layout) *world, quick bool) {
				t.Run(name, func(t *testing.T) {
					if !quick {
						slow.Only(t, "another layout runs on this server")
					}
					t.Parallel()
					test(in(t, layout))
				})
			}
			on("sqlite", sqlite, true)
			on("postgres", postgres, layout == sqlstore.Clean || !slices.Contains(layouts, sqlstore.Clean))
			on("mysql", mysql, layout == layouts[len(layouts)-1])
		})
	}
}

func (w *world) in(t *testing.T) *world { return &world{t, w.db, w.layout} }

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// fails checks that err wraps cause, if that is not nil, and holds each of the words.
func (w *world) fails(err, cause error, words ...string) {
	w.Helper()
	if err == nil || cause != nil && !errors.Is(err, cause) {
		w.Fatalf("got error %v, want %v with %q", err, cause, words)
	}
	w.says(err.Error(), words...)
}

// says checks that text holds each of the words, and no value marked as secret.
func (w *world) says(text string, words ...string) {
	w.Helper()
	if strings.Contains(text, "secret") || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
		w.Fatalf("got %q, want a text with %q and without row values", text, words)
	}
}

// pick returns what is for this database.
func (w *world) pick(sqlite, postgres, mysql string) string {
	return map[dburl.Kind]string{dburl.SQLite: sqlite, dburl.Postgres: postgres, dburl.MySQL: mysql}[w.db.Kind]
}

func (w *world) isMariaDB() bool {
	return w.db.Kind == dburl.MySQL && strings.Contains(w.rows("SELECT version()")[0], "MariaDB")
}

// exec runs statements, in which KEYTEXT is text that compares byte by byte.
func (w *world) exec(statements ...string) {
	w.Helper()
	for _, statement := range statements {
		if strings.Contains(statement, "KEYTEXT") {
			collation := w.pick("", "", " COLLATE utf8mb4_0900_bin")
			if w.isMariaDB() {
				collation = " COLLATE utf8mb4_nopad_bin"
			}
			statement = strings.ReplaceAll(statement, "KEYTEXT", "VARCHAR(700)"+collation)
		}
		if _, err := w.db.ExecContext(w.Context(), statement); err != nil {
			w.Fatalf("%s: %v", statement, err)
		}
	}
}

// rows returns each row of a query as its values, joined by blanks.
func (w *world) rows(query string) (lines []string) {
	w.Helper()
	rows, err := w.db.QueryContext(w.Context(), query)
	w.must(err)
	defer rows.Close()
	names, err := rows.Columns()
	w.must(err)
	for rows.Next() {
		values := w.scan(rows, len(names))
		texts := make([]string, len(values))
		for i, v := range values {
			if texts[i] = v.String; !v.Valid {
				texts[i] = "NULL"
			}
		}
		lines = append(lines, strings.Join(texts, " "))
	}
	w.must(rows.Err())
	return lines
}

func (w *world) scan(rows *sql.Rows, n int) []sql.NullString {
	values, targets := make([]sql.NullString, n), make([]any, n)
	for i := range values {
		targets[i] = &values[i]
	}
	w.must(rows.Scan(targets...))
	return values
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		w.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// shows checks the live rows of a table, as SQL sees them.
func (w *world) shows(columns, table string, want ...string) {
	w.Helper()
	if w.layout == sqlstore.InRow {
		table += " WHERE NOT is_deleted"
	}
	w.equal("the rows of "+table, w.rows("SELECT "+columns+" FROM "+table+" ORDER BY 1"), want)
}

func setUp[K comparable, V any](w *world, c sqlstore.Config[K, V]) *sqlstore.Store[K, V] {
	w.Helper()
	s := open(w, c)
	w.must(s.Setup(w.Context()))
	return s
}

// open uses table t and the world's layout, unless c says otherwise.
func open[K comparable, V any](w *world, c sqlstore.Config[K, V]) *sqlstore.Store[K, V] {
	w.Helper()
	if c.Table == "" {
		c.Table = "t"
	}
	if c.Layout == 0 {
		c.Layout = w.layout
	}
	s, err := sqlstore.New(w.db.DB, c)
	w.must(err)
	return s
}

// table makes table t with the given columns, unless the layout makes its own.
func (w *world) table(columns string, c config) *rowStore {
	w.Helper()
	if w.layout != sqlstore.JSON {
		w.exec("CREATE TABLE t (" + columns + ")")
	}
	return setUp(w, c)
}

func row(text string) (r cdc.Row) {
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		panic(err)
	}
	return r
}

// upsert, patch and remove make events. The first two take the key from column id.
func upsert(v int64, text string) event {
	data := row(text)
	return event{Op: cdc.Upsert, Key: `{"id":` + string(data["id"]) + `}`, Version: version.Int(v), Data: data}
}

// patch is exhaustive if it names unavailable columns.
func patch(v int64, text string, unavailable ...string) event {
	e := upsert(v, text)
	e.Op, e.Unavailable, e.Exhaustive = cdc.Patch, unavailable, len(unavailable) > 0
	return e
}

func remove(v int64, id string) event {
	return event{Op: cdc.Delete, Key: `{"id":` + id + `}`, Version: version.Int(v)}
}

func (w *world) try(s *rowStore, events ...event) error {
	_, err := cdc.NewApplier(s).Apply(w.Context(), events...)
	return err
}

func (w *world) apply(s *rowStore, events ...event) {
	w.Helper()
	w.must(w.try(s, events...))
}

// erase saves a key as erased.
func (w *world) erase(s *rowStore, key string) error {
	return s.Update(w.Context(), query{Keys: []string{key}}, func(b *batch) error {
		b.Slots[0].State, b.Slots[0].Value, b.Slots[0].Change = store.Erased, nil, store.Changed
		return nil
	})
}

// holds checks the row that the store has for a key, byte for byte.
func (w *world) holds(s *rowStore, key, want string) {
	w.Helper()
	got, _, err := cdc.Get(w.Context(), s, key)
	w.must(err)
	w.equal("the row of "+key, texts(got), texts(row(want)))
}

func texts(r cdc.Row) map[string]string {
	m := map[string]string{}
	for name, value := range r {
		m[name] = string(value)
	}
	return m
}

func collect[T any](w *world, seq iter.Seq2[T, error]) (items []T) {
	w.Helper()
	for item, err := range seq {
		w.must(err)
		items = append(items, item)
	}
	return items
}

// parks checks which keys are parked, and returns them.
func (w *world) parks(s *rowStore, ids ...string) []store.Parked[string] {
	w.Helper()
	parked := collect(w, s.Parked(w.Context()))
	var got []string
	for _, p := range parked {
		w.says(p.Reason)
		got = append(got, strings.TrimSuffix(strings.TrimPrefix(p.Key, `{"id":`), "}"))
	}
	if !slices.Equal(got, ids) {
		w.Fatalf("parked are %+v, want %q", parked, ids)
	}
	return parked
}

func sqlite(t *testing.T, l sqlstore.Layout) *world   { return &world{t, testdb.SQLite(t), l} }
func postgres(t *testing.T, l sqlstore.Layout) *world { return &world{t, testdb.Postgres(t), l} }
func mysql(t *testing.T, l sqlstore.Layout) *world    { return &world{t, testdb.MySQL(t), l} }
