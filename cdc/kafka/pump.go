package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cdcapply/cdcapply/cdc"
)

// A pump queues the messages of the partitions that the member holds, has them
// decoded, and cuts them into jobs. It waits for no decoder and no store. Only
// run's goroutine touches it; others use call.
type pump struct {
	*member
	calls chan func()
	wake  chan struct{}

	held    map[partitionID]*partition
	decoded int // how many runs have been
	throttle
}

// A workload is what the pump has under way for one table.
type workload struct {
	held     []*partition
	decoding *task
	writing  *task
}

// A task is work that goes on in a goroutine of its own.
type task struct {
	weight int         // of the messages that only it holds
	slow   atomic.Bool // it has moved aside
	over   context.Context
}

func (t *task) running() bool {
	return t != nil && t.over.Err() == nil
}

func (t *task) stuck() bool { return t.running() && t.slow.Load() }

func newPump(m *member) *pump {
	return &pump{
		member: m, held: map[partitionID]*partition{}, calls: make(chan func()), wake: make(chan struct{}, 1),
		throttle: throttle{room: make(chan allowance, 1)},
	}
}

// call runs f on the pump's goroutine, and waits for it.
func (p *pump) call(ctx context.Context, f func() error) error {
	result := make(chan error, 1)
	select {
	case p.calls <- func() { result <- f() }:
		return <-result
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// nudge makes the pump look at its tasks again.
func (p *pump) nudge() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *pump) run(ctx context.Context) error {
	for ctx.Err() == nil {
		families := p.tables.grouped()
		for _, f := range families {
			for _, t := range f.tables {
				p.startDecoding(t)
			}
			p.startWriting(f)
		}
		p.regulate(families)
		select {
		case f := <-p.calls:
			f()
		case <-p.wake:
		case <-ctx.Done():
		}
	}
	return nil
}

// start runs work, which calls slow if it moves aside.
func (p *pump) start(weight int, work func(slow func())) *task {
	over, end := context.WithCancel(context.Background())
	t := &task{weight: weight, over: over}
	p.running.Go(func() {
		work(func() { t.slow.Store(true); p.nudge() })
		end()
		p.nudge()
	})
	return t
}

func (p *pump) startDecoding(t *table) {
	if t.decoding.running() {
		return
	}
	var parts []*partition
	var runs []*run
	for _, part := range t.held {
		if len(part.queue) > 0 {
			p.decoded++
			parts, runs = append(parts, part), append(runs, &run{messages: part.queue, number: p.decoded})
			part.queue, part.decoding = nil, true
		}
	}
	if len(runs) == 0 {
		return
	}
	t.decoding = p.start(0, func(slow func()) {
		err := p.persist(t.done, p.decoders, fmt.Sprintf("the decoder of topic %q", t.topic), slow, func() error {
			for _, r := range runs {
				r.decode(t.done, t)
			}
			return nil // the batch keeps its errors
		})
		if err == nil {
			_ = p.call(t.done, func() error { // fails only when the table has stopped
				for i, part := range parts {
					part.runs, part.decoding = append(part.runs, runs[i]), false
				}
				return nil
			})
		}
	})
}

// startWriting cuts a job as soon as the family's last is written. So a batch
// never waits to fill, and takes all that came during the last commit.
func (p *pump) startWriting(f family) {
	if slices.ContainsFunc(f.tables, func(t *table) bool { return t.writing.running() }) {
		return
	}
	pieces := p.merge(f)
	if len(pieces) == 0 {
		return
	}
	var weight int
	for _, piece := range pieces {
		weight += piece.weight
	}
	writing := p.start(weight, func(slow func()) { p.write(pieces, f.bound, slow) })
	for _, t := range f.tables {
		t.writing = writing
	}
}

func (p *pump) enqueue(part *partition, messages ...cdc.Message) {
	for i := range messages {
		part.weight += p.weigh(&messages[i])
	}
	part.queue = append(part.queue, messages...)
}

// weigh returns the size of a message, but at least its share of a batch that
// is full by BatchSize. So one sum keeps both limits.
func (p *pump) weigh(m *cdc.Message) int {
	size := recordOverhead + len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return max(size, (p.BatchBytes-1)/p.BatchSize+1)
}

// take starts to follow partitions. Saving each position at once ties it to this
// topic's id, and ends its first read.
func (p *pump) take(positions map[partitionID]position, s survey) {
	for id, at := range positions {
		if t := p.tables.of(id.topic); t != nil {
			p.drop([]partitionID{id})
			part := newPartition(id, at, s[id])
			part.table, p.held[id], t.held = t, part, append(t.held, part)
			p.enqueue(part, part.stamp())
			t.writes.Add(1) // its last owner may have left rows parked
		}
	}
}

// drop stops following partitions, and forgets their queued messages. It
// returns the jobs that may hold some still.
func (p *pump) drop(ids []partitionID) (writing []*task) {
	for _, id := range ids {
		part := p.held[id]
		if part == nil {
			continue
		}
		p.pause(part, false)
		delete(p.held, id)
		t := part.table
		t.held = slices.DeleteFunc(t.held, func(other *partition) bool { return other == part })
		if t.writing.running() {
			writing = append(writing, t.writing)
		}
	}
	return writing
}

// reading returns nil unless the member holds the partition, and its table runs.
func (p *pump) reading(id partitionID) *partition {
	part := p.held[id]
	if part != nil && part.table.done.Err() != nil {
		p.client.PauseFetchTopics(id.topic) // until watch unsubscribes
		p.drop([]partitionID{id})
		return nil
	}
	return part
}
