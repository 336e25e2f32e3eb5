package maintain

import (
	"context"
	"database/sql"

	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// A SQLReader is a [Reader] of a table in PostgreSQL, MySQL, MariaDB or SQLite.
// It is another name for [sqlstore.Reader].
type SQLReader = sqlstore.Reader

// NewSQLReader is [sqlstore.NewReader]. For the source of a table that package
// replicate has opened, use that table's Source, which also renames and masks.
func NewSQLReader(ctx context.Context, db *sql.DB, schema, table string, key ...string) (*SQLReader, error) {
	return sqlstore.NewReader(ctx, db, schema, table, key...)
}
