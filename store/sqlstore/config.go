package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store"
	neutral "github.com/cdcapply/cdcapply/store/schema"
)

// A Config describes a store. Only Table is needed for one that is set up.
type Config[K comparable, V any] struct {
	_ struct{}

	// Table names the table, exactly and without quotes. An empty Schema is the
	// connection's own.
	Schema, Table string
	// OwnSchema is where [Store.Setup] makes the side tables, on
	// PostgreSQL and MySQL. Empty means beside the table. Tables that exist stay
	// where they are, and are found without it.
	OwnSchema string
	// Layout and History are saved by [Store.Setup]. Zero means what was saved.
	Layout  Layout
	History History
	// Columns converts between a V and its columns. Nil means the default.
	Columns cdc.Columns[V]
	// Outbox, if set, is called in each transaction that changes the table's
	// rows, with one record for each: Live if it was written, and in any other
	// state if it was removed. A parked row is reported once the table takes it.
	// If Outbox fails, nothing is saved. A transaction may be run again, so it
	// must have no effect outside tx, which it must not end. On PostgreSQL, a
	// wait of two seconds for a lock is one reason to run it again.
	//
	// [Store.Setup] saves that the table has one. A program without it then queues
	// its changes, for the next Update or RetryParked of a program with it.
	//
	// To feed a system outside the database, use [Store.Subscribe].
	Outbox func(ctx context.Context, tx *sql.Tx, changes []store.Record[K, V]) error
	// MaxParked is how many keys may be parked before Update fails with
	// [ErrTooManyParked]. Zero means 10,000, and a negative number means none.
	MaxParked int

	// Key names the key's columns. Nil means the primary key. It and the fields
	// below are for the layouts Clean and InRow.
	Key []string
	// Ignore names columns that are neither written nor read: those of the
	// source that you do not want, and those that only the table has.
	// Where a record had such a column, Update loads it as null.
	Ignore []string
	// AddColumns lets the store add a column that the table lacks, with the type
	// and the default that the event's schema gives it. Without one, the type is
	// guessed from its first value: boolean, a number, or else text. To follow
	// the source's other migrations too, use Follow.
	AddColumns bool
	// Create is the schema of an event, of which [Store.Setup] makes the table if
	// that is missing. The key is Key, or else the schema's.
	Create *neutral.Table
	// Follow lets the store alter the table as the schemas of events change: add
	// columns, widen types and drop NOT NULL. A change that could lose data, such
	// as a rename, fails Update with the statement that a person must run.
	Follow bool
	// Round names columns that may round a number or a fraction of a second that
	// they cannot hold. In any other column such a value parks its row.
	Round []string
	// KeepDeleted leaves a deleted row's columns as they were, in layout InRow.
	// Its values then still count in unique indexes. Erasure removes it anyway.
	// Once [Store.Setup] has saved it, it holds for every program.
	KeepDeleted bool
	// AllowCascade accepts foreign keys of other tables that delete or change
	// their rows when a row of this one is deleted or changed. Those tables must
	// not be fed by a stream: a replay would not bring the rows back. If they
	// are, use AwaitCascades. It is saved as KeepDeleted is.
	AllowCascade bool
	// AwaitCascades accepts ON DELETE CASCADE, SET NULL and SET DEFAULT between
	// tables that are both fed by streams. Such an action never runs: the parent's
	// delete is parked until the children's own events have taken them away.
	// AllowCascade overrides that, for a source that sends no such events.
	AwaitCascades bool
	// ReplicaRole switches off, in the store's own transactions, the checks and
	// cascades of foreign keys, and on PostgreSQL triggers and rules too. There
	// it needs the right to set session_replication_role. Readers can then see a
	// child before its parent. It is saved as KeepDeleted is.
	ReplicaRole bool
}

// settings is what the part of the store that knows no K or V needs of a Config.
type settings struct {
	schema, table string
	ownSchema     string
	layout        Layout
	history       History
	maxParked     int
	key, ignore   []string
	round         []string
	create        *neutral.Table
	follow        bool

	addColumns, keepDeleted, allowCascade, awaitCascades, hasOutbox, replicaRole bool
}

