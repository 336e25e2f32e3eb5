package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc/kafka"
)

// backlog fills each partition with enough for a writer of its own. Each key
// is written many times, so that the order within a partition matters.
func (r *rig) backlog(partitions int32) (last []string) {
	const keys, rounds = 50, 40
	for partition := range partitions {
		var pairs []string
		for i := range keys * rounds {
			pairs = append(pairs, fmt.Sprintf("k%d.%d=%d", partition, i%keys, i))
		}
		r.produce(partition, pairs...)
		last = append(last, pairs[len(pairs)-keys:]...)
	}
	return last
}

func writers(n int) option { return func(c *kafka.Config) { c.Writers, c.BatchSize = n, 100_000 } }

// together holds the first write of rows until all of the backlog is queued
// behind it, and then calls f in each later one.
func (r *rig) together(f func(context.Context) error) (running running) {
	r.produce(0, "first=1")
	blocked, release := r.table.hold()
	var fetched fetchCounter
	running = r.start(writers(2), func(c *kafka.Config) { c.Options = append(c.Options, kgo.WithHooks(&fetched)) })
	<-blocked
	r.table.set(f)
	r.backlog(3)
	await(r.T, "the backlog", func() bool { return fetched.Load() > 6000 })
	r.produce(0, "last=1") // once a further poll has this, the pump has the rest
	await(r.T, "one more poll", func() bool { return fetched.Load() > 6001 })
	release()
	return running
}

type fetchCounter struct{ atomic.Int64 }

func (c *fetchCounter) OnFetchRecordUnbuffered(*kgo.Record, bool) { c.Add(1) }

func TestWritersKeepEachPartitionInOrder(t *testing.T) {
	t.Parallel()
	for n := 1; n <= 4; n++ {
		r := newRig(t, 3, nil)
		want := r.backlog(3)
		r.catchUp(writers(n), func(c *kafka.Config) { c.BatchSize = 2500 })
		r.wantRows(want...)
		r.wantOffsets("positions", r.positions(), 2000, 2000, 2000)
	}
}

func TestAFailedWriterStopsTheOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, nil)
	broken := errors.New("broken")
	var entered atomic.Int32
	running := r.together(func(ctx context.Context) error {
		if entered.Add(1) == 2 { // which takes a second writer, since the first waits
			return broken
		}
		<-ctx.Done()
		return ctx.Err()
	})
	wantError(t, running.wait(), broken)
	r.wantRows("first=1")
	r.wantOffsets("positions", r.positions(), 1, 0, 0)
}
