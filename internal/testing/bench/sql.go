package main

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

const (
	tableName   = "orders"
	columnNames = "id, account, active, name, note, amount, updated, score"
)

func createTable(kind dburl.Kind, name string) string {
	key, timestamp := "bigint", "timestamp"
	switch kind {
	case dburl.SQLite:
		key = "INTEGER" // the row id, which needs no index
	case dburl.MySQL:
		timestamp = "datetime(6)"
	}
	return "CREATE TABLE " + name + " (id " + key + ` PRIMARY KEY, account integer, active boolean, name text, note text,
		amount numeric(12, 2), updated ` + timestamp + ", score double precision)"
}

// A database holds one contender's rows, usually in one table.
type database struct {
	*testdb.DB
	tables       []string
	keepsMarkers bool // the layout is in-row
}

// union returns a query for each table, joined. The format takes a table's name.
func (d database) union(format string) string {
	queries := make([]string, len(d.tables))
	for i, name := range d.tables {
		queries[i] = fmt.Sprintf(format, name)
	}
	return strings.Join(queries, " UNION ALL ")
}

// table reads the rows with plain SQL, whoever wrote them. Negative IDs are
// not the workload's; see [progressRow].
func (d database) table(ctx context.Context) (table, error) {
	query := "SELECT " + columnNames + " FROM %s WHERE id >= 0"
	if d.keepsMarkers {
		query += " AND NOT is_deleted"
	}
	rows, err := d.QueryContext(ctx, d.union(query))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	t := table{}
	for rows.Next() {
		var r row
		var note sql.NullString
		var amount float64
		var updated string // MySQL's has a blank, and the others' a zone
		if err := rows.Scan(&r.ID, &r.Account, &r.Active, &r.Name, &note, &amount, &updated, &r.Score); err != nil {
			return nil, err
		}
		at, err := time.Parse(timestampLayout, strings.Replace(strings.TrimSuffix(updated, "Z"), " ", "T", 1))
		if err != nil {
			return nil, err
		}
		r.Note, r.Cents, r.Micros = note.String, cents(amount), at.UnixMicro()
		t[r.ID] = r
	}
	return t, rows.Err()
}

func (d database) analyse(ctx context.Context) error {
	statement := "ANALYZE"
	if d.Kind == dburl.MySQL {
		statement += " TABLE " + tableName
	}
	_, err := d.ExecContext(ctx, statement)
	return err
}

func (d database) openStore(ctx context.Context, layout sqlstore.Layout) (*sqlstore.Store[string, cdc.Row], error) {
	s, err := sqlstore.New(d.DB.DB, sqlstore.Config[string, cdc.Row]{Table: tableName, Layout: layout})
	if err != nil {
		return nil, err
	}
	return s, s.Setup(ctx)
}

// A writer is one way to write to a SQL table.
type writer struct {
	name  string
	kind  dburl.Kind
	query string // for its URL
	// Ours has a layout, and a baseline has a function of its own.
	layout   sqlstore.Layout
	baseline func(context.Context, database) (prepareFunc, error)
	// snapshot has ours take the rows through a stream, which alone can be told that they are one.
	snapshot bool
}

type prepareFunc = func(batch []change) func(context.Context) error

var (
	postgresInRow     = writer{name: "postgres/in-row", kind: dburl.Postgres, layout: sqlstore.InRow}
	postgresClean     = writer{name: "postgres/clean", kind: dburl.Postgres, layout: sqlstore.Clean}
	postgresSetBased  = writer{name: "postgres/set-based", kind: dburl.Postgres, baseline: withPgx(writeSet)}
	postgresPipelined = writer{name: "postgres/pipelined", kind: dburl.Postgres, baseline: withPgx(writePipelined)}
	postgresCopy      = writer{name: "postgres/copy", kind: dburl.Postgres, baseline: withPgx(writeCopy)}
	mysqlClean        = writer{name: "mysql/clean", kind: dburl.MySQL, layout: sqlstore.Clean}
	mysqlMultiRow     = writer{name: "mysql/multi-row", kind: dburl.MySQL, query: "?interpolateParams=true", baseline: openMultiRow}
	sqliteInRow       = writer{name: "sqlite/in-row", kind: dburl.SQLite, layout: sqlstore.InRow}
	sqlitePrepared    = writer{name: "sqlite/prepared", kind: dburl.SQLite, baseline: openPrepared}
)

// A sqlSink is a writer with a database.
type sqlSink struct {
	database
	write prepareFunc
}

func (s sqlSink) prepare(batch []change) func(context.Context) error { return s.write(batch) }

// newSink gives a writer a new table, which takes delay longer to answer.
func (b *bench) newSink(ctx context.Context, by writer, delay time.Duration) (s sqlSink, err error) {
	if s.database, err = b.newDatabase(ctx, by.kind, 1); err != nil {
		return s, err
	}
	url := s.URL + by.query
	if delay > 0 {
		if url, err = (&proxy{delay: delay}).before(url, &b.clients); err != nil {
			return s, err
		}
	}
	if url != s.URL {
		if s.DB.DB, _, err = dburl.Open(url); err != nil {
			return s, err
		}
		b.clients.add(s.Close)
	}
	if by.baseline != nil {
		s.write, err = by.baseline(ctx, s.database)
		return s, err
	}
	opened, err := s.openStore(ctx, by.layout)
	s.write, s.keepsMarkers = newGuarded(decoded, opened).prepare, by.layout == sqlstore.InRow
	if err == nil && by.snapshot {
		s.write, err = openSnapshot(opened)
	}
	return s, err
}

// enter gives a writer a new table, and work to do.
func (b *bench) enter(ctx context.Context, by writer, work *workload) (*contender, error) {
	s, err := b.newSink(ctx, by, work.delay)
	return &contender{name: by.name, sink: s, work: work, settle: s.analyse}, err
}
