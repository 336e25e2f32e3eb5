package sqldb

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A Verb is what a statement does to its rows.
type Verb uint8

// The verbs, in the order that frees unique values before it takes them.
const (
	Delete Verb = iota
	Update
	Insert
	// Merge updates the rows that the table has, and inserts the others.
	Merge
	// Hold locks rows that were read in mode Snapshot, and is a [Conflict] if they
	// no longer have the values of Set.
	Hold
)

// A Statement is work on many rows of one table, as data.
type Statement struct {
	Verb  Verb
	Table *Table
	Write
	Rows [][]Value
	// Lock is for Hold, and for a Delete of rows that may be newer than the snapshot.
	Lock Lock
	// Guard can be set for Merge. Where it does not hold, the statement fails.
	Guard Guard
}

func (s Statement) isEmpty() bool { return len(s.Rows) == 0 }

var errRace = NewConflict("another writer changed what this one had read")

// Apply runs statements in order, and on PostgreSQL as a rule in one round trip.
// None may change a row that an earlier one has written.
func (c *Conn) Apply(ctx context.Context, statements ...Statement) (err error) {
	statements = slices.DeleteFunc(slices.Clone(statements), Statement.isEmpty)
	if d, ok := c.Dialect.(postgres); ok && fitInOne(statements) {
		return d.atOnce(ctx, c, statements, nil)
	}
	for _, s := range statements {
		switch s.Verb {
		case Delete:
			if d, ok := c.Dialect.(mysql); ok && s.Lock != NoLock {
				err = d.purgeRows(ctx, c, s.Table, s.Rows)
			} else {
				err = c.Delete(ctx, s.Table, s.Rows)
			}
		case Update:
			err = c.Update(ctx, s.Table, s.Write, s.Rows)
		case Insert:
			err = c.Insert(ctx, s.Table, s.Write, s.Rows)
		case Merge:
			err = c.Dialect.mergeRows(ctx, c, s)
		case Hold:
			err = c.hold(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) hold(ctx context.Context, s Statement) error {
	same := 0
	err := c.Select(ctx, s.Table, s.Set, s.Rows, s.Lock, func(i int, row []Value) error {
		if slices.EqualFunc(row, s.Rows[i][len(s.Table.Key):], Value.Same) {
			same++
		}
		return nil
	})
	if err == nil && same < len(s.Rows) {
		return errRace
	}
	return err
}

// fitInOne reports whether one statement of PostgreSQL's does the same as these.
// A rule would not allow it, and a trigger would run later.
func fitInOne(statements []Statement) bool {
	return len(statements) > 1 && !slices.ContainsFunc(statements, func(s Statement) bool { return s.Table.Triggers }) && sizeOf(statements) <= postgresChunk
}

func sizeOf(statements []Statement) (size int) {
	for _, s := range statements {
		for _, row := range s.Rows {
			for _, v := range row {
				size += len(v.Text)
			}
		}
	}
	return size
}

// combine spells one query for all statements, which selects the result of each.
// They run in that order, and foreign keys are checked at its end.
func (c *Conn) combine(statements []Statement, result func(s Statement, name string, others int) string) (query string, args []any) {
	var parts, results []string
	for i, s := range statements {
		name := fmt.Sprint("cdc_part", i)
		var text string
		var cols []*Column
		if s.Verb == Merge {
			text, cols = postgresMerge(s, name, len(args))
		} else if text, cols = postgresSQL(s, len(args)); strings.HasPrefix(text, "SELECT") {
			text = name + " AS (" + text + ")"
		} else {
			text = name + " AS (" + text + " RETURNING 1)"
		}
		parts, results = append(parts, text), append(results, result(s, name, len(args)))
		args = append(args, c.arrays(cols, s.Rows)...)
	}
	return "WITH " + strings.Join(parts, ", ") + " SELECT " + strings.Join(results, ", "), args
}

// countOf spells how many rows the query called name has met.
func countOf(_ Statement, name string, _ int) string { return "(SELECT count(*) FROM " + name + ")" }

func (postgres) atOnce(ctx context.Context, c *Conn, statements []Statement, _ func() error) error {
	query, args := c.combine(statements, countOf)
	var counted []Value
	err := c.Query(ctx, query, args, func(row []Value) error {
		counted = slices.Clone(row)
		return nil
	})
	for i, s := range statements {
		switch {
		case err != nil:
			if !s.Table.own {
				return s.Table.blame(err)
			}
		case int(counted[i].Int()) == len(s.Rows):
			err = c.checkWritten(ctx, s)
		case s.Verb == Delete:
			err = c.confirm(ctx, s.Table, s.Rows, 0)
		default:
			err = ErrRowMissing
		}
	}
	return err
}
