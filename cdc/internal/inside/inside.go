// Package inside is what package kafka needs of a stream, beyond the API that
// users are promised. R is always stream.Result, which cannot be named here.
package inside

import (
	"context"
	"iter"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store"
)

// Open is set by package stream. Call [Of].
var Open func(stream any) any

// Of returns the inside of a *stream.Stream.
func Of[R any](stream any) Stream[R] { return Open(stream).(Stream[R]) }

// A Stream is the inside of a stream.Stream.
type Stream[R any] interface {
	// Decode is the stream's own, but its batch can be taken apart.
	Decode(context.Context, ...cdc.Message) Batch[R]
	// Transactor returns the stream's store if that can share a transaction with
	// the stores of other tables, and otherwise nil.
	Transactor() store.Transactor
	// Transact calls f in one transaction of the stream's store. A batch of any
	// stream of the same database joins it when it is applied with f's context, so
	// that all are saved or none. The batches must be applied one at a time.
	//
	// f may be called again, and then applies the same batches again. So can the
	// caller after an error.
	Transact(ctx context.Context, o store.TransactOptions, f func(context.Context) error) error
	// Newest returns, for each partition of a topic, the offset of the applied message
	// with the highest source position. Snapshots and earlier epochs do not count: after
	// a resync the offset is -1 until a change has been streamed.
	Newest(ctx context.Context, topic string) (map[int32]int64, error)
}

// A Batch is the inside of a stream.Batch.
type Batch[R any] interface {
	Apply(context.Context) ([]R, error)
	// Changes yields the changes of message i without their data. A bad message has none.
	Changes(i int) iter.Seq[cdc.Change[struct{}]]
	// Err returns why message i could not be decoded, as a *stream.Error, or nil.
	Err(i int) error
	// Skip drops the changes of message i, which are known to be applied. The
	// message then only moves the position, and has the given outcome.
	Skip(i int, as cdc.Outcome)
	// Slice returns a batch of the messages from one index up to another. Apply
	// the slices instead of the whole.
	Slice(from, to int) Batch[R]
	// Join returns a batch of these messages and then of more, to be applied
	// instead of them. All must have been decoded by one stream.
	Join(more ...Batch[R]) Batch[R]
}
