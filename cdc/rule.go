package cdc

import (
	"encoding/json"
	"slices"

	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/version"
)

// This file is the rule: what an event does to a key. It loads nothing, saves
// nothing and cannot fail. A truncate reaches it as a delete of each key.

// A record is what the rule knows of a key: a base, which is the newest upsert
// or delete, and the columns that were patched since.
type record struct {
	newest version.Version // of any event
	erased bool
	base   stored.Base
	// cells has each column with its version. Without it, the row is the base's own.
	cells *stored.Cells
}

// An edit is what the rule knows of an event.
type edit struct {
	op          Op
	version     version.Version
	exhaustive  bool
	unavailable []string
	row         Row // it supplies those columns that [stored.Selects]
	columns     []string
}

// merge returns the record that e leaves, which is r itself if e changes
// nothing. Every column ends up as the newest event that mentions it says, which
// is why neither order nor repeats matter.
//
// It looks at r.cells and e.row only if [goesByColumn].
func merge(r record, e *edit) (record, Outcome) {
	if r.erased {
		// The version still moves, so that once the erasure is lifted a replay
		// cannot bring back what it held off.
		r.newest = newer(r.newest, e.version)
		return r, Erased
	}
	if outcome, skipped := underBase(r.base, e); skipped {
		return r, outcome
	}
	deletes := e.op == Delete
	next := record{newest: newer(r.newest, e.version), base: r.base}
	if e.op != Patch {
		next.base = stored.Base{Version: e.version, Deleted: deletes}
	}
	won, tied := true, e.version == r.newest
	if !replacesAll(r.newest, e) {
		next.cells, won, tied = mergeColumns(r.cells, e)
	}
	switch {
	case deletes && tied:
		return next, Conflict
	case deletes:
		return next, Deleted
	case e.op == Patch && !won && tied:
		return r, Duplicate
	case e.op == Patch && !won:
		return r, Stale
	case next.cells != nil && !next.cells.Whole():
		return next, Incomplete
	}
	return next, Applied
}

// underBase reports whether the base leaves e nothing to change, and why. Of a
// delete and a write with one version, the delete wins.
func underBase(base stored.Base, e *edit) (_ Outcome, skipped bool) {
	older, same, deletes := e.version.Less(base.Version), e.version == base.Version, e.op == Delete
	switch {
	case older && base.Deleted && !deletes:
		return Blocked, true
	case older:
		return Stale, true
	case same && base.Deleted == deletes:
		return Duplicate, true
	case same && base.Deleted:
		return Conflict, true
	}
	return 0, false
}

// replacesAll reports whether e is a delete or a whole row that beats all that
// the key has had.
func replacesAll(newest version.Version, e *edit) bool {
	return isWhole(e.op, e.unavailable) && e.beats(newest)
}

func isWhole(op Op, unavailable []string) bool {
	return op == Delete || op == Upsert && len(unavailable) == 0
}

// goesByColumn reports whether e is a patch, or goes under one, and so wins or
// loses column by column. Most events do not, and their rows stay unopened.
func goesByColumn(r *record, e *edit) bool {
	if r.erased || replacesAll(r.newest, e) {
		return false
	}
	_, skipped := underBase(r.base, e)
	return !skipped
}

// mergeColumns returns the cells that e leaves. It reports whether e won any of
// them, and whether it met its own version there.
func mergeColumns(old *stored.Cells, e *edit) (next *stored.Cells, won, tied bool) {
	wins := func(held version.Version) bool {
		won, tied = won || e.beats(held), tied || held == e.version
		return e.beats(held)
	}
	coversRow := e.op != Patch || e.exhaustive // so a column that it does not name is gone
	next = &stored.Cells{Shape: old.Shape, Row: make(Row, len(old.Row))}
	if coversRow && wins(old.Shape.Version) {
		next.Shape = stored.Shape{Version: e.version, Known: e.op != Delete, Unavailable: e.unavailable}
	}
	settle := func(name string, value json.RawMessage, has bool) {
		spared := e.op == Patch && slices.Contains(e.unavailable, name)
		if mentions := has || coversRow && !spared; mentions && wins(old.Version(name)) {
			next.Set(name, e.version, value, has)
		} else {
			value, has = old.Row[name]
			next.Set(name, old.Version(name), value, has)
		}
	}
	for name, value := range e.row {
		settle(name, value, stored.Selects(name, e.columns, e.unavailable))
	}
	for name := range old.Columns {
		if _, settled := e.row[name]; !settled {
			settle(name, nil, false)
		}
	}
	for _, name := range e.unavailable {
		if _, settled := e.row[name]; !settled && old.Row[name] == nil {
			settle(name, nil, false)
		}
	}
	return next, won, tied
}

func (e *edit) beats(v version.Version) bool {
	return v.Less(e.version) || v == e.version && e.op == Delete
}

func newer(v, w version.Version) version.Version {
	if v.Less(w) {
		return w
	}
	return v
}
