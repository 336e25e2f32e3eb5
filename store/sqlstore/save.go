package sqlstore

import (
	"context"
	"slices"

	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
	"github.com/cdcapply/cdcapply/version"
)

// A plan is all that one Update is to save.
type plan struct {
	entries []*entry // sorted
	marks   *markSet
	// bounds is set if the entries were not loaded; see package blind.
	bounds  []version.Version
	history changes // whole rows to insert, and keys with a version to raise
}

func (e *entry) unchanged() bool { return e.change == store.Unchanged }

func (p *plan) empty() bool {
	return p.marks.empty() && p.history.empty() && !slices.ContainsFunc(p.entries, func(e *entry) bool { return !e.unchanged() })
}

// save writes p, but for the rows that the transaction holds back.
func (t *txn) save(ctx context.Context, p *plan) error {
	if p.empty() {
		return nil
	}
	t.x.wrote = true
	if p.bounds != nil {
		t.wroteFirst = true
		err := t.saveAtOnce(ctx, p)
		if err == nil && t.alone { // in Transact, the caller sees the outcomes before the commit
			err = t.Await(ctx)
		}
		t.x.fail(t.engine, err) // whatever the cause, since a part may have been written
		return err
	}
	if !t.alone {
		return t.saveAtOnce(ctx, p)
	}
	if err := t.hold(p.entries, false); err != nil {
		return err
	}
	return t.Apply(ctx, slices.Concat(t.planMarks(p.marks), t.historyStatements(p.history))...)
}

// hold plans the ops of entries, for the transaction to write.
func (t *txn) hold(entries []*entry, retries bool) error {
	if t.table != nil {
		if err := t.learnColumns(entries); err != nil {
			return err
		}
	}
	ops, err := t.prepare(entries, retries)
	for _, o := range ops {
		t.heldBytes += o.size()
	}
	t.held = append(t.held, ops...)
	return err
}

// holdsAny reports whether the op of any of the entries is held back.
func (t *txn) holdsAny(entries []*entry) bool {
	if t.heldKeys == nil && len(t.held) > 0 {
		t.heldKeys = make(map[string]bool, len(t.held))
	}
	for _, o := range t.held[len(t.heldKeys):] {
		t.heldKeys[o.id] = true
	}
	return slices.ContainsFunc(entries, func(e *entry) bool { return t.heldKeys[e.id] })
}

// saveAtOnce makes sure that all that was read still holds, and will until the
// commit, and then writes. Marks go first, so that rivals for a partition meet there.
func (t *txn) saveAtOnce(ctx context.Context, p *plan) error {
	if !t.alone && t.needsAlone(p) {
		return errAlone
	}
	// Holding the turn keeps any transaction from being alone until this one ends,
	// and fails if one has been since its snapshot.
	turn := read{t.tables.meta, []*sqldb.Column{t.tables.meta.Column("turn")}, metaKey, [][]sqldb.Value{{sqldb.Integer(t.meta.turn)}}}
	first := slices.Concat(t.relock(sqldb.Share, false, turn), t.planMarks(p.marks),
		t.relock(sqldb.Exclusive, !slices.ContainsFunc(p.entries, (*entry).unchanged), t.reads...), t.historyStatements(p.history))
	for ops, err := range t.prepareInParts(p.entries) {
		switch {
		case err != nil:
		case p.bounds != nil:
			err = t.Submit(ctx, slices.Concat(first, t.guarded(ops))...)
		default:
			err = t.Apply(ctx, slices.Concat(first, t.statements(ops), t.planRecords(ops))...)
		}
		if first = nil; err != nil {
			return err
		}
	}
	return nil
}

// needsAlone applies the rule that the comment on txn states.
func (t *txn) needsAlone(p *plan) bool {
	if len(p.marks.inserts)+len(p.marks.deletes) > 0 || t.meta.key != t.keySignature || t.meta.format < format {
		return true
	}
	awaits, flags := t.awaitsCascades(), t.mustFlagOutbox()
	return slices.ContainsFunc(p.entries, func(e *entry) bool {
		found, absent := t.planner.lockable(e)
		if e.change != store.Changed {
			return absent && e.unchanged()
		}
		return flags || !found && !absent || e.parked != nil || e.state != store.Live && (e.state != store.Deleted || awaits)
	})
}

// record writes the library's own tables, once it is known which rows the table took.
func (t *txn) record(ctx context.Context, ops []*op) error {
	if len(ops) == 0 {
		return nil
	}
	if err := t.findListeners(ctx); err != nil {
		return err
	}
	for _, o := range ops {
		err := o.unparkable()
		if err == nil && o.change == store.Changed && o.state == store.Erased {
			err = t.forget(ctx, o.entry)
		}
		if err != nil {
			return err
		}
	}
	if err := t.Apply(ctx, t.planRecords(ops)...); err != nil {
		return err
	}
	if t.mustFlagOutbox() {
		t.listeners.outbox = "1"
		if err := t.saveListeners(ctx); err != nil {
			return err
		}
	}
	if err := t.writeParked(ctx, ops); err != nil {
		return err
	}
	return t.saveMeta(ctx)
}

// planRecords plans the ledger and the feed. It takes ops without a refusal as written.
func (t *txn) planRecords(ops []*op) []sqldb.Statement {
	var whole, heads changes
	for _, o := range ops {
		if o.refusal == nil && o.whole {
			o.forms = o.newForms
		}
		switch {
		case o.unchanged() && o.refusal != nil:
		case t.planner.needsLedger(o):
			row := o.appendTo(append(make([]sqldb.Value, 0, len(t.ledger.Columns)+1), o.name[:]...), sqldb.Integer(int64(o.state)))
			if t.table == nil && o.whole {
				whole.put(o.inLedger, slices.Insert(row, 2+headWidth, sqldb.Value{Text: o.data}))
			} else {
				heads.put(o.inLedger, row)
			}
		case o.inLedger:
			heads.deletes = append(heads.deletes, nameOf(o.entry))
		}
	}
	return slices.Concat(heads.statements(t.ledger, 2+headWidth), whole.statements(t.ledger, len(t.ledger.Columns)), []sqldb.Statement{t.planFeed(ops)})
}

// appendTo appends the columns of h, with its state as the table has it, and then its bound.
func (h *head) appendTo(row []sqldb.Value, state sqldb.Value) []sqldb.Value {
	v, _ := h.version.AppendBinary(make([]byte, 0, 64)) // never fails
	row = append(row, sqldb.Value{Text: slices.Clip(v)}, state, orNull(h.forms), orNull(h.extra))
	if h.bound != nil {
		bound, _ := h.bound.AppendBinary(v[len(v):])
		row = append(row, sqldb.Value{Text: bound})
	}
	return row
}

// forget removes an erased key's payload from the history and the dead letters.
func (t *txn) forget(ctx context.Context, e *entry) error {
	if t.meta.history != 0 {
		if err := t.DeleteWhere(ctx, t.history, t.history.Key[0], e.name[0]); err != nil {
			return err
		}
	}
	return t.DeleteWhere(ctx, t.letters, t.letters.Column("row_key"), e.name[0])
}

// notify tells the outbox of the rows that have changed since it was last told.
func (t *txn) notify(ctx context.Context) error {
	changed := t.changed
	if t.changed = nil; len(changed) == 0 {
		return nil
	}
	return t.engine.outbox(context.WithValue(ctx, transactionKey{t.engine.db}, nil), t, changed)
}
