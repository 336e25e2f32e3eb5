package sqldb

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/cdcapply/cdcapply/internal/budget"
)

// A Lock says what a read holds until the transaction ends.
type Lock uint8

const (
	// NoLock holds nothing.
	NoLock Lock = iota
	// Current reads what is committed now, for a transaction in mode Latest.
	Current
	// Share keeps others from changing the rows.
	Share
	// Exclusive also keeps others from locking them.
	Exclusive
	// Removal also keeps others from referring to them.
	Removal
)

// ErrRowMissing says that an update did not find one of its rows.
var ErrRowMissing = errors.New("a row to be updated is missing")

// A Write names the columns that an insert or an update sets. Each row holds
// the values of the table's key, and then those of Set.
type Write struct {
	Set []*Column
	// Reset are set to their defaults, and Keep to what they were, by an update.
	Reset, Keep []*Column
}

// A rowWriter is the part of a dialect that works on many rows at once.
type rowWriter interface {
	selectRows(ctx context.Context, c *Conn, t *Table, cols []*Column, keys [][]Value, lock Lock, each func(int, []Value) error) error
	insertRows(ctx context.Context, c *Conn, t *Table, cols []*Column, rows [][]Value) error
	// updateRows reports whether it found all rows.
	updateRows(ctx context.Context, c *Conn, t *Table, w Write, rows [][]Value) (bool, error)
	mergeRows(ctx context.Context, c *Conn, s Statement) error
	deleteRows(ctx context.Context, c *Conn, t *Table, keys [][]Value) error
	// compareRows counts the rows that t holds, and returns a column in which
	// one of them has another value.
	compareRows(ctx context.Context, c *Conn, t *Table, set []*Column, rows [][]Value) (found int, changed *Column, err error)
}

// Select calls each, in no stated order, with the index of every key that t
// holds and with the values of cols. The slice is reused.
func (c *Conn) Select(ctx context.Context, t *Table, cols []*Column, keys [][]Value, lock Lock, each func(int, []Value) error) error {
	if len(keys) == 0 {
		return nil
	}
	return c.Dialect.selectRows(ctx, c, t, cols, keys, lock, each)
}

// Insert adds rows. It never changes one that is there.
func (c *Conn) Insert(ctx context.Context, t *Table, w Write, rows [][]Value) error {
	if len(rows) == 0 {
		return nil
	}
	if err := c.Dialect.insertRows(ctx, c, t, slices.Concat(t.Key, w.Set), rows); err != nil {
		return t.blame(err)
	}
	return c.checkWritten(ctx, Statement{Verb: Insert, Table: t, Write: w, Rows: rows})
}

// Update changes rows by key. If one is missing, the others may have been
// changed, and the error is ErrRowMissing.
func (c *Conn) Update(ctx context.Context, t *Table, w Write, rows [][]Value) error {
	if len(rows) == 0 {
		return nil
	}
	expected, err := c.withKept(ctx, Statement{Verb: Update, Table: t, Write: w, Rows: rows})
	if err != nil {
		return err
	}
	var all bool
	if len(w.Set)+len(w.Reset) == 0 {
		all, err = c.holdsAll(ctx, t, rows)
	} else {
		all, err = c.Dialect.updateRows(ctx, c, t, w, rows)
	}
	switch {
	case err != nil:
		return t.blame(err)
	case !all:
		return ErrRowMissing
	}
	return c.checkWritten(ctx, expected)
}

func (c *Conn) holdsAll(ctx context.Context, t *Table, rows [][]Value) (bool, error) {
	found := 0
	err := c.Select(ctx, t, nil, rows, Current, func(int, []Value) error { found++; return nil })
	return found == len(rows), err
}

// confirm follows a statement that counted fewer rows than it was given, and
// fails unless t now holds want of them. A trigger, a rule or a policy can
// skip a row, or deal with it in another way.
func (c *Conn) confirm(ctx context.Context, t *Table, rows [][]Value, want int) error {
	if t.own {
		return nil
	}
	found := 0
	if err := c.Select(ctx, t, nil, rows, Current, func(int, []Value) error { found++; return nil }); err != nil || found == want {
		return err
	}
	return errSkipped()
}

// Delete removes the rows of those keys that t holds.
func (c *Conn) Delete(ctx context.Context, t *Table, keys [][]Value) error {
	if len(keys) == 0 {
		return nil
	}
	if err := c.Dialect.deleteRows(ctx, c, t, keys); err != nil {
		return t.blame(err)
	}
	return c.checkWritten(ctx, Statement{Verb: Delete, Table: t, Rows: keys})
}

