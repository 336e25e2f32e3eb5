package maintain_test

import (
	"testing"

	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

// loaded returns a table that starts from the world's rows as they are now.
func loaded(t tb, w *world, order stream.Order) *rig {
	r, opts := newRig(t, inMemory(t), w, order), maintain.LoadOptions{Version: w.at()}
	if order == stream.Log {
		opts = maintain.LoadOptions{Offsets: w.offsets()}
	}
	must(r.Load(r.ctx, w.items(), opts))(t)
	return r
}

func inEachOrder(t *testing.T, story func(*testing.T, stream.Order)) {
	for _, order := range []stream.Order{stream.Source, stream.Log} {
		t.Run(order.String(), func(t *testing.T) { story(t, order) })
	}
}

func TestRebuildDuringAReplayFromBeforeTheSnapshot(t *testing.T) {
	inEachOrder(t, func(t *testing.T, order stream.Order) {
		w := newWorld(1)
		w.put(1)
		w.truncate()
		w.put(1, 2, 3, 3)
		w.remove(2)
		w.put(4)
		r := loaded(t, w, order)
		for _, m := range w.log[0] {
			r.apply(m)
			must(r.Rebuild(r.ctx))(t)
			r.equalsSource()
			rows := map[int]item{}
			for record, err := range r.AsOf(r.ctx) {
				check(t, err)
				rows[record.Value.ID] = record.Value
			}
			same(t, "the rows of the whole history", w.rows, rows)
		}
	})
}

func TestRebuildKnowsATruncateFromBeforeARestore(t *testing.T) {
	w := newWorld(1)
	original, r := newRig(t, inMemory(t), w, stream.Source), newRig(t, inMemory(t), w, stream.Auto)
	w.put(1)
	w.truncate()
	original.catchUp()
	must(original.Prune(r.ctx, aSecond))(t)
	must(r.Restore(r.ctx, original.store, maintain.RestoreOptions{}))(t)
	r.apply(w.log[0][0])
	must(r.Prune(r.ctx, aSecond))(t)
	must(r.Rebuild(r.ctx))(t)
	r.equalsSource()
}

func TestRebuildLeavesOutAnEpochThatARestoreUndid(t *testing.T) {
	w := newWorld(1)
	r, backup := newRig(t, inMemory(t), w, stream.Log), newRig(t, inMemory(t), w, stream.Auto)
	w.put(1)
	r.catchUp()
	must(backup.Restore(r.ctx, r.store, maintain.RestoreOptions{}))(t)
	must(r.Resync(r.ctx, maintain.ResyncOptions{Offsets: w.offsets(), NoSnapshot: true}))(t)
	w.put(1)
	r.catchUp()
	must(r.Restore(r.ctx, backup.store, maintain.RestoreOptions{Overwrite: true}))(t)
	r = newRig(t, r.store, w, stream.Log)
	must(r.Rebuild(r.ctx))(t)
	w.remove(1)
	r.catchUp()
	r.equalsSource()
}

func TestRebuildLeavesAKeyThatWasErasedMeanwhile(t *testing.T) {
	w := newWorld(1)
	r := newRig(t, inMemory(t), w, stream.Log)
	w.put(1)
	r.catchUp()
	must(maintain.New(hooked{r.store, func(update func() error) error {
		check(t, r.Erase(r.ctx, key(1)))
		must(r.Lift(r.ctx, key(1)))(t)
		return update()
	}}).Rebuild(r.ctx))(t)
	r.holdsNothingOf(w.rows[1].Body)
}
