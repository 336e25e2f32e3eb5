package dbz

import (
	"bytes"
	"strings"
	"time"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

// A Source says where and when a change was made. It holds the text of members
// of an envelope's source, or of the fields or headers that flattening adds. A
// member that is absent is nil, and one that is null is empty.
type Source struct {
	connector, snapshot, millis []byte
	db, schema, table           []byte
	sequence, lsn               []byte // PostgreSQL
	file, pos, row, gtid        []byte // MySQL and MariaDB
	commitLSN, changeLSN        []byte // SQL Server
	scn, commitSCN, txSeq       []byte // Oracle
	lcrPosition                 []byte // Oracle's XStream

	room [56]byte // for sequence
}

func (s *Source) field(name string) *[]byte {
	switch name {
	case "connector":
		return &s.connector
	case "snapshot":
		return &s.snapshot
	case "ts_ms", "tsms": // CloudEvents drop the punctuation
		return &s.millis
	case "db":
		return &s.db
	case "schema":
		return &s.schema
	case "table", "collection":
		return &s.table
	case "sequence":
		return &s.sequence
	case "lsn":
		return &s.lsn
	case "file":
		return &s.file
	case "pos":
		return &s.pos
	case "row":
		return &s.row
	case "gtid":
		return &s.gtid
	case "commit_lsn", "commitlsn":
		return &s.commitLSN
	case "change_lsn", "changelsn":
		return &s.changeLSN
	case "lcr_position", "lcrposition":
		return &s.lcrPosition
	case "scn":
		return &s.scn
	case "commit_scn", "commitscn":
		return &s.commitSCN
	case "txSeq":
		return &s.txSeq
	}
	return nil
}

// Takes reports whether a member of the source is of any use.
func (s *Source) Takes(name string) bool { return s.field(name) != nil }

// Read takes the members of an envelope's source.
func (s *Source) Read(source jsonscan.Node) {
	for name, value := range source.Members() {
		switch f := s.field(string(name)); {
		case f == &s.sequence && value.Kind() == jsonscan.String: // it always has escapes
			s.sequence = jsonscan.AppendText(s.room[:0], value.Raw())
		case f != nil:
			set(f, value.Text())
		}
	}
}

// Add takes a field or header that flattening added, named without its prefix.
func (s *Source) Add(name string, text []byte) {
	if name != "ts_ms" { // the connector's clock, not the source's
		s.Set(strings.TrimPrefix(name, "source_"), text)
	}
}

// Set takes one member of the source.
func (s *Source) Set(name string, text []byte) {
	if f := s.field(name); f != nil {
		set(f, text)
	}
}

func set(f *[]byte, text []byte) {
	if *f = text; text == nil {
		*f = []byte{}
	}
}

// ForgetPosition drops the members that [Source.Position] and [Source.Place]
// go by.
func (s *Source) ForgetPosition() {
	*s = Source{connector: s.connector, snapshot: s.snapshot, millis: s.millis, db: s.db, schema: s.schema, table: s.table, lcrPosition: s.lcrPosition}
}

// IsMongoDB reports whether the source is MongoDB, whose rows come as strings.
func (s *Source) IsMongoDB() bool { return string(s.connector) == "mongodb" }

// IsPostgres reports whether the source says that it is PostgreSQL.
func (s *Source) IsPostgres() bool { return string(s.connector) == "postgresql" }

// IsXStream reports whether Oracle's XStream made the change.
func (s *Source) IsXStream() bool { return len(s.lcrPosition) > 0 }

// ShowsDefaults reports whether NULLs were replaced by defaults on the way. From
// 1.9 to 3.7 Debezium leaves snapshot null unless there is one, and only the
// field's default is "false".
func (s *Source) ShowsDefaults(flat bool) bool {
	return string(s.snapshot) == "false" && (flat || len(s.connector) > 0) && !s.IsMongoDB()
}

// IgnoreDefaults keeps [Source.ShowsDefaults] from reporting this source.
func (s *Source) IgnoreDefaults() {
	if string(s.snapshot) == "false" {
		s.snapshot = []byte{}
	}
}

// Time returns when the change was made, or zero if that is unknown. The time
// of an incremental snapshot's row is when it was read, among older changes.
func (s *Source) Time(op byte) time.Time {
	if origin := s.origin(op); origin == incremental || origin == someRead {
		return time.Time{}
	}
	if millis, ok := jsonscan.ParseUint(s.millis); ok && millis > 0 && millis < 1<<53 {
		return time.UnixMilli(int64(millis)).UTC()
	}
	return time.Time{}
}

// Names returns the parts of the table's name. Any may be empty.
func (s *Source) Names() (database, namespace, table []byte) { return s.db, s.schema, s.table }

// AppendTable appends the table's name, qualified as far as the source goes.
func (s *Source) AppendTable(dst []byte) []byte {
	if len(s.table) == 0 {
		return dst
	}
	for _, qualifier := range [...][]byte{s.db, s.schema} {
		if len(qualifier) > 0 {
			dst = append(append(dst, qualifier...), '.')
		}
	}
	return append(dst, s.table...)
}

// Place returns text that tells this change from others to the same row, and is
// the same when it is sent again. It is empty if there is nothing to go by.
func (s *Source) Place() string {
	lsn := s.lsn
	if _, last, ok := splitSequence(s.sequence); ok && len(lsn) == 0 {
		lsn = last
	}
	switch {
	case len(lsn) > 0:
		return string(lsn)
	case s.HasNegativePos():
		return string(bytes.Join([][]byte{s.gtid, s.millis, s.row}, []byte(":")))
	case len(s.file) > 0 && len(s.pos) > 0:
		return string(bytes.Join([][]byte{s.file, s.pos, s.row}, []byte(":")))
	case len(s.scn) > 0:
		return string(bytes.Join([][]byte{s.scn, s.txSeq}, []byte(":")))
	}
	return string(s.commitLSN)
}
