package stream

import (
	"context"
	"fmt"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// checkRestart compares a change, at version v, with the one that its key
// holds. If the log has the lower of the two last, that is a re-send, which
// keeps its original time; a later time means that positions went down.
// Times are compared key by key: across keys they go back all the time.
func (w *writer[V]) checkRestart(at place, held, v version.Version, changed int64, seen *stored.Seen) error {
	// In source order a version's tie is its offset. One beyond the key's last
	// message here is of another partition.
	sameLog := seen.Valid && seen.Partition == at.Partition && held.Tie() <= uint64(seen.Offset)
	earlierInLog := sameLog && uint64(at.Offset) < held.Tie()
	latest := seen.Time
	if !w.floors.Truncated.Less(held) && v.Less(w.floors.Truncated) {
		held, earlierInLog, latest = w.floors.Truncated, false, max(latest, at.epoch.TruncatedAt)
	} else if latest != 0 {
		// What the truncate blocked never reached the key's own time.
		latest = max(latest, at.epoch.TruncatedAt)
	}
	older := v.Less(held)
	if !older || earlierInLog {
		seen.Time = max(seen.Time, changed)
	}

	var later int64 // how much later the lower change was made
	switch {
	case at.epoch.Order != stored.SourceOrder || v.Epoch() != held.Epoch() || changed == 0 || latest == 0:
	case older && changed > latest && w.stepsBack(at, v, changed):
		return restarted(changed-latest, held, v)
	case older && !earlierInLog:
		later = changed - latest
	case !older && earlierInLog: // a file out of order
		later = latest - changed
	}
	return w.refuseRestart(later, held, v)
}

// stepsBack reports whether a new message has a position that its partition has
// passed, at a time that it has not. A re-send would have both behind it, so
// this needs no allowance for the clock.
func (w *writer[V]) stepsBack(at place, v version.Version, changed int64) bool {
	c := at.cursor
	return !w.late && at.Offset >= c.Next && c.Time != 0 && changed >= c.Time && v.WithTie(0).Less(c.Highest.WithTie(0))
}

// findSpared notes, for each epoch, when the earliest of the rows that
// truncate c would spare was last changed.
func (b *batch[V]) findSpared(ctx context.Context, c *cdc.Change[V]) error {
	b.spared = map[uint32]int64{}
	if b.Order == Log || c.Version.IsZero() || c.Time.IsZero() {
		return nil
	}
	for r, err := range store.ScanHeads(ctx, b.Store, false) {
		if err != nil {
			return err
		}
		epoch := r.Version.Epoch()
		if !c.Version.WithEpoch(epoch).Less(r.Version) {
			continue
		}
		x, err := stored.ParseExtra(r.Extra)
		if err != nil {
			return err
		}
		if earliest, ok := b.spared[epoch]; x.Seen.Time != 0 && (!ok || x.Seen.Time < earliest) {
			b.spared[epoch] = x.Seen.Time
		}
	}
	return nil
}

// checkTruncate refuses a truncate that would spare rows which were written
// before it, only because their positions are higher.
func (w *writer[V]) checkTruncate(at place, v version.Version, changed int64) error {
	earliest, ok := w.spared[at.epochNumber]
	if !ok || at.epoch.Order != stored.SourceOrder || changed <= at.epoch.TruncatedAt {
		return nil
	}
	if changed > earliest && changed > at.cursor.Time && w.stepsBack(at, v, changed) {
		return restarted(changed-earliest, at.cursor.Highest, v)
	}
	return w.refuseRestart(changed-earliest, at.cursor.Highest, v)
}

// checkSpared refuses a change that was made before the newest truncate, but has
// a higher position and so would outlive it. A partition that lags can bring
// one. If the log has it after the truncate, only a clock went back.
func (w *writer[V]) checkSpared(at place, v version.Version, changed int64) error {
	truncated := at.epoch.TruncatedAt
	follows := at.Offset >= at.cursor.Next && (len(at.epoch.Partitions) == 1 || at.cursor.Time >= truncated)
	if at.epoch.Order != stored.SourceOrder || changed == 0 || follows || !w.floors.Truncated.Less(v) {
		return nil
	}
	return w.refuseRestart(truncated-changed, w.floors.Truncated, v)
}

// refuseRestart is restarted, unless the clock's skew explains the difference.
func (w *writer[V]) refuseRestart(later int64, a, b version.Version) error {
	if later <= w.ClockSkew.Milliseconds() {
		return nil
	}
	return restarted(later, a, b)
}

// restarted is the error for two changes, of which the one with the lower
// position was made some milliseconds later.
func restarted(later int64, a, b version.Version) error {
	cause := "as after a failover or a restore"
	if binlog := version.Binlog(0, 0, 0).Scheme(); a.Scheme() == binlog && b.Scheme() == binlog && a.Parts()[0] == b.Parts()[0] {
		cause += ", or because one transaction took a binlog file past 4 GiB, where its positions wrap"
	}
	return unsafe("failover", fmt.Sprintf("of two changes to one key, the one with the lower position was made %v later, so the source's positions have started again, %s",
		time.Duration(later)*time.Millisecond, cause), "start a new epoch (resync) where they did, or use log order", "Resync", "Order")
}
