package kafka

import (
	"context"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
)

// A pump queues the messages of the partitions that the member holds, and
// decodes the next batch while the last is written. Only run's goroutine touches
// it; others use call.
type pump struct {
	*member
	calls   chan func() error
	room    chan struct{} // leave for one poll
	jobs    chan *job
	polling bool

	held        map[partitionID]*partition
	queue       []cdc.Message
	queuedBytes int
	// writing is with the writer, and ready comes next. Either may be nil.
	writing, ready *job
}

func newPump(m *member) *pump {
	return &pump{
		member: m, held: map[partitionID]*partition{},
		calls: make(chan func() error), room: make(chan struct{}, 1), jobs: make(chan *job, 1),
	}
}

// call runs f on the pump's goroutine, and waits for it. An error ends the run.
func (p *pump) call(ctx context.Context, f func() error) error {
	result := make(chan error, 1)
	select {
	case p.calls <- func() error { err := f(); result <- err; return err }:
		return <-result
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *pump) run(ctx context.Context) error {
	for ctx.Err() == nil {
		if p.writing == nil && p.ready != nil {
			p.writing, p.ready = p.ready, nil
			p.jobs <- p.writing
		}
		if !p.polling && !p.full() {
			p.polling = true
			p.room <- struct{}{}
		}
		// A batch that is not full is cut only when the writer is free. So it
		// never waits to fill, and takes all that came during the last commit.
		if p.ready == nil && len(p.queue) > 0 && (p.writing == nil || p.full()) {
			p.ready = p.cut(ctx)
			continue
		}
		var written chan struct{}
		if p.writing != nil {
			written = p.writing.written
		}
		select {
		case <-written:
			p.writing = nil
		case f := <-p.calls:
			if err := f(); err != nil {
				return err
			}
		case <-ctx.Done():
		}
	}
	return nil
}

func (p *pump) full() bool { return len(p.queue) >= p.BatchSize || p.queuedBytes >= p.BatchBytes }

func (p *pump) enqueue(m cdc.Message) {
	p.queue = append(p.queue, m)
	p.queuedBytes += sizeOf(&m)
}

func sizeOf(m *cdc.Message) int {
	size := recordOverhead + len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// cut takes a batch off the queue and decodes it.
func (p *pump) cut(ctx context.Context) *job {
	var n, size int
	for ; n < min(len(p.queue), p.BatchSize) && size < p.BatchBytes; n++ {
		size += sizeOf(&p.queue[n])
	}
	j := p.newJob(ctx, p.queue[:n])
	p.queue, p.queuedBytes = slices.Delete(p.queue, 0, n), p.queuedBytes-size
	return j
}

// take starts to follow partitions. Saving each position at once ties it to this
// topic's id, and ends its first read.
func (p *pump) take(positions map[partitionID]position, s survey) {
	for id, at := range positions {
		p.held[id] = newPartition(id, at, s[id])
		p.enqueue(p.held[id].stamp())
	}
}

// drop stops following partitions. It returns a channel that is closed once the
// jobs that may hold their messages are written.
func (p *pump) drop(ids []partitionID) <-chan struct{} {
	for _, id := range ids {
		delete(p.held, id)
	}
	p.queue = slices.DeleteFunc(p.queue, func(m cdc.Message) bool {
		gone := p.held[partitionOf(&m)] == nil
		if gone {
			p.queuedBytes -= sizeOf(&m)
		}
		return gone
	})
	for _, j := range []*job{p.ready, p.writing} {
		if j != nil {
			return j.written
		}
	}
	none := make(chan struct{})
	close(none)
	return none
}
