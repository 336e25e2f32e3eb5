package sqlstore

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cdcapply/cdcapply/internal/blind"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// This file writes without reading first; see package blind. The rule has decided
// as if no key had a record. The SQL decides nothing: it fails the transaction if
// it meets a record that might have made a difference.

// mayWriteFirst reports whether a batch may do without its records.
func (t *txn) mayWriteFirst(skipValue []bool) bool {
	switch {
	case t.x.mustRead, t.x.tx != nil, len(skipValue) == 0, slices.Contains(skipValue, false):
		return false
	case t.meta.parked > 0, t.meta.spilled > 0, len(t.held) > 0: // a record may lie where no write meets it
		return false
	case t.meta.history.kept(), len(t.listeners.subscribers) > 0, t.listeners.outbox != "", t.engine.outbox != nil:
		return false // what they are told depends on the records
	case t.meta.key != t.keySignature, t.meta.format < format: // the meta row is to be saved
		return false
	case t.alone && t.table != nil && (len(t.table.Indexes) > 1 || len(t.links.Parents)+len(t.links.Children) > 0):
		return false // its rows are held back, to be put in order
	}
	return t.CanMerge(cmp.Or(t.table, t.ledger)) && t.engine.cache.luck.isDue()
}

// guarded returns the statements for ops whose records were not read.
func (t *txn) guarded(ops []*op) (statements []sqldb.Statement) {
	if !t.SharesBounds() {
		return t.guardedAlike(ops)
	}
	// The lowest bound must compare with every key's version, and only within one
	// partition is it likely to be above them all.
	groups := map[string][]*op{}
	for _, o := range ops {
		name, _ := o.bound.AppendBinary(make([]byte, 0, 64)) // never fails
		if name = name[:blind.Family(*o.bound)]; len(o.extra) >= stored.SeenEnd {
			name = append(name, o.extra[stored.SeenLog:stored.SeenTime]...)
		}
		groups[string(name)] = append(groups[string(name)], o)
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		statements = append(statements, t.guardedAlike(groups[name])...)
	}
	return statements
}

// guardedAlike puts the ledger first. Once its rows are locked, no other writer
// can bring a row that a delete would miss.
func (t *txn) guardedAlike(ops []*op) []sqldb.Statement {
	statements, family := slices.Concat(t.planRecords(ops), t.statements(ops)), 0
	for _, o := range ops {
		if !o.bound.IsZero() {
			family = max(family, blind.Family(*o.bound))
		}
	}
	for i := range statements {
		switch s := &statements[i]; {
		case s.Verb == sqldb.Delete:
			s.Lock = sqldb.Removal
		case s.Verb != sqldb.Insert:
		case family == 0: // no key may have a record, and the primary key sees to that
		case s.Table == t.ledger:
			s.Verb, s.Guard = sqldb.Merge, t.guard(t.ledger.Columns[2:], family)
		case t.layout == InRow:
			s.Verb, s.Guard = sqldb.Merge, t.guard(t.own, family)
		default:
			s.Verb = sqldb.Merge
		}
	}
	return statements
}

// guard says of a stored head that the one which replaces it would have been the
// same had it been read. head has the columns in the order of [inRowColumns].
// Versions compare if their first family bytes are equal.
func (t *txn) guard(head []*sqldb.Column, family int) sqldb.Guard {
	return func(old, next func(*sqldb.Column) string, bound string) string {
		version, state, forms, extra := old(head[0]), old(head[1]), old(head[2]), old(head[3])
		compare := func(a, op, b string, from, to int) string {
			return fmt.Sprintf("substr(%s, %d, %d) %s substr(%s, %[2]d, %[3]d)", a, from+1, to-from, op, b)
		}
		seen := func(op string, from, to int) string { return " AND " + compare(extra, op, next(head[3]), from, to) }

		plain := fmt.Sprintf("%s IN (%d, %d)", state, store.Live, store.Deleted)
		if t.layout == InRow { // a delete clears more of an adopted row
			plain = fmt.Sprintf("(%s IS NOT NULL OR %s = '1')", forms, state)
		}
		older := version + " < " + bound + " AND " + compare(version, "=", bound, 0, family)
		leavesNothing := fmt.Sprintf("%[1]s IS NULL OR substr(%[1]s, 1, 2) = %[2]s OR substr(%[1]s, 1, 2) BETWEEN %[3]s AND %[4]s",
			extra, t.Blob(stored.OnlyCells), t.Blob(stored.SeenFirst), t.Blob(stored.SeenLast)) +
			seen("=", stored.SeenLog, stored.SeenTime) + seen("<=", stored.SeenTime, stored.SeenOffset) + seen("<", stored.SeenOffset, stored.SeenEnd)
		return plain + " AND " + older + " AND (" + leavesNothing + ")"
	}
}

// luck keeps a store from writing first while that keeps failing, as in a replay.
// Each failure doubles the number of batches that read first, and a success halves it.
type luck struct {
	mu            sync.Mutex
	penalty, owed int
}

const greatestPenalty = 128

func (l *luck) isDue() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := l.owed == 0
	l.owed = max(0, l.owed-1)
	return due
}

func (l *luck) note(won bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if won {
		l.penalty /= 2
		return
	}
	l.penalty = min(2*l.penalty+1, greatestPenalty)
	l.owed = l.penalty
}
