// Package pgxtx adds to sqlstore what needs pgx itself.
//
// Importing it makes every store on pgx's driver send its statements without
// waiting for each answer, so a batch of whole rows and deletes takes two round
// trips instead of five.
// Those statements do not pass pgx's tracer.
//
//	import _ "github.com/cdcapply/cdcapply/store/sqlstore/pgxtx"
//
// [Join] lets a store work inside a transaction that was begun with pgx. A pool
// needs no help: pass stdlib.OpenDBFromPool(pool) to sqlstore.New.
package pgxtx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Join calls f with tx in the form that sqlstore's WithTx and Outbox take. It
// never ends tx, and neither does a Commit or Rollback of the *sql.Tx, which
// serves only until f returns and prepares no statements.
func Join(ctx context.Context, tx pgx.Tx, f func(*sql.Tx) error) error {
	db := sql.OpenDB(conn{tx})
	defer db.Close()
	joined, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer joined.Rollback()
	return f(joined)
}

// A conn is all of a database/sql driver whose one connection is always in tx.
type conn struct{ tx pgx.Tx }

func (c conn) Connect(context.Context) (driver.Conn, error) { return c, nil }
func (c conn) Driver() driver.Driver                        { return c }
func (c conn) Open(string) (driver.Conn, error)             { return c, nil }
func (c conn) Begin() (driver.Tx, error)                    { return c, nil }
func (conn) Commit() error                                  { return errors.New("pgxtx: commit the pgx.Tx instead") }
func (conn) Rollback() error                                { return nil }
func (conn) Close() error                                   { return nil }
func (conn) CheckNamedValue(*driver.NamedValue) error       { return nil } // pgx converts them

func (conn) Prepare(string) (driver.Stmt, error) {
	return nil, errors.New("pgxtx: call Exec or Query instead of Prepare; pgx caches statements by itself")
}

func (c conn) ExecContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	tag, err := c.tx.Exec(ctx, statement, values(args)...)
	return driver.RowsAffected(tag.RowsAffected()), err
}

func (c conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	result, err := c.tx.Query(ctx, query, values(args)...)
	if err != nil {
		return nil, err
	}
	// In some of pgx's modes the columns are only known with the first row.
	r := &rows{result: result, types: c.tx.Conn().TypeMap(), unread: result.Next()}
	return r, result.Err()
}

func values(args []driver.NamedValue) []any {
	list := make([]any, len(args))
	for i, arg := range args {
		list[i] = arg.Value
	}
	return list
}

type rows struct {
	result pgx.Rows
	types  *pgtype.Map
	unread bool // result stands on a row that Next has not returned
}

func (r *rows) Columns() (names []string) {
	for _, field := range r.result.FieldDescriptions() {
		names = append(names, field.Name)
	}
	return names
}

func (r *rows) Next(dest []driver.Value) (err error) {
	if !r.unread && !r.result.Next() {
		if err := r.result.Err(); err != nil {
			return err
		}
		return io.EOF
	}
	r.unread = false
	for i, raw := range r.result.RawValues() {
		field := r.result.FieldDescriptions()[i]
		switch t, known := r.types.TypeForOID(field.DataTypeOID); {
		case raw == nil:
			dest[i] = nil
		case !known:
			dest[i] = string(raw)
		default:
			if dest[i], err = t.Codec.DecodeDatabaseSQLValue(r.types, t.OID, field.Format, raw); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *rows) Close() error {
	r.result.Close()
	return r.result.Err()
}
