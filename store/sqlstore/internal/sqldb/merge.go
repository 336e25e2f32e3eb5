package sqldb

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
)

// A Guard spells the condition on which a [Merge] may replace a row. It is given
// the expressions for that row's columns, for the new row's, and for its bound:
// the bytes that follow its values.
type Guard func(old, next func(*Column) string, bound string) string

var errGuard = NewConflict("a row is not as it was assumed to be")

// boundColumn stands for the bound of a guarded row.
var boundColumn = &Column{Kind: Bytes, cast: "bytea"}

// Blob spells constant bytes.
func (c *Conn) Blob(b string) string {
	if _, ok := c.Dialect.(postgres); ok {
		return fmt.Sprintf("decode('%x', 'hex')", b)
	}
	return fmt.Sprintf("x'%x'", b)
}

// CanMerge reports whether t takes a [Merge], and skips no write in silence. On
// MySQL a Merge could hit another row through a second unique index.
func (c *Conn) CanMerge(t *Table) bool {
	_, anyIndex := c.Dialect.(mysql)
	return !t.Triggers && !t.policed && (!anyIndex || len(t.Indexes) <= 1)
}

// SharesBounds reports whether a guard sees only the lowest bound of its statement.
func (c *Conn) SharesBounds() bool {
	_, shares := c.Dialect.(mysql)
	return shares
}

// Submit is Apply for statements that either fail or do all their work, so that no
// answer need be read. On a pipeline it does not wait, and a later call fails.
func (c *Conn) Submit(ctx context.Context, statements ...Statement) error {
	if _, ok := c.Dialect.(postgres); !ok {
		return c.Apply(ctx, statements...)
	}
	statements = slices.DeleteFunc(statements, Statement.isEmpty)
	if sizeOf(statements) > postgresChunk {
		return NewConflict("the rows are too large for one statement")
	}
	text, args := c.combine(statements, skippedNone)
	return c.Ahead(func() error { return c.Exec(ctx, text, args...) })
}

// skippedNone spells a check that s has met all its rows. A trigger that is newer
// than the snapshot, or than the table's description, can pass one by.
func skippedNone(s Statement, name string, others int) string {
	t, met := s.Table, countOf(s, name, others)
	all := met + " = cardinality(" + arrayParam(others, t.Key[0]) + ")"
	switch s.Verb {
	case Merge:
		all = countOf(s, name+"_found", others) + " + " + all
	case Delete: // some may not have been there
		all += " OR " + met + " = (SELECT count(*) FROM " + t.SQL + " t, " + unnest(t.Key, others) + " u WHERE " + joinsByIndex(t) + ")"
	}
	return orFail(all)
}

// orFail spells a condition that ends the transaction unless it holds, since the
// commit is already on its way. A failed cast is the one error that plain SQL can
// raise in words of its own.
func orFail(condition string) string {
	return "CASE WHEN " + condition + " THEN 't' ELSE 'cdcapply wrote before it read, and will now read first; this is no fault' END::boolean"
}

// postgresMerge spells a Merge, as queries for WITH of which the last is called name.
// ON CONFLICT could not see a row's bound.
func postgresMerge(s Statement, name string, others int) (text string, cols []*Column) {
	t := s.Table
	cols = slices.Concat(t.Key, s.Set)
	insert := "INSERT INTO " + t.SQL + " (" + list(cols, quotedName) + ") OVERRIDING SYSTEM VALUE SELECT " + list(cols, unnested)
	sets, where := postgresSets(s)
	if s.Guard != nil {
		old := func(col *Column) string { return "t." + col.sql }
		next := func(col *Column) string { return unnested(slices.Index(cols, col), col) }
		where += " AND " + orFail(s.Guard(old, next, unnested(len(cols), boundColumn)))
		cols = append(cols, boundColumn)
	}
	update := "SELECT u.n FROM " + t.SQL + " t, " + name + "_rows u WHERE " + where
	if len(sets) > 0 {
		update = "UPDATE " + t.SQL + " t SET " + strings.Join(sets, ", ") + " FROM " + name + "_rows u WHERE " + where + " RETURNING u.n"
	}
	return fmt.Sprintf("%[1]s_rows AS %[2]s, %[1]s_found AS (%[3]s), %[1]s AS (%[4]s FROM %[1]s_rows u WHERE u.n NOT IN (SELECT n FROM %[1]s_found) RETURNING 1)",
		name, unnest(cols, others), update, insert), cols
}

