package stream

import (
	"fmt"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

const cureResnapshot = "start a new epoch (resync) with a new snapshot, and sweep"

// redundantTombstone handles a tombstone in source order, where it has no
// version and so must not be the only sign of a delete.
func (w *writer[V]) redundantTombstone(at place, s *store.Slot[string, V], seen stored.Seen) (cdc.Outcome, error) {
	switch {
	case s.State != store.Live && s.State != store.Incomplete, at.isAtOrBefore(seen):
		return cdc.Ignored, nil
	case seen.Delete && seen.Partition == at.Partition:
		// The delete was stale: a re-send, from before the row was made again.
		return cdc.Ignored, saveSeen(at, s, seen, false)
	case s.Version.Epoch() < at.epochNumber:
		return w.tx.Apply(s, &cdc.Event[string, V]{Op: cdc.Delete, Key: s.Key, Version: version.Start(at.epochNumber)})
	}
	return 0, unsafe("tombstone-without-delete", "a tombstone for a live row came without its delete, so the topic is compacted or drops deletes, and a tombstone has no source position",
		"use log order, in a new epoch (resync) if the table has rows", "Order", "Resync")
}

// check finds what makes change c, at version v, unsafe whatever the rule says
// of it. It notes in the epoch and in seen what later checks go by.
func (w *writer[V]) check(at place, s *store.Slot[string, V], c *cdc.Change[V], v version.Version, seen *stored.Seen) error {
	switch {
	case c.Snapshot && at.isSecondSnapshot(c.Version, milliseconds(c), *seen, w.ClockSkew):
		return unsafe("second-snapshot", "this row belongs to a second snapshot, which sends no deletes for the rows that vanished since the first",
			"start a new epoch (resync) where that snapshot begins, and sweep once it has been applied", "Resync")
	case c.Op == cdc.Truncate && at.epoch.Order == stored.LogOrder && len(at.epoch.Partitions) > 1:
		return unsafe("truncate-in-log-order", "a truncate goes to one partition, and in log order it has no order with the others",
			"use source order or a single partition, or "+cureResnapshot, "Order", "Resync")
	case c.Op == cdc.Patch && at.mayHaveMissed(*seen):
		return unsafe("patch-after-compaction", fmt.Sprintf("the change leaves out columns %q, and compaction removed messages that were never read and may have set them", c.Unavailable),
			"have the source send whole rows (REPLICA IDENTITY FULL), then "+cureResnapshot, "Resync")
	}
	if err := w.checkTables(at, c, v); err != nil {
		return err
	}
	if c.Snapshot && at.epoch.Snapshot.IsZero() {
		at.epoch.Snapshot = c.Version.WithTie(0)
	}
	// Each of several source tables has a last row of its own.
	at.epoch.SnapshotEnded = (at.epoch.SnapshotEnded || c.EndsSnapshot) && !at.epoch.SeveralTables
	if s == nil {
		return w.checkTruncate(at, v, milliseconds(c))
	}
	if s.State == store.Erased {
		return nil
	}
	if s.State == store.Absent {
		if err := w.newKeys.check(w.tx.Marks, at.epochNumber, c.Key, c.Table != "" || c.KeyFrom >= rowkey.Respelt && c.KeyFrom != rowkey.Kept); err != nil {
			return err
		}
	}
	if err := w.checkSpared(at, v, milliseconds(c)); err != nil {
		return err
	}
	return w.checkRestart(at, s.Version, v, milliseconds(c), seen)
}

// checkTables keeps the truncate of one source table from deleting the rows of
// another, as where shards or partitions feed one table. The other's changes
// can be read before the truncate or after it.
func (w *writer[V]) checkTables(at place, c *cdc.Change[V], v version.Version) error {
	e := at.epoch
	if e.Table == "" {
		e.Table = c.Table
	}
	// Shards on different servers can have one name, but not one topic.
	other := c.Table != "" && c.Table != e.Table || at.Topic != e.Partitions[0].Topic
	e.SeveralTables = e.SeveralTables || other
	truncated := w.floors.Truncated
	isNew := truncated.Less(v.WithTie(0)) // a re-send differs only in its tie
	if c.Op == cdc.Truncate && e.SeveralTables && isNew || other && truncated.Epoch() == v.Epoch() && v.Less(truncated) {
		return unsafe("truncate-of-one-source", "several source tables feed this one, and the truncate of one would delete the rows of the others", cureResnapshot, "Resync")
	}
	return nil
}

// isSecondSnapshot judges a snapshot row. All rows of one snapshot share a
// position, name each key once, and precede the streamed changes in the log
// and in time.
func (at place) isSecondSnapshot(position version.Version, read int64, seen stored.Seen, skew time.Duration) bool {
	c := at.cursor
	afterChanges := c.Streamed && c.Epoch == at.epochNumber && at.Offset >= c.Next
	switch first := at.epoch.Snapshot; {
	case position.IsZero(): // only its time can show that it is a repeat of the first
		readAgain := seen.Valid && !at.isAtOrBefore(seen) && seen.Time != 0 && read > seen.Time
		return readAgain || (afterChanges && (read == 0 || read+skew.Milliseconds() >= c.Time))
	case !first.IsZero():
		return position.WithTie(0) != first
	}
	return afterChanges && (c.Highest.Less(position.WithEpoch(c.Epoch)) || read > c.Time)
}

// mayHaveMissed reports whether compaction may have removed a record of this
// key between the last one read and this one.
func (at place) mayHaveMissed(seen stored.Seen) bool {
	gap := at.cursor.Gap
	return gap > 0 && at.Offset >= gap && !at.isAtOrBefore(seen) && (!seen.Valid || seen.Offset < gap)
}

func explainIncomparable(at place, err error) error {
	if at.epoch.Order == stored.LogOrder {
		return unsafe("key-on-two-partitions", fmt.Sprintf("one key, or a truncate and a key, are on two partitions, as after partitions were added (%v)", err),
			"use source order, or "+cureResnapshot, "Order", "Resync")
	}
	return unsafe("other-positions", err.Error(), "use another table, or start a new epoch (resync)", "Resync")
}

// provesReplay reports whether a change is known to have come before: by its
// offset, or because the partition has passed both its position and its time.
func (at place) provesReplay(position version.Version, changed int64) bool {
	c := at.cursor
	if at.Offset < c.Next {
		return true
	}
	return !position.IsZero() && !c.Highest.Less(position.WithTie(0).WithEpoch(at.epochNumber)) && changed > 0 && changed <= c.Time
}
