package maintain_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/testing/slow"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

func TestNoPruningAndReplayBringsAnythingBack(t *testing.T) {
	pruned := 0
	holds(t, func(t *rapid.T, open opener) {
		r := drawRig(t, open)
		w := r.world
		w.timeless = rapid.Bool().Draw(t, "timeless")
		now := time.Now()
		for range 3 {
			w.changes(t, 18)
			r.readSome(t)
			opts := maintain.PruneOptions{Window: time.Duration(rapid.IntRange(1, 5).Draw(t, "window")) * time.Second}
			now = now.Add(3 * time.Second)
			table := rapid.SampledFrom([]func(*rapid.T) *maintain.Table[string, item]{r.crashing, r.busy}).Draw(t, "trouble")(t)
			report, err := table.At(now).Prune(r.ctx, opts)
			crashed(t, err)
			pruned += report.Pruned
		}
		r.replayChangesNothing()
		r.catchUp() // nothing that was still to come is refused
		r.equalsSource()

		if must(r.Status(r.ctx))(t).Order == stream.Source && !w.timeless {
			// A producer's re-send comes at new offsets.
			w.resend(rapid.IntRange(0, len(w.sent)).Draw(t, "sent again"))
			for p := range w.log {
				for _, m := range r.unread(p) {
					r.apply(m)
					r.equalsSource()
				}
			}
		}
	})
	if pruned < slow.Size(25, 100) {
		t.Errorf("only %d markers were pruned, so the law was hardly tried", pruned)
	}
}

func TestHorizonStaysBeforeTheWindow(t *testing.T) {
	holds(t, func(t *rapid.T, open opener) {
		r := newRig(t, open(t), newWorld(2), stream.Source)
		r.register()
		r.world.changes(t, 40)
		r.catchUp()
		window := int64(rapid.IntRange(1, 10).Draw(t, "window"))
		opts := maintain.PruneOptions{Window: time.Duration(window) * time.Second, DryRun: true}
		planned := must(r.Prune(r.ctx, opts))(t)
		same(t, "the horizon after a dry run", 0, len(must(r.Status(r.ctx))(t).Horizon))
		opts.DryRun = false
		done := must(r.Prune(r.ctx, opts))(t)
		same(t, "the dry run", []any{done.Pruned, done.Kept, done.Horizon}, []any{planned.Pruned, planned.Kept, planned.Horizon})

		for _, m := range r.world.sent {
			var c wire
			check(t, json.Unmarshal(m.Value, &c))
			if len(done.Horizon) > 0 && c.Second >= r.world.second-window && c.Pos <= done.Horizon[0].Parts()[1] {
				t.Fatalf("the horizon %v covers position %d, which is in the window", done.Horizon, c.Pos)
			}
		}
	})
}

func (r *rig) prunes(want int, opts maintain.PruneOptions) maintain.PruneReport {
	r.t.Helper()
	report := must(r.Prune(r.ctx, opts))(r.t)
	same(r.t, "markers pruned", want, report.Pruned)
	return report
}

var aSecond = maintain.PruneOptions{Window: time.Second}

func TestIdlePartitionHoldsTheHorizonBack(t *testing.T) {
	w := newWorld(2)
	r := newRig(t, inMemory(t), w, stream.Source)
	r.register()
	w.put(0)
	w.remove(0)
	w.put(2, 2, 2)
	r.catchUp()
	if report := r.prunes(0, aSecond); !strings.Contains(report.HeldBack, "partition 1") || report.Kept != 1 {
		t.Errorf("got %+v, want one marker kept for partition 1", report)
	}
	w.put(1)
	r.catchUp()
	same(t, "the horizon", []version.Version{version.Binlog(1, 1002, version.Streamed)}, r.prunes(1, aSecond).Horizon)
}

