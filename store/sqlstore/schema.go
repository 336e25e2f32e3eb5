package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// A schema is what the store knows of the database. Once it is cached, only
// fits and stamp change.
type schema struct {
	tables
	read    time.Time
	dialect sqldb.Dialect
	layout  Layout
	// role is to be added to the mode of a transaction that may write.
	role sqldb.Mode
	// known is how many source columns there were when it was read.
	known int

	// The rest is for the typed layouts.
	table *sqldb.Table
	links sqldb.Links
	// data are the columns that rows can have: neither ignored nor in own.
	data []*sqldb.Column
	// own are the inRowColumns.
	own          []*sqldb.Column
	keySignature string

	settings *settings
	shape    shape
	// current has the source's name of each data column that its newest schema has.
	current []string
	fits    fits
	// stamp is that of the table's definition, once it is known to be this one's.
	stamp atomic.Pointer[string]
}

// readSchema reads the definitions, and makes all opening checks but checkVersions.
func (s *settings) readSchema(ctx context.Context, c *sqldb.Conn) (*schema, error) {
	sc := &schema{read: time.Now(), dialect: c.Dialect, settings: s}
	h, m, err := s.find(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := s.checkLayout(m); err != nil {
		return nil, err
	}
	if s.changesHistory(m) {
		return nil, fmt.Errorf("%w for this History; call Setup to change it, or leave History unset", ErrNotSetUp)
	}
	sc.layout, sc.tables = m.layout, s.newTables(c.Dialect, h, m.layout)
	if err := c.CheckDurable(ctx, sc.meta, sc.marks, sc.ledger, sc.parked, sc.history, sc.letters); err != nil {
		return nil, err
	}
	if s.replicaRole || m.replicaRole {
		sc.role = sqldb.AsReplica
	}
	if sc.known = len(m.sources); sc.layout == JSON {
		return sc, nil
	}
	if sc.table, err = s.withSaved(m).describeTable(ctx, c, sc.layout); err != nil {
		return nil, err
	}
	if sc.layout == InRow {
		for _, own := range inRowColumns {
			col := sc.table.Column(own.Name)
			if col == nil {
				return nil, fmt.Errorf("%w: the table lacks column %q; call Setup, or run the statements of DDL", ErrNotSetUp, own.Name)
			}
			sc.own = append(sc.own, col)
		}
	}
	for _, col := range sc.table.Columns {
		if !slices.Contains(sc.own, col) && !s.ignores(sc.table, col) {
			sc.data = append(sc.data, col)
		}
	}
	if sc.keySignature = keySignature(sc.table); m.key != "" && m.key != sc.keySignature {
		return nil, &cdc.Error{Code: "key-changed", Table: s.table, Options: []string{"Key"},
			Err: fmt.Errorf("the key is now (%s), but versions were saved under (%s); change it back, or set up a new table and fill that", sc.keySignature, m.key)}
	}
	for _, name := range s.round {
		if slices.Contains(sc.table.Key, sc.table.Column(name)) {
			return nil, fmt.Errorf("column %q is in the key, where rounding would merge rows; take it out of Round", name)
		}
	}
	return sc, sc.readShape(ctx, c, sqldb.NoLock)
}

func (s *settings) ignores(t *sqldb.Table, col *sqldb.Column) bool {
	return slices.ContainsFunc(s.ignore, func(name string) bool { return t.Column(name) == col })
}

func (s *settings) checkLayout(m meta) error {
	if s.layout != 0 && s.layout != m.layout {
		return &cdc.Error{Code: "layout-changed", Table: s.table, Options: []string{"Layout"},
			Err: fmt.Errorf("it was set up with layout %v, not %v; use that, or copy it to a new table", m.layout, s.layout)}
	}
	return s.suit(m.layout)
}

// withSaved returns s with the options that Setup has saved.
func (s *settings) withSaved(m meta) *settings {
	all := *s
	all.keepDeleted, all.allowCascade = s.keepDeleted || m.keepDeleted, s.allowCascade || m.allowCascade
	all.replicaRole = s.replicaRole || m.replicaRole
	return &all
}

func (s *settings) changesHistory(m meta) bool {
	return s.history != 0 && s.history != max(m.history, NoHistory)
}

// keySignature says all that the spelling of a saved key depends on.
func keySignature(t *sqldb.Table) string {
	var parts []string
	for _, col := range t.Key {
		parts = append(parts, fmt.Sprintf("%q %v", col.Name, col.Kind))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

// describeTable describes the user's table, and lists all that makes it unfit.
func (s *settings) describeTable(ctx context.Context, c *sqldb.Conn, l Layout) (*sqldb.Table, error) {
	t, err := c.Describe(ctx, s.schema, s.table)
	if err != nil {
		return nil, err
	}
	if err := t.SetKey(s.key); err != nil {
		return nil, &cdc.Error{Code: "unfit-key", Table: s.table, Options: []string{"Key"}, Err: err}
	}
	faults := []error{c.CheckDurable(ctx, t), c.CheckVisible(ctx, t), c.FindTriggers(ctx, t)}
	fault := func(code string, options []string, format string, args ...any) {
		faults = append(faults, &cdc.Error{Code: code, Table: s.table, Options: options, Err: fmt.Errorf(format, args...)})
	}
	for _, col := range t.Key {
		if col.Merges != "" {
			fault("unfit-key", nil, "key column %q would merge different keys: %s", col.Name, col.Merges)
		}
		if col.Generated || s.ignores(t, col) {
			fault("unfit-key", nil, "key column %q is generated or ignored, so it cannot be written; make it a plain column", col.Name)
		}
	}
	for _, x := range t.Indexes {
		if x.Merges != "" && t.IsKey(x.Columns) {
			fault("unfit-key", nil, "index %q would merge different keys: %s", x.Name, x.Merges)
		}
	}
	if s.replicaRole {
		t.Cascades = nil // they do not act
	}
	for _, fk := range t.Cascades {
		cure := "ON DELETE NO ACTION, or set AwaitCascades"
		if fk.OnUpdate {
			cure = "ON DELETE NO ACTION ON UPDATE NO ACTION"
		} else if s.awaitCascades {
			continue
		}
		if fk.Own {
			fault("cascade", []string{"AwaitCascades", "ReplicaRole"}, "foreign key %q would cascade from a parent to rows that are live in the source; make it %s, or set ReplicaRole", fk.Name, cure)
		} else if !s.allowCascade {
			fault("cascade", []string{"AwaitCascades", "ReplicaRole", "AllowCascade"}, "foreign key %q would cascade to live rows of table %s; make it %s, or set ReplicaRole, or set AllowCascade if no stream feeds that table", fk.Name, fk.Child, cure)
		}
	}
	if l == InRow {
		s.checkInRow(t, fault)
	}
	return t, errors.Join(faults...)
}

func (s *settings) checkInRow(t *sqldb.Table, fault func(code string, options []string, format string, args ...any)) {
	for _, col := range t.Columns {
		i := slices.IndexFunc(inRowColumns, func(own sqldb.OwnColumn) bool { return t.Column(own.Name) == col })
		switch {
		case i >= 0 && inRowColumns[i].Type == sqldb.OwnBool:
			if col.Kind != sqldb.Bool && col.Kind != sqldb.Int {
				fault("unfit-for-in-row", []string{"Layout"}, "layout in-row needs column %q to be a boolean; rename yours, or use layout clean", col.Name)
			}
		case i >= 0:
			if col.Kind != sqldb.Bytes || col.NotNull {
				fault("unfit-for-in-row", []string{"Layout"}, "layout in-row needs column %q to hold bytes or NULL; rename yours, or use layout clean", col.Name)
			}
		case col.NotNull && !s.keepDeleted && !col.Generated && !slices.Contains(t.Key, col) && !s.ignores(t, col):
			fault("unfit-for-in-row", []string{"KeepDeleted", "Ignore"}, "column %q is NOT NULL, so a deleted row cannot be cleared; make it nullable, or set KeepDeleted, or list it in Ignore if the source does not have it", col.Name)
		}
	}
}

// checkVersions refuses a table that has rows, but no record of any.
func (t *txn) checkVersions(ctx context.Context) error {
	if t.layout == JSON {
		return nil
	}
	if n, err := t.Count(ctx, t.table, "1 = 1", 1, t.lock); n == 0 || err != nil {
		return err
	}
	n, err := t.Count(ctx, t.ledger, "1 = 1", 1, t.lock)
	if n == 0 && err == nil && t.layout == InRow {
		n, err = t.Count(ctx, t.table, t.dialect.Quote(t.own[0].Name)+" IS NOT NULL", 1, t.lock)
	}
	if n == 0 && err == nil {
		return &cdc.Error{Code: "unversioned-rows", Table: t.table.Name, Options: []string{"Adopt"},
			Err: fmt.Errorf("%w; empty it, or adopt them (Adopt) so that any event replaces them", ErrUnversioned)}
	}
	return err
}
