package sqlstore

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// An op is what saving an entry does to the typed table.
type op struct {
	*entry
	// whole is false if only the record's Extra is saved.
	whole bool

	// remove deletes the row. Otherwise, unless write is nil, the row is
	// inserted or updated with args: the key, and the columns that write sets.
	remove bool
	write  *sqldb.Write
	args   []sqldb.Value
	// newForms become the entry's if the table takes the row.
	newForms forms

	// refusal says why the table does not take it.
	refusal error
}

// idle reports whether the op has nothing to offer to the typed table.
func (o *op) idle() bool { return o.refusal != nil || !o.remove && o.write == nil }

// changesRow reports whether the table shows something else after the op than
// its listeners last heard of.
func (o *op) changesRow() bool {
	return o.refusal == nil && o.whole && !o.onlyVersion && (o.shown || o.wasLive || o.state == store.Live)
}

// size is roughly how many bytes of values the op keeps alive.
func (o *op) size() int {
	n := len(o.data) + len(o.extra)
	for _, v := range o.args {
		n += len(v.Text) + 100 // with its place in the row's map
	}
	for _, v := range o.values {
		n += len(v.Text)
	}
	return n
}

// What a write does with a column.
const (
	leave = iota
	set
	reset
	keep
)

// An opMaker holds what the ops of one transaction share.
type opMaker struct {
	*txn
	// writes makes ops that treat every column alike share one statement.
	writes  map[string]*sqldb.Write
	actions []byte
	values  []sqldb.Value
	given   []bool
	// room is what is left of one allocation for all args.
	room []sqldb.Value
}

// The server waits for the first part, so that one is small. Converting takes
// less than half as long as writing, so each further part can be twice the size.
const firstPart = 400

// prepareInParts converts the next part of a large batch while the caller
// writes the last. Rows that need each other to satisfy a constraint may fall
// into different parts; the transaction then runs again alone, in one part.
func (t *txn) prepareInParts(entries []*entry) iter.Seq2[[]*op, error] {
	return func(yield func([]*op, error) bool) {
		if t.table == nil || len(t.table.Indexes) > 1 || len(entries) < 3*firstPart {
			yield(t.prepare(entries, false))
			return
		}
		type part struct {
			ops []*op
			err error
		}
		parts := make(chan part, len(entries)/firstPart+1) // never full
		var converter sync.WaitGroup
		defer converter.Wait()
		converter.Go(func() {
			defer close(parts)
			for rest, size := entries, firstPart; len(rest) > 0; rest, size = rest[size:], 2*size {
				size = min(size, len(rest))
				ops, err := t.prepare(rest[:size], false)
				parts <- part{ops, err}
			}
		})
		for p := range parts {
			if !yield(p.ops, p.err) {
				return
			}
		}
	}
}

// prepare returns an op for each entry that changed and, if retries is set,
// for each that the table refused before.
func (t *txn) prepare(entries []*entry, retries bool) ([]*op, error) {
	n := len(t.data)
	m := opMaker{txn: t, writes: map[string]*sqldb.Write{}, actions: make([]byte, n), values: make([]sqldb.Value, n), given: make([]bool, n)}
	m.room = make([]sqldb.Value, 0, len(entries)*(n+len(t.own)+1))
	ops, block := make([]*op, 0, len(entries)), make([]op, len(entries))
	for i, e := range entries {
		o := &block[i]
		*o = op{entry: e, whole: e.change == store.Changed || retries && e.isRefused()}
		if !o.whole && e.change == store.Unchanged {
			continue
		}
		ops = append(ops, o)
		clear(m.actions)
		clear(m.values)
		clear(m.given)
		// A refusal is only believed, and so parked, when no shortcut can be to blame.
		o.refusal = t.planner.planRow(&m, o)
		if o.refusal != nil && (sqldb.ClassOf(o.refusal) != sqldb.Refused || !t.alone || e.bound != nil || !t.fresh && e.change == store.Changed) {
			return nil, o.refusal
		}
	}
	return ops, nil
}

// setRow sets the source's columns that the op's row has, and resets the others.
func (m *opMaker) setRow(o *op) (err error) {
	if o.newForms, err = m.encodeRow(o.entry, m.values, m.given); err != nil {
		return err
	}
	for i, fed := range m.sourceColumns().fed {
		switch col := m.data[i]; {
		case !fed:
		case m.given[i] || !col.HasDefault:
			m.actions[i] = set
		case !col.Fixed:
			m.actions[i] = reset
		}
	}
	return nil
}

// keepRow keeps the columns that any update would change, or a trigger might.
func (m *opMaker) keepRow() {
	for i, col := range m.data {
		if col.Touched || m.table.Triggers && m.sourceColumns().fed[i] && !col.Fixed {
			m.actions[i] = keep
		}
	}
}

// clearRow sets the source's columns, or all, to NULL.
func (m *opMaker) clearRow(all bool) {
	for i, fed := range m.sourceColumns().fed {
		if fed || all {
			m.actions[i] = set
		}
	}
}

// bind makes the op a write of the chosen columns, and of h if the row holds that.
func (m *opMaker) bind(o *op, h *head) {
	o.args = append(m.room, o.key...)
	for i, part := range m.sourceColumns().keyPart {
		if part >= 0 || m.data[i].Generated {
			m.actions[i] = leave
		}
		if m.actions[i] == set {
			o.args = append(o.args, m.values[i])
		}
	}
	if h != nil {
		o.args = h.appendTo(o.args, sqldb.Boolean(o.state != store.Live))
	}
	o.args, m.room = slices.Clip(o.args), o.args[len(o.args):]
	if o.write = m.writes[string(m.actions)]; o.write == nil {
		var columns [keep + 1][]*sqldb.Column
		for i, action := range m.actions {
			columns[action] = append(columns[action], m.data[i])
		}
		o.write = &sqldb.Write{Set: append(columns[set], m.own...), Reset: columns[reset], Keep: columns[keep]}
		m.writes[string(m.actions)] = o.write
	}
}

// statements returns few for ops: first those that free unique values, and last
// those that take them.
func (t *txn) statements(ops []*op) []sqldb.Statement {
	type kind struct {
		verb  sqldb.Verb
		write *sqldb.Write
	}
	var statements []sqldb.Statement
	index := map[kind]int{}
	for _, o := range ops {
		k, row := kind{sqldb.Insert, o.write}, o.args
		switch {
		case o.remove:
			k, row = kind{sqldb.Delete, &noColumns}, o.key
		case o.write == nil:
			continue
		case o.inTable:
			k.verb = sqldb.Update
		}
		i, ok := index[k]
		if !ok {
			i, index[k] = len(statements), len(statements)
			statements = append(statements, sqldb.Statement{Verb: k.verb, Table: t.table, Write: *k.write})
		}
		statements[i].Rows = append(statements[i].Rows, row)
	}
	slices.SortStableFunc(statements, func(a, b sqldb.Statement) int { return int(a.Verb) - int(b.Verb) })
	return statements
}

var noColumns sqldb.Write

// apply writes ops to the typed table, and fails if that refuses any.
func (t *txn) apply(ctx context.Context, ops []*op) error { return t.Apply(ctx, t.statements(ops)...) }
