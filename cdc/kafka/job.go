package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

// A job is one batch. Its lanes are written at the same time, and share no
// partition.
type job struct {
	lanes   []lane
	written chan struct{}
}

// A lane is a transaction for each stream that has messages in it.
type lane []part

type part struct {
	to       *stream.Stream
	messages []cdc.Message
	batch    *stream.Batch
}

// laneSize is how many messages pay for the round trips of one more transaction.
const laneSize = 500

// newJob deals the partitions of messages out to lanes, and decodes them.
func (m *member) newJob(ctx context.Context, messages []cdc.Message) *job {
	j := &job{lanes: make([]lane, min(m.Writers, max(1, len(messages)/laneSize))), written: make(chan struct{})}
	dealt := map[partitionID]*lane{}
	for from, to := 0, 0; from < len(messages); from = to {
		id := partitionOf(&messages[from])
		for to < len(messages) && partitionOf(&messages[to]) == id {
			to++
		}
		if dealt[id] == nil {
			dealt[id] = &j.lanes[len(dealt)%len(j.lanes)]
		}
		dealt[id].add(m.Topics[id.topic], messages[from:to])
	}
	for _, l := range j.lanes {
		for i, part := range l {
			l[i].batch = part.to.Decode(ctx, part.messages...)
		}
	}
	return j
}

func (l *lane) add(to *stream.Stream, messages []cdc.Message) {
	i := slices.IndexFunc(*l, func(p part) bool { return p.to == to })
	if i < 0 {
		i, *l = len(*l), append(*l, part{to: to})
	}
	(*l)[i].messages = append((*l)[i].messages, messages...)
}

// write applies the pump's jobs, in order.
func (m *member) write(ctx context.Context) error {
	for {
		select {
		case j := <-m.pump.jobs:
			var writers sync.WaitGroup
			for _, l := range j.lanes {
				writers.Go(func() { m.writeLane(ctx, l) })
			}
			if writers.Wait(); ctx.Err() != nil {
				return nil
			}
			close(j.written)
		case <-ctx.Done():
			return nil
		}
	}
}

// writeLane ends the run if it fails, and with that the other lanes.
func (m *member) writeLane(ctx context.Context, l lane) {
	for _, part := range l {
		if err := m.retry(ctx, storeMayRecover, func() error { return m.apply(ctx, part) }); err != nil {
			m.stop(err)
			return
		}
	}
}

func (m *member) apply(ctx context.Context, p part) error {
	began := time.Now()
	results, err := p.batch.Apply(ctx)
	if m.Hooks.Applied != nil && (err == nil || len(results) > 0) {
		m.Hooks.Applied(p.messages, results, time.Since(began))
	}
	for _, r := range results {
		if r.Outcome == cdc.DeadLettered {
			bad := &p.messages[r.Index]
			m.Logger.Warn("kept a dead letter", "topic", bad.Topic, "partition", bad.Partition, "offset", bad.Offset)
		}
	}
	if err == nil {
		m.progress.note(p.messages)
	} else if refusal, ok := errors.AsType[*stream.Error](err); ok {
		m.progress.note(p.messages[:refusal.Index])
	}
	return err
}
