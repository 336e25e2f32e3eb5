// Package blind lets a store write without reading first.
//
// Nearly always a key's stored record is older than its event, which then
// leaves nothing of it. So the caller of an Update can offer to decide as if no
// key had a record, and to say for each which records would have made no
// difference. A store that takes the offer saves the result only if that holds,
// and otherwise calls decide again on what it has read.
//
// A record makes no difference if it is live or a delete marker, its version
// compares with the key's bound and is below it, and its Extra has nothing that
// outlasts a whole row, nor a later message than the new one has.
package blind

import (
	"context"
	"errors"

	"github.com/cdcapply/cdcapply/version"
)

// An Offer belongs to one Update.
type Offer struct {
	store any
	// Bounds is nil unless the store has taken the offer for this call of decide.
	// Then decide sets one for each key of the query. A key's first counts, and
	// the zero Version says that it must have no record at all.
	Bounds []version.Version
}

// ErrMustRead is for decide to return if it needs the stored records after all.
var ErrMustRead = errors.New("the batch depends on the stored records")

type key struct{}

// Make returns a context that carries an offer to store. A store that merely
// wraps another does not pass it on, since it may look at what was loaded.
func Make(ctx context.Context, store any) (context.Context, *Offer) {
	o := &Offer{store: store}
	return context.WithValue(ctx, key{}, o), o
}

// To returns the offer that ctx has for store, which must be a pointer, or nil.
func To(ctx context.Context, store any) *Offer {
	if o, _ := ctx.Value(key{}).(*Offer); o != nil && o.store == store {
		return o
	}
	return nil
}

// Taken reports whether the slots that decide now has were not loaded.
func (o *Offer) Taken() bool { return o != nil && o.Bounds != nil }

// Family returns how many bytes the binary form of v shares with all versions
// of its epoch that it can be compared with.
func Family(v version.Version) int {
	lowest, zeros := v.Scheme().New(0, 0, 0), 4 // three parts and the tie
	if kafka := version.Kafka(int32(v.Parts()[0]), 0); kafka.Scheme() == v.Scheme() {
		lowest, zeros = kafka, 3
	}
	var room [50]byte
	b, _ := lowest.WithEpoch(v.Epoch()).AppendBinary(room[:0]) // never fails
	return len(b) - zeros
}
