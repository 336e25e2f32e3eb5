package cdc

import (
	"fmt"

	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/internal/structrow"
	"github.com/cdcapply/cdcapply/store"
)

// mergeInto takes the slot and the event apart as far as the rule needs, and
// puts what it decides back into the slot.
func mergeInto[K comparable, V any](s *store.Slot[K, V], event *Event[K, V], columns Columns[V]) (Outcome, error) {
	age, err := event.Version.Compare(s.Version)
	if err != nil {
		return 0, err
	}
	// Nearly every event is the newest, and whole. It leaves nothing of the record,
	// and to build one for the rule would take a third of a memory store's time.
	var none V
	if age > 0 && s.State != store.Erased && isWhole(event.Op, event.Unavailable) {
		if event.Op == Delete {
			return Deleted, stored.Replace(s, event.Version, store.Deleted, none)
		}
		return Applied, stored.Replace(s, event.Version, store.Live, event.Data)
	}

	r := record{newest: s.Version, erased: s.State == store.Erased}
	e := edit{op: event.Op, version: event.Version, exhaustive: event.Exhaustive, columns: event.Columns, unavailable: event.Unavailable}
	if age <= 0 { // or else no base can hold it off
		if r.base, err = stored.ReadBase(&s.Record); err != nil {
			return 0, err
		}
	}
	if goesByColumn(&r, &e) {
		// The rule moves values and never reads them, so a struct need not become JSON.
		if picker := structrow.Picker[V](columns); picker != nil && s.State == store.Live {
			trial := *s
			if outcome, err := mergeInto(&trial, event, picker); err == nil && trial.State == store.Live {
				*s = trial
				return outcome, nil
			}
		}
		cells, err := stored.OpenCells(s, columns)
		if err != nil {
			return 0, err
		}
		r.base, r.cells = cells.Base, &cells
		if e.row, err = event.split(columns); err != nil {
			return 0, err
		}
	}

	next, outcome := merge(r, &e)

	switch {
	case next == r:
	case next.erased:
		s.Version, s.Change = next.newest, store.Changed
	case next.cells != nil:
		s.Version, next.cells.Base = next.newest, next.base
		err = stored.SaveCells(s, *next.cells, columns)
	case next.base.Deleted:
		err = stored.Replace(s, next.newest, store.Deleted, none)
	default:
		err = stored.Replace(s, next.newest, store.Live, event.Data)
	}
	return outcome, err
}

// supplied returns the columns whose values e carries.
func (e *Event[K, V]) supplied(columns Columns[V]) (Row, error) {
	row, err := e.split(columns)
	return stored.Select(row, e.Columns, e.Unavailable), err
}

// split returns all columns of e.Data, and checks those that a patch names.
func (e *Event[K, V]) split(columns Columns[V]) (Row, error) {
	if e.Op == Delete {
		return nil, nil
	}
	row, err := columns.Split(e.Data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidEvent, err)
	}
	for _, name := range e.Columns {
		if _, ok := row[name]; !ok {
			return nil, fmt.Errorf("%w: the patch names column %q, which its data lacks", ErrInvalidEvent, name)
		}
	}
	if e.Op != Patch || e.Exhaustive {
		return row, nil
	}
	for name := range row {
		if stored.Selects(name, e.Columns, e.Unavailable) {
			return row, nil
		}
	}
	return nil, fmt.Errorf("%w: the patch supplies no column", ErrInvalidEvent)
}
