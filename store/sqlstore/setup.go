package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/internal/retry"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// DDL returns the statements that the store still needs, to be run in order:
// none once it is set up. They create the side tables and, for layout
// InRow alone, add columns to yours. It fails if your table is unfit, or
// missing without [Config.Create].
func (s *Store[K, V]) DDL(ctx context.Context) (statements []string, err error) {
	err = s.inspect(ctx, func(c *sqldb.Conn) (err error) {
		statements, err = s.ddl(ctx, c)
		return err
	})
	return statements, s.wrap(err)
}

// Setup runs the statements of [Store.DDL]. It can be called at every start,
// and by several processes at once.
func (s *Store[K, V]) Setup(ctx context.Context) error {
	if s.tx != nil || s.enclosing(ctx) != nil {
		return s.wrap(errors.New("it cannot be set up in a joined transaction; call Setup before WithTx or Transact"))
	}
	defer s.cache.schema.Store(nil)
	if s.replicaRole { // once saved, a role that this user may not take would stop every program
		if err := s.cache.pool.Run(ctx, sqldb.AsReplica, func(*sqldb.Conn) error { return nil }); sqldb.ClassOf(err) == sqldb.Permanent && err != nil {
			return s.wrap(err)
		}
	}
	// A statement fails if another process gets in first. Then less is left to do.
	attempts := 0
	return retry.Policy{First: 20 * time.Millisecond, Longest: 200 * time.Millisecond, Judge: func(err error, _ time.Duration) error {
		if attempts > 0 && attempts < 8 {
			return nil
		}
		return err
	}}.Do(ctx, func() error {
		statements, err := s.DDL(ctx)
		if err != nil {
			attempts = 0 // no race explains that
			return err
		}
		attempts++
		return s.wrap(s.execute(ctx, statements))
	})
}

// execute runs each statement by itself, since MySQL would commit them anyway.
func (e *engine) execute(ctx context.Context, statements []string) error {
	for _, statement := range statements {
		if err := e.cache.pool.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%w, in: %s", err, statement)
		}
	}
	return nil
}

func (s *settings) ddl(ctx context.Context, c *sqldb.Conn) (statements []string, err error) {
	d := c.Dialect
	h, m, err := s.find(ctx, c)
	isNew := errors.Is(err, ErrNotSetUp)
	switch {
	case isNew && s.layout == 0:
		return nil, fmt.Errorf("%w, and no layout is chosen; check the table's name, or set Layout", ErrNotSetUp)
	case isNew:
		m.layout = s.layout
	case err != nil:
		return nil, err
	}
	if err := s.checkLayout(m); err != nil {
		return nil, err
	}
	t := s.newTables(d, h, m.layout)
	statements, err = s.withSaved(m).tableDDL(ctx, c, m.layout, t.ledger)
	// A table that is made anew beside its old ledger would stay empty.
	if isNew && s.create != nil && errors.Is(err, sqldb.ErrNoTable) {
		statements, err = s.createDDL(ctx, c, m.layout)
	}
	if err != nil {
		return nil, err
	}
	if isNew && h.schema != s.schema {
		create, err := c.CreateSchema(ctx, h.schema)
		if err != nil {
			return nil, err
		}
		statements = append(statements, create...)
	}
	if isNew {
		statements = append(statements, t.ledger.Create(d), t.marks.Create(d), t.parked.Create(d), t.letters.Create(d, "UNIQUE (row_key, letter)"), t.meta.Create(d))
	}
	inFormat1 := len(statements)
	if s.replicaRole && !m.replicaRole {
		statements = append(statements, t.meta.AddColumn(d, replicaRoleColumn, d.OwnType(sqldb.OwnInt)))
	}
	if s.hasOutbox {
		more, err := t.outboxDDL(ctx, c, isNew)
		if err != nil {
			return nil, err
		}
		statements = append(statements, more...)
	}
	if !isNew && m.format < format && len(statements) > inFormat1 {
		statements = slices.Insert(statements, inFormat1, raiseFormat(t.meta))
	}
	history := m.history
	if s.changesHistory(m) {
		history = s.history
		statements = append(statements, t.history.Create(d, "UNIQUE (row_key, version, saved, entry)"))
	}
	// The row comes last: where it is, everything is.
	if isNew {
		statements = append(statements, fmt.Sprintf("INSERT INTO %s (id, format, layout, %s, turn, parked, refused, spilled, keep_deleted, allow_cascade) VALUES (1, %d, %d, %d, 0, 0, 0, 0, %s, %s)",
			t.meta.SQL, d.Quote("history"), format, m.layout, history, sqldb.Boolean(s.keepDeleted).Text, sqldb.Boolean(s.allowCascade).Text))
		return statements, nil
	}
	save := func(column string, value int) {
		statements = append(statements, fmt.Sprintf("UPDATE %s SET %s = %d, turn = turn + 1 WHERE id = 1", t.meta.SQL, d.Quote(column), value))
	}
	switch {
	case history.kept() && !m.history.kept():
		// Before the switch in case Setup is cut short, and after it for what a
		// writer saved in between.
		gap := s.markGap(d, &t)
		statements = append(statements, gap)
		save("history", int(history))
		statements = append(statements, gap)
	case history != m.history:
		save("history", int(history))
	}
	if s.keepDeleted && !m.keepDeleted {
		save("keep_deleted", 1)
	}
	if s.allowCascade && !m.allowCascade {
		save("allow_cascade", 1)
	}
	return statements, nil
}

