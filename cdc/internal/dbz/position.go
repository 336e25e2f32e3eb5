package dbz

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/version"
)

// An origin says how the connector came by a row.
type origin uint8

const (
	streamed    origin = iota
	initial            // an initial or a blocking snapshot, which look alike
	incremental        // an incremental snapshot
	someRead           // a snapshot, but the message does not say which kind
)

// origin takes 0 for an unknown op.
func (s *Source) origin(op byte) origin {
	if op != 'r' && op != 'c' && op != 0 { // old connectors send snapshot rows as creates
		return streamed
	}
	switch string(s.snapshot) {
	case "true", "first", "first_in_data_collection", "last_in_data_collection", "last":
		return initial
	case "incremental":
		return incremental
	}
	if op == 'r' {
		return someRead
	}
	return streamed
}

// IsSnapshot reports whether this is surely a row of a snapshot that is not
// incremental.
func (s *Source) IsSnapshot(op byte) bool { return s.origin(op) == initial }

// EndsSnapshot reports whether a snapshot has no more rows of this table.
func (s *Source) EndsSnapshot() bool {
	return string(s.snapshot) == "last" || string(s.snapshot) == "last_in_data_collection"
}

// Position returns the version of the change, without a tie, or zero if the
// source gives no full position. The op is 0 if it is unknown.
func (s *Source) Position(op byte) (version.Version, error) {
	p := position{origin: s.origin(op)}
	var v version.Version
	switch s.dialect() {
	case "postgresql":
		// Without these, a snapshot row could outrank the first changes after it.
		if op != 0 || s.snapshot != nil {
			v = p.postgres(s)
		}
	case "mysql", "mariadb":
		v = p.binlog(s)
	case "sqlserver":
		v = p.sqlServer(s)
	case "oracle":
		v = p.oracle(s)
	}
	switch {
	case p.origin != streamed: // what a snapshot row lacks has counted as zero
	case p.malformed != "":
		return version.Version{}, fmt.Errorf("source.%s is not a position; correct the message or its producer", p.malformed)
	case p.lacking:
		return version.Version{}, nil
	}
	return v, nil
}

// dialect goes by the members if the connector is not named.
func (s *Source) dialect() string {
	switch string(s.connector) {
	case "postgresql":
		return "postgresql"
	case "mysql", "mariadb":
		return "mysql"
	case "sqlserver":
		return "sqlserver"
	case "oracle":
		return "oracle"
	}
	switch {
	case len(s.connector) > 0:
		return ""
	case s.file != nil:
		return "mysql"
	case len(s.commitLSN) == len("00000000:00000000:0000"): // Db2 has a longer one
		return "sqlserver"
	case s.commitSCN != nil:
		return "oracle"
	}
	return "postgresql"
}

// A position notes what is wrong with the parts of a version as they are read.
type position struct {
	origin    origin
	lacking   bool
	malformed string // the member
}

func (p *position) phase() version.Phase {
	if p.origin == initial {
		return version.Snapshot
	}
	return version.Streamed
}

func (p *position) number(member string, text []byte) uint64 {
	n, ok := jsonscan.ParseUint(text)
	switch {
	case ok:
		return n
	case len(text) == 0:
		p.lacking = true
	default:
		p.malformed = member
	}
	return 0
}

func (p *position) postgres(s *Source) version.Version {
	first, last, ok := splitSequence(s.sequence)
	isShort := len(s.sequence) == 0 || (ok && bytes.IndexByte(s.sequence, ',') < 0)
	if s.sequence == nil || (isShort && len(s.lsn) > 0) {
		return version.Version{} // a bare lsn does not order even one key
	}
	if !ok && len(s.sequence) > 0 {
		p.malformed = "sequence"
	}
	var commit uint64
	if len(first) > 0 {
		commit = p.number("sequence", first)
	} else if p.origin == someRead {
		p.origin = initial // nothing has been streamed yet
	}
	lsn, phase := p.number("sequence", last), p.phase()
	if p.origin != streamed && lsn == commit {
		// A read-only snapshot sends its rows just after a commit. The next
		// transaction may have been open by then, and so have lower LSNs.
		phase = version.Snapshot
	}
	return version.Postgres(commit, phase, lsn)
}

// splitSequence returns the two items of ["1","2"]; a null one is empty. Both
// are if the list is shorter, as some old connectors have it.
func splitSequence(text []byte) (first, last []byte, ok bool) {
	if len(text) < 2 || text[0] != '[' || text[len(text)-1] != ']' {
		return nil, nil, false
	}
	first, last, two := bytes.Cut(text[1:len(text)-1], []byte(","))
	if !two {
		return nil, nil, true
	}
	return sequenceItem(first), sequenceItem(last), true
}

