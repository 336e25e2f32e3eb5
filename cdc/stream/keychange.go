package stream

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// A key change is a delete of the old key and an upsert of the new one, which
// lacks the large columns that did not change. The delete sets the row aside
// in the new key's record, and the upsert takes from there what it lacks.
// Either may come first. Nothing is ever copied from the old key's current
// row, which may be behind, or another row altogether.

// moveID names a key change among those to one new key. It hides the old key,
// which may be erased one day.
func moveID(oldKey, keyChange string) string {
	sum := sha256.Sum256([]byte(oldKey + "\x00" + keyChange))
	return hex.EncodeToString(sum[:12])
}

// rowThatLeaves returns the row that c, a delete at version v, takes to a new
// key, or nil if the old key has moved on.
func (w *writer[V]) rowThatLeaves(s *store.Slot[string, V], c *cdc.Change[V], v version.Version) (*stored.Cells, error) {
	if !s.Version.Less(v) || (c.Tombstone && s.State != store.Live && s.State != store.Incomplete) {
		return nil, nil
	}
	cells, err := stored.OpenCells(s, w.Columns)
	return &cells, err
}

// carryKeyChanges follows up on e, which the rule has just merged into s.
func (w *writer[V]) carryKeyChanges(at place, s *store.Slot[string, V], c *cdc.Change[V], e *cdc.Event[string, V], leaving *stored.Cells) error {
	var err error
	if leaving != nil {
		err = w.depart(at, s, moveID(c.Key, c.KeyChange), c.NewKey, e.Version, leaving)
	} else if c.OldKey != "" && e.Op == cdc.Upsert {
		err = w.arrive(s, c, e)
	}
	if err != nil || !stored.HasMoves(s.Extra) {
		return err
	}
	w.movesKeys = true
	if err := stopAwaiting(at, s, e); err != nil {
		return err
	}
	if at.epoch.Order == stored.SourceOrder {
		if err := dropSpentValues(s); err != nil {
			return err
		}
	}
	if e.Op == cdc.Delete {
		return nil
	}
	row, err := w.Columns.Split(e.Data)
	if err != nil {
		return err
	}
	if err := w.forward(s, e.Version, stored.Select(row, e.Columns, e.Unavailable), false); err != nil || e.Op == cdc.Patch {
		return err
	}
	return w.rebaseDeparture(s, e)
}

// depart sets aside the row that a delete takes to another key.
func (w *writer[V]) depart(at place, s *store.Slot[string, V], id, to string, deleted version.Version, row *stored.Cells) error {
	target := w.slot(to)
	if target == nil || target.State == store.Erased {
		return nil
	}
	arrivals, err := stored.ReadMoves(target.Extra)
	if err != nil || arrivals.Arrival(id).Handed {
		return err // on a re-send, the old key no longer holds that row
	}
	at.await(arrivals.Arrival(id), deleted, target.Version, target.State)
	if err := stored.SaveMoves(target, arrivals); err != nil {
		return err
	}
	moves, err := stored.ReadMoves(s.Extra)
	if err != nil {
		return err
	}
	waits := row.Shape.Known && len(row.Missing()) > 0
	moves.Out = append(moves.Out, &stored.Departure{ID: id, To: to, Base: row.Base.Version, Deleted: deleted, Waits: waits})
	if err := stored.SaveMoves(s, moves); err != nil {
		return err
	}
	cells := map[string]stored.Cell{}
	for name, value := range row.Row {
		cells[name] = stored.Cell{Version: row.Version(name), Value: value}
	}
	return w.hand(to, id, cells, false)
}

// arrive gives the upsert of a key change what was set aside for it.
func (w *writer[V]) arrive(s *store.Slot[string, V], c *cdc.Change[V], e *cdc.Event[string, V]) error {
	moves, err := stored.ReadMoves(s.Extra)
	if err != nil {
		return err
	}
	a := moves.Arrival(moveID(c.OldKey, c.KeyChange))
	if c.KeyChange == "" && !a.Upsert().IsZero() && a.Upsert() != e.Version {
		return nil // a re-send or another key change? Leave the row incomplete.
	}
	if a.Upsert().Less(e.Version) {
		a.Upserts = append(a.Upserts, e.Version)
	} else if !slices.Contains(a.Upserts, e.Version) {
		a.Upserts = slices.Insert(a.Upserts, 0, e.Version)
	}
	a.Needs = e.Unavailable
	return w.deliver(s, moves, a)
}

