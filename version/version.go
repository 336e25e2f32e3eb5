// Package version places changes in time, so that the newer of two can be told
// from the older whichever arrives first.
//
// A [Version] has an epoch, a scheme, three parts and a tie-breaker, and
// compares in that order. The caller must guarantee that, within an epoch, the
// versions of one key rise in the order in which the source committed its
// changes. Timestamps do not.
package version

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// ErrIncomparable is the cause when two versions have no order: they share an
// epoch but not a scheme, or are offsets of different Kafka partitions.
var ErrIncomparable = errors.New("versions have no order")

// A Version is a position in a stream of changes. Versions can be compared
// with == and used as map keys. The zero Version is invalid, and sorts first.
type Version struct {
	parts  [3]uint64
	tie    uint64
	scheme Scheme
	epoch  uint32
}

// IsZero reports whether v is the invalid zero Version.
func (v Version) IsZero() bool { return v.scheme == Scheme{} }

// Scheme returns the scheme that made v.
func (v Version) Scheme() Scheme { return v.scheme }

// Parts returns the three numbers of v, the most significant first.
func (v Version) Parts() [3]uint64 { return v.parts }

// Epoch returns the epoch of v, which is 0 unless [Version.WithEpoch] set it.
func (v Version) Epoch() uint32 { return v.epoch }

// WithEpoch returns v in the given epoch. A higher epoch beats everything
// before it, so a new one begins when a source's positions start again.
func (v Version) WithEpoch(epoch uint32) Version {
	if !v.IsZero() {
		v.epoch = epoch
	}
	return v
}

// Tie returns the last part of v, which is 0 unless [Version.WithTie] set it.
func (v Version) Tie() uint64 { return v.tie }

// WithTie returns v with a last part that orders changes at one position.
// Real positions do tie, and then the later Kafka offset is the right one.
func (v Version) WithTie(tie uint64) Version {
	if !v.IsZero() {
		v.tie = tie
	}
	return v
}

// Compare returns -1, 0 or +1 as v is older than, equal to or newer than w.
// The error wraps [ErrIncomparable] if the two have no order.
func (v Version) Compare(w Version) (int, error) {
	if v.epoch == w.epoch && v.scheme.hasParts() && w.scheme.hasParts() {
		if v.scheme != w.scheme {
			return 0, fmt.Errorf("%w: %v and %v have different schemes; start a new epoch to change scheme", ErrIncomparable, v, w)
		}
		if v.scheme == kafka && v.parts[0] != w.parts[0] {
			return 0, fmt.Errorf("%w: %v and %v are offsets of different partitions", ErrIncomparable, v, w)
		}
	}
	return v.order(&w), nil
}

// Less reports whether v sorts before w. It agrees with [Version.Compare] and
// with the order of the binary form, but it also sorts versions that have no
// order, so check with Compare before letting it decide between two changes.
func (v Version) Less(w Version) bool { return v.order(&w) < 0 }

// Equal reports whether v == w. It lets go-cmp compare versions.
func (v Version) Equal(w Version) bool { return v == w }

func (v *Version) order(w *Version) int {
	if v.epoch != w.epoch {
		return cmp.Compare(v.epoch, w.epoch)
	}
	if v.scheme != w.scheme {
		return cmp.Compare(v.scheme.name, w.scheme.name)
	}
	if c := slices.Compare(v.parts[:], w.parts[:]); c != 0 {
		return c
	}
	return cmp.Compare(v.tie, w.tie)
}
