package stream

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/inside"
	"github.com/cdcapply/cdcapply/cdc/internal/retype"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
)

func init() {
	inside.Open = func(s any) any { return inside.Stream[Result](opened{s.(*Stream)}) }
}

// An opened stream is an [inside.Stream], where its methods are described.
type opened struct{ *Stream }

func (s opened) Decode(ctx context.Context, messages ...cdc.Message) inside.Batch[Result] {
	return s.decode(ctx, messages, false)
}

func (s opened) Transactor() store.Transactor { return s.transactor }

func (s opened) Newest(ctx context.Context, topic string) (map[int32]int64, error) {
	marks, err := s.marks(ctx)
	if err != nil {
		return nil, err
	}
	stream, errStream := stored.ReadMark[stored.Stream](marks, stored.StreamMark)
	saved, err := stored.Positions(marks)
	offsets := map[int32]int64{}
	for _, p := range saved {
		if p.Topic == topic && !p.Highest.IsZero() && int(p.Epoch) >= len(stream.Epochs)-1 {
			offsets[p.Number] = int64(p.Highest.Tie())
		} else if p.Topic == topic && len(stream.Epochs) > 1 {
			offsets[p.Number] = -1
		}
	}
	return offsets, errors.Join(errStream, err)
}

func (b *batch[V]) Changes(i int) iter.Seq[cdc.Change[struct{}]] {
	return func(yield func(cdc.Change[struct{}]) bool) {
		for j := range b.decoded[i].changes {
			if !yield(retype.Change(&b.decoded[i].changes[j], struct{}{})) {
				return
			}
		}
	}
}

func (b *batch[V]) Err(i int) error {
	if err := b.decoded[i].err; err != nil {
		return b.stop(i, err)
	}
	return nil
}

func (b *batch[V]) Skip(i int, as cdc.Outcome) { b.decoded[i] = decoded[V]{outcome: as} }

func (b *batch[V]) Slice(from, to int) inside.Batch[Result] {
	return &batch[V]{table: b.table, messages: b.messages[from:to], progress: progress[V]{decoded: b.decoded[from:to]}}
}

func (b *batch[V]) Join(more ...inside.Batch[Result]) inside.Batch[Result] {
	if len(more) == 0 {
		return b
	}
	messages, decoded := [][]cdc.Message{b.messages}, [][]decoded[V]{b.decoded}
	for _, other := range more {
		next := other.(*batch[V])
		messages, decoded = append(messages, next.messages), append(decoded, next.decoded)
	}
	return &batch[V]{table: b.table, messages: slices.Concat(messages...), progress: progress[V]{decoded: slices.Concat(decoded...)}}
}
