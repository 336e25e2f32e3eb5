package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/blind"
	"github.com/cdcapply/cdcapply/internal/budget"
	"github.com/cdcapply/cdcapply/internal/tally"
)

func (b *batch[V]) Apply(ctx context.Context) (results []Result, err error) {
	commit := b.enter(ctx)
	defer func() { commit.then(count(b.counts, results)) }()
	b.decodeAgain(ctx)
	var pace budget.Pace
	for b.saved < len(b.messages) {
		end := b.saved
		for end < len(b.messages) && b.decoded[end].err == nil && b.decoded[end].truncate() == nil {
			end++
		}
		var more []Result
		switch {
		case end > b.saved:
			// Small patches can touch large rows, so a step may take fewer.
			_, err = pace.Step(ctx, end-b.saved, func(ctx context.Context, n int) (err error) {
				more, err = b.writeUpTo(ctx, b.saved+n)
				return err
			})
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
		if !ok || errors.Is(context.Cause(ctx), stop) { // another batch's refusal can end ctx
			return nil, err
		}
		end, refusal = stop.Index, stop
	}
	return nil, refusal
}

// write applies messages[from:to] in one transaction.
func (b *batch[V]) write(ctx context.Context, from, to int, move bool) ([]Result, error) {
	q, partitions := b.query(from, to)
	offered, offer := ctx, (*blind.Offer)(nil)
	if move { // so there is neither a truncate nor a dead letter
		offered, offer = blind.Make(ctx, b.Store)
	}
	for {
		var w writer[V]
		err := b.applier.Update(offered, q, func(tx *cdc.Tx[string, V]) error {
			w = writer[V]{batch: b, tx: tx, keys: q.Keys, move: move, offer: offer}
			err := w.run(from, to, partitions)
			if len(w.unloaded) == 0 {
				return err
			}
			waiting, err := waitingKeys(tx.Slots)
			w.unloaded = append(w.unloaded, waiting...)
			return cmp.Or(err, errUnloaded)
		})
		if !errors.Is(err, errUnloaded) {
			if err != nil {
				return nil, b.blame(err, from, to)
			}
			if move {
				confirmed, epochs, cursors := &b.confirmed, len(w.stream.Epochs), w.cursors
				b.commit.then(func() { confirmed.note(epochs, cursors) })
			}
			return w.results, nil
		}
		if err := b.loadChains(ctx, &q, w.unloaded); err != nil {
			return nil, err
		}
	}
}

// count returns a function that adds the outcomes of results to total. It holds
// on to neither them nor their batch, since one commit can take millions.
func count(total *tally.Tally[cdc.Outcome], results []Result) func() {
	var these tally.Counts
	for i := range results {
		these[results[i].Outcome]++
	}
	return func() { total.Add(&these) }
}

// stop returns the error for message i.
func (b *batch[V]) stop(i int, err error) error {
	m := &b.messages[i]
	if _, coded := errors.AsType[*cdc.Error](err); !coded && errors.Is(err, cdc.ErrInvalidEvent) {
		err = &cdc.Error{Code: "invalid-event", Topic: m.Topic, Err: err}
	}
	if m.Control {
		err = fmt.Errorf("control message: %w", err)
	}
	return &Error{Index: i, Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Err: err}
}
