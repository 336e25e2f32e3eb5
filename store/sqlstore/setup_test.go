package sqlstore_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

func TestNewRefusesBadSettings(t *testing.T) {
	w := sqlite(t, 0)
	for word, c := range map[string]config{
		"Table":       {},
		"Layout":      {Table: "t", Layout: 9},
		"History":     {Table: "t", History: 9},
		"KeepDeleted": {Table: "t", Layout: sqlstore.Clean, KeepDeleted: true},
		"Ignore":      {Table: "t", Layout: sqlstore.JSON, Ignore: []string{"a"}},
	} {
		_, err := sqlstore.New(w.db.DB, c)
		w.fails(err, nil, word)
	}
	_, err := sqlstore.New(w.db.DB, sqlstore.Config[float64, int]{Table: "t"})
	w.fails(err, nil, "float64")
	_, err = sqlstore.New(w.db.DB, sqlstore.Config[struct{ A, b int }, int]{Table: "t"})
	w.fails(err, nil, "field b")
}

func TestSetup(t *testing.T) {
	each(t, allLayouts, func(w *world) {
		ctx := w.Context()
		s := open(w, config{})
		if w.layout != sqlstore.JSON {
			w.fails(s.Setup(ctx), nil, "no such table")
			w.exec("CREATE TABLE t (id INT PRIMARY KEY)")
		}
		w.fails(w.try(s, remove(1, "1")), sqlstore.ErrNotSetUp, "Setup")
		statements, err := s.DDL(ctx)
		w.must(err)
		w.equal("whether the DDL alters a table", strings.Contains(fmt.Sprint(statements), "ALTER"), w.layout == sqlstore.InRow)
		w.fails(s.Check(ctx), sqlstore.ErrNotSetUp)

		var starts sync.WaitGroup
		errs := make([]error, 4)
		for i := range errs {
			rival := open(w, config{})
			starts.Go(func() { errs[i] = rival.Setup(ctx) })
		}
		starts.Wait()
		w.must(errors.Join(errs...))
		statements, err = s.DDL(ctx)
		w.must(err)
		w.equal("the statements left", statements, []string{})

		// A store that names only its table takes it as it was set up.
		plain, err := sqlstore.New(w.db.DB, config{Table: "t"})
		w.must(err)
		w.apply(plain, upsert(1, `{"id":1}`))
		w.fails(open(w, config{History: sqlstore.HistoryWithoutPayloads}).Check(ctx), sqlstore.ErrNotSetUp, "History")
		setUp(w, config{History: sqlstore.HistoryWithoutPayloads})
		w.apply(plain, upsert(2, `{"id":1}`))
		if h := collect(w, plain.History(ctx, `{"id":1}`)); len(h) != 1 || h[0].Data != nil {
			w.Fatalf("the history is %+v, want the second event without its data", h)
		}
		d, err := plain.Describe(ctx)
		w.must(err)
		w.equal("the description", []any{d.Layout, d.History, len(d.Key), d.SQLTypes["id"] != ""},
			[]any{w.layout, sqlstore.HistoryWithoutPayloads, min(1, int(w.layout-sqlstore.JSON)), w.layout != sqlstore.JSON})
		w.fails(open(w, config{Layout: w.layout%3 + 1}).Setup(ctx), nil, "set up with layout "+w.layout.String())

		w.exec("UPDATE t_cdc_meta SET format = 3")
		w.fails(w.try(plain, remove(3, "1")), nil, "format 3", "upgrade")
		w.exec("ALTER TABLE t_cdc_meta DROP COLUMN spilled")
		w.fails(s.Check(ctx), nil, "format 3", "upgrade")
		w.fails(s.Setup(ctx), nil, "format 3", "upgrade")
	})
}

