package sqldb

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/cdcapply/cdcapply/cdc"
)

// A catalog holds a database's queries about itself. One that is empty has no
// rows. Those about a table take args.
type catalog struct {
	args func(*Table) []any

	// tables lists the schema and name of all tables, and named the schemas that
	// have a table of the name given.
	tables, named string
	// schemaNamed has a row if the schema given exists.
	schemaNamed string
	// schemaOf gives the schema that a table is in, or would be made in.
	schemaOf string
	// volatile says why a crash or a rollback would not leave the table as
	// committed, and the cure.
	volatile string
	// policed has a row if row security applies to this user, and hides if it may
	// keep rows from them.
	policed, hides string
	// triggers has a row if writing may run the user's code, and blind if triggers
	// would not show that, as to a MySQL user who may not make them.
	triggers, blind string
	// denied lists the rights to read and write that this user lacks.
	denied string
	// identity gives what the change log has of an old row.
	identity string
	// sequences lists the columns that draw on a sequence, its SQL name, and
	// whether it counts down.
	sequences string
	// advance moves a sequence past a value, unless it is there, and has a row
	// that is not NULL if it did.
	advance func(sequence string, down bool, last int64) (query string, args []any)
}

// ask returns the rows of one of the catalog's queries, as text.
func (c *Conn) ask(ctx context.Context, query string, args ...any) (rows [][]string, err error) {
	if query == "" {
		return nil, nil
	}
	err = c.Query(ctx, query, args, func(values []Value) error {
		row := make([]string, len(values))
		for i, v := range values {
			row[i] = v.Str()
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// first returns the first column of the rows that ask returned.
func first(rows [][]string, err error) ([]string, error) {
	column := make([]string, len(rows))
	for i, row := range rows {
		column[i] = row[0]
	}
	return column, err
}

// only returns the one value that ask returned, or "".
func only(rows [][]string, err error) (string, error) {
	if len(rows) == 0 {
		return "", err
	}
	return rows[0][0], err
}

// Tables returns the schema and the name of each table that the user can see.
func (c *Conn) Tables(ctx context.Context) ([][]string, error) {
	return c.ask(ctx, c.Dialect.catalog().tables)
}

// SchemasWith returns the schemas that have a table of this name.
func (c *Conn) SchemasWith(ctx context.Context, name string) ([]string, error) {
	return first(c.ask(ctx, c.Dialect.catalog().named, name))
}

// CreateSchema returns the statement that makes a schema, unless it exists. Even
// with IF NOT EXISTS, that needs a right which few users have.
func (c *Conn) CreateSchema(ctx context.Context, name string) ([]string, error) {
	if rows, err := c.ask(ctx, c.Dialect.catalog().schemaNamed, name); err != nil || len(rows) > 0 {
		return nil, err
	}
	return []string{"CREATE SCHEMA IF NOT EXISTS " + c.Dialect.Quote(name)}, nil
}

// SchemaOf returns the schema that t is in, or would be made in. SQLite has none.
func (c *Conn) SchemaOf(ctx context.Context, t *Table) (string, error) {
	if t.Schema != "" {
		return t.Schema, nil
	}
	k := c.Dialect.catalog()
	return only(c.ask(ctx, k.schemaOf, k.args(t)...))
}

// Denied returns the rights on t that writing it needs and the user lacks, as
// far as the database tells.
func (c *Conn) Denied(ctx context.Context, t *Table) ([]string, error) {
	k := c.Dialect.catalog()
	return first(c.ask(ctx, k.denied, k.args(t)...))
}

// ReplicaIdentity returns that of a PostgreSQL table, and otherwise "".
func (c *Conn) ReplicaIdentity(ctx context.Context, t *Table) (string, error) {
	k := c.Dialect.catalog()
	return only(c.ask(ctx, k.identity, k.args(t)...))
}

// CheckDurable refuses tables that could lose rows while the others keep the
// positions, which say that those rows need not be read again.
func (c *Conn) CheckDurable(ctx context.Context, tables ...*Table) error {
	k := c.Dialect.catalog()
	var faults []error
	for _, t := range tables {
		reason, err := only(c.ask(ctx, k.volatile, k.args(t)...))
		if err != nil {
			return err
		}
		if reason != "" {
			faults = append(faults, &cdc.Error{Code: "not-durable", Table: t.Name, Err: errors.New(reason)})
		}
	}
	return errors.Join(faults...)
}

// CheckVisible refuses a table of which the user may not see every row. A
// delete of a hidden row would seem done, and a row of a source would seem gone.
func (c *Conn) CheckVisible(ctx context.Context, t *Table) error {
	k := c.Dialect.catalog()
	rows, err := c.ask(ctx, k.policed, k.args(t)...)
	if t.policed = len(rows) > 0; t.policed {
		rows, err = c.ask(ctx, k.hides, k.args(t)...)
	}
	if len(rows) == 0 {
		return err
	}
	return &cdc.Error{Code: "row-security", Table: t.Name, Err: fmt.Errorf(
		"row security can hide rows of table %s from this user; give the user BYPASSRLS, or a policy USING (true) that no restrictive one narrows", t.SQL)}
}

// FindTriggers sets t.Triggers.
func (c *Conn) FindTriggers(ctx context.Context, t *Table) error {
	k := c.Dialect.catalog()
	rows, err := c.ask(ctx, k.triggers, k.args(t)...)
	if len(rows) == 0 && err == nil {
		rows, err = c.ask(ctx, k.blind, k.args(t)...)
	}
	t.Triggers = len(rows) > 0
	return err
}

// AdvanceSequences moves each sequence that a column of t draws on past the
// column's values, and calls moved for those that were behind.
func (c *Conn) AdvanceSequences(ctx context.Context, t *Table, moved func(column, sequence string, last int64)) error {
	k := c.Dialect.catalog()
	sequences, err := c.ask(ctx, k.sequences, k.args(t)...)
	if err != nil {
		return err
	}
	for _, s := range sequences {
		col, sequence, down := t.Column(s[0]), s[1], s[2] == "down"
		if col == nil || col.Kind != Int && col.Kind != Decimal {
			return fmt.Errorf("column %q makes its default from sequence %s but is no number; move that sequence by hand", s[0], sequence)
		}
		furthest := map[bool]string{false: "max", true: "min"}[down]
		last, err := only(c.ask(ctx, "SELECT floor("+furthest+"("+col.sql+")) FROM "+t.SQL))
		if err != nil {
			return err
		}
		if last == "" {
			continue
		}
		n, err := strconv.ParseInt(last, 10, 64)
		if err != nil {
			return fmt.Errorf("column %q has values beyond the reach of sequence %s", col.Name, sequence)
		}
		query, args := k.advance(sequence, down, n)
		if done, err := only(c.ask(ctx, query, args...)); err != nil {
			return fmt.Errorf("moving sequence %s: %w", sequence, err)
		} else if done != "" {
			moved(col.Name, sequence, n)
		}
	}
	return nil
}
