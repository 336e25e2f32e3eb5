package maintain

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// A reach says which versions lie beyond every replay that the user allows.
type reach struct {
	// applied is what has arrived on every partition.
	applied stored.Floor
	// old is what is known to lie before the window, whatever its source time.
	old stored.Floor
	// before is the source time at which the window opens, by the partition in
	// log order. young holds the lowest versions from then on: source times do
	// not rise with versions, and a horizon above one would cut the window.
	before func(version.Version) int64
	young  []version.Version
	// stated is the caller's own horizon, if there is one.
	stated   version.Version
	heldBack string
}

// covers reports whether a marker with the given version and source time may go.
func (r *reach) covers(v version.Version, millis int64) bool {
	if r.old.Covers(v) {
		return true
	}
	return millis != 0 && r.applied.Covers(v) && millis < r.before(v) && !r.isYoung(v)
}

// standIn raises the horizon so that it does the work of a marker at version v,
// unless a truncate does that already.
func (r *reach) standIn(floors *stored.Floors, v version.Version) {
	switch {
	case atOrBelow(v, floors.Truncated) || floors.Horizon.Covers(v):
	case atOrBelow(v, r.stated):
		floors.Horizon = raise(floors.Horizon, r.stated)
	default:
		floors.Horizon = raise(floors.Horizon, withRepeats(v))
	}
}

func (r *reach) isYoung(v version.Version) bool {
	return slices.ContainsFunc(r.young, func(w version.Version) bool { return atOrBelow(w, withRepeats(v)) })
}

func (t *Table[K, V]) reach(ctx context.Context, v *view, opts PruneOptions) (*reach, error) {
	r := &reach{old: v.floors.Horizon}
	if !v.floors.Truncated.IsZero() {
		r.old = raise(r.old, v.floors.Truncated)
	}
	if opts.Window == 0 {
		return r, t.takeHorizon(ctx, r, v, opts.Horizon)
	}
	if len(v.positions) == 0 {
		return nil, refuse("no-horizon", []string{"Horizon"}, "the table has no saved offsets to work out a horizon from; if no stream feeds it, state the horizon")
	}
	r.applied, r.heldBack = v.applied()
	r.before = v.windowOpens(opts.Window)
	opens := t.now().Add(-opts.Window).UnixMilli()
	for _, sample := range v.samples {
		if sample.Time <= opens {
			for _, w := range sample.Applied {
				r.old = raise(r.old, w)
			}
		}
	}
	undated := false
	err := t.scan(ctx, "finding the horizon", withMarkers, func(record *store.Record[K, V], x stored.Extra) (bool, error) {
		w := record.Version
		switch {
		case x.Seen.Time == 0:
			undated = undated || (record.State == store.Deleted && !r.old.Covers(w))
		case x.Seen.Time >= r.before(w) && !r.old.Covers(w) && !r.isYoung(w):
			r.young = append(slices.DeleteFunc(r.young, func(y version.Version) bool { return atOrBelow(w, y) }), w)
		}
		return false, nil
	}, nil)
	if undated && r.heldBack == "" {
		r.heldBack = "some delete markers have no source time; each prune notes the offsets, and they go once such a note is older than the window"
	}
	if err != nil || opts.DryRun {
		return r, err
	}
	return r, t.sample(ctx, r.applied, opts.Window)
}

// takeHorizon sets r to a horizon that the caller vouches for.
func (t *Table[K, V]) takeHorizon(ctx context.Context, r *reach, v *view, horizon version.Version) error {
	if len(v.positions) > 0 {
		return refuse("no-horizon", []string{"Window"}, "a stream feeds this table, and its offsets set the horizon; give a window instead")
	}
	r.old, r.stated = raise(r.old, horizon), horizon
	return t.scan(ctx, "checking the horizon", withMarkers, func(record *store.Record[K, V], _ stored.Extra) (bool, error) {
		if horizon.Scheme() == kafkaScheme && record.Version.Scheme() == kafkaScheme {
			return false, nil // each partition has a horizon of its own
		}
		_, err := horizon.Compare(record.Version)
		return false, err
	}, nil)
}

// applied returns the versions up to which nothing new can arrive on any
// partition, and what holds them back.
func (v *view) applied() (stored.Floor, string) {
	epoch := v.epoch()
	for _, p := range v.positions {
		epoch = min(epoch, v.reached(p))
	}
	floor := stored.Floor{version.Start(epoch)}
	var slowest *stored.Position
	for i, p := range v.positions {
		switch {
		case v.reached(p) > epoch:
		case v.stream.Epochs[epoch].Order == stored.LogOrder:
			if p.Topic == v.stream.Epochs[epoch].Topic && p.Next > 0 {
				floor = raise(floor, version.Kafka(p.Number, p.Next-1).WithEpoch(epoch))
			}
		case p.Epoch != epoch || p.Highest.IsZero():
			return floor, fmt.Sprintf("%s has streamed no change in epoch %d, so an older one may still arrive there", name(p.Partition), epoch)
		case slowest == nil || p.Highest.Less(slowest.Highest):
			slowest = &v.positions[i]
		}
	}
	if slowest == nil {
		return floor, ""
	}
	floor = raise(floor, passed(slowest.Highest.WithEpoch(epoch)))
	for _, p := range v.positions {
		if time.Duration(p.Time-slowest.Time)*time.Millisecond > time.Minute {
			return floor, fmt.Sprintf("%s is idle or behind: its last change is from %s", name(slowest.Partition), sourceTime(slowest.Time).Format(time.RFC3339))
		}
	}
	return floor, ""
}

// windowOpens returns the source time that lies window before what has been
// applied. In log order a partition answers for the versions of its epoch, and
// for any other version the slowest partition does.
func (v *view) windowOpens(window time.Duration) func(version.Version) int64 {
	millis := (window + time.Millisecond - 1).Milliseconds()
	slowest := int64(math.MaxInt64)
	own := map[version.Version]int64{}
	for _, p := range v.positions {
		slowest = min(slowest, p.Time)
		own[version.Kafka(p.Number, 0).WithEpoch(p.Epoch)] = p.Time
	}
	return func(w version.Version) int64 {
		if at, ok := own[w.Scheme().New(w.Parts()[0], 0, 0).WithEpoch(w.Epoch())]; ok {
			return at - millis
		}
		return slowest - millis
	}
}

// samplesPerWindow bounds the samples that are kept, and so how much longer
// than its window an undated marker may stay.
const samplesPerWindow = 16

// sample notes what has been applied by now.
func (t *Table[K, V]) sample(ctx context.Context, applied stored.Floor, window time.Duration) error {
	now := t.now().UnixMilli()
	return t.updateView(ctx, nil, []string{stored.SamplesMark}, func(b *store.Batch[K, V], v *view) error {
		samples := v.samples
		if n := len(samples); n > 0 && now-samples[n-1].Time < window.Milliseconds()/samplesPerWindow {
			return nil
		}
		for len(samples) > 1 && (samples[1].Time <= now-window.Milliseconds() || len(samples) > 2*samplesPerWindow) {
			samples = samples[1:]
		}
		return stored.WriteMark(b.Marks, stored.SamplesMark, append(samples, stored.Sample{Time: now, Applied: applied}))
	})
}