func TestOpeningChecks(t *testing.T) {
	type fault struct {
		columns string
		config  config
		words   string
	}
	each(t, clean, func(w *world) {
		w.exec("CREATE TABLE parents (id INT PRIMARY KEY)")
		faults := []fault{
			{"id INT", config{}, "no primary key"},
			{"id INT PRIMARY KEY, n INT", config{Key: []string{"n"}}, "not unique"},
			{"id INT, n INT, PRIMARY KEY (id, n)", config{Key: []string{"id"}}, "not unique"},
			{"id INT PRIMARY KEY", config{Key: []string{"n"}}, `no column "n"`},
			{"id INT PRIMARY KEY", config{Ignore: []string{"id"}}, "ignored"},
			{"id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parents (id) ON DELETE CASCADE", config{AllowCascade: true}, "cascade"},
			{"id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parents (id) ON DELETE SET NULL", config{}, "NO ACTION"},
			{"id INT PRIMARY KEY, name TEXT NOT NULL", config{Layout: sqlstore.InRow}, `"name" is NOT NULL`},
			{"id INT PRIMARY KEY, is_deleted TEXT", config{Layout: sqlstore.InRow}, "boolean"},
			{"id INT PRIMARY KEY", config{Layout: sqlstore.JSON}, "use layout clean"},
			{w.pick("id TEXT COLLATE NOCASE PRIMARY KEY", "id bpchar PRIMARY KEY", "id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY"), config{}, "merge different keys"},
		}
		switch w.db.Kind {
		case dburl.Postgres:
			w.exec("CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
			faults = append(faults, fault{"id text COLLATE blind PRIMARY KEY", config{}, "not deterministic"},
				fault{"id INT PRIMARY KEY DEFERRABLE", config{}, "deferrable"}, fault{"id jsonb PRIMARY KEY", config{}, "many spellings"})
		case dburl.MySQL:
			faults = append(faults, fault{"id BLOB, PRIMARY KEY (id(4))", config{}, "only the start"})
			w.exec("CREATE TABLE old (id INT PRIMARY KEY) ENGINE=MyISAM")
			w.fails(open(w, config{Table: "old"}).Setup(w.Context()), nil, "InnoDB")
		}
		for i, f := range faults {
			f.config.Table = fmt.Sprint("t", i)
			w.exec("CREATE TABLE " + f.config.Table + " (" + f.columns + ")")
			w.fails(open(w, f.config).Setup(w.Context()), nil, f.config.Table, f.words)
		}
		w.fails(open(w, config{Table: "parents"}).Setup(w.Context()), nil, "t5", "AllowCascade")
		setUp(w, config{Table: "parents", AllowCascade: true})

		s := w.table("id INT PRIMARY KEY, n INT UNIQUE", config{})
		w.apply(s, upsert(1, `{"id":1,"n":2}`))
		w.fails(open(w, config{Key: []string{"n"}}).Check(w.Context()), nil, "versions were saved under")
	})
}

func TestCascadeFromAnotherMySQLDatabase(t *testing.T) {
	w := &world{t, testdb.MySQL(t), sqlstore.Clean}
	admin, _, err := dburl.Open(w.db.AdminURL)
	w.must(err)
	defer admin.Close()
	other := w.db.Name + "_other"
	for _, statement := range []string{
		"CREATE DATABASE " + other,
		"GRANT ALL ON " + other + ".* TO '" + w.db.Name + "'@'127.0.0.1'",
	} {
		_, err := admin.ExecContext(t.Context(), statement)
		w.must(err)
	}
	child := func(name, parent string) string {
		return "CREATE TABLE " + name + " (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES " + parent + " (id) ON DELETE CASCADE)"
	}
	w.exec("CREATE TABLE t (id INT PRIMARY KEY)", child(other+".t", w.db.Name+".t"))
	w.fails(open(w, config{}).Setup(t.Context()), nil, other+".t", "AllowCascade")
	setUp(w, config{AllowCascade: true})
	w.fails(open(w, config{Schema: other, AllowCascade: true}).Setup(t.Context()), nil, "from a parent")

	// A parent in the other database is not its namesake in this one.
	w.exec("CREATE TABLE u (id INT PRIMARY KEY)", "CREATE TABLE "+other+".u (id INT PRIMARY KEY)", child("of_u", other+".u"))
	setUp(w, config{Table: "u"})
}

func TestSetupSavesOptionsForOtherPrograms(t *testing.T) {
	each(t, inRow, func(w *world) {
		forgetful := w.table("id INT PRIMARY KEY, name TEXT", config{})
		w.apply(forgetful, upsert(1, `{"id":1,"name":"a"}`))
		setUp(w, config{KeepDeleted: true, AllowCascade: true})
		w.apply(forgetful, remove(2, "1"))
		w.equal("the deleted row", w.rows("SELECT name FROM t WHERE is_deleted"), []string{"a"})

		w.exec("CREATE TABLE named (id INT PRIMARY KEY, name TEXT NOT NULL)")
		setUp(w, config{Table: "named", KeepDeleted: true, AllowCascade: true})
		for _, table := range []string{"t", "named"} {
			w.exec("CREATE TABLE of_" + table + " (p INT, FOREIGN KEY (p) REFERENCES " + table + " (id) ON DELETE CASCADE)")
			w.must(setUp(w, config{Table: table}).Check(w.Context()))
		}
	})
}
