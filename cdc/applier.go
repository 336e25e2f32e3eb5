package cdc

import (
	"context"
	"errors"
	"slices"

	"github.com/cdcapply/cdcapply/internal/blind"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/internal/structrow"
	"github.com/cdcapply/cdcapply/internal/tally"
	"github.com/cdcapply/cdcapply/store"
)

// An Applier applies events to one store. It is safe for concurrent use, and
// any number of appliers, in any number of processes, can share a store.
type Applier[K comparable, V any] struct {
	store   store.Store[K, V]
	columns Columns[V]
	counts  tally.Tally[Outcome]
}

// NewApplier returns an applier for s.
func NewApplier[K comparable, V any](s store.Store[K, V]) *Applier[K, V] {
	return &Applier[K, V]{store: s, columns: structrow.Default[V]{}}
}

// WithColumns returns a new applier for the same store that reaches the
// columns of a V through c. Nil means the default.
func (a *Applier[K, V]) WithColumns(c Columns[V]) *Applier[K, V] {
	return &Applier[K, V]{store: a.store, columns: structrow.Or[V](c)}
}

// Apply applies the events in one transaction, and returns the outcome of each.
// If one is bad, none is applied and the error is an [*EventError].
//
// A truncate takes effect with that transaction, but the rows that it deletes
// go in further ones, so that memory stays bounded, before Apply returns.
func (a *Applier[K, V]) Apply(ctx context.Context, events ...Event[K, V]) ([]Outcome, error) {
	q := store.Query[K]{Keys: make([]K, 0, len(events)), SkipValue: make([]bool, 0, len(events))}
	for i := range events {
		e := &events[i]
		if e.Op != Truncate {
			q.Keys, q.SkipValue = append(q.Keys, e.Key), append(q.SkipValue, e.Op != Patch)
		} else if err := a.checkTruncate(ctx, e.Version, i, events); err != nil {
			return nil, err
		}
	}
	outcomes := make([]Outcome, len(events))
	var offer *blind.Offer
	if len(q.Keys) == len(events) { // a truncate has more to do
		ctx, offer = blind.Make(ctx, a.store)
	}
	err := a.Update(ctx, q, func(tx *Tx[K, V]) (err error) {
		slots := tx.Slots
		for i := range events {
			var s *store.Slot[K, V]
			if events[i].Op != Truncate {
				s, slots = slots[0], slots[1:]
			}
			if outcomes[i], err = tx.Apply(s, &events[i]); err != nil {
				return &EventError{Index: i, Err: err}
			}
			if offer.Taken() {
				if e := &events[i]; !isWhole(e.Op, e.Unavailable) || outcomes[i] != Applied && outcomes[i] != Deleted {
					return blind.ErrMustRead
				}
				offer.Bounds[i] = events[i].Version
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var counts tally.Counts
	for _, outcome := range outcomes {
		counts[outcome]++
	}
	a.counts.Add(&counts)
	return outcomes, nil
}

// Counts returns the outcomes of all calls of Apply so far.
func (a *Applier[K, V]) Counts() Counts { return a.counts.Map() }

// Update is Apply for a caller who must look at records, or save marks of its
// own, in the same transaction. It runs [store.Store.Update], so decide may be
// called again and must have no other effect. It adds nothing to Counts, and
// leaves it to the caller that a truncate's version compares with every key's.
func (a *Applier[K, V]) Update(ctx context.Context, q store.Query[K], decide func(*Tx[K, V]) error) error {
	q.Marks = append(slices.Clip(q.Marks), stored.FloorsMark)
	var tx Tx[K, V]
	run := func(b *store.Batch[K, V]) error {
		floors, err := stored.ReadMark[stored.Floors](b.Marks, stored.FloorsMark)
		if err != nil {
			return err
		}
		tx = Tx[K, V]{Batch: b, columns: a.columns, floors: floors}
		return decide(&tx)
	}
	err := a.store.Update(ctx, q, run)
	if errors.Is(err, stored.ErrValueSkipped) {
		// Rare: a whole row or a delete arrived after a newer patch.
		q.SkipValue = nil
		err = a.store.Update(ctx, q, run)
	}
	if err == nil && tx.truncates {
		return a.sweep(ctx, tx.floors.Truncated)
	}
	return err
}
