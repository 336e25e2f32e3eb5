package stream

import (
	"errors"
	"fmt"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// applyChange takes the nth change of a message through the checks and the
// rule. The slot is nil for a truncate.
func (w *writer[V]) applyChange(at place, s *store.Slot[string, V], c *cdc.Change[V], nth int) (cdc.Outcome, error) {
	if s != nil && c.Key == "" {
		return 0, fmt.Errorf("%w: the change has no key", cdc.ErrInvalidEvent)
	}
	if err := w.noteTransform(at.epoch); err != nil {
		return 0, err
	}
	if err := w.settleOrder(at, c); err != nil {
		return 0, err
	}
	seen, err := readSeen(at, s)
	if err != nil {
		return 0, err
	}
	if c.Tombstone && at.epoch.Order != stored.LogOrder {
		return w.redundantTombstone(at, s, seen)
	}
	if err := checkKeying(at.epoch, s, c); err != nil {
		return 0, err
	}
	e := c.Event
	if e.Version, err = w.version(at, c, nth); err != nil {
		return 0, err
	}
	if s != nil && at.epoch.Order == stored.SourceOrder && repeatsStep(s.Version, e.Version, c, &seen) {
		return cdc.Stale, saveSeen(at, s, seen, c.Op == cdc.Delete)
	}

	// What the table's first rows already hold changes nothing, so it is safe.
	var outcome cdc.Outcome
	if w.floors.Snapshot.Covers(e.Version) {
		outcome, err = w.tx.Apply(s, &e)
	} else if err = w.check(at, s, c, e.Version, &seen); err == nil {
		outcome, err = w.mergeOnce(at, s, c, &e, seen)
	}
	if err != nil {
		return 0, err
	}
	at.noteChange(c.Version, milliseconds(c), c.Snapshot)
	if s == nil {
		at.epoch.TruncatedAt = max(at.epoch.TruncatedAt, milliseconds(c))
		w.floors, err = stored.ReadMark[stored.Floors](w.tx.Marks, stored.FloorsMark)
		return outcome, err
	}
	return outcome, saveSeen(at, s, seen, c.Op == cdc.Delete)
}

// merge hands e, which is c with its version, to the rule.
func (w *writer[V]) merge(at place, s *store.Slot[string, V], c *cdc.Change[V], e *cdc.Event[string, V], seen stored.Seen) (cdc.Outcome, error) {
	var leaving *stored.Cells
	if c.NewKey != "" && s != nil && !at.mayHaveMissed(seen) {
		var err error
		if leaving, err = w.rowThatLeaves(s, c, e.Version); err != nil {
			return 0, err
		}
	} else if c.OldKey != "" && e.Op == cdc.Patch {
		if err := w.inherit(e, w.left); err != nil {
			return 0, err
		}
	}
	w.left = leaving
	outcome, err := w.tx.Apply(s, e)
	switch {
	case errors.Is(err, cdc.ErrTooOld) && !w.late && at.provesReplay(c.Version, milliseconds(c)):
		return cdc.Stale, nil
	case errors.Is(err, version.ErrIncomparable):
		return 0, explainIncomparable(at, err)
	case err != nil || s == nil || outcome == cdc.Erased:
		return outcome, err
	}
	if err := w.carryKeyChanges(at, s, c, e, leaving); err != nil {
		return 0, err
	}
	if outcome == cdc.Incomplete && s.State == store.Live {
		outcome = cdc.Applied
	}
	return outcome, nil
}

// milliseconds returns the source time of c, or 0 if it is unknown.
func milliseconds[V any](c *cdc.Change[V]) int64 {
	if c.Time.IsZero() {
		return 0
	}
	return max(c.Time.UnixMilli(), 0)
}

// noteChange keeps what pruning and the checks need to know of a partition.
func (at place) noteChange(position version.Version, time int64, snapshot bool) {
	c := at.cursor
	if snapshot || at.epochNumber != c.Epoch {
		return
	}
	c.Streamed, c.Time = true, max(c.Time, time)
	if position = position.WithEpoch(c.Epoch); c.Highest.Less(position) {
		c.Highest = position
	}
}

// readSeen returns what is remembered of the key's messages in at's epoch.
func readSeen[V any](at place, s *store.Slot[string, V]) (stored.Seen, error) {
	if s == nil {
		return stored.Seen{}, nil
	}
	x, err := stored.ParseExtra(s.Extra)
	if x.Seen.Epoch < at.epochNumber {
		return stored.Seen{}, err
	}
	return x.Seen, err
}

// saveSeen remembers at's message as the key's last, unless a later one was.
func saveSeen[V any](at place, s *store.Slot[string, V], seen stored.Seen, isDelete bool) error {
	if s.State == store.Absent || s.State == store.Erased || seen.Epoch > at.epochNumber {
		return nil
	}
	// After partitions were added, a delete on the old one still awaits its
	// tombstone there, whatever the new one brings meanwhile.
	awaited := seen.Delete && !isDelete && seen.Partition != at.Partition
	if !at.isAtOrBefore(seen) && !awaited {
		seen.Valid, seen.Epoch, seen.Partition, seen.Offset, seen.Delete = true, at.epochNumber, at.Partition, at.Offset, isDelete
	}
	x, err := stored.ParseExtra(s.Extra)
	if err == nil && x.Seen != seen {
		x.Seen = seen
		stored.SetExtra(s, x)
	}
	return err
}

// isAtOrBefore reports whether the key has had this message or a later one.
func (at place) isAtOrBefore(seen stored.Seen) bool {
	return seen.Valid && (seen.Epoch > at.epochNumber || (seen.Partition == at.Partition && at.Offset <= seen.Offset))
}
