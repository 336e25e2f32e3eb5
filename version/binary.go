package version

import (
	"bytes"
	"errors"
	"math"
	"math/bits"
)

var errBinary = errors.New("stored bytes are not a version")

// AppendBinary appends the form in which versions are stored. It is at most 50
// bytes, and sorts under [bytes.Compare] as [Version.Less] does. No form is the
// start of another, so more bytes can follow it. The error is always nil.
func (v Version) AppendBinary(b []byte) ([]byte, error) {
	b = appendNumber(b, uint64(v.epoch))
	for name := v.scheme.name; name != 0; name <<= 8 {
		b = append(b, byte(name>>56))
	}
	b = append(b, 0)
	for _, p := range v.parts {
		b = appendNumber(b, p)
	}
	return appendNumber(b, v.tie), nil
}

// MarshalBinary returns the form that [Version.AppendBinary] appends.
func (v Version) MarshalBinary() ([]byte, error) { return v.AppendBinary(nil) }

// UnmarshalBinary reads exactly one binary form.
func (v *Version) UnmarshalBinary(b []byte) error {
	var w Version
	epoch, b, ok := cutNumber(b)
	name, b, found := bytes.Cut(b, []byte{0})
	if !ok || !found || epoch > math.MaxUint32 {
		return errBinary
	}
	w.epoch, w.scheme = uint32(epoch), named(string(name))
	for _, p := range [...]*uint64{&w.parts[0], &w.parts[1], &w.parts[2], &w.tie} {
		if *p, b, ok = cutNumber(b); !ok {
			return errBinary
		}
	}
	switch {
	case len(b) > 0,
		len(name) == 0 && w != Version{},
		w.scheme == start && (len(name) > 1 || w.parts != [3]uint64{}),
		len(name) > 0 && w.scheme != start && !validName(string(name)):
		return errBinary
	}
	*v = w
	return nil
}

// appendNumber writes the count of n's bytes and then those bytes, so that a
// longer number sorts after a shorter one.
func appendNumber(b []byte, n uint64) []byte {
	size := (bits.Len64(n) + 7) / 8
	b = append(b, byte(size))
	for i := size - 1; i >= 0; i-- {
		b = append(b, byte(n>>(8*i)))
	}
	return b
}

func cutNumber(b []byte) (n uint64, rest []byte, ok bool) {
	if len(b) == 0 || b[0] > 8 || len(b) <= int(b[0]) || (b[0] > 0 && b[1] == 0) {
		return 0, nil, false
	}
	for _, c := range b[1 : 1+b[0]] {
		n = n<<8 | uint64(c)
	}
	return n, b[1+b[0]:], true
}
