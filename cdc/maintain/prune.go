package maintain

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// PruneOptions say which markers [Table.Prune] may forget. Set Window or
// Horizon; there is no default, because pruning cannot be undone.
type PruneOptions struct {
	_ [0]func() // not comparable, so that it can gain a field of any type

	// Window is how far back a replay or a restore may reach. It counts back
	// from the source time that every partition has reached, so a stream that
	// stands still prunes nothing new.
	//
	// If the messages have no source time, it counts from the positions that
	// earlier calls noted: then the first call prunes nothing.
	Window time.Duration
	// Horizon is for a table fed by a [cdc.Applier] alone, which keeps no
	// positions. The caller guarantees that every event up to it was applied.
	Horizon version.Version
	// DryRun only reports what would go.
	DryRun bool
}

// A PruneReport says what a prune did, or would do.
type PruneReport struct {
	_ struct{}

	// Pruned and Kept count the delete markers.
	Pruned, Kept int
	// Horizon is the table's horizon afterwards; see [Status].
	Horizon []version.Version
	// HeldBack says, for people, what limits the horizon besides the window,
	// such as an idle partition. It may be empty.
	HeldBack string
}

// Prune forgets old delete markers, and saves the horizon up to which it did.
// From then on an event that old never changes a row, because the delete that
// cancelled it may be gone; see [cdc.ErrTooOld].
//
// It keeps keys that are or were erased, deletes that are parked, and markers
// that hold half of a key change.
func (t *Table[K, V]) Prune(ctx context.Context, opts PruneOptions) (PruneReport, error) {
	if opts.Window < 0 || (opts.Window == 0) == opts.Horizon.IsZero() {
		return PruneReport{}, errors.New("prune needs either a window above zero, for how far back a replay may reach, or a horizon")
	}
	v, err := t.view(ctx)
	if err != nil {
		return PruneReport{}, err
	}
	reach, err := t.reach(ctx, v, opts)
	if err != nil {
		return PruneReport{}, err
	}
	parked, err := t.parked(ctx)
	if err != nil {
		return PruneReport{}, err
	}
	goes := func(r *store.Record[K, V], x stored.Extra) (bool, error) {
		filteredOut := len(x.Source) > 0 && v.floors.Truncated.Less(r.Version)
		if r.State != store.Deleted || parked[r.Key] != nil || len(x.Lifted) > 0 || filteredOut {
			return false, nil
		}
		moves, err := stored.ReadMoves(r.Extra)
		return !moves.Pending() && reach.covers(r.Version, x.Seen.Time), err
	}

	report, floors := PruneReport{HeldBack: reach.heldBack}, v.floors
	err = t.scan(ctx, "pruning delete markers", withMarkers, func(r *store.Record[K, V], x stored.Extra) (bool, error) {
		ok, err := goes(r, x)
		switch {
		case ok && opts.DryRun:
			report.Pruned++
			reach.standIn(&floors, r.Version)
		case !ok && r.State == store.Deleted:
			report.Kept++
		}
		return ok && !opts.DryRun, err
	}, func(ctx context.Context, keys []K) error {
		pruned, saved, err := t.forget(ctx, keys, reach, goes)
		if err == nil {
			report.Pruned, floors = report.Pruned+pruned, saved
		}
		return err
	})
	report.Horizon = plain(floors.Horizon)
	return report, err
}

// forget removes those of keys that still may go. The horizon rises in the same
// transaction, so no writer sees a marker gone and the old horizon.
func (t *Table[K, V]) forget(ctx context.Context, keys []K, reach *reach, goes func(*store.Record[K, V], stored.Extra) (bool, error)) (pruned int, floors stored.Floors, err error) {
	err = t.updateView(ctx, keys, []string{stored.FloorsMark}, func(b *store.Batch[K, V], v *view) error {
		pruned, floors = 0, v.floors
		for _, s := range b.Slots {
			x, err := stored.ParseExtra(s.Extra)
			if err != nil {
				return err
			}
			if ok, err := goes(&s.Record, x); err != nil {
				return err
			} else if ok {
				reach.standIn(&floors, s.Version)
				put(s, store.Record[K, V]{})
				pruned++
			}
		}
		if slices.Equal(floors.Horizon, v.floors.Horizon) {
			return nil
		}
		return stored.WriteMark(b.Marks, stored.FloorsMark, floors)
	})
	return pruned, floors, err
}
