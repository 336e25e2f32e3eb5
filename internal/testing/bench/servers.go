package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/internal/testing/testdb/child"
)

// servers starts each thing when it is first needed.
type servers struct {
	dir         string
	databases   map[dburl.Kind]*testdb.Server
	cluster     *pipeline.Cluster
	withConnect bool
	program     string // examples/sink, once it is built
	names       int

	running stops // of what lasts for the run
	clients stops // of what lasts for one comparison
}

type stops []func() error

func (s *stops) add(stop func() error) { *s = append(*s, stop) }

func (s *stops) end() (err error) {
	for _, stop := range slices.Backward(*s) {
		err = errors.Join(err, stop())
	}
	*s = nil
	return err
}

// newName returns a name for a database, a topic or a file.
func (s *servers) newName() string {
	s.names++
	return fmt.Sprint("bench", s.names)
}

func (s *servers) newFile() (string, error) {
	if s.dir == "" {
		dir, remove, err := child.TempDir("cdcapply-bench-")
		if err != nil {
			return "", err
		}
		s.dir = dir
		s.running.add(remove)
	}
	return filepath.Join(s.dir, s.newName()), nil
}

// newDatabase returns a database of its own, with empty tables and durable commits.
func (s *servers) newDatabase(ctx context.Context, kind dburl.Kind, tables int) (d database, err error) {
	if kind == dburl.SQLite {
		d.DB, err = s.newSQLite()
	} else {
		d.DB, err = s.newOnServer(ctx, kind)
	}
	if err != nil {
		return d, err
	}
	s.clients.add(d.Close)
	d.tables = numbered(tableName, tables)
	for _, name := range d.tables {
		if _, err := d.ExecContext(ctx, createTable(kind, name)); err != nil {
			return d, err
		}
	}
	return d, nil
}

// numbered returns n names, of which the first has no number.
func numbered(name string, n int) []string {
	names := []string{name}
	for i := 1; i < n; i++ {
		names = append(names, fmt.Sprint(name, "_", i))
	}
	return names
}

func (s *servers) newSQLite() (db *testdb.DB, err error) {
	db = new(testdb.DB)
	if db.URL, err = s.newFile(); err == nil {
		db.DB, db.Kind, err = dburl.Open(db.URL)
	}
	return db, err
}

// serverArgs keep the checkpoints and vacuums of one contender's table out of another's turn.
var serverArgs = map[dburl.Kind][]string{
	dburl.Postgres: {"--shared_buffers=2GB", "--max_wal_size=16GB", "--checkpoint_timeout=1h", "--autovacuum=off"},
	dburl.MySQL:    {"--innodb-buffer-pool-size=1G", "--loose-innodb-redo-log-capacity=1G", "--loose-innodb-log-file-size=1G"},
}

func (s *servers) newOnServer(ctx context.Context, kind dburl.Kind) (*testdb.DB, error) {
	if s.databases[kind] == nil {
		server, err := testdb.Start(ctx, kind, testdb.Options{Durable: true, Args: serverArgs[kind]})
		if err != nil {
			return nil, err
		}
		s.databases[kind] = server
		if kind == dburl.Postgres {
			s.running.add(server.Stop)
		} else { // it would go on flushing pages during the next comparison
			s.clients.add(func() error { delete(s.databases, kind); return server.Stop() })
		}
	}
	return s.databases[kind].Create(ctx, s.newName())
}
