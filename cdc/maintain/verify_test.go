package maintain_test

import (
	"context"
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store"
)

type verifyOptions = maintain.VerifyOptions[string]

// findings runs Verify or Repair, and returns what it says of each key.
func findings(t tb, job func(context.Context, verifyOptions) (maintain.VerifyReport, error), opts verifyOptions) (map[string]string, maintain.VerifyReport) {
	t.Helper()
	found := map[string]string{}
	opts.Found = func(f maintain.Finding[string]) { found[f.Key] += fmt.Sprint(f.Kind, f.Columns) }
	return found, must(job(t.Context(), opts))(t)
}

// running is Ends for a stream that keeps up.
func (r *rig) running(context.Context) ([]maintain.Offset, error) {
	r.catchUp()
	return r.world.offsets(), nil
}

// spoil loses some changes and scribbles on some rows.
func (r *rig) spoil(t *rapid.T) {
	w := r.world
	w.changes(t, 15)
	r.catchUp()
	must(r.Prune(r.ctx, aSecond))(t)
	w.losing = true
	w.changes(t, 5)
	w.losing = false
	r.damage(rapid.IntRange(0, 7).Draw(t, "scribbled"), scribble)
	w.changes(t, 3)
	r.catchUp()
}

func TestVerifyFindsExactlyWhatDiffers(t *testing.T) {
	holds(t, func(t *rapid.T, open opener) {
		r := drawRig(t, open)
		r.spoil(t)
		// In flight:
		r.world.put(rapid.IntRange(0, 7).Draw(t, "put"))
		r.world.remove(rapid.IntRange(0, 7).Draw(t, "removed"))
		got, report := findings(t, r.Verify, verifyOptions{Source: r.world, Ends: r.running})
		r.catchUp()

		want, table := map[string]string{}, r.table()
		maps.DeleteFunc(table, func(_ int, i item) bool { return i.Name == "" }) // incomplete
		for id := range 8 {
			source, inSource := r.world.rows[id]
			target, inTable := table[id]
			switch {
			case inSource && !inTable:
				want[key(id)] = "missing []"
			case inTable && !inSource:
				want[key(id)] = "extra []"
			case source.Body != target.Body && source.Name != target.Name:
				want[key(id)] = "different [body name]"
			case source.Body != target.Body:
				want[key(id)] = "different [body]"
			case source.Name != target.Name:
				want[key(id)] = "different [name]"
			}
		}
		same(t, "the findings", want, got)
		same(t, "the counts", [2]int{len(want), len(r.world.rows)}, [2]int{report.Differences, report.Rows})
	})
}

func TestRepairLastsAndUndoesNoChange(t *testing.T) {
	holds(t, func(t *rapid.T, open opener) {
		r := drawRig(t, open)
		w := r.world
		r.spoil(t)
		crashed(t, errOf(r.crashing(t).Repair(r.ctx, verifyOptions{Source: w})))
		must(r.Repair(r.ctx, verifyOptions{Source: w}))(t)
		r.equalsSource()
		r.replayChangesNothing()

		// Without waiting, it writes rows that are ahead of the stream, which
		// also overtakes it.
		w.changes(t, 9)
		r.readSome(t)
		table := r.Table
		if rapid.Bool().Draw(t, "overtaken") {
			table = r.busy(t)
		}
		must(table.Repair(r.ctx, verifyOptions{Source: w}))(t)
		r.catchUp()
		r.equalsSource()
		r.replayChangesNothing()
	})
}

func TestRepairKeepsTheVersion(t *testing.T) {
	onEach(t, func(t *testing.T, open opener) {
		w := newWorld(1)
		r := newRig(t, open(t), w, stream.Source)
		w.put(1, 2)
		w.losing = true
		w.put(1, 3)
		w.remove(2)
		w.losing = false
		w.rename(3) // incomplete
		r.catchUp()
		versions := func() (all []string) {
			for id := 1; id <= 3; id++ {
				all = append(all, must(r.Explain(r.ctx, key(id)))(t).Version.String())
			}
			return all
		}
		before := versions()
		got, report := findings(t, r.Repair, verifyOptions{Source: w})
		same(t, "the findings", map[string]string{key(1): "different [body name]", key(2): "extra []", key(3): "missing []"}, got)
		same(t, "all repaired", true, report.OK())
		same(t, "the versions", before, versions())
		r.equalsSource()
	})
}

