// Package testdb gives tests empty databases on real servers, which it starts
// on loopback from the installed programs.
//
// A package's TestMain calls [Main], and its tests call [Postgres], [MySQL],
// [SQLite] or [Each]. A test whose server is not installed is skipped, or fails
// if CI=true. CDCAPPLY_POSTGRES_BIN and CDCAPPLY_MYSQL_BIN name the folders of
// other versions. [Start] gives a server of one's own, to tune or to kill.
package testdb

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
)

// DB is an open database.
type DB struct {
	*sql.DB
	// Kind is the family that it belongs to.
	Kind dburl.Kind
	// URL is what [dburl.Open] takes: for SQLite, a path.
	URL string
	// Name is the name of the database and of its owner. SQLite has none.
	Name string
	// AdminURL reaches the same database as a superuser. SQLite has none.
	AdminURL string
}

func open(url string) (*DB, error) {
	db, kind, err := dburl.Open(url)
	if err != nil {
		return nil, err
	}
	return &DB{DB: db, Kind: kind, URL: url}, nil
}

// sharedServer is started by the first test that needs it.
type sharedServer struct {
	once   sync.Once
	server *Server
	err    error
}

var (
	shared    = map[dburl.Kind]*sharedServer{dburl.Postgres: {}, dburl.MySQL: {}}
	databases atomic.Int64
)

// Main runs the tests, stops the servers that they used, and exits.
//
// Unless TMPDIR is set, temporary files are kept in memory where there is room,
// since making databases and syncing them otherwise takes most of the time.
func Main(m *testing.M) {
	if dir := memoryFolder(); dir != "" && os.Getenv("TMPDIR") == "" {
		_ = os.Setenv("TMPDIR", dir) // fails only on a malformed name
	}
	// Most tests wait for a server. The command line, which is read later, overrides this.
	_ = flag.Set("test.parallel", strconv.Itoa(max(6, runtime.GOMAXPROCS(0)))) // fails only on a malformed number
	code := m.Run()
	for _, s := range shared {
		if s.server == nil {
			continue
		}
		if err := s.server.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "testdb:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// Postgres returns an empty PostgreSQL database that lasts as long as the test.
func Postgres(t testing.TB) *DB {
	t.Helper()
	return onServer(t, dburl.Postgres)
}

// MySQL returns an empty MariaDB or MySQL database that lasts as long as the test.
func MySQL(t testing.TB) *DB {
	t.Helper()
	return onServer(t, dburl.MySQL)
}

// SQLite returns an empty SQLite file that lasts as long as the test.
func SQLite(t testing.TB) *DB {
	t.Helper()
	db, err := open(filepath.Join(t.TempDir(), "test.db"))
	Require(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// Each runs test on an empty database of each kind, in subtests named sqlite,
// postgres and mysql.
func Each(t *testing.T, test func(t *testing.T, db *DB)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
	t.Run("mysql", func(t *testing.T) { test(t, MySQL(t)) })
}

// Require ends the test if err is not nil. [ErrNotInstalled] skips it, unless
// CI=true; any other error fails it.
func Require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func onServer(t testing.TB, kind dburl.Kind) *DB {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	s := shared[kind]
	s.once.Do(func() { s.server, s.err = Start(ctx, kind, Options{}) })
	Require(t, s.err)
	db, err := s.server.Create(ctx, fmt.Sprintf("test%d", databases.Add(1)))
	Require(t, err)
	t.Cleanup(func() {
		db.Close()
		if err := s.server.exec(ctx, s.server.engine.drop(db.Name)); err != nil {
			t.Errorf("dropping database %s: %v", db.Name, err)
		}
	})
	return db
}
