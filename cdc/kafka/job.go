package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store"
)

// A part is the messages of one table in one transaction.
type part struct {
	*table
	pieces   []piece
	messages []cdc.Message
	batch    batch
}

func newPart(pieces []piece) *part {
	p := &part{table: pieces[0].from.table, pieces: pieces}
	var batches []batch
	for _, piece := range pieces {
		batches, p.messages = append(batches, piece.batch), append(p.messages, piece.messages...)
	}
	p.batch = batches[0].Join(batches[1:]...)
	return p
}

// write applies one family's pieces, which come table by table, and within that
// partition by partition. An error stops its table.
func (m *member) write(pieces []piece, bound bool, slow func()) {
	var parts []*part
	for len(pieces) > 0 {
		t, n := pieces[0].from.table, 1
		for n < len(pieces) && pieces[n].from.table == t {
			n++
		}
		if err := m.register(t, slow); err != nil {
			m.fail(t.topic, err)
		} else if bound {
			parts = append(parts, newPart(pieces[:n]))
		} else {
			m.writeLanes(pieces[:n], slow)
		}
		pieces = pieces[n:]
	}
	if len(parts) > 1 && m.writeTogether(parts, slow) {
		return
	}
	for _, p := range parts {
		m.writeAlone(p, slow)
	}
}

// writeLanes deals the partitions of a table whose rows are not bound out to
// transactions that run at the same time.
func (m *member) writeLanes(pieces []piece, slow func()) {
	const laneSize = 500 // how many messages pay for the round trips of one more transaction
	var messages, partitions int
	for _, piece := range pieces {
		messages += len(piece.messages)
	}
	lanes := make([][]piece, min(m.Writers, max(1, messages/laneSize)))
	for i, piece := range pieces {
		if i > 0 && piece.from != pieces[i-1].from {
			partitions++
		}
		lanes[partitions%len(lanes)] = append(lanes[partitions%len(lanes)], piece)
	}
	var writers sync.WaitGroup
	for _, lane := range lanes {
		if len(lane) > 0 {
			writers.Go(func() { m.writeAlone(newPart(lane), slow) })
		}
	}
	writers.Wait()
}

func (m *member) writeAlone(p *part, slow func()) {
	err := m.persist(p.done, m.writers, fmt.Sprintf("a write to the table of topic %q", p.topic), slow, func() error {
		began := time.Now()
		results, err := p.batch.Apply(p.done)
		m.applied(p, results, err, time.Since(began))
		return err
	})
	if m.isEarly(p, err) {
		err = m.pump.call(p.done, func() error { m.pump.holdBack(p); return nil })
	}
	m.fail(p.topic, err)
}

// writeTogether writes related tables in one transaction. It returns false if
// that is refused: writing each alone then shows which table must stop.
func (m *member) writeTogether(parts []*part, slow func()) (over bool) {
	var topics []string
	for _, p := range parts {
		topics = append(topics, p.topic)
	}
	results := make([][]stream.Result, len(parts))
	var began time.Time
	err := m.persist(m.done, m.writers, fmt.Sprintf("a write to the tables of the topics %q", topics), slow, func() error {
		began = time.Now()
		return parts[0].inside.Transact(m.done, store.TransactOptions{}, func(ctx context.Context) (err error) {
			for i, p := range parts {
				if results[i], err = p.batch.Apply(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	})
	for i, p := range parts {
		if err == nil {
			m.applied(p, results[i], nil, time.Since(began))
		} else if cdc.CodeOf(err) == codeGaveUp {
			m.fail(p.topic, err)
		}
	}
	return err == nil || cdc.CodeOf(err) == codeGaveUp
}

// applied reports what became of a part, all or some of which was saved.
func (m *member) applied(p *part, results []stream.Result, err error, took time.Duration) {
	if m.Hooks.Applied != nil && (err == nil || len(results) > 0) {
		m.Hooks.Applied(p.messages, results, took)
	}
	if len(results) > 0 {
		p.writes.Add(1)
	}
	for _, r := range results {
		if r.Outcome == cdc.DeadLettered {
			bad := &p.messages[r.Index]
			m.Logger.Warn("kept a dead letter", "topic", bad.Topic, "partition", bad.Partition, "offset", bad.Offset)
		}
	}
	var saved int
	if err == nil {
		saved = len(p.messages)
	} else if refusal, ok := errors.AsType[*stream.Error](err); ok && p.done.Err() == nil {
		saved = refusal.Index // of this batch, and not of one that has ended the context
	}
	for _, piece := range p.pieces {
		if n := min(saved, len(piece.messages)); n > 0 {
			m.progress.note(&piece.messages[n-1], piece.changed)
			saved -= n
			p.streamed.CompareAndSwap(false, piece.streamed)
		}
	}
}

// register tells a stream of the partitions that it does not know. Pruning and
// the check of a truncate need them all, also empty ones and other members'.
func (m *member) register(t *table, slow func()) error {
	ids := t.partitions.Load()
	if len(*ids) == t.registered {
		return nil
	}
	t.registered = len(*ids)
	return m.persist(t.done, m.writers, fmt.Sprintf("the table of topic %q to note its partitions", t.topic), slow, func() error {
		known, err := t.Positions(t.done)
		if err != nil {
			return err
		}
		var unknown []cdc.Message
		for _, id := range *ids {
			if !slices.ContainsFunc(known, func(p stream.Position) bool { return id == partitionID{p.Topic, p.Partition} }) {
				unknown = append(unknown, cdc.Message{Topic: id.topic, Partition: id.number, Offset: -1, Control: true})
			}
		}
		_, err = t.Apply(t.done, unknown...)
		return err
	})
}
