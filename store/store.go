// Package store is the contract between the merge rule and the place where a
// table is kept. Applications only pick a store, such as those in the packages
// memory and sqlstore; this package is for people who write one.
//
// A store decides nothing. It loads records, lets its caller edit them, and
// saves what it is told to save. Package storetest checks that it does.
package store

import (
	"context"
	"iter"

	"github.com/cdcapply/cdcapply/store/schema"
	"github.com/cdcapply/cdcapply/version"
)

// A Store holds one table: a [Record] for each key, and marks. A mark is a
// named piece of UTF-8 text, such as how far a partition has been applied.
//
// A Store is safe for concurrent use. Neither it nor its callers modify a
// Value or an Extra once they have handed it over. The interface never gains a
// method: further abilities are optional interfaces.
type Store[K comparable, V any] interface {
	// Update loads what q names, calls decide, and saves what decide changed.
	//
	// It is atomic, and serializable with every other Update over the keys and
	// marks that q names, including those that do not exist yet. To achieve
	// that it may call decide again, on a freshly loaded batch. If decide
	// fails, nothing is saved and Update returns an error that wraps decide's.
	//
	// If the answer to a commit is lost, the commit may still have happened. So
	// decide can meet its own changes, and any other error can follow a save.
	//
	// decide must not call the store, nor keep the batch or its slots.
	Update(ctx context.Context, q Query[K], decide func(*Batch[K, V]) error) error

	// Scan yields every record, markers too, in no stated order, and ends
	// after an error. The loop's body may call Update. A key that has a record
	// throughout the scan is yielded exactly once.
	Scan(ctx context.Context) iter.Seq2[Record[K, V], error]

	// Marks returns all marks, in a map that the caller owns.
	Marks(ctx context.Context) (map[string]string, error)
}

// A Query names what one Update reads and may write.
type Query[K comparable] struct {
	_ struct{}

	// Keys may hold a key more than once.
	Keys []K
	// SkipValue is nil or as long as Keys. If it is true wherever a key
	// stands, the store need not load that key's Value; see [Slot.Skipped].
	SkipValue []bool
	// Marks are names of at most 320 bytes. Those that start with "user/" are
	// yours; the library may use any other.
	Marks []string
}

// A Batch is what an Update loaded, for decide to edit in place.
type Batch[K comparable, V any] struct {
	_ struct{}

	// Slots[i] is for Query.Keys[i]. Equal keys share one slot.
	Slots []*Slot[K, V]
	// Marks holds those of Query.Marks that exist, and is never nil. decide
	// sets or deletes any that the query named.
	Marks map[string]string

	// KeepsHistory is set by a [Historian] that wants History filled.
	KeepsHistory bool
	// History is the events to add to the history in the same transaction.
	History []Entry[K]
}

// A Slot is one key's record during an Update. For a key that the store does
// not hold, only Key is set.
type Slot[K comparable, V any] struct {
	_ struct{}
	Record[K, V]

	// Skipped is set by a store that left a live record's Value unloaded.
	Skipped bool
	// Change is set by decide, and says what to save.
	Change Change
	// OnlyVersion is set by decide on a Changed slot whose state and value are
	// as they were loaded, as after a re-send. It is saved all the same. A store
	// that reports changes leaves it out, and others ignore the field.
	OnlyVersion bool
	// Schema is that of the newest event that decide applied to the slot, or
	// nil. A store with typed columns converts Value by it, and others ignore it.
	Schema *schema.Table
}

// A Change says how much of a slot must be saved.
type Change uint8

const (
	// Unchanged saves nothing.
	Unchanged Change = iota
	// ExtraChanged saves Extra, of a record that exists, and keeps the rest.
	ExtraChanged
	// Changed saves the whole record, or removes it if its State is [Absent].
	Changed
)

// A Record is all that is known of one key.
type Record[K comparable, V any] struct {
	_ struct{}

	Key K
	// Version is that of the newest event applied. It is zero only for Absent.
	Version version.Version
	State   State
	// Value is the row if State is [Live], and zero otherwise.
	Value V
	// Extra is opaque to stores, and may be empty or as large as a row.
	Extra []byte
}

// A State says what became of a key. The numbers are stored, and never change.
type State uint8

const (
	// Absent is a key that was never seen, or whose marker was pruned.
	Absent State = iota
	// Live is a key with a whole row. No other state is a row of the table.
	Live
	// Deleted is a marker: a version without a row, which blocks older events.
	Deleted
	// Incomplete is a key that exists in the source, but some of whose columns
	// have not arrived. Those that have wait in Extra.
	Incomplete
	// Erased is a marker that blocks every event until it is lifted.
	Erased
)

// String returns the name of s in lower case.
func (s State) String() string {
	if s > Erased {
		return "invalid"
	}
	return [...]string{"absent", "live", "deleted", "incomplete", "erased"}[s]
}
