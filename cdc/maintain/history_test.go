package maintain_test

import (
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/version"
)

func (r *rig) asOf(at ...version.Version) map[int]item {
	r.t.Helper()
	rows := map[int]item{}
	for record, err := range r.AsOf(r.ctx, at...) {
		check(r.t, err)
		rows[record.Value.ID] = record.Value
	}
	return rows
}

// damage changes records behind the rule's back.
func (r *rig) damage(id int, edit func(*store.Record[string, item])) {
	check(r.t, r.store.Update(r.ctx, store.Query[string]{Keys: []string{key(id)}}, func(b *store.Batch[string, item]) error {
		edit(&b.Slots[0].Record)
		b.Slots[0].Change = store.Changed
		return nil
	}))
}

func scribble(r *store.Record[string, item]) {
	if r.State == store.Live {
		r.Value.Body = "scribble"
	}
}

func wipe(r *store.Record[string, item]) { *r = store.Record[string, item]{Key: r.Key} }

func TestHistoryGivesTheSourceAtEveryVersion(t *testing.T) {
	holds(t, func(t *rapid.T, open opener) {
		w := newWorld(rapid.IntRange(1, 3).Draw(t, "partitions"))
		r := newRig(t, open(t), w, stream.Source)
		r.register()
		var versions []version.Version
		var tables []map[int]item
		for range rapid.IntRange(1, 20).Draw(t, "changes") {
			from, to := rapid.IntRange(0, 7).Draw(t, "from"), rapid.IntRange(0, 7).Draw(t, "to")
			switch kind := rapid.IntRange(0, 9).Draw(t, "rare kind"); {
			case kind == 9:
				r.catchUp() // a row that is truncated before it has moved stays incomplete
				w.truncate()
			case kind > 5 && w.rows[from].Name != "" && w.rows[to].Name == "":
				w.move(from, to)
			default:
				w.change(t)
			}
			versions, tables = append(versions, w.at()), append(tables, maps.Clone(w.rows))
		}
		w.resend(rapid.IntRange(0, len(w.sent)).Draw(t, "sent again"))
		r.readSome(t)
		r.catchUp()
		must(r.Prune(r.ctx, aSecond))(t)
		for i, v := range versions {
			same(t, fmt.Sprint("the table as of ", v), tables[i], r.asOf(v))
		}

		for id := range w.rows {
			r.damage(id, rapid.SampledFrom([]func(*store.Record[string, item]){scribble, wipe}).Draw(t, "damage"))
		}
		if crashed(t, errOf(r.crashing(t).Rebuild(r.ctx))) {
			must(r.Rebuild(r.ctx))(t)
		}
		r.equalsSource()
		must(r.busy(t).Rebuild(r.ctx))(t)
		r.equalsSource()
		r.replayChangesNothing()
	})
}

func (r *rig) revisions(id int) (lines []string) {
	for v, err := range r.History(r.ctx, key(id)) {
		check(r.t, err)
		lines = append(lines, fmt.Sprint(v.From, " ", v.To, " ", v.Op, " ", v.State, " ", v.Row.Name, "/", v.Row.Body, " ", v.NoPayload))
	}
	return lines
}

// event applies an event of key 1 without a stream.
func (r *rig) event(op cdc.Op, v int64, data item, columns ...string) {
	e := cdc.Event[string, item]{Op: op, Key: key(1), Version: version.Int(v), Data: data, Columns: columns}
	must(cdc.NewApplier(r.store).Apply(r.ctx, e))(r.t)
}

func TestRevisions(t *testing.T) {
	onEach(t, func(t *testing.T, open opener) {
		r := newRig(t, open(t), newWorld(1), stream.Auto)
		for range 2 {
			r.event(cdc.Delete, 3, item{})
			r.event(cdc.Patch, 2, item{Name: "b"}, "name")
			r.event(cdc.Truncate, 5, item{})
			r.event(cdc.Upsert, 1, item{1, "a", "x"})
			r.event(cdc.Upsert, 4, item{1, "c", "y"})
		}
		same(t, "the revisions", []string{
			"int:1 int:2 upsert live a/x false",
			"int:2 int:3 patch live b/x false",
			"int:3 int:4 delete deleted / false",
			"int:4 int:5 upsert live c/y false",
			"int:5 none truncate deleted / false",
		}, r.revisions(1))
		same(t, "the revisions of another key", nil, r.revisions(2))
	})
}

func TestExpiredPayloadsAreNamed(t *testing.T) {
	onEach(t, func(t *testing.T, open opener) {
		w := newWorld(1)
		r := newRig(t, open(t), w, stream.Source)
		w.put(1, 2, 3)
		r.catchUp()
		must(r.store.ExpireHistory(r.ctx, time.Now().Add(time.Minute)))(t)
		w.rename(1)
		w.put(2)
		w.remove(3)
		r.catchUp()

		got := map[string]bool{}
		for record, err := range r.AsOf(r.ctx) {
			got[record.Key] = errors.Is(err, maintain.ErrNoPayload)
		}
		same(t, "rows without a payload", map[string]bool{key(1): true, key(2): false}, got)
		same(t, "the first revision", "binlog:1.1002.1+1 binlog:1.1005.1+4 upsert incomplete / true", r.revisions(2)[0])
		r.damage(2, scribble)
		if _, err := r.Rebuild(r.ctx); !errors.Is(err, maintain.ErrNoPayload) {
			t.Errorf("the rebuild gave %v", err)
		}
		r.equalsSource()
	})
}

func TestAsOfInLogOrder(t *testing.T) {
	w := newWorld(2)
	r := newRig(t, inMemory(t), w, stream.Log)
	w.put(0, 1)
	then := maps.Clone(w.rows)
	w.remove(0, 1)
	r.catchUp()
	same(t, "the table", then, r.asOf(version.Kafka(0, 0), version.Kafka(1, 0)))
	var last error
	for _, last = range r.AsOf(r.ctx, version.Kafka(0, 0)) {
		continue
	}
	if !errors.Is(last, version.ErrIncomparable) {
		t.Errorf("one version for two partitions gave %v", last)
	}
}

func TestWithoutAHistory(t *testing.T) {
	if _, err := maintain.New(memory.New[string, item]()).Rebuild(t.Context()); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v, want ErrUnsupported", err)
	}
}

func TestRebuildKeepsALatePatchThatOvertakesIt(t *testing.T) {
	onEach(t, func(t *testing.T, open opener) {
		r := newRig(t, open(t), newWorld(1), stream.Auto)
		r.event(cdc.Upsert, 1, item{1, "a", "x"})
		r.event(cdc.Patch, 5, item{Name: "b"}, "name")
		must(maintain.New(hooked{r.store, func(update func() error) error {
			r.event(cdc.Patch, 3, item{Body: "y"}, "body")
			return update()
		}}).Rebuild(r.ctx))(t)
		same(t, "the row", item{1, "b", "y"}, r.table()[1])
	})
}
