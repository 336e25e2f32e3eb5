package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
	"github.com/cdcapply/cdcapply/store/memory"
)

// growthGoal lets an event take 1.5 times as long at ten times the size.
const growthGoal = 1 / 1.5

// growth lets each store take turns with itself at ten times the keys.
func (b *bench) growth(ctx context.Context) error {
	s := b.sized(usual)
	s.rounds = 7
	tenfold := s
	tenfold.keys *= 10
	small, large := generate(s), generate(tenfold)

	type entry struct {
		name    string
		goal    float64 // none for a baseline, which shows what the machine itself does
		contend func(*workload) (*contender, error)
	}
	entries := []entry{
		{"memory", growthGoal, func(w *workload) (*contender, error) {
			return &contender{name: "memory", work: w, sink: newGuarded(typed, memory.New[int64, row]())}, nil
		}},
		{"bare-map", 0, func(w *workload) (*contender, error) {
			return &contender{name: "map", work: w, sink: bareMap[int64, row]{typed, table{}}}, nil
		}},
	}
	for _, by := range []writer{sqliteInRow, sqlitePrepared, postgresInRow, postgresClean, postgresSetBased} {
		e := entry{by.name, growthGoal, func(w *workload) (*contender, error) { return b.enter(ctx, by, w) }}
		if by.baseline != nil {
			e.goal = 0
		}
		entries = append(entries, e)
	}
	for _, e := range entries {
		atUsual, err := e.contend(small)
		if err != nil {
			return err
		}
		atTenfold, err := e.contend(large)
		if err != nil {
			return err
		}
		if err := race(ctx, atUsual, atTenfold); err != nil {
			return err
		}
		b.speed("growth/"+e.name+"/time", e.goal, atTenfold.times, atUsual.times)
	}

	for i, w := range []*workload{small, large} {
		if err := b.bytesPerKey(ctx, fmt.Sprintf("growth/memory/bytes-at-%dx", []int{1, 10}[i]), w); err != nil {
			return err
		}
	}
	for _, by := range []writer{postgresInRow, postgresClean} {
		if err := b.scans(ctx, by, small); err != nil {
			return err
		}
	}
	return nil
}

// bytesPerKey weighs a memory store that a stream has fed, since a stream keeps
// more of a key than an applier does. Markers count as keys.
func (b *bench) bytesPerKey(ctx context.Context, name string, w *workload) error {
	const limit = 150
	// The text of the keys and values is made here, so that it is not weighed.
	events := replayer(form[string, row]{key: decoded.key, value: typed.value}.events(slices.Concat(w.fill, w.changes)))
	before := heapSize()
	s := memory.New[string, row]()
	feed, err := stream.New(stream.Config[row]{Store: s, Decoder: events})
	for next := 0; next < len(events) && err == nil; {
		var messages []cdc.Message
		for ; next < len(events) && len(messages) < w.batch; next++ {
			messages = append(messages, cdc.Message{Offset: int64(next)})
		}
		_, err = feed.Apply(ctx, messages...)
	}
	if err != nil {
		return err
	}
	used, keys := heapSize()-before, 0
	runtime.KeepAlive(events)
	for _, err := range s.Scan(ctx) {
		if err != nil {
			return err
		}
		keys++
	}
	beyond := used/float64(keys) - float64(unsafe.Sizeof("")+unsafe.Sizeof(row{}))
	b.add(name, 1, samples{limit / beyond}, "%.0f bytes", beyond)
	return check(ctx, name, newGuarded(form[string, row]{parse: typed.parse}, s).table, fold(w.fill, w.changes))
}

// A replayer decodes a message to the event at its offset.
type replayer []cdc.Event[string, row]

func (r replayer) Decode(_ context.Context, dst []cdc.Change[row], m cdc.Message) ([]cdc.Change[row], error) {
	return append(dst, cdc.Change[row]{Event: r[m.Offset], Time: new(change).time()}), nil
}

func heapSize() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// scans grows tables that were analysed while empty, and never again. Tiny
// batches come first, so that PostgreSQL settles on its plans for a tiny table.
func (b *bench) scans(ctx context.Context, by writer, w *workload) error {
	s, err := b.newSink(ctx, by, 0)
	if err == nil {
		err = s.analyse(ctx)
	}
	if err != nil {
		return err
	}
	c, log := contender{name: by.name, sink: s}, slices.Concat(w.fill, w.round(0), w.round(1))
	tiny := min(100, len(log))
	if _, err := c.feed(ctx, "fill", log[:tiny], 5); err != nil {
		return err
	}
	if _, err := c.feed(ctx, "fill", log[tiny:], w.batch); err != nil {
		return err
	}
	// A session reports its counts when it ends, at the latest.
	s.SetMaxIdleConns(0)
	err = pipeline.Await(ctx, "the store's sessions to end", func() (alone bool, err error) {
		err = s.QueryRowContext(ctx, "SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database()").Scan(&alone)
		return alone, err
	})
	if err != nil {
		return err
	}
	// A lookup fetches one row at most, so any more come from a scan of a whole index.
	const counts = "SELECT sum(idx_scan), sum(seq_tup_read + greatest(0, idx_tup_fetch - idx_scan)) FROM pg_stat_user_tables"
	var lookedUp, scanned float64
	if err := s.QueryRowContext(ctx, counts).Scan(&lookedUp, &scanned); err != nil {
		return err
	}
	b.add("growth/"+by.name+"/reads-by-index", 0.99, samples{lookedUp / (lookedUp + scanned)},
		"%.0f index lookups, and %.0f rows read by scans", lookedUp, scanned)
	return check(ctx, by.name, s.table, fold(log))
}
