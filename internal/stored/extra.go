// Package stored defines what the library stores beside the rows: the Extra of
// a record, and the marks. Every form here is a stored format, which later
// releases must go on reading.
package stored

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cdcapply/cdcapply/internal/structrow"
)

// The first byte of an Extra is its format. One that has a Seen is written in the
// second, where that has fixed places, so that a database can compare two.
const (
	firstFormat = 1
	seenFormat  = 2
)

// The second byte says which sections follow.
const (
	hasSeen = 1 << iota // in the first format
	seenDelete
	hasCells
	hasMoves
	hasLifted
	hasSource
	knownFlags = 1<<iota - 1

	hasSteps = hasSeen // in the second, which always has a Seen
)

// Where the second format has the parts of a Seen. The numbers are big-endian.
const (
	SeenLog    = 2 // the epoch and the partition
	SeenTime   = SeenLog + 8
	SeenOffset = SeenTime + 6
	SeenEnd    = SeenOffset + 8

	latestTime = 1<<48 - 1
)

// The first two bytes of an Extra of which a newer whole row or delete leaves nothing:
// it has only cells, or a Seen and no section that outlasts a row.
const (
	OnlyCells = string(rune(firstFormat)) + string(rune(hasCells))
	SeenFirst = string(rune(seenFormat)) + "\x00"
	SeenLast  = string(rune(seenFormat)) + string(rune(hasSteps|seenDelete|hasCells))
)

var errExtra = errors.New("a record's stored state is damaged")

// Extra is a record's Extra, taken apart. The sections stay encoded, so that
// each costs only those who read it.
type Extra struct {
	Seen   Seen
	Cells  []byte // a Cells; empty for a row without patches
	Moves  []byte // a Moves; empty for a key that never took part in a key change
	Lifted []byte // the binary version up to which the key was once erased
	Source []byte // the source's row as JSON, if a stream's Transform changed it or left it out
}

// Seen is what a stream remembers of a key's messages, stale ones included.
type Seen struct {
	Valid     bool
	Epoch     uint32
	Partition int32
	Offset    int64 // of the key's last record on Partition
	Delete    bool  // that record was a delete, and its tombstone is still to come
	Time      int64 // the latest source time of a change that was not stale, in Unix milliseconds; 0 if unknown
	// Upserted and Deleted are the steps of the last upsert and delete at the
	// key's source position; see cdc.Change.Step.
	Upserted, Deleted uint64
}

// HasCells reports, cheaply, whether ParseExtra has Cells or an error to give.
func HasCells(b []byte) bool {
	return len(b) > 0 && (len(b) < 2 || b[0] != firstFormat && b[0] != seenFormat || b[1]&hasCells != 0)
}

// HasMoves reports, cheaply, whether a valid Extra has Moves.
func HasMoves(b []byte) bool { return len(b) >= 2 && b[1]&hasMoves != 0 }

// HasSource reports, cheaply, whether a valid Extra has a Source.
func HasSource(b []byte) bool { return len(b) >= 2 && b[1]&hasSource != 0 }

// ParseExtra takes b apart. The result shares memory with b.
func ParseExtra(b []byte) (Extra, error) {
	var x Extra
	if len(b) == 0 {
		return x, nil
	}
	if b[0] > seenFormat {
		return x, newerFormat("a record's state", int(b[0]))
	}
	if len(b) < 2 || b[0] < firstFormat || b[1]&^knownFlags != 0 || b[0] == seenFormat && len(b) < SeenEnd {
		return x, errExtra
	}
	flags, r := b[1], reader{rest: b[2:]}
	switch be := binary.BigEndian; {
	case b[0] == seenFormat:
		x.Seen = Seen{
			Valid: true, Delete: flags&seenDelete != 0, Epoch: be.Uint32(b[SeenLog:]), Partition: int32(be.Uint32(b[SeenLog+4:])),
			Time: int64(be.Uint64(b[SeenTime:]) >> 16), Offset: int64(be.Uint64(b[SeenOffset:])),
		}
		if r.rest = b[SeenEnd:]; flags&hasSteps != 0 {
			x.Seen.Upserted, x.Seen.Deleted = r.number(), r.number()
		}
	case flags&hasSeen != 0:
		x.Seen = Seen{
			Valid: true, Delete: flags&seenDelete != 0,
			Epoch: uint32(r.number()), Partition: int32(r.number()), Offset: int64(r.number()), Time: int64(r.number()),
		}
	}
	x.Cells = r.section(flags&hasCells != 0)
	x.Moves = r.section(flags&hasMoves != 0)
	x.Lifted = r.section(flags&hasLifted != 0)
	x.Source = r.section(flags&hasSource != 0)
	if r.damaged || len(r.rest) > 0 {
		return Extra{}, errExtra
	}
	return x, nil
}

// Bytes returns the stored form of x, which is nil if x holds nothing.
func (x Extra) Bytes() []byte {
	if !x.Seen.Valid && len(x.Cells)+len(x.Moves)+len(x.Lifted)+len(x.Source) == 0 {
		return nil
	}
	b := append(make([]byte, 0, SeenEnd+len(x.Cells)+len(x.Moves)+len(x.Lifted)+len(x.Source)), firstFormat, 0)
	if s, be := x.Seen, binary.BigEndian; s.Valid {
		if b[0] = seenFormat; s.Delete {
			b[1] |= seenDelete
		}
		b = be.AppendUint32(be.AppendUint32(b, s.Epoch), uint32(s.Partition))
		b = be.AppendUint64(b, uint64(min(s.Time, latestTime))<<16)[:SeenOffset]
		b = be.AppendUint64(b, uint64(s.Offset))
		if s.Upserted|s.Deleted != 0 {
			b[1] |= hasSteps
			b = binary.AppendUvarint(binary.AppendUvarint(b, s.Upserted), s.Deleted)
		}
	}
	for i, section := range [...][]byte{x.Cells, x.Moves, x.Lifted, x.Source} {
		if len(section) > 0 {
			b[1] |= [...]byte{hasCells, hasMoves, hasLifted, hasSource}[i]
			b = append(binary.AppendUvarint(b, uint64(len(section))), section...)
		}
	}
	return b
}

type reader struct {
	rest    []byte
	damaged bool
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.damaged = true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) section(present bool) []byte {
	if !present {
		return nil
	}
	n := r.number()
	if n > uint64(len(r.rest)) {
		r.damaged = true
		return nil
	}
	section := r.rest[:n:n]
	r.rest = r.rest[n:]
	return section
}

func newerFormat(what string, format int) error {
	return fmt.Errorf("%s has format %d, from a newer release of cdcapply; upgrade this program", what, format)
}

// marshal and unmarshal drop the errors of encoding/json, which can quote a
// row's value.
func marshal(section any) ([]byte, error) {
	b, err := structrow.Marshal(section)
	if err != nil {
		return nil, errors.New("a column is not valid JSON")
	}
	return b, nil
}

func unmarshal(b []byte, section any) error {
	if json.Unmarshal(b, section) != nil {
		return errExtra
	}
	return nil
}