// hand adds to what is set aside for a key change. The newest value of each
// column counts, since the old key's records may come out of order. At one
// version only a value that an earlier key change filled in can be a correction:
// an event's own is a replay, from before a repair.
func (w *writer[V]) hand(to, id string, cells map[string]stored.Cell, filled bool) error {
	s := w.slot(to)
	if s == nil || s.State == store.Erased {
		return nil
	}
	moves, err := stored.ReadMoves(s.Extra)
	if err != nil {
		return err
	}
	a := moves.Arrival(id)
	if a.Aside == nil {
		a.Aside = map[string]stored.Cell{}
	}
	changed := !a.Handed
	for name, cell := range cells {
		held := a.Aside[name]
		wanted := a.Upsert().IsZero() || slices.Contains(a.Needs, name)
		corrects := held.Version == cell.Version && (filled || held.Value == nil) && !bytes.Equal(held.Value, cell.Value)
		if wanted && (held.Version.Less(cell.Version) || corrects) {
			a.Aside[name], changed = cell, true
		}
	}
	if !changed {
		return nil
	}
	a.Handed = true
	return w.deliver(s, moves, a)
}

// deliver saves moves, and fills the upsert of arrival a if it has come.
func (w *writer[V]) deliver(s *store.Slot[string, V], moves stored.Moves, a *stored.Arrival) error {
	row := cdc.Row{}
	if !a.Upsert().IsZero() {
		maps.DeleteFunc(a.Aside, func(name string, _ stored.Cell) bool { return !slices.Contains(a.Needs, name) })
		for name, cell := range a.Aside {
			if cell.Value != nil {
				row[name] = cell.Value
			}
		}
	}
	if err := stored.SaveMoves(s, moves); err != nil || len(row) == 0 {
		return err
	}
	if err := stored.Fill(s, a.Upsert(), row, w.Columns); err != nil {
		return err
	}
	if w.tx.KeepsHistory {
		if err := stored.AddHistory(w.tx.Batch, s, stored.FillOp, a.Upsert(), &stored.Payload{Row: row}); err != nil {
			return err
		}
	}
	for _, v := range a.Upserts {
		if err := w.forward(s, v, row, true); err != nil {
			return err
		}
	}
	return nil
}

// forward passes on columns that s had at version v, if that row has since
// left for another key. So a chain of key changes resolves in any order.
func (w *writer[V]) forward(s *store.Slot[string, V], v version.Version, row cdc.Row, filled bool) error {
	moves, err := stored.ReadMoves(s.Extra)
	if err != nil {
		return err
	}
	next := moves.Departure(v)
	if next == nil {
		return nil
	}
	next.Waits = false
	if err := stored.SaveMoves(s, moves); err != nil {
		return err
	}
	target := w.slot(next.To)
	if target == nil {
		return nil
	}
	if arrivals, err := stored.ReadMoves(target.Extra); err != nil || !arrivals.Arrival(next.ID).Handed {
		return err // the new key has forgotten the row, by an erasure or a prune
	}
	cells := map[string]stored.Cell{}
	for name, value := range row {
		cells[name] = stored.Cell{Version: v, Value: value}
	}
	return w.hand(next.To, next.ID, cells, filled)
}

// rebaseDeparture handles an upsert that comes after its row has left, which
// only a partition out of order can cause. Older values are another row's, so
// none may go on from now, and none may have gone on in place of one it lacks.
func (w *writer[V]) rebaseDeparture(s *store.Slot[string, V], e *cdc.Event[string, V]) error {
	moves, err := stored.ReadMoves(s.Extra)
	d := moves.Departure(e.Version)
	if err != nil || d == nil {
		return err
	}
	d.Base = e.Version.WithTie(0)
	if target := w.slot(d.To); target != nil {
		arrivals, err := stored.ReadMoves(target.Extra)
		if err != nil {
			return err
		}
		for name, cell := range arrivals.Arrival(d.ID).Aside {
			if slices.Contains(e.Unavailable, name) && cell.Version.Less(d.Base) {
				return unsafe("out-of-order", "the partition is out of order, and a key change has already taken an earlier row of this key for this one",
					"start again with the messages sorted by offset")
			}
		}
	}
	return stored.SaveMoves(s, moves)
}

// dropSpentValues forgets what was set aside for an upsert that has since been
// replaced. In source order no re-send can bring that upsert back; in log order
// one can, so there the values stay until the key's marker is pruned.
func dropSpentValues[V any](s *store.Slot[string, V]) error {
	moves, err := stored.ReadMoves(s.Extra)
	if err != nil {
		return err
	}
	base, err := stored.ReadBase(&s.Record)
	if err != nil {
		return err
	}
	for _, a := range moves.In {
		if !a.Upsert().IsZero() && a.Upsert().WithTie(0).Less(base.Version.WithTie(0)) {
			for name, cell := range a.Aside {
				a.Aside[name] = stored.Cell{Version: cell.Version}
			}
		}
	}
	return stored.SaveMoves(s, moves)
}