func (postgres) mergeRows(ctx context.Context, c *Conn, s Statement) error { return c.Submit(ctx, s) }

func (mysql) mergeRows(ctx context.Context, c *Conn, s Statement) error {
	t := s.Table
	cols := slices.Concat(t.Key, s.Set)
	old := func(col *Column) string { return col.sql }
	next := func(col *Column) string { return "VALUES(" + col.sql + ")" }
	// The row that it meets can be another, if a unique index was added since t was described.
	holds := joinEach(t.Key, " AND ", func(_ int, col *Column) string { return old(col) + " = " + next(col) })
	var bounds []any
	if s.Guard != nil {
		lowest := slices.MinFunc(s.Rows, func(a, b []Value) int { return bytes.Compare(a[len(cols)].Text, b[len(cols)].Text) })
		guard := s.Guard(old, next, "CAST(? AS BINARY)")
		holds += " AND " + guard
		bounds = slices.Repeat([]any{lowest[len(cols)].Text}, strings.Count(guard, "?"))
	}
	// This comes first, to see the row as it was. An overflow is an error in any sql_mode.
	sets := fmt.Sprintf("%[1]s = IF(~0 + IF(%[2]s, 0, 1), %[1]s, NULL), %[1]s = %[3]s", old(t.Key[0]), holds, next(t.Key[0]))
	if more := assignments(s.Write, next); more != "" {
		sets += ", " + more
	}
	return insertValues(ctx, c, t, "INSERT INTO "+t.SQL, " ON DUPLICATE KEY UPDATE "+sets, cols, s.Rows, mysqlParams, bounds...)
}

// purgeRows deletes many rows with each statement, whatever the snapshot shows.
func (d mysql) purgeRows(ctx context.Context, c *Conn, t *Table, keys [][]Value) error {
	const n = 50
	for _, chunk := range chunks(keys, n, chunkSize) {
		matches := strings.Repeat(" OR "+keyMatches(d, t), len(chunk))[len(" OR "):]
		if _, err := c.exec(ctx, "DELETE FROM "+t.SQL+" WHERE "+matches, len(chunk) == n, appendArgs(nil, d, t.Key, chunk...)); err != nil {
			return err
		}
	}
	return nil
}

func (d sqlite) mergeRows(ctx context.Context, c *Conn, s Statement) error {
	t := s.Table
	cols := slices.Concat(t.Key, s.Set)
	next := func(col *Column) string { return "excluded." + col.sql }
	text := "INSERT OR ABORT INTO " + t.SQL + " AS t (" + list(cols, quotedName) + ") VALUES (?" + strings.Repeat(", ?", len(cols)-1) +
		") ON CONFLICT (" + list(t.Key, quotedName) + ") DO " + upsertAction(s, next)
	if s.Guard != nil {
		cols = append(cols, boundColumn)
		text += " WHERE " + s.Guard(func(col *Column) string { return "t." + col.sql }, next, fmt.Sprint("?", len(cols)))
	}
	var args []any
	for _, row := range s.Rows {
		args = appendArgs(args[:0], d, cols, row)
		if n, err := c.exec(unwatched{ctx}, text, true, args); err != nil {
			return err
		} else if n == 0 && s.Guard != nil {
			return errGuard
		}
	}
	return nil
}

func upsertAction(s Statement, next func(*Column) string) string {
	if sets := assignments(s.Write, next); sets != "" {
		return "UPDATE SET " + sets
	}
	return "NOTHING"
}