// A Range is a stretch of a table's rows.
type Range struct {
	// Order must tell all rows apart. Nil means the key.
	Order []*Column
	// Equal holds the values that the first columns of Order must have.
	Equal []Value
	// After holds the values of Order in the row before the first, if any.
	After []Value
	// Where is a further condition.
	Where string
	// Also is an expression to select after the columns.
	Also  string
	Limit int
	Lock  Lock
}

// PageSize is the most rows that a scan reads at once.
const PageSize = 1000

// Pages calls read with r, and then with the ranges that follow, each as long
// as the budget of bytes allows. read returns the rows of its range and the
// items made of them, which Pages yields. It ends after an error.
func Pages[T any](ctx context.Context, r Range, read func(context.Context, Range) ([][]Value, []T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var pace budget.Pace
		for r := r; ; {
			var rows [][]Value
			var items []T
			n, err := pace.Step(ctx, PageSize, func(ctx context.Context, n int) (err error) {
				r.Limit = n
				rows, items, err = read(ctx, r)
				return err
			})
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if len(rows) < n {
				return
			}
			r.After = rows[n-1]
		}
	}
}

// Page returns the rows of r: the values of its Order, and then those of cols.
func (c *Conn) Page(ctx context.Context, t *Table, cols []*Column, r Range) (rows [][]Value, err error) {
	d := c.Dialect
	if r.Order == nil {
		r.Order = t.Key
	}
	var args []any
	bind := func(col *Column, v Value) string {
		args = append(args, d.arg(col, v))
		return d.param(col, len(args))
	}
	conditions := []string{"1 = 1"}
	for i, v := range r.Equal {
		conditions = append(conditions, "t."+r.Order[i].sql+" = "+bind(r.Order[i], v))
	}
	condition, order := d.after(r.Order, func(i int) string {
		if r.After == nil {
			return ""
		}
		return bind(r.Order[i], r.After[i])
	})
	if r.After != nil {
		conditions = append(conditions, condition)
	}
	if r.Where != "" {
		conditions = append(conditions, r.Where)
	}
	if r.Also != "" {
		r.Also = ", " + r.Also
	}
	query := "SELECT " + strings.TrimPrefix(reads(d, slices.Concat(r.Order, cols)), ", ") + r.Also + " FROM " + t.SQL + " t WHERE " + strings.Join(conditions, " AND ") + " ORDER BY " + order
	if r.Limit > 0 {
		query += " LIMIT " + strconv.Itoa(r.Limit)
	}
	err = c.Query(ctx, query+d.lockClause(r.Lock), args, func(row []Value) error {
		rows = append(rows, slices.Clone(row))
		return nil
	})
	return rows, err
}

// Count returns how many rows of t meet a condition, but at most limit.
func (c *Conn) Count(ctx context.Context, t *Table, condition string, limit int, lock Lock) (n int, err error) {
	query := "SELECT count(*) FROM (SELECT 1 AS one FROM " + t.SQL + " WHERE " + condition + " LIMIT " + strconv.Itoa(limit) + c.Dialect.lockClause(lock) + ") counted"
	err = c.Query(ctx, query, nil, func(row []Value) error { n = int(row[0].Int()); return nil })
	return n, err
}

// DeleteWhere removes the rows in which col is v.
func (c *Conn) DeleteWhere(ctx context.Context, t *Table, col *Column, v Value) error {
	return c.Exec(ctx, "DELETE FROM "+t.SQL+" WHERE "+col.sql+" = "+c.Dialect.param(col, 1), c.Dialect.arg(col, v))
}

// reads lists the expressions that select cols, each after a comma.
func reads(d Dialect, cols []*Column) string {
	return joinEach(cols, "", func(_ int, col *Column) string { return ", " + d.read(col) })
}

// afterTuple is Dialect.after for databases that compare rows well.
func afterTuple(cols []*Column, bind func(int) string) (condition, order string) {
	order = list(cols, func(_ int, col *Column) string { return "t." + col.sql })
	return "(" + order + ") > (" + list(cols, func(i int, _ *Column) string { return bind(i) }) + ")", order
}

// chunks cuts rows into runs of at most n rows and, unless one row is larger,
// size bytes. It yields each with the index of its first row.
func chunks(rows [][]Value, n, size int) iter.Seq2[int, [][]Value] {
	return func(yield func(int, [][]Value) bool) {
		start, bytes := 0, 0
		for i, row := range rows {
			rowSize := 0
			for _, v := range row {
				rowSize += len(v.Text)
			}
			if i > start && (i-start >= n || bytes+rowSize > size) {
				if !yield(start, rows[start:i]) {
					return
				}
				start, bytes = i, 0
			}
			bytes += rowSize
		}
		yield(start, rows[start:])
	}
}

// numbered adapts each to rows whose first value is their index in a chunk.
func numbered(start int, each func(int, []Value) error) func([]Value) error {
	return func(row []Value) error { return each(start+int(row[0].Int()), row[1:]) }
}
