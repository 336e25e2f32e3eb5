package stream

import (
	"context"
	"errors"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/inside"
	"github.com/cdcapply/cdcapply/internal/stored"
)

// A Batch is decoded messages, ready to be written.
type Batch struct {
	_     [0]func()
	typed inside.Batch[Result]
}

// Apply is the second half of [Stream.Apply]. Called again after an error, it
// goes on with the messages that were not saved.
func (b *Batch) Apply(ctx context.Context) ([]Result, error) { return b.typed.Apply(ctx) }

// A batch is a Batch that knows the type of the rows.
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

func (t *table[V]) decode(ctx context.Context, messages []cdc.Message, late bool) inside.Batch[Result] {
	b := &batch[V]{table: t, late: late, messages: messages}
	b.decoded = make([]decoded[V], len(messages))
	b.decodeEach(ctx, len(messages), func(*decoded[V]) bool { return true })
	return b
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
