package maintain_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store"
)

// holdsNothingOf searches the records and the history for a text.
func (r *rig) holdsNothingOf(secret string) {
	r.t.Helper()
	var all strings.Builder
	for record, err := range r.store.Scan(r.ctx) {
		check(r.t, err)
		fmt.Fprintf(&all, "record %s: %v %q\n", record.Key, record.Value, record.Extra)
	}
	for e, err := range r.store.ScanHistory(r.ctx) {
		check(r.t, err)
		fmt.Fprintf(&all, "history of %s: %s\n", e.Key, e.Data)
	}
	if strings.Contains(all.String(), secret) {
		r.t.Fatalf("%s is still there:\n%s", secret, &all)
	}
}

func TestErasureOutlivesEverything(t *testing.T) {
	holds(t, func(t *rapid.T, open opener) {
		const id = 20
		r := drawRig(t, open)
		w := r.world
		w.put(id)
		secret := w.rows[id].Body
		w.changes(t, 6)
		w.rename(id)
		r.readSome(t)
		backup := newRig(t, inMemory(t), w, stream.Auto)
		must(backup.Restore(r.ctx, r.store, maintain.RestoreOptions{}))(t)

		if crashed(t, r.crashing(t).Erase(r.ctx, key(id))) {
			check(t, r.Erase(r.ctx, key(id)))
		}
		jobs := []func(){
			r.catchUp,
			r.replayChangesNothing,
			func() { must(r.Prune(r.ctx, aSecond))(t) },
			func() { must(r.Rebuild(r.ctx))(t) },
			func() { must(r.Restore(r.ctx, backup.store, maintain.RestoreOptions{Overwrite: true}))(t) },
			func() {
				r.catchUp()
				same(t, "erased rows that repair reports", 1, must(r.Repair(r.ctx, verifyOptions{Source: w}))(t).Erased)
			},
		}
		resync := func() {
			r.resync(w.offsets())
			w.snapshot()
			r.catchUp()
			must(r.Sweep(r.ctx, sweepOptions{Force: true}))(t)
		}
		for _, job := range append(rapid.Permutation(jobs).Draw(t, "jobs"), resync) {
			job()
			r.holdsNothingOf(secret)
			same(t, "the key", store.Erased, must(r.Explain(r.ctx, key(id)))(t).State)
		}

		same(t, "lifted", true, must(r.Lift(r.ctx, key(id)))(t))
		r.replayChangesNothing()
		w.put(id)
		r.catchUp()
		r.replayChangesNothing()
		r.holdsNothingOf(secret)
		r.equalsSource()
	})
}

func TestLiftedKeyIgnoresAResend(t *testing.T) {
	w := newWorld(1)
	r := newRig(t, inMemory(t), w, stream.Source)
	w.put(1)
	r.catchUp()
	same(t, "lifting a live key", false, must(r.Lift(r.ctx, key(1)))(t))
	check(t, r.Erase(r.ctx, key(1)))
	must(r.Lift(r.ctx, key(1)))(t)
	w.resend(1)
	r.catchUp()
	r.holdsNothingOf(w.rows[1].Body)
	must(r.Repair(r.ctx, verifyOptions{Source: w}))(t)
	r.replayChangesNothing()
	r.equalsSource()
}

func TestEraseReachesARowThatWasSetAside(t *testing.T) {
	onEach(t, func(t *testing.T, open opener) {
		w := newWorld(2)
		r, backup := newRig(t, open(t), w, stream.Source), newRig(t, inMemory(t), w, stream.Auto)
		w.put(0)
		w.move(0, 1)
		r.apply(w.log[0]...)
		same(t, "the new key", "never seen", must(r.Explain(r.ctx, key(1)))(t).String())
		must(backup.Restore(r.ctx, r.store, maintain.RestoreOptions{}))(t)

		check(t, r.Erase(r.ctx, key(0)))
		r.holdsNothingOf(w.rows[1].Body)
		must(r.Restore(r.ctx, backup.store, maintain.RestoreOptions{Overwrite: true}))(t)
		r.holdsNothingOf(w.rows[1].Body)
	})
}

type eraserFunc func(string) error

func (f eraserFunc) Erase(_ context.Context, key string) error { return f(key) }

func TestEraseMarksTheKeyBeforeItTellsOthers(t *testing.T) {
	r := newRig(t, inMemory(t), newWorld(1), stream.Auto)
	var seen store.State
	err := r.Erase(r.ctx, key(1), eraserFunc(func(string) error { return errCrash }), eraserFunc(func(key string) error {
		seen = must(r.Explain(r.ctx, key))(t).State
		return nil
	}))
	same(t, "the first failed", true, crashed(t, err))
	same(t, "what the second saw", store.Erased, seen)
}

func TestExplain(t *testing.T) {
	onEach(t, func(t *testing.T, open opener) {
		w := newWorld(1)
		r := newRig(t, open(t), w, stream.Log)
		w.put(1, 2, 3)
		w.remove(2)
		w.losing = true
		w.put(4)
		w.losing = false
		w.rename(4)
		r.catchUp()
		check(t, r.Erase(r.ctx, key(3)))
		for id, want := range []string{
			"never seen",
			"live at version kafka:0.0",
			"deleted at version kafka:0.3",
			"erased: every event is dropped until that is lifted, so far up to version kafka:0.2",
			`incomplete at version kafka:0.4: no value has arrived for the columns ["body"]`,
		} {
			e := must(r.Explain(r.ctx, key(id)))(t)
			if got, _, _ := strings.Cut(e.String(), "; parked"); got != want || e.Status.Positions[0].Next != 5 {
				t.Errorf("key %d is %q with positions %+v, want %q at offset 5", id, got, e.Status.Positions, want)
			}
		}
		w.put(1, 1)
		r.catchUp()
		r.prunes(1, aSecond)
		same(t, "a pruned key", "never seen, or deleted at or below the pruning horizon [kafka:0.3]", must(r.Explain(r.ctx, key(2)))(t).String())
	})
}