// tableDDL checks the table that the caller named, and returns its changes.
func (s *settings) tableDDL(ctx context.Context, c *sqldb.Conn, l Layout, ledger *sqldb.Table) (statements []string, err error) {
	if l == JSON {
		t, err := c.Describe(ctx, s.schema, s.table)
		if errors.Is(err, sqldb.ErrNoTable) {
			return nil, nil
		}
		if err == nil && !slices.Equal(sqldb.Names(t.Columns[:min(len(t.Columns), len(ledger.Columns))]), sqldb.Names(ledger.Columns)) {
			err = errors.New("it exists, and is not a table that layout json made; use layout clean for it, or choose another name")
		}
		return nil, err
	}
	t, err := s.describeTable(ctx, c, l)
	if err != nil || l != InRow {
		return nil, err
	}
	for _, own := range inRowColumns {
		if t.Column(own.Name) == nil {
			statements = append(statements, t.AddColumn(c.Dialect, own.Name, inRowDefinition(c.Dialect, own)))
		}
	}
	return statements, nil
}

// Check reports what keeps the store from being used, and how to mend it: a
// key that is not unique, a collation that merges keys, a cascade, rows without
// versions, a newer format. The first use of a store checks the same.
func (s *Store[K, V]) Check(ctx context.Context) error {
	s.cache.schema.Store(nil)
	s.cache.checked.Store(false)
	return s.view(ctx, func(*txn) error { return nil })
}

// A Description says how a store and its table are made.
type Description struct {
	_ struct{}

	Layout  Layout
	History History
	// Key names the key's columns, and SQLTypes gives the SQL type of every column
	// by its name. Both are nil in layout JSON.
	Key      []string
	SQLTypes map[string]string
	// Denied lists the rights on the table that the user lacks, such as "DELETE".
	// Only PostgreSQL tells.
	Denied []string
}

// Describe reads the table's definition. Given a layout, it also works before
// the store is set up.
func (s *Store[K, V]) Describe(ctx context.Context) (d Description, err error) {
	err = s.inspect(ctx, func(c *sqldb.Conn) error {
		_, m, err := s.find(ctx, c)
		if errors.Is(err, ErrNotSetUp) && s.layout != 0 {
			m, err = meta{layout: s.layout, history: s.history}, nil
		}
		if d = (Description{Layout: m.layout, History: max(m.history, NoHistory)}); err != nil || d.Layout == JSON {
			return err
		}
		t, err := c.Describe(ctx, s.schema, s.table)
		if err != nil {
			return err
		}
		if d.Denied, err = c.Denied(ctx, t); err != nil {
			return err
		}
		err = t.SetKey(s.key)
		d.Key, d.SQLTypes = sqldb.Names(t.Key), map[string]string{}
		for _, col := range t.Columns {
			d.SQLTypes[col.Name] = col.Type
		}
		return err
	})
	return d, s.wrap(err)
}
