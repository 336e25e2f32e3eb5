package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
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
		for _, pair := range pairs {
			key, value, _ := strings.Cut(pair, "=")
			r.client.Produce(r.Context(), &kgo.Record{Topic: topic, Partition: partition, Key: []byte(key), Value: []byte(value)}, nil)
		}
		must(r.T, r.client.Flush(r.Context()))
		last = append(last, pairs[len(pairs)-keys:]...)
	}
	return last
}

func writers(n int) option { return func(c *kafka.Config) { c.Writers, c.BatchSize = n, 100_000 } }

// together holds the first write of rows until a backlog, with the tail on each
// partition, is decoded behind it. It then calls f in each later write.
func (r *rig) together(writing int, f func(context.Context) error, tail ...string) running {
	r.produce(0, "first=1")
	blocked, release := r.table.hold()
	running := r.start(writers(writing))
	<-blocked
	r.table.set(f)
	r.backlog(3)
	for partition := range int32(3) {
		r.produce(partition, tail...)
	}
	all := int64(1 + 3*(2000+len(tail)))
	await(r.T, "the backlog", func() bool { return r.decoded.Load() == all })
	r.produce(0, "later=1") // once the decoder has this, it has handed the rest over
	await(r.T, "one more message", func() bool { return r.decoded.Load() == all+1 })
	release()
	return running
}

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
	running := r.together(2, func(ctx context.Context) error {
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

// A store may return its context's cause, which here is another writer's refusal.
func TestOneWritersRefusalIsNotTheOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, nil)
	var entered atomic.Int32
	running := r.together(3, func(ctx context.Context) error {
		if entered.Add(1) == 3 { // every writer has begun
			return nil
		}
		<-ctx.Done()
		return context.Cause(ctx)
	}, "last=bad")
	wantError(t, running.wait(), cdc.ErrInvalidEvent)
	r.wantOffsets("the group's offsets", r.groupOffsets(), r.positions()...)
}
