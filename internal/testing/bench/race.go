package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

// A sink keeps a table.
type sink interface {
	// prepare puts a batch into the form that the sink takes. Only the function
	// that it returns is timed: that writes the batch, in one transaction.
	prepare(batch []change) func(context.Context) error
	table(context.Context) (table, error)
}

// A contender is a sink and its work.
type contender struct {
	name string
	sink sink
	work *workload
	// settle, if set, runs once the table is filled.
	settle func(context.Context) error

	times samples
}

// samples are nanoseconds an event, one for each round.
type samples []float64

// race fills each contender's table, lets them take turns at each round, and
// checks the tables that they end with.
func race(ctx context.Context, contenders ...*contender) error {
	for _, c := range contenders {
		_, err := c.feed(ctx, "fill", c.work.fill, usualBatch)
		if err == nil && c.work.stale {
			_, err = c.feed(ctx, "fill", c.work.changes, usualBatch)
		}
		if err == nil && c.settle != nil {
			err = c.settle(ctx)
		}
		if err != nil {
			return err
		}
	}
	for round := range contenders[0].work.rounds {
		for i := range contenders {
			c := contenders[(i+round)%len(contenders)] // no one is always first
			runtime.GC()                               // nor pays for another's garbage
			took, err := c.feed(ctx, c.name, c.work.round(round), c.work.batch)
			if err != nil {
				return err
			}
			c.times = append(c.times, float64(took)/float64(c.work.events))
		}
	}
	for _, c := range contenders {
		if err := check(ctx, c.name, c.sink.table, fold(c.work.fill, c.work.changes)); err != nil {
			return err
		}
	}
	return nil
}

// feed writes a log in batches, and returns the time that writing took.
func (c *contender) feed(ctx context.Context, label string, log []change, size int) (total time.Duration, err error) {
	for batch := range slices.Chunk(log, size) {
		took, err := timed(ctx, label, c.sink.prepare(batch))
		if err != nil {
			return 0, fmt.Errorf("%s: %w", c.name, err)
		}
		total += took
	}
	return total, nil
}

// timed returns the time that work took. The label marks it in a CPU profile.
func timed(ctx context.Context, label string, work func(context.Context) error) (took time.Duration, err error) {
	pprof.Do(ctx, pprof.Labels("contender", label), func(ctx context.Context) {
		began := time.Now()
		err = work(ctx)
		took = time.Since(began)
	})
	return took, err
}

// check fails unless a contender's table is the wanted one.
func check(ctx context.Context, name string, read func(context.Context) (table, error), want table) error {
	got, err := read(ctx)
	if err != nil {
		return fmt.Errorf("%s: reading its table: %w", name, err)
	}
	if n := got.wrong(want); n > 0 {
		return fmt.Errorf("%s ended with %d wrong rows, of %d", name, n, len(want))
	}
	return nil
}

// quantile returns the value that a share q of the samples do not exceed.
func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[min(int(q*float64(len(s))), len(s)-1)]
}

func (s samples) median() float64 { return s.quantile(0.5) }

// over divides round by round, so that a slow spell of the machine cancels out.
func (s samples) over(divisors samples) samples {
	ratios := make(samples, len(s))
	for i := range s {
		ratios[i] = s[i] / divisors[i]
	}
	return ratios
}
