package sqldb

import (
	"context"
	"strings"
)

// This file writes rows for the databases that have no arrays to bind, and so
// take a parameter for each value.

// chunkSize stays well under the smallest default of MySQL's max_allowed_packet.
const chunkSize = 1 << 20

// appendArgs appends the arguments for the first len(cols) values of each row.
func appendArgs(args []any, d Dialect, cols []*Column, rows ...[]Value) []any {
	for _, row := range rows {
		for i, col := range cols {
			args = append(args, d.arg(col, row[i]))
		}
	}
	return args
}

func keyMatches(d Dialect, t *Table) string {
	return joinEach(t.Key, " AND ", func(_ int, col *Column) string { return col.sql + " = " + d.param(col, 0) })
}

// insertValues inserts up to maxParams values with each statement.
func insertValues(ctx context.Context, c *Conn, t *Table, head, tail string, cols []*Column, rows [][]Value, maxParams int, tailArgs ...any) error {
	head += " (" + list(cols, quotedName) + ") VALUES "
	tuple := "(" + list(cols, func(_ int, col *Column) string { return c.Dialect.param(col, 0) }) + ")"
	n := max(1, maxParams/len(cols))
	var args []any
	statement, tuples := "", 0
	for _, chunk := range chunks(rows, n, chunkSize) {
		if len(chunk) != tuples {
			statement, tuples = head+strings.Repeat(tuple+", ", len(chunk)-1)+tuple+tail, len(chunk)
		}
		args = append(appendArgs(args[:0], c.Dialect, cols, chunk...), tailArgs...)
		count, err := c.exec(ctx, statement, len(chunk) == n, args)
		if err == nil && count < len(chunk) {
			err = c.confirm(ctx, t, chunk, len(chunk))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// assignments spells what an update does to the columns of w.
func assignments(w Write, value func(*Column) string) string {
	var sets []string
	for _, col := range w.Set {
		sets = append(sets, col.sql+" = "+value(col))
	}
	for _, col := range w.Reset {
		sets = append(sets, col.sql+" = "+col.fallback)
	}
	for _, col := range w.Keep {
		sets = append(sets, col.sql+" = "+col.sql)
	}
	return strings.Join(sets, ", ")
}

// updateEach updates rows one by one, and returns how many the database counted.
func updateEach(ctx context.Context, c *Conn, head string, t *Table, w Write, rows [][]Value) (count int, err error) {
	d := c.Dialect
	statement := head + " SET " + assignments(w, func(col *Column) string { return d.param(col, 0) }) + " WHERE " + keyMatches(d, t)
	var args []any
	for _, row := range rows {
		args = appendArgs(appendArgs(args[:0], d, w.Set, row[len(t.Key):]), d, t.Key, row)
		n, err := c.exec(ctx, statement, true, args)
		if err != nil {
			return 0, err
		}
		count += n
	}
	return count, nil
}

func deleteEach(ctx context.Context, c *Conn, t *Table, keys [][]Value) error {
	statement := "DELETE FROM " + t.SQL + " WHERE " + keyMatches(c.Dialect, t)
	var uncounted [][]Value
	for _, key := range keys {
		n, err := c.exec(ctx, statement, true, appendArgs(nil, c.Dialect, t.Key, key))
		if err != nil {
			return err
		}
		if n == 0 {
			uncounted = append(uncounted, key)
		}
	}
	return c.confirm(ctx, t, uncounted, 0)
}
