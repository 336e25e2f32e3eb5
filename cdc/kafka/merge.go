package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/version"
)

// A run is decoded messages of one partition.
type run struct {
	messages []cdc.Message
	batch    batch
	sources  []source
	number   int // runs are numbered as they are decoded
}

func (r *run) slice(from, to int) *run {
	return &run{r.messages[from:to], r.batch.Slice(from, to), r.sources[from:to], r.number}
}

// A source says where and when a message's change was made, as far as it tells.
type source struct {
	position version.Version
	time     time.Time
	snapshot bool
}

func (r *run) decode(ctx context.Context, t *table) {
	r.batch, r.sources = t.inside.Decode(ctx, r.messages...), make([]source, len(r.messages))
	for i := range r.sources {
		for c := range r.batch.Changes(i) {
			r.sources[i] = source{c.Version.WithTie(0), c.Time, c.Snapshot}
		}
	}
}

// A front is a partition during a merge.
type front struct {
	*partition
	rank int // of its table in the family
	// It has reached this message of this run.
	run, message int
}

// compare puts first the message with the lower source position. A message with
// none cannot wait for anything. Of equals, such as the rows of a snapshot,
// parents go first.
func (f *front) compare(g *front) int {
	r, s := f.runs[f.run], g.runs[g.run]
	switch ours, theirs := &r.sources[f.message].position, &s.sources[g.message].position; {
	case ours.Less(*theirs):
		return -1
	case theirs.Less(*ours):
		return 1
	case f.rank != g.rank:
		return f.rank - g.rank
	}
	return r.number - s.number
}

// merge takes up to a batch of a family's decoded messages, in the source's
// order. In a bound family it ends where a partition runs out although its log
// holds more, since those messages may come first. A quiet partition holds
// nothing up.
func (p *pump) merge(f family) (pieces []piece) {
	var all, fronts []*front
	for rank, t := range f.tables {
		if t.early.Load() {
			continue
		}
		for _, part := range t.held {
			if len(part.runs) > 0 {
				all = append(all, &front{partition: part, rank: rank})
			} else if f.bound && part.expectsMore() {
				return nil
			}
		}
	}
	fronts = slices.SortedFunc(slices.Values(all), (*front).compare)
	for weight := 0; len(fronts) > 0 && weight < p.BatchBytes; {
		first := fronts[0]
		r := first.runs[first.run]
		weight += p.weigh(&r.messages[first.message])
		if first.message++; first.message == len(r.messages) {
			first.run, first.message = first.run+1, 0
		}
		if first.run < len(first.runs) {
			place, _ := slices.BinarySearchFunc(fronts[1:], first, (*front).compare)
			copy(fronts, fronts[1:place+1])
			fronts[place] = first
		} else if fronts = fronts[1:]; f.bound && first.expectsMore() {
			break
		}
	}
	for _, front := range all {
		pieces = append(pieces, p.takePieces(front)...)
	}
	return pieces
}

// A piece is a run on its way to the store.
type piece struct {
	*run
	from    *partition
	weight  int
	changed time.Time // the latest source time in it
	// What kinds of changes it holds:
	snapshot, streamed bool
}

// takePieces removes from a partition what the merge has passed.
func (p *pump) takePieces(f *front) (pieces []piece) {
	taken := slices.Clone(f.runs[:f.run])
	if f.runs = slices.Delete(f.runs, 0, f.run); f.message > 0 {
		r := f.runs[0]
		taken, f.runs[0] = append(taken, r.slice(0, f.message)), r.slice(f.message, len(r.messages))
	}
	for _, r := range taken {
		next := piece{run: r, from: f.partition}
		for i, s := range r.sources {
			next.weight += p.weigh(&r.messages[i])
			next.changed = later(next.changed, s.time)
			next.snapshot, next.streamed = next.snapshot || s.snapshot, next.streamed || (!s.snapshot && !s.position.IsZero())
		}
		pieces, f.weight = append(pieces, next), f.weight-next.weight
	}
	return pieces
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
