// Package stream takes the messages of a log, from Kafka or any other
// transport, to a table. It decodes them, gives them versions, carries rows
// across key changes, saves how far it got with the rows, and stops where the
// table could no longer be trusted to equal the source.
//
// The caller must guarantee that:
//
//  1. Each partition is read in order, and without aborted records. Going back
//     to an earlier offset is fine, as is any mix of partitions.
//  2. After a restart, reading resumes at or before [Stream.Positions].
//  3. One store is fed by one source table.
//
// The resulting table is the same at any batch size.
//
// For a SQL table, package replicate puts the store, the decoder and the stream
// together for you.
package stream

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/inside"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/internal/structrow"
	"github.com/cdcapply/cdcapply/internal/tally"
	"github.com/cdcapply/cdcapply/store"
)

const defaultClockSkew = 5 * time.Second

// Config holds the settings of a [Stream]. Store and Decoder are required.
type Config[V any] struct {
	_ [0]func() // not comparable, so that it can gain a field of any type

	Store   store.Store[string, V]
	Decoder cdc.Decoder[V]
	// Columns replaces the default access to the columns of a V.
	Columns cdc.Columns[V]
	Order   Order
	// ClockSkew is how much later than a key's newest change an older one may
	// be dated, before it counts as a source whose positions have started
	// again. Zero means 5 seconds. A change that is later than all that its
	// partition has had gets no such allowance.
	ClockSkew time.Duration
	// DeadLetters takes the messages that cannot be decoded. Without it, the
	// first one stops the stream. With it, the table lacks those changes until
	// they are given to [Stream.Reapply].
	DeadLetters DeadLetters
	// Transform, if set, makes the table's row of each whole row of the source,
	// or leaves the row out by returning false. A row that leaves is deleted. It
	// may modify its argument, but not the key, nor the type of a column. It can be
	// called again for one row, and must have no other effect.
	//
	// A patch needs the source's row, so the store keeps that beside a row that was
	// changed or left out. To keep a column out of the database altogether, have
	// the decoder ignore it. A table that was written with a Transform stops a
	// stream without one, and a new Transform reaches old rows only by a resync.
	Transform func(row V) (_ V, keep bool, _ error)
}

// A Stream applies messages to one table. It is safe for concurrent use, as
// long as the batches of any one partition are applied in order.
type Stream struct {
	decode     func(ctx context.Context, messages []cdc.Message, late bool) inside.Batch[Result]
	marks      func(context.Context) (map[string]string, error)
	halfDone   func(context.Context) ([]string, error)
	parker     store.Parker[string]
	transactor store.Transactor
	counts     tally.Tally[cdc.Outcome]
}

// table is the part of a Stream that knows the type of the rows.
type table[V any] struct {
	Config[V]
	applier   *cdc.Applier[string, V]
	counts    *tally.Tally[cdc.Outcome]
	confirmed confirmed
	old       atomic.Pointer[string] // see oldKey
}

// New returns a stream. It does not touch the store.
func New[V any](c Config[V]) (*Stream, error) {
	switch {
	case c.Store == nil || c.Decoder == nil:
		return nil, errors.New("a stream needs a Store and a Decoder")
	case c.Order > Log:
		return nil, fmt.Errorf("unknown %v; use Auto, Source or Log", c.Order)
	case c.ClockSkew < 0:
		return nil, errors.New("ClockSkew is negative")
	case c.ClockSkew == 0:
		c.ClockSkew = defaultClockSkew
	}
	c.Columns = structrow.Or[V](c.Columns)
	s := &Stream{marks: c.Store.Marks}
	s.parker, _ = c.Store.(store.Parker[string])
	s.transactor, _ = c.Store.(store.Transactor)
	if c.Transform != nil {
		c.Store = &transformed[V]{Store: c.Store, columns: c.Columns, transform: c.Transform}
	}
	t := &table[V]{Config: c, applier: cdc.NewApplier(c.Store).WithColumns(c.Columns), counts: &s.counts}
	s.decode, s.halfDone = t.decode, t.halfDone
	return s, nil
}

// A Result is what became of one change, or of a message that held none.
type Result struct {
	_ struct{}

	// Index is the message's place in its batch.
	Index int
	// Key is empty for a truncate, and for a message without a change.
	Key     string
	Outcome cdc.Outcome
}

// Apply applies the messages and saves their positions in one transaction, or
// in several around a truncate or a dead letter, or if the rows that they patch
// are too large to hold at once. It returns what became of those that were
// saved; control messages have no result.
//
// If a message is bad or unsafe, those before it are applied and the error is
// an [*Error]. After any other error, apply the messages again. So too if the
// decoder failed with an error whose method Temporary returns true.
func (s *Stream) Apply(ctx context.Context, messages ...cdc.Message) ([]Result, error) {
	return s.Decode(ctx, messages...).Apply(ctx)
}

// Decode is the first half of [Stream.Apply]. It does not touch the store, so
// one batch can be decoded while another is written. The messages must not be
// modified until the batch has been applied.
func (s *Stream) Decode(ctx context.Context, messages ...cdc.Message) *Batch {
	return &Batch{typed: s.decode(ctx, messages, false)}
}

// Reapply applies dead letters, once the cause is mended. Their versions put
// them in their place. It moves no position and makes no new dead letter.
func (s *Stream) Reapply(ctx context.Context, messages ...cdc.Message) ([]Result, error) {
	return s.decode(ctx, messages, true).Apply(ctx)
}

// Counts returns the outcomes of all that this Stream has applied.
func (s *Stream) Counts() cdc.Counts { return s.counts.Map() }

// Parker returns the stream's store if that can park rows, and otherwise nil.
// A transport retries them now and then, and is not done while any are left.
func (s *Stream) Parker() store.Parker[string] { return s.parker }

// A Position says how far one partition has been applied.
type Position struct {
	_ struct{}

	Topic     string
	Partition int32
	// Next is the offset to resume at. Only a resync or a restore lowers it.
	Next int64
	// Checkpoint is that of the message before Next.
	Checkpoint string
}

// Positions returns the saved positions, by topic and partition.
func (s *Stream) Positions(ctx context.Context) ([]Position, error) {
	marks, err := s.marks(ctx)
	if err != nil {
		return nil, err
	}
	saved, err := stored.Positions(marks)
	var positions []Position
	for _, p := range saved {
		positions = append(positions, Position{Topic: p.Topic, Partition: p.Number, Next: p.Next, Checkpoint: p.Checkpoint})
	}
	return positions, err
}