func TestClockAloneSetsNoHorizon(t *testing.T) {
	w := newWorld(1)
	r := newRig(t, inMemory(t), w, stream.Log)
	w.timeless = true
	w.put(1, 2)
	w.remove(1)
	r.catchUp()
	hour, start := maintain.PruneOptions{Window: time.Hour}, time.Now()
	r.prunes(0, hour)
	w.remove(2)
	r.catchUp()
	r.Table = r.At(start.Add(59 * time.Minute))
	r.prunes(0, hour)
	r.Table = r.At(start.Add(61 * time.Minute))
	r.prunes(1, hour) // only the one that was there at the first call
	same(t, "key 2", store.Deleted, must(r.Explain(r.ctx, key(2)))(t).State)
}

func TestLongTransactionKeepsTheWindowWhole(t *testing.T) {
	w := newWorld(1)
	r := newRig(t, inMemory(t), w, stream.Source)
	w.put(1)
	w.second += 100
	w.put(2)
	w.second -= 100 // began long before it committed
	w.remove(1)
	w.second += 100
	w.put(3)
	r.catchUp()
	r.prunes(0, maintain.PruneOptions{Window: time.Minute})
}

func TestPruneKeeps(t *testing.T) {
	onEach(t, func(t *testing.T, open opener) {
		w := newWorld(2)
		r := newRig(t, open(t), w, stream.Log)
		w.put(0, 2, 4, 6)
		w.remove(6)
		w.move(4, 1) // the create, on partition 1, stays unread
		w.put(8, 8, 8)
		r.apply(w.log[0]...)
		check(t, r.Erase(r.ctx, key(0)))
		check(t, r.Erase(r.ctx, key(2)))
		must(r.Lift(r.ctx, key(2)))(t)
		r.prunes(2, aSecond) // 4 and 6
		r.Table = r.At(time.Now().Add(time.Hour))
		r.prunes(0, aSecond)
		r.catchUp()
		same(t, "the table", map[int]item{1: w.rows[1], 8: w.rows[8]}, r.table())
		same(t, "key 0", store.Erased, must(r.Explain(r.ctx, key(0)))(t).State)
	})
}

func TestHorizonWaitsForEveryPartitionToReachAnEpoch(t *testing.T) {
	w := newWorld(2)
	r := newRig(t, inMemory(t), w, stream.Log)
	r.register()
	w.put(1)
	must(r.Resync(r.ctx, maintain.ResyncOptions{Offsets: w.offsets(), NoSnapshot: true}))(t)
	w.put(0)
	w.remove(0)
	w.put(2, 2, 2)
	r.apply(w.log[0]...)
	r.prunes(0, aSecond)
	w.put(1)
	r.catchUp()
	r.prunes(1, aSecond)
	r.equalsSource()
}

func TestStatedHorizon(t *testing.T) {
	onEach(t, func(t *testing.T, open opener) {
		r := newRig(t, open(t), newWorld(1), stream.Auto)
		a := cdc.NewApplier(r.store)
		must(a.Apply(r.ctx,
			cdc.Event[string, item]{Op: cdc.Delete, Key: key(1), Version: version.Int(5)},
			cdc.Event[string, item]{Op: cdc.Delete, Key: key(2), Version: version.Int(9)},
		))(t)
		refused(t, errOf(r.Prune(r.ctx, aSecond)), "no saved offsets")
		if _, err := r.Prune(r.ctx, maintain.PruneOptions{}); err == nil {
			t.Error("pruned with neither a window nor a horizon")
		}
		if _, err := r.Prune(r.ctx, maintain.PruneOptions{Horizon: version.Binlog(1, 1, 0)}); !errors.Is(err, version.ErrIncomparable) {
			t.Errorf("a horizon of another scheme gave %v", err)
		}
		r.prunes(1, maintain.PruneOptions{Horizon: version.Int(7)})
		_, err := a.Apply(r.ctx, cdc.Event[string, item]{Op: cdc.Upsert, Key: key(1), Version: version.Int(4), Data: item{ID: 1}})
		if !errors.Is(err, cdc.ErrTooOld) {
			t.Errorf("an upsert under the pruned delete gave %v", err)
		}
		r.register()
		refused(t, errOf(r.Prune(r.ctx, maintain.PruneOptions{Horizon: version.Int(9)})), "give a window")
	})
}
