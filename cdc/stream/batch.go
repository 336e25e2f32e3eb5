package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
)

// A Batch is decoded messages, ready to be written.
type Batch struct {
	apply func(context.Context) ([]Result, error)
}

// Apply is the second half of [Stream.Apply]. Called again after an error, it
// goes on with the messages that were not saved.
func (b *Batch) Apply(ctx context.Context) ([]Result, error) { return b.apply(ctx) }

type batch[V any] struct {
	*table[V]
	late     bool // these are dead letters, applied again
	messages []cdc.Message
	decoded  []decoded[V]
	saved    int              // how many messages are done
	spared   map[uint32]int64 // see findSpared
}

// decoded is what one message holds.
type decoded[V any] struct {
	changes []cdc.Change[V]
	err     error
	// outcome is that of a message with no changes left to apply. It is zero if
	// there is nothing to report.
	outcome cdc.Outcome
}

// truncate returns the message's truncate, or nil if it has none.
func (d *decoded[V]) truncate() *cdc.Change[V] {
	for i := range d.changes {
		if d.changes[i].Op == cdc.Truncate {
			return &d.changes[i]
		}
	}
	return nil
}

func (t *table[V]) decode(ctx context.Context, messages []cdc.Message, late bool) *Batch {
	b := &batch[V]{table: t, late: late, messages: messages, decoded: make([]decoded[V], len(messages))}
	changes := make([]cdc.Change[V], 0, len(messages))
	for i := range messages {
		m, d := &messages[i], &b.decoded[i]
		if m.Partition < 0 || m.Offset < -1 || (m.Offset < 0 && !m.Control) {
			d.err = errors.New("a message's partition and offset cannot be negative")
		}
		if m.Control || d.err != nil {
			continue
		}
		more, err := t.Decoder.Decode(ctx, changes, *m)
		switch {
		case err != nil:
			d.err = err
		case len(more) == len(changes):
			d.outcome = cdc.Ignored
		default:
			d.changes, changes = more[len(changes):], more
		}
	}
	return &Batch{apply: b.apply}
}

func (b *batch[V]) apply(ctx context.Context) (results []Result, err error) {
	defer func() { b.count(results) }()
	for b.saved < len(b.messages) {
		end := b.saved
		for end < len(b.messages) && b.decoded[end].err == nil && b.decoded[end].truncate() == nil {
			end++
		}
		var more []Result
		switch {
		case end > b.saved:
			more, err = b.writeUpTo(ctx, end)
		case b.decoded[end].err != nil:
			err = b.setAside(ctx, end)
		default:
			more, err = b.truncate(ctx, end)
		}
		if results == nil {
			results = more
		} else {
			results = append(results, more...)
		}
		if err != nil {
			return results, err
		}
	}
	return results, nil
}

// truncate applies message i. Its position waits until the truncate's rows are
// gone, so that a crash on the way brings the message again.
func (b *batch[V]) truncate(ctx context.Context, i int) ([]Result, error) {
	if err := b.findSpared(ctx, b.decoded[i].truncate()); err != nil {
		return nil, err
	}
	results, err := b.write(ctx, i, i+1, false)
	if err == nil {
		b.decoded[i] = decoded[V]{}
	}
	return results, err
}

// writeUpTo saves the messages before end, or before the first that is refused.
func (b *batch[V]) writeUpTo(ctx context.Context, end int) ([]Result, error) {
	var refusal error
	for end > b.saved {
		results, err := b.write(ctx, b.saved, end, !b.late)
		if err == nil {
			b.saved = end
			return results, refusal
		}
		stop, ok := errors.AsType[*Error](err)
		if !ok {
			return nil, err
		}
		end, refusal = stop.Index, stop
	}
	return nil, refusal
}

// write applies messages[from:to] in one transaction.
func (b *batch[V]) write(ctx context.Context, from, to int, move bool) ([]Result, error) {
	q, partitions := b.query(from, to)
	for {
		var w writer[V]
		err := b.applier.Update(ctx, q, func(tx *cdc.Tx[string, V]) error {
			w = writer[V]{batch: b, tx: tx, keys: q.Keys, move: move}
			err := w.run(from, to, partitions)
			if len(w.unloaded) > 0 {
				return errUnloaded
			}
			return err
		})
		if !errors.Is(err, errUnloaded) {
			if err != nil {
				return nil, err
			}
			if move {
				b.confirmed.note(len(w.stream.Epochs), w.cursors)
			}
			return w.results, nil
		}
		q.Keys = append(q.Keys, w.unloaded...)
		q.SkipValue = append(q.SkipValue, slices.Repeat([]bool{false}, len(w.unloaded))...)
	}
}

func (b *batch[V]) count(results []Result) {
	outcomes := make([]cdc.Outcome, len(results))
	for i := range results {
		outcomes[i] = results[i].Outcome
	}
	b.counts.Add(outcomes)
}

// stop returns the error for message i.
func (b *batch[V]) stop(i int, err error) error {
	m := &b.messages[i]
	if m.Control {
		err = fmt.Errorf("control message: %w", err)
	}
	return &Error{Index: i, Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Err: err}
}