func (c *Config[K, V]) settings() (settings, error) {
	s := settings{
		schema: c.Schema, table: c.Table, layout: c.Layout, history: c.History, maxParked: max(c.MaxParked, 0),
		key: slices.Clone(c.Key), ignore: slices.Clone(c.Ignore),
		round: slices.Clone(c.Round), create: c.Create, follow: c.Follow,
		addColumns: c.AddColumns, keepDeleted: c.KeepDeleted, allowCascade: c.AllowCascade,
		ownSchema: c.OwnSchema, replicaRole: c.ReplicaRole, awaitCascades: c.AwaitCascades, hasOutbox: c.Outbox != nil,
	}
	if c.MaxParked == 0 {
		s.maxParked = 10_000
	}
	switch {
	case c.Table == "" || strings.ContainsRune(c.Schema+c.Table, 0):
		return s, errors.New("no table is named; set Table")
	case c.Layout > InRow:
		return s, errors.New("unknown Layout; use JSON, Clean or InRow")
	case c.History > HistoryWithoutPayloads:
		return s, errors.New("unknown History; use NoHistory, FullHistory or HistoryWithoutPayloads")
	}
	return s, s.suit(c.Layout)
}

// suit refuses settings that would have no effect in a layout.
func (s *settings) suit(l Layout) error {
	switch {
	case l == JSON && (len(s.key) > 0 || len(s.ignore) > 0 || s.addColumns):
		return errors.New("a JSON table takes any key and any column; Key, Ignore and AddColumns are for the layouts Clean and InRow")
	case l != 0 && l != InRow && s.keepDeleted:
		return &cdc.Error{Code: "wrong-layout", Table: s.table, Options: []string{"KeepDeleted", "Layout"},
			Err: errors.New("only the layout InRow can keep deleted rows; leave KeepDeleted unset")}
	}
	return nil
}

// A Layout says where rows, versions and markers are kept.
type Layout uint8

const (
	// JSON is a table that the store makes: key, version, and the row as JSON.
	JSON Layout = iota + 1
	// Clean is your table, with only live rows and no new column. Versions and
	// markers are in a ledger table beside it.
	Clean
	// InRow is your table with four more columns, among them is_deleted. A
	// deleted row stays, with is_deleted true and its source columns NULL.
	InRow
)

var layoutNames = []string{"", "json", "clean", "in-row"}

// String returns "json", "clean" or "in-row", and "" for zero.
func (l Layout) String() string {
	if l > InRow {
		return fmt.Sprintf("layout(%d)", uint8(l))
	}
	return layoutNames[l]
}

// MarshalText returns what String does.
func (l Layout) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads what String returns.
func (l *Layout) UnmarshalText(text []byte) error {
	i := slices.Index(layoutNames, string(text))
	if i < 0 {
		return fmt.Errorf("unknown layout %q; use json, clean or in-row", text)
	}
	*l = Layout(i)
	return nil
}

// A History says what is kept of each event; see [store.Historian].
type History uint8

// The numbers are stored.
const (
	// NoHistory keeps nothing. A history that there is stays as it is.
	NoHistory History = iota + 1
	// FullHistory keeps each distinct event with its payload.
	FullHistory
	// HistoryWithoutPayloads keeps keys, versions and ops.
	HistoryWithoutPayloads
)

var historyNames = []string{"", "off", "on", "keys"}

// String returns "off", "on" or "keys", and "" for zero.
func (h History) String() string {
	if h > HistoryWithoutPayloads {
		return fmt.Sprintf("history(%d)", uint8(h))
	}
	return historyNames[h]
}

// MarshalText returns what String does.
func (h History) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads what String returns.
func (h *History) UnmarshalText(text []byte) error {
	i := slices.Index(historyNames, string(text))
	if i < 0 {
		return fmt.Errorf("unknown history %q; use on, keys or off", text)
	}
	*h = History(i)
	return nil
}

func (h History) kept() bool { return h > NoHistory }
