package maintain

import (
	"context"
	"database/sql"
	"encoding/json"
	"iter"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/sqldb"
	"github.com/cdcapply/cdcapply/store"
)

// A SQLReader is a [Reader] of a table in PostgreSQL, MySQL, MariaDB or SQLite.
// It spells keys and values as package debezium does when it knows their types.
// It only reads, in short transactions, so Rows is not of one moment.
type SQLReader struct {
	source *sqldb.Source
}

// NewSQLReader reads the definition of a table. An empty schema is the
// session's. The key is the primary key, unless its columns are named.
func NewSQLReader(ctx context.Context, db *sql.DB, schema, table string, key ...string) (*SQLReader, error) {
	source, err := sqldb.OpenSource(ctx, db, schema, table, key)
	if err != nil {
		return nil, err
	}
	return &SQLReader{source}, nil
}

// Rows implements [Reader].
func (r *SQLReader) Rows(ctx context.Context) iter.Seq2[store.Record[string, cdc.Row], error] {
	return func(yield func(store.Record[string, cdc.Row], error) bool) {
		for row, err := range r.source.Rows(ctx) {
			if !yield(store.Record[string, cdc.Row]{Key: row.Key, Value: row.Row}, err) {
				return
			}
		}
	}
}

// Lookup implements [Reader].
func (r *SQLReader) Lookup(ctx context.Context, keys []string) (map[string]cdc.Row, error) {
	rows, err := r.source.Lookup(ctx, keys)
	if err != nil {
		return nil, err
	}
	found := make(map[string]cdc.Row, len(rows))
	for i, row := range rows {
		if row != nil {
			found[keys[i]] = row
		}
	}
	return found, nil
}

// Columns returns the names of the table's columns.
func (r *SQLReader) Columns() []string { return sqldb.Names(r.source.Table.Columns) }

// Equal reports whether a and b are one value of the column's type, such as
// "1.50" and 1.5, or two layouts of one JSON document.
func (r *SQLReader) Equal(column string, a, b json.RawMessage) bool {
	c := r.source.Table.Column(column)
	return c != nil && c.Equal(a, b)
}

// respell returns key as Rows spells it.
func (r *SQLReader) respell(key string) string {
	if spelt, err := r.source.Table.CanonicalKey(key); err == nil {
		return spelt
	}
	return key
}
