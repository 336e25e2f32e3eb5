package sqlstore

import (
	"encoding/json"
	"slices"

	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
	"github.com/cdcapply/cdcapply/version"
)

// A planner is what differs between the layouts. It runs no SQL.
type planner interface {
	// lookups plans the reads that find records.
	lookups(t *txn) []lookup
	// assemble makes a record of what they found. Where the table was changed by
	// hand, the record says what the table shows, so that verify can see it.
	assemble(t *txn, e *entry) error
	// lockable reports whether the record was found in just the one place where a
	// shared transaction would lock and write it, and else whether it is nowhere.
	lockable(e *entry) (found, absent bool)
	// planRow says what an op does to the typed table.
	planRow(m *opMaker, o *op) error
	// needsLedger reports whether the ledger holds the op's record afterwards.
	needsLedger(o *op) bool
}

var planners = [...]planner{JSON: jsonPlanner{}, Clean: cleanPlanner{}, InRow: inRowPlanner{}}

// jsonPlanner has no typed table. Its ledger holds the values too.
type jsonPlanner struct{}

func (jsonPlanner) lookups(t *txn) []lookup {
	return []lookup{
		{t.ledger, t.ledger.Columns[2 : 2+headWidth], skipsValue, (*entry).readLedger},
		{t.ledger, t.ledger.Columns[2:], needsValue, (*entry).readLedger},
	}
}

func (jsonPlanner) assemble(_ *txn, e *entry) error {
	e.shown = e.state == store.Live
	return nil
}

func (jsonPlanner) lockable(e *entry) (found, absent bool) { return e.inLedger, !e.inLedger }
func (jsonPlanner) planRow(*opMaker, *op) error            { return nil }
func (jsonPlanner) needsLedger(o *op) bool                 { return o.state != store.Absent }

// cleanPlanner keeps every record in the ledger, and live rows in the table.
type cleanPlanner struct{ jsonPlanner }

func (cleanPlanner) lookups(t *txn) []lookup {
	return []lookup{
		{t.ledger, t.ledger.Columns[2:], everyEntry, (*entry).readLedger},
		{t.table, nil, func(e *entry) bool { return e.skip && t.alone }, (*entry).readRow},
		{t.table, t.data, needsValue, (*entry).readRow},
	}
}

func (cleanPlanner) assemble(t *txn, e *entry) error {
	if e.skip && !t.alone { // if the ledger is wrong, the write fails
		e.inTable, e.shown = e.state == store.Live, e.state == store.Live
		return nil
	}
	return t.assembleRow(e)
}

func (cleanPlanner) planRow(m *opMaker, o *op) error {
	switch {
	case !o.whole:
	case o.state != store.Live:
		o.remove = true
	default:
		if err := m.setRow(o); err != nil {
			return err
		}
		m.bind(o, nil)
	}
	return nil
}

// inRowPlanner keeps a record in its row, and in the ledger if no row can stand for it.
type inRowPlanner struct{}

func (inRowPlanner) lookups(t *txn) []lookup {
	return []lookup{
		{t.ledger, t.ledger.Columns[2:], func(*entry) bool { return t.meta.spilled > 0 }, (*entry).readLedger},
		{t.table, t.own, skipsValue, (*entry).readOwnColumns},
		{t.table, slices.Concat(t.own, t.data), needsValue, (*entry).readOwnColumns},
	}
}

func (inRowPlanner) assemble(t *txn, e *entry) error { return t.assembleRow(e) }

func (inRowPlanner) lockable(e *entry) (found, absent bool) {
	return e.inTable && !e.inLedger, !e.inTable && !e.inLedger
}

func (inRowPlanner) planRow(m *opMaker, o *op) error {
	switch keepDeleted := m.engine.keepDeleted || m.meta.keepDeleted; {
	case !o.whole && o.inLedger:
		return nil
	case !o.whole:
		o.newForms = o.forms
		m.keepRow()
	case o.state == store.Live:
		if err := m.setRow(o); err != nil {
			return err
		}
	case o.state == store.Absent, o.state == store.Erased && keepDeleted:
		o.remove = true
		return nil
	case !keepDeleted:
		// Of an adopted row, any column may be the source's.
		m.clearRow(o.state == store.Erased || o.shown && o.forms == nil)
	}
	m.bind(o, &head{version: o.version, state: o.state, forms: o.newForms, extra: o.extra, bound: o.bound})
	return nil
}

func (inRowPlanner) needsLedger(o *op) bool {
	if !o.whole {
		return o.inLedger
	}
	return o.refusal != nil || o.state == store.Incomplete || o.state == store.Erased
}

func (e *entry) readOwnColumns(row []sqldb.Value) error {
	e.inTable, e.shown, e.forms, e.values = true, !row[1].Bool(), row[2].Text, row[headWidth:]
	if e.inLedger {
		return nil
	}
	if e.version, e.state, e.extra = version.Start(0), store.Deleted, row[3].Text; e.shown {
		e.state = store.Live
	}
	if !row[0].IsNull() && e.version.UnmarshalBinary(row[0].Text) != nil {
		return errDamaged
	}
	return nil
}

// assembleRow is assemble for both typed layouts.
func (t *txn) assembleRow(e *entry) (err error) {
	switch {
	case e.isRefused():
		// The table's row, if it has one, is out of date.
	case e.shown && e.state == store.Absent:
		e.version, e.state = version.Start(0), store.Live
	case e.shown && e.state == store.Deleted:
		e.state, e.forms = store.Live, nil
	case !e.shown && e.state == store.Live && !e.skip:
		e.state = store.Incomplete
		if x, err := stored.ParseExtra(e.extra); err == nil {
			x.Cells = nil // they speak of columns that are gone
			e.extra = x.Bytes()
		}
	}
	if e.shown && !e.skip {
		if e.row, err = t.decodeRow(e); e.forms == nil {
			e.inherited = e.row
		}
	}
	if e.isRefused() && err == nil {
		if e.row = nil; e.state == store.Live && json.Unmarshal(e.parked.data, &e.row) != nil {
			return errDamaged
		}
	}
	return err
}
