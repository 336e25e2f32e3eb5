package version

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// A Scheme says what the parts of a version mean. Its name is saved with every
// version, so versions of two schemes are never compared by accident.
type Scheme struct {
	name uint64 // up to 8 bytes, left-aligned, so that numbers sort as names do
}

var (
	start     = named("-") // sorts before every other name
	integer   = named("int")
	postgres  = named("pg")
	binlog    = named("binlog")
	sqlServer = named("mssql")
	oracle    = named("oracle")
	kafka     = named("kafka")
)

// NewScheme returns a scheme of the caller's own. The name has 1 to 8
// lower-case letters and digits, and is not that of a scheme in this package.
// Never change it once versions are stored.
func NewScheme(name string) (Scheme, error) {
	if !validName(name) {
		return Scheme{}, fmt.Errorf("scheme name %q: want 1 to 8 lower-case letters and digits", name)
	}
	s := named(name)
	if slices.Contains([]Scheme{integer, postgres, binlog, sqlServer, oracle, kafka}, s) {
		return Scheme{}, fmt.Errorf("scheme name %q is taken by a built-in scheme", name)
	}
	return s, nil
}

// New returns the version of scheme s with the given parts, the most
// significant first. Pass 0 for those that the scheme does not use.
func (s Scheme) New(a, b, c uint64) Version {
	if !s.hasParts() {
		return Version{scheme: s}
	}
	return Version{scheme: s, parts: [3]uint64{a, b, c}}
}

// String returns the name of s.
func (s Scheme) String() string {
	return string(s.append(make([]byte, 0, 8)))
}

func (s Scheme) append(b []byte) []byte {
	return binary.BigEndian.AppendUint64(b, s.name)[:len(b)+8-bits.TrailingZeros64(s.name)/8]
}

// hasParts is false for the zero Version and for Start, which compare with
// every scheme.
func (s Scheme) hasParts() bool { return s.name > start.name }

func named(name string) Scheme {
	var b [8]byte
	copy(b[:], name)
	return Scheme{binary.BigEndian.Uint64(b[:])}
}

func validName(name string) bool {
	return len(name) >= 1 && len(name) <= 8 && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
}
