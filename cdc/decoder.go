package cdc

import (
	"context"
	"time"

	"github.com/cdcapply/cdcapply/internal/value/rowkey"
)

// A Message is one record of a log, from Kafka or any other transport.
type Message struct {
	_ struct{}

	Topic     string
	Partition int32
	Offset    int64
	// Key and Value are nil if the record has none. An empty slice is not nil:
	// keep the two apart, because only a nil Value is a tombstone.
	Key, Value []byte
	Headers    []Header

	// Compacted says that the topic is compacted, so that a gap in the offsets
	// may stand for records that were never read.
	Compacted bool
	// Control marks an offset that holds no data, such as a transaction
	// marker. It only moves the position, and is never decoded.
	Control bool
	// Checkpoint is UTF-8 text for the transport's own use. That of a
	// partition's latest message is saved with its position.
	Checkpoint string
}

// A Header is a header of a [Message].
type Header struct {
	_ struct{}

	Key   string
	Value []byte
}

// A Decoder turns messages into events. It is safe for concurrent use.
//
// Its keys are spelt as [CanonicalKey] spells them.
type Decoder[V any] interface {
	// Decode appends the changes that m holds to dst: none for a message that
	// is not a row. They share no memory with m. If m is malformed the error
	// wraps [ErrInvalidEvent], and holds no row values. Any other error is
	// taken to be no fault of the message. An error with a method Key() string
	// gives its [DeadLetter] that key.
	Decode(ctx context.Context, dst []Change[V], m Message) ([]Change[V], error)
}

// CanonicalKey returns a message's key in the one form that gives equal column
// values equal keys: a JSON object with sorted members and no spacing, such as
// {"id":7}, or plain text for a key that is not an object. Pass through it a
// key that a person typed, before you look it up or erase it.
func CanonicalKey(key []byte) (string, error) { return rowkey.Canonical(key) }

// A Change is a decoded event, with what the checks of a stream need to know.
type Change[V any] struct {
	_ struct{}

	// Event.Version is the change's position in the source, with the message's
	// offset as its tie. It is zero if the message has no full position.
	Event[string, V]

	// Table names the source table, if the message does. Without it, a stream
	// cannot notice a change of the key's columns, or a second table's truncate.
	Table string
	// Time is when the source made the change, if known. It orders nothing, but
	// tells a repeat from a source whose positions have started again.
	Time time.Time
	// Snapshot marks a row of a snapshot that is not incremental, and
	// EndsSnapshot the last that it has of this table.
	Snapshot, EndsSnapshot bool
	// Tombstone marks a delete that has no position of its own and repeats the
	// delete before it. It is the delete in log order, and redundant otherwise.
	Tombstone bool
	// Step tells apart changes that share a position, and is the same on their
	// repeats. It rises over one key's upserts, but an upsert's can be below that
	// of the delete before it, as SQL Server's change_lsn can. 0 is unknown.
	Step uint64
	// KeyFrom is how the library's decoders tell a stream that Key is not the
	// message's own. Leave it zero, or copy it from a change that you wrap.
	KeyFrom uint8

	// A key change is a delete with NewKey set and an upsert with OldKey set.
	// A patch may stand for the upsert if it comes right after the delete, in one
	// message. It keeps the old row's other columns.
	NewKey, OldKey string
	// KeyChange tells a key change from others between the same two keys. It is
	// the same text on both halves and on their repeats, such as the change's
	// LSN, or empty if the message has nothing of the kind.
	KeyChange string

	// Transaction is nil if the message does not say which one made the change.
	Transaction *Transaction
}

// A DeadLetter is a message that could not be decoded, kept for later.
type DeadLetter struct {
	_ struct{}

	Message Message
	// Key is the canonical key, if it could be read, so that erasing the key
	// can find the letter.
	Key string
	// Reason holds no row values.
	Reason string
}
