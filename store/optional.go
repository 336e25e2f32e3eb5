package store

import (
	"context"
	"iter"
	"time"

	"github.com/cdcapply/cdcapply/version"
)

// A Snapshotter is a store that can be read as of one moment.
type Snapshotter[K comparable, V any] interface {
	// Snapshot calls read with the marks and records as they were at one point
	// between two updates. The records can be ranged over once, during read.
	Snapshot(ctx context.Context, read func(marks map[string]string, records iter.Seq2[Record[K, V], error]) error) error
}

// A Parker is a store whose table can refuse a row, for a constraint or a
// type. It keeps the record aside, and loads and scans it as any other.
type Parker[K comparable] interface {
	// Parked yields the keys that the table does not show as the source has
	// them: those it refused, and those that are [Incomplete].
	Parked(ctx context.Context) iter.Seq2[Parked[K], error]
	// RetryParked offers all parked records to the table again.
	RetryParked(ctx context.Context) error
}

// Parked describes a key that a [Parker] holds aside.
type Parked[K comparable] struct {
	_ struct{}

	Key K
	// Reason names the constraint or column, and holds no row values.
	Reason string
	Since  time.Time
}

// A Historian is a store that can keep the events as well as their result.
// If its history is switched off, these methods return [errors.ErrUnsupported].
//
// It sets [Batch.KeepsHistory] and saves [Batch.History] with the batch. When a
// slot is saved as [Erased], all entries of that key go in the same transaction.
type Historian[K comparable] interface {
	// History yields the entries of one key, oldest first, without truncates.
	History(ctx context.Context, key K) iter.Seq2[Entry[K], error]
	// Truncates yields the truncates, oldest first.
	Truncates(ctx context.Context) iter.Seq2[Entry[K], error]
	// ScanHistory yields the entries of all keys, without truncates. Those of
	// one key come together, oldest first. The loop's body may call Update.
	ScanHistory(ctx context.Context) iter.Seq2[Entry[K], error]
	// ExpireHistory drops the Data of entries that were first saved before the
	// given time, and returns how many that were. Keys and versions stay.
	ExpireHistory(ctx context.Context, before time.Time) (int, error)
}

// An Entry is one event in a history.
type Entry[K comparable] struct {
	_ struct{}

	// Key is zero for a truncate.
	Key K
	// ID tells the distinct events of a key apart. Saving an ID again, even in
	// the same batch, only raises the entry's Version, if the new one is higher.
	ID      [16]byte
	Version version.Version
	// Op is "upsert", "patch", "delete", "truncate" or "fill": columns that a
	// key change handed to the upsert at the same version.
	Op string
	// Data is the event's payload, as JSON. It is nil if the op has none, or if
	// the payload was left out or has expired.
	Data []byte
}

// A HeadScanner is a store that can list heads: its records without their values.
type HeadScanner[K comparable, V any] interface {
	// ScanHeads is [Store.Scan], but it may leave any Value zero. Unless markers
	// is set it yields only [Live] and [Incomplete] records, and should take no
	// time for the others.
	ScanHeads(ctx context.Context, markers bool) iter.Seq2[Record[K, V], error]
}

// ScanHeads scans any store for a caller who needs no values, which is quicker if
// it is a [HeadScanner]. Delete markers are left out unless markers is set.
func ScanHeads[K comparable, V any](ctx context.Context, s Store[K, V], markers bool) iter.Seq2[Record[K, V], error] {
	if s, ok := s.(HeadScanner[K, V]); ok {
		return s.ScanHeads(ctx, markers)
	}
	return func(yield func(Record[K, V], error) bool) {
		for r, err := range s.Scan(ctx) {
			if (err != nil || markers || r.State == Live || r.State == Incomplete) && !yield(r, err) {
				return
			}
		}
	}
}
