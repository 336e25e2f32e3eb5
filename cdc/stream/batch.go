package stream

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/retype"
	"github.com/cdcapply/cdcapply/internal/stored"
)

// A Batch is decoded messages, ready to be written.
type Batch struct {
	_     [0]func()
	typed typedBatch
}

// typedBatch is a batch[V] of any V.
type typedBatch interface {
	apply(context.Context) ([]Result, error)
	changes(i int) iter.Seq[cdc.Change[struct{}]]
	fault(i int) error
	skip(i int, as cdc.Outcome)
	slice(from, to int) typedBatch
	join([]*Batch) typedBatch
}

// Apply is the second half of [Stream.Apply]. Called again after an error, it
// goes on with the messages that were not saved.
func (b *Batch) Apply(ctx context.Context) ([]Result, error) { return b.typed.apply(ctx) }

// Changes yields the changes of message i without their data, for a transport
// that orders messages by them. A bad message has none.
func (b *Batch) Changes(i int) iter.Seq[cdc.Change[struct{}]] { return b.typed.changes(i) }

// Err returns why message i could not be decoded, as an [*Error], or nil.
func (b *Batch) Err(i int) error { return b.typed.fault(i) }

// Skip drops the changes of message i, for a transport that knows them to be
// applied. The message then only moves the position, and has the given outcome.
func (b *Batch) Skip(i int, as cdc.Outcome) { b.typed.skip(i, as) }

// Slice returns a batch of the messages from one index up to another. Apply the
// slices instead of b.
func (b *Batch) Slice(from, to int) *Batch { return &Batch{typed: b.typed.slice(from, to)} }

// Join returns a batch of the messages of b and then of more, to be applied
// instead of them. It panics unless all were decoded by one Stream.
func (b *Batch) Join(more ...*Batch) *Batch { return &Batch{typed: b.typed.join(more)} }

type batch[V any] struct {
	*table[V]
	late     bool // these are dead letters, applied again
	messages []cdc.Message
	progress[V]
	spared map[uint32]int64 // see findSpared

	// commit is the shared transaction that the batch was last applied in, if
	// any, and before is the progress to go back to if that fails.
	commit *commit
	before progress[V]
}

// progress is what applying a batch changes in it.
type progress[V any] struct {
	decoded []decoded[V]
	saved   int // how many messages are done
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
	b := &batch[V]{table: t, late: late, messages: messages}
	b.decoded = make([]decoded[V], len(messages))
	b.decodeEach(ctx, len(messages), func(*decoded[V]) bool { return true })
	return &Batch{typed: b}
}

// decodeAgain decodes the messages whose failure may have passed.
func (b *batch[V]) decodeAgain(ctx context.Context) {
	b.decodeEach(ctx, 0, func(d *decoded[V]) bool { return mayPass(d.err) })
}

// decodeEach decodes the messages that are due. After a failure that may pass,
// as of a schema registry, it spares the rest the same wait.
func (b *batch[V]) decodeEach(ctx context.Context, room int, due func(*decoded[V]) bool) {
	changes := make([]cdc.Change[V], 0, room)
	ctx = stored.WithOldKey(ctx, b.oldKey)
	var passing error
	for i := b.saved; i < len(b.messages); i++ {
		m, d := &b.messages[i], &b.decoded[i]
		if !due(d) {
			continue
		}
		*d = decoded[V]{err: passing}
		if m.Partition < 0 || m.Offset < -1 || (m.Offset < 0 && !m.Control) {
			d.err = errors.New("a message's partition and offset cannot be negative")
		}
		if m.Control || d.err != nil {
			continue
		}
		more, err := b.Decoder.Decode(ctx, changes, *m)
		switch {
		case mayPass(err):
			d.err, passing = err, err
		case err != nil:
			d.err = err
		case len(more) == len(changes):
			d.outcome = cdc.Ignored
		default:
			d.changes, changes = more[len(changes):], more
		}
	}
}

func mayPass(err error) bool {
	t, ok := errors.AsType[interface {
		error
		Temporary() bool
	}](err)
	return ok && t.Temporary()
}

func (b *batch[V]) changes(i int) iter.Seq[cdc.Change[struct{}]] {
	return func(yield func(cdc.Change[struct{}]) bool) {
		for j := range b.decoded[i].changes {
			if !yield(retype.Change(&b.decoded[i].changes[j], struct{}{})) {
				return
			}
		}
	}
}

func (b *batch[V]) fault(i int) error {
	if err := b.decoded[i].err; err != nil {
		return b.stop(i, err)
	}
	return nil
}

func (b *batch[V]) skip(i int, as cdc.Outcome) { b.decoded[i] = decoded[V]{outcome: as} }

func (b *batch[V]) slice(from, to int) typedBatch {
	return &batch[V]{table: b.table, messages: b.messages[from:to], progress: progress[V]{decoded: b.decoded[from:to]}}
}

func (b *batch[V]) join(more []*Batch) typedBatch {
	all := &batch[V]{table: b.table, messages: slices.Clone(b.messages), progress: progress[V]{decoded: slices.Clone(b.decoded)}}
	for _, other := range more {
		next, ok := other.typed.(*batch[V])
		if !ok || next.table != b.table {
			panic("stream: Join of batches of different streams")
		}
		all.messages, all.decoded = append(all.messages, next.messages...), append(all.decoded, next.decoded...)
	}
	return all
}