func sequenceItem(item []byte) []byte {
	switch item = bytes.TrimSpace(item); {
	case string(item) == "null":
		return nil
	case len(item) >= 2 && item[0] == '"' && item[len(item)-1] == '"':
		return item[1 : len(item)-1]
	}
	return item
}

func (p *position) binlog(s *Source) version.Version {
	if s.file == nil || s.pos == nil || (p.origin != initial && s.HasNegativePos()) {
		return version.Version{}
	}
	suffix := s.file[bytes.LastIndexByte(s.file, '.')+1:]
	return version.Binlog(p.number("file", suffix), p.number("pos", s.pos), p.phase())
}

// HasNegativePos reports whether the binlog's events lack their positions, as
// from MariaDB 11.4. Debezium before 3.4 then sends minus the event's length.
func (s *Source) HasNegativePos() bool { return len(s.pos) > 1 && s.pos[0] == '-' }

func (p *position) sqlServer(s *Source) version.Version {
	if s.commitLSN == nil {
		return version.Version{}
	}
	p.lacking = len(s.commitLSN) == 0 || string(s.commitLSN) == "NULL"
	commit, ok := parseLSN(s.commitLSN)
	if !ok && !p.lacking {
		p.malformed = "commit_lsn"
	}
	return version.SQLServer(commit.file, commit.block, commit.slot, p.phase())
}

// An lsn is one of SQL Server's.
type lsn struct {
	file, block uint32
	slot        uint16
}

func parseLSN(text []byte) (_ lsn, ok bool) {
	a, rest, _ := bytes.Cut(text, []byte(":"))
	b, c, _ := bytes.Cut(rest, []byte(":"))
	file, errFile := strconv.ParseUint(string(a), 16, 32)
	block, errBlock := strconv.ParseUint(string(b), 16, 32)
	slot, errSlot := strconv.ParseUint(string(c), 16, 16)
	if errFile != nil || errBlock != nil || errSlot != nil {
		return lsn{}, false
	}
	return lsn{uint32(file), uint32(block), uint16(slot)}, true
}

// Step returns the place of a change in its SQL Server transaction, or 0.
func (s *Source) Step(op byte) uint64 {
	if len(s.changeLSN) == 0 || s.origin(op) != streamed {
		return 0
	}
	commit, okCommit := parseLSN(s.commitLSN)
	change, okChange := parseLSN(s.changeLSN)
	back := commit.file - change.file // counted from the commit's, the file fits 16 bits
	if !okCommit || !okChange || back >= math.MaxUint16 {
		return 0
	}
	return uint64(math.MaxUint16-back)<<48 | uint64(change.block)<<16 | uint64(change.slot)
}

func (p *position) oracle(s *Source) version.Version {
	if s.commitSCN == nil || (s.scn == nil && s.txSeq == nil) {
		return version.Version{}
	}
	switch {
	case p.origin == initial || (p.origin != streamed && len(s.commitSCN) == 0):
		return version.Oracle(p.number("scn", s.scn), p.phase(), 0)
	case len(s.commitSCN) > 0 && len(s.txSeq) > 0:
		return version.Oracle(p.number("commit_scn", s.commitSCN), version.Streamed, p.number("txSeq", s.txSeq))
	case p.origin != streamed:
		// Before 2.5 the next transaction goes by this commit too, and may have lower SCNs.
		return version.Oracle(p.number("commit_scn", s.commitSCN), version.Snapshot, 0)
	}
	// OpenLogReplicator sends no commit, and an scn that rises in commit order.
	// Before 2.5, LogMiner sends the previous commit of the change's redo thread,
	// which on RAC can be below the row's last change. Its own SCN never is.
	scn := p.number("scn", s.scn)
	commit := xstreamCommit(s.lcrPosition, scn)
	if len(s.commitSCN) > 0 {
		commit = p.number("commit_scn", s.commitSCN)
	}
	return version.Oracle(max(commit, scn), version.Streamed, scn)
}

// xstreamCommit returns the commit SCN that an lcr_position starts with, or 0.
// A position is two halves and a version byte. Each half is an SCN and 8 more
// bytes, and the layout is trusted only if the second has the change's own SCN.
func xstreamCommit(position []byte, scn uint64) uint64 {
	raw, err := hex.AppendDecode(make([]byte, 0, 33), position)
	half := len(raw) / 2
	if err != nil || (half != 14 && half != 16) {
		return 0
	}
	scnAt := func(i int) uint64 { return binary.BigEndian.Uint64(raw[i:]) >> (8 * (16 - half)) }
	if scnAt(half) != scn {
		return 0
	}
	return scnAt(0)
}
