package sqldb

import (
	"context"
	"fmt"
	"slices"

	"github.com/cdcapply/cdcapply/internal/budget"
)

// checkWritten refuses rows that a trigger has made other than they were sent.
// A trigger that only fills the table's own columns, or other tables, passes.
func (c *Conn) checkWritten(ctx context.Context, s Statement) error {
	switch {
	case !s.Table.Triggers:
		return nil
	case s.Verb == Delete: // a trigger can put a row back
		return c.confirm(ctx, s.Table, s.Rows, 0)
	}
	found, changed, err := c.Dialect.compareRows(budget.With(ctx, false), c, s.Table, s.Set, s.Rows)
	switch {
	case err != nil:
		return err
	case changed != nil:
		return NewRefusal(fmt.Sprintf("a trigger or a rule of the table rewrites column %q; drop it or exempt this user, or ignore the column, or on PostgreSQL write as a replica", changed.Name))
	case found < len(s.Rows):
		return errSkipped()
	}
	return nil
}

// withKept returns, before an update, one that sets what that is to keep, so
// that checkWritten also notices a trigger which changes those columns.
func (c *Conn) withKept(ctx context.Context, s Statement) (Statement, error) {
	if !s.Table.Triggers || len(s.Keep) == 0 {
		return s, nil
	}
	whole := Statement{Verb: Update, Table: s.Table, Write: Write{Set: slices.Concat(s.Set, s.Keep)}}
	err := c.Select(ctx, s.Table, s.Keep, s.Rows, Current, func(i int, kept []Value) error {
		whole.Rows = append(whole.Rows, slices.Concat(s.Rows[i], kept))
		return nil
	})
	return whole, err
}

func errSkipped() error { return refusal(byTrigger, "the row was skipped", "") }

// compareRows leaves it to the server, which alone knows how it spells a value
// of each type.
func (postgres) compareRows(ctx context.Context, c *Conn, t *Table, set []*Column, rows [][]Value) (found int, changed *Column, err error) {
	cols := slices.Concat(t.Key, set)
	query := "SELECT count(*)" + joinEach(set, "", func(i int, col *Column) string {
		return fmt.Sprintf(`, bool_or(t.%s::text COLLATE "C" IS DISTINCT FROM %s::%s::text)`, col.sql, unnested(len(t.Key)+i, col), col.Type)
	}) + " FROM " + t.SQL + " t, " + unnest(cols, 0) + " u WHERE " + joinsByIndex(t)
	for _, chunk := range chunks(rows, len(rows), postgresChunk) {
		err := c.Query(ctx, query, c.arrays(cols, chunk), func(r []Value) error {
			found += int(r[0].Int())
			if i := slices.IndexFunc(r[1:], Value.Bool); i >= 0 {
				changed = set[i]
			}
			return nil
		})
		if err != nil {
			return 0, nil, err
		}
	}
	return found, changed, nil
}

func (mysql) compareRows(ctx context.Context, c *Conn, t *Table, set []*Column, rows [][]Value) (int, *Column, error) {
	return readBack(ctx, c, t, set, rows)
}

func (sqlite) compareRows(ctx context.Context, c *Conn, t *Table, set []*Column, rows [][]Value) (int, *Column, error) {
	return readBack(ctx, c, t, set, rows)
}

func readBack(ctx context.Context, c *Conn, t *Table, set []*Column, rows [][]Value) (found int, changed *Column, err error) {
	// doubts holds keys, each with a value that the server may only spell otherwise.
	doubts := map[*Column][][]Value{}
	err = c.Select(ctx, t, set, rows, Current, func(i int, written []Value) error {
		found++
		for j, col := range set {
			switch sent := rows[i][len(t.Key)+j]; {
			case col.SameValue(sent, written[j]):
			case col.Kind > JSON:
				doubts[col] = append(doubts[col], append(slices.Clone(rows[i][:len(t.Key)]), sent))
			default:
				changed = col
			}
		}
		return nil
	})
	for col, rows := range doubts {
		if err != nil || changed != nil {
			break
		}
		var same bool
		if same, err = c.holdsAll(ctx, t.By(append(slices.Clone(t.Key), col)), rows); !same {
			changed = col
		}
	}
	return found, changed, err
}

// SameValue reports whether v and w, each as it is written or as it is read, are
// known to be one value of the column.
func (c *Column) SameValue(v, w Value) bool {
	if v.Same(w) {
		return true
	}
	a, errA := c.Decode(v, Natural)
	b, errB := c.Decode(w, Natural)
	return errA == nil && errB == nil && c.Equal(a, b)
}

// By returns t with cols in the place of its key, to select rows by them.
func (t *Table) By(cols []*Column) *Table {
	by := *t
	by.Key = cols
	return &by
}
