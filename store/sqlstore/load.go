package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
	"github.com/cdcapply/cdcapply/version"
)

// An entry is one key during a transaction.
type entry struct {
	// id is the key in the one spelling under which it is saved.
	id string
	// name is its row_key and long_key, and key its values in the typed table.
	name [2]sqldb.Value
	key  []sqldb.Value
	// spelt is the key as the caller gave it.
	spelt string

	// head is the record, as loaded and then as it is to be saved.
	head
	// row is its value in the typed layouts, and data in layout JSON.
	row  cdc.Row
	data []byte
	// skip says that the value is not needed, and so was not loaded.
	skip   bool
	change store.Change
	// onlyVersion says that the change leaves the row as the table shows it.
	onlyVersion bool

	// The rest is what was found.
	inLedger bool
	// inTable says that the typed table has a row. It is the ledger's word for a
	// skipped key in a shared transaction, and was looked up otherwise.
	inTable bool
	// shown says that the table showed a live row.
	shown  bool
	values []sqldb.Value // of the schema's data columns
	parked *parking
	// wasLive says that the record was live, even if a cascade had taken its row.
	wasLive bool
	// inherited is what was loaded from an adopted row.
	inherited cdc.Row
}

// A head is a record without its key and value.
type head struct {
	version version.Version
	state   store.State
	forms   forms
	extra   []byte
	// bound is set if the record was not read. It may replace only one below that.
	bound *version.Version
}

// newEntry takes a key as text: in the typed layouts, in any of its spellings.
func (t *txn) newEntry(text string) (e entry, err error) {
	if t.table == nil {
		e.id = text
		e.name[0], e.name[1] = keyName(text)
		return e, nil
	}
	key, err := t.table.ParseKey(text)
	if err != nil {
		return entry{spelt: text}, fmt.Errorf("%w: a key does not fit the table: %s", cdc.ErrInvalidEvent, err.Error())
	}
	e = t.typedEntry(key)
	e.spelt = text
	return e, nil
}

func (t *txn) typedEntry(key []sqldb.Value) entry {
	e := entry{id: t.table.KeyID(key), key: key}
	e.name[0], e.name[1] = keyName(e.id)
	return e
}

// sortEntries gives all writers one order to lock in, and the indexes theirs.
func sortEntries(entries []*entry) {
	slices.SortFunc(entries, func(a, b *entry) int { return strings.Compare(a.id, b.id) })
}

func nameOf(e *entry) []sqldb.Value { return e.name[:1:1] }
func keyOf(e *entry) []sqldb.Value  { return e.key }

// fetchEntries is fetch for those entries that pick chooses.
func (t *txn) fetchEntries(ctx context.Context, table *sqldb.Table, columns []*sqldb.Column, entries []*entry, pick func(*entry) bool, each func(*entry, []sqldb.Value) error) error {
	key := nameOf
	if table == t.table {
		key = keyOf
	}
	picked, keys := make([]*entry, 0, len(entries)), make([][]sqldb.Value, 0, len(entries))
	for _, e := range entries {
		if pick(e) {
			picked, keys = append(picked, e), append(keys, key(e))
		}
	}
	return t.fetch(ctx, table, columns, keys, func(i int, row []sqldb.Value) error { return each(picked[i], row) })
}

func everyEntry(*entry) bool   { return true }
func skipsValue(e *entry) bool { return e.skip }
func needsValue(e *entry) bool { return !e.skip }

// A lookup is a read as data: columns of table, for the entries that pick chooses.
type lookup struct {
	table   *sqldb.Table
	columns []*sqldb.Column
	pick    func(*entry) bool
	read    func(*entry, []sqldb.Value) error
}

// load reads the records of entries.
func (t *txn) load(ctx context.Context, entries []*entry) error {
	lookups := t.planner.lookups(t)
	if t.meta.parked > 0 {
		lookups = slices.Insert(lookups, 0, lookup{t.parked, t.parked.Columns[2:], everyEntry, (*entry).readParked})
	}
	for _, l := range lookups {
		if err := t.fetchEntries(ctx, l.table, l.columns, entries, l.pick, l.read); err != nil {
			return err
		}
	}
	for _, e := range entries {
		e.wasLive = e.state == store.Live && !e.isRefused()
		if err := t.planner.assemble(t, e); err != nil {
			return err
		}
	}
	return nil
}

// headWidth is how many columns a head takes.
const headWidth = 4

var errDamaged = errors.New("a saved record is damaged; restore the side tables from a backup")

func (e *entry) readLedger(row []sqldb.Value) error {
	e.inLedger, e.state, e.forms, e.extra = true, store.State(row[1].Int()), row[2].Text, row[3].Text
	if len(row) > headWidth && e.parked == nil {
		e.data = row[headWidth].Text
	}
	if e.version.UnmarshalBinary(row[0].Text) != nil || e.state < store.Live || e.state > store.Erased {
		return errDamaged
	}
	return nil
}

func (e *entry) readRow(row []sqldb.Value) error {
	e.inTable, e.shown, e.values = true, true, row
	return nil
}

func (e *entry) isRefused() bool { return e.parked != nil && e.parked.refused }