func TestRepairedRowOutlivesOldTruncatesAndSweeps(t *testing.T) {
	w := newWorld(1)
	r := newRig(t, inMemory(t), w, stream.Source)
	repairLost := func(ids ...int) {
		w.losing = true
		w.put(ids...)
		w.losing = false
		must(r.Repair(r.ctx, verifyOptions{Source: w}))(t)
	}
	w.put(1, 2)
	w.remove(2)
	w.truncate()
	r.catchUp()
	repairLost(1, 2, 3)
	r.replayChangesNothing()
	r.equalsSource()

	r.resync(w.offsets())
	w.snapshot()
	r.catchUp()
	repairLost(4)
	must(r.Sweep(r.ctx, sweepOptions{Force: true}))(t)
	r.equalsSource()
}

func TestChangesInFlightAreNoDifferences(t *testing.T) {
	w := newWorld(2)
	r := newRig(t, inMemory(t), w, stream.Source)
	w.put(1, 2, 3)
	r.catchUp()
	w.put(1, 4)
	w.remove(2)
	refused(t, errOf(r.Verify(r.ctx, verifyOptions{Source: w, Ends: w.ends})), "has not moved")

	hot := func(ctx context.Context) ([]maintain.Offset, error) {
		defer w.rename(1)
		return r.running(ctx)
	}
	got, report := findings(t, r.Verify, verifyOptions{Source: w, Ends: hot})
	same(t, "the findings", map[string]string{key(1): "busy []"}, got)
	same(t, "no difference", true, report.OK())
}

func TestIgnoredColumnIsLeftAlone(t *testing.T) {
	w := newWorld(1)
	r := newRig(t, inMemory(t), w, stream.Source)
	w.put(1, 2)
	r.catchUp()
	r.damage(1, scribble)
	r.damage(2, func(record *store.Record[string, item]) { record.Value = item{2, "x", "y"} })
	got, _ := findings(t, r.Repair, verifyOptions{Source: w, Ignore: []string{"body"}})
	same(t, "the findings", map[string]string{key(2): "different [name]"}, got)
	same(t, "the row", item{2, w.rows[2].Name, "y"}, r.table()[2])
}

func TestRepairDistrustsAStrangeSource(t *testing.T) {
	w := newWorld(1)
	r := newRig(t, inMemory(t), w, stream.Source)
	w.put(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
	r.catchUp()
	refused(t, errOf(r.Repair(r.ctx, verifyOptions{Source: newWorld(1)})), "the right table")
	r.equalsSource()
}

func TestRepairDropsAnIncompleteRowThatTheSourceDeleted(t *testing.T) {
	w := newWorld(1)
	r := newRig(t, inMemory(t), w, stream.Source)
	w.losing = true
	w.put(1)
	w.losing = false
	w.rename(1)
	w.losing = true
	w.remove(1)
	r.catchUp()
	got, _ := findings(t, r.Repair, verifyOptions{Source: w})
	r.equalsSource()
	same(t, "the findings", map[string]string{key(1): "extra []"}, got)
}

func TestRepairOutlivesAReplayOfAKeyChange(t *testing.T) {
	inEachOrder(t, func(t *testing.T, order stream.Order) {
		w := newWorld(2)
		r := newRig(t, inMemory(t), w, order)
		w.put(1)
		w.move(1, 0)
		r.catchUp()
		w.losing = true
		w.put(0)
		must(r.Repair(r.ctx, verifyOptions{Source: w}))(t)
		r.replayChangesNothing()
		r.equalsSource()
	})
}
