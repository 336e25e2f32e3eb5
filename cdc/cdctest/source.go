package cdctest

import (
	"maps"
	"strings"
	"time"
)

// An entry is one record in the log, before it is encoded.
type entry struct {
	offset  int64
	kind    kind
	row     Row    // as it is in the source; only the ID unless kind writes
	partial bool   // Bio is left out
	other   int64  // the other key of a key change, or 0
	raw     string // the value of a bad record

	version  int64
	position position
	happened time.Duration // when the source changed
	stamp    time.Duration // what the source's clock said then
	sent     time.Duration // what the producer's clock said

	aborted   bool
	compacted bool
}

type kind int

const (
	kindCreate kind = iota
	kindUpdate
	kindRead
	kindDelete
	kindTombstone
	kindBad
)

func (k kind) writes() bool { return k <= kindRead }

// A position is a change's place in PostgreSQL's log.
type position struct {
	lsn        int64
	lastCommit int64 // of the transaction before; 0 for none
	tx         int64
	snapshot   string // Debezium's label for a row of the initial snapshot
}

// slotStart is where the replication slot begins. A few changes later LSNs
// gain a digit, which shows up code that compares them as text.
const slotStart = 99_999_700

// source is the database whose changes are captured.
type source struct {
	cfg     Config
	rows    map[int64]Row
	version int64
	writes  int

	last      entry // the last change
	open      bool  // its transaction can go on
	contended bool  // it is a delete that an insert of the same key waits for
	head      int64 // the highest LSN so far
}

// allows reports whether a is possible with the rows as they are.
func (s *source) allows(a action) bool {
	_, live := s.rows[keys[a.key]]
	_, taken := s.rows[keys[a.to]]
	return a.verb == doWrite || live && (a.verb == doDelete || !taken)
}

// joins reports whether a belongs to the transaction of the last change.
func (s *source) joins(a action) bool {
	if !s.open || s.last.kind == kindRead || s.waited(a) {
		return false
	}
	return a.traits.has(sameTx) || s.contends(a)
}

// contends reports whether a deletes a row that its transaction just wrote,
// while an insert of that key waits for the outcome.
func (s *source) contends(a action) bool {
	return a.verb == doDelete && a.traits.has(lowLSN) && s.last.kind.writes() && s.last.row.ID == keys[a.key]
}

// waited reports whether a is that insert.
func (s *source) waited(a action) bool {
	return s.contended && a.verb == doWrite && s.last.row.ID == keys[a.key]
}

// position places a in the log. Its LSN is below an earlier change's in the
// two cases known from PostgreSQL: an insert that waited, and a transaction
// that was open when the snapshot was taken.
func (s *source) position(a action, joins bool) position {
	p := s.last.position
	p.snapshot = ""
	if !joins {
		p.tx++
		if s.head > slotStart {
			p.lastCommit = s.head + 48
		}
	}
	s.head += 104
	switch {
	case s.waited(a), s.last.kind == kindRead && a.traits.has(lowLSN):
		p.lsn -= 56
	default:
		p.lsn = s.head
	}
	return p
}

// change carries out a at time now, and returns the records that tell of it.
func (s *source) change(a action, now time.Duration) []entry {
	id := keys[a.key]
	old, live := s.rows[id]
	joins := s.joins(a)
	s.version++
	e := entry{version: s.version, happened: now, stamp: now}
	switch {
	case joins:
		e.stamp = s.last.stamp
	case a.traits.has(clockBack) && s.version > 1 && now-s.last.stamp <= gaps[0]:
		e.stamp = max(0, s.last.stamp-5*time.Millisecond)
	}
	e.sent = e.stamp

	var out []entry
	switch {
	case a.verb == doWrite && !live && s.inSnapshot(a):
		e.kind, e.row = kindRead, s.newRow(id, a)
		e.position = position{lsn: slotStart}
		out = []entry{e}
	case a.verb == doWrite:
		e.row, e.position = s.newRow(id, a), s.position(a, joins)
		if live {
			e.kind, e.partial = kindUpdate, a.traits.has(sameBio)
		}
		if e.partial {
			e.row.Bio = old.Bio
		}
		out = []entry{e}
	case a.verb == doDelete:
		e.position = s.position(a, joins)
		out = s.deletion(e, id)
	default:
		e.position, e.other = s.position(a, joins), keys[a.to]
		out = s.deletion(e, id)
		e.row, e.other = old, id
		e.row.ID = keys[a.to]
		// Out of order, the old row may be anywhere in its history.
		e.partial = a.traits.has(sameBio) && s.cfg.Format.debezium() && !s.cfg.Faults.has(Reordering)
		out = append(out, e)
	}
	s.contended = joins && s.contends(a)
	s.last, s.open = out[len(out)-1], true
	return out
}

func (s *source) inSnapshot(a action) bool {
	return s.cfg.Format.debezium() && a.traits.has(initialRead) && s.head == slotStart
}

func (s *source) deletion(e entry, id int64) []entry {
	e.kind, e.row = kindDelete, Row{ID: id}
	tombstone := e
	tombstone.kind = kindTombstone
	switch s.cfg.Format {
	case Events:
		return []entry{e}
	case Compacted:
		return []entry{tombstone}
	default:
		return []entry{e, tombstone}
	}
}

// newRow names each write by a letter, so that a wrong value shows its origin.
func (s *source) newRow(id int64, a action) Row {
	letter := "a"
	if !a.traits.has(oldValues) {
		letter = string(rune('a' + s.writes))
	}
	s.writes++
	r := Row{ID: id, Name: letter}
	if s.cfg.Columns.Email != "" && !a.traits.has(nullEmail) {
		r.Email = new(letter + "@x")
	}
	if s.cfg.Columns.Bio != "" {
		r.Bio = strings.ToUpper(letter)
	}
	return r
}

// applyTo makes the change in rows. Folding the source's changes in order is
// the whole of the oracle.
func (e *entry) applyTo(rows map[int64]Row) {
	if e.kind.writes() {
		rows[e.row.ID] = e.row
	} else {
		delete(rows, e.row.ID)
	}
}

// snapshot copies the rows.
func (s *source) snapshot(offset int64) *snapshot {
	return &snapshot{rows: maps.Clone(s.rows), offset: offset, version: s.version}
}

type snapshot struct {
	rows            map[int64]Row
	offset, version int64
}
