package decode

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
)

// ErrNoColumns is the cause when a delete has nothing to make the table's key of.
var ErrNoColumns = Errorf("no-key", "Key", "%w that is the table's, and as a delete it has no columns to make one of; "+
	"have the producer key its messages by the table's key (in Debezium, message.key.columns), or name no key columns", rowkey.ErrMissing)

// MostKeyColumns is as many as a table can have. Names are searched for one by
// one, so the time for a wider key would grow with its square.
const MostKeyColumns = 4096

// A Key is a canonical key, which may be empty, and how it was come by.
type Key struct {
	Text string
	From rowkey.Origin
}

// A Lookup returns a column of a row, or nil if the row lacks it. A nil Lookup
// stands for no row.
type Lookup func(column string) (json.RawMessage, error)

// Keys makes a table's keys from those of its messages, and from their rows if
// the settings name other columns. It is safe for concurrent use.
//
// A tombstone has no row, so Keys remembers what rows have shown of the keys.
type Keys struct {
	named, ignored []string

	agreed, differed atomic.Bool // a key of text was the named column's value, or was not
	ignoredIsColumn  atomic.Bool // an ignored member of the key was in the row too
}

// Keys returns the Keys of checked settings.
func (s *Settings) Keys() *Keys { return &Keys{named: s.Key, ignored: s.Ignore} }

// Keep is the short way through [Keys.Settle], for a message whose key is the
// table's. It takes that key as scanned, too, and reports false for any other.
func (k *Keys) Keep(ctx context.Context, sent *Key, object jsonscan.Node) bool {
	switch {
	case len(k.named) == 0 && sent.Text != "" && !slices.ContainsFunc(k.ignored, func(name string) bool { return object.Has(name) }):
		return true
	case len(k.named) > 0 && object.Len() == len(k.named) && object.Has(k.named...):
		sent.From = max(sent.From, rowkey.Agreed)
		return true
	}
	return sent.From != rowkey.Respelt && sent.KeepOld(ctx)
}

// Proven reports whether a row has borne out what [rowkey.Presumed] presumes.
func (k *Keys) Proven() bool { return k.agreed.Load() }

// Settle returns the table's key for a message that has the key sent.
func (k *Keys) Settle(sent Key, row Lookup) (Key, error) {
	columns, isObject := rowkey.Columns(sent.Text)
	switch {
	case len(k.named) == 0 && sent.Text == "":
		return sent, ErrNoKey
	case len(k.named) == 0:
		return k.withoutIgnored(sent, columns, row)
	case !slices.ContainsFunc(k.named, func(name string) bool { return columns[name] == nil }):
		text, err := rowkey.FromRow(columns, k.named)
		return Key{text, rowkey.Respelt}, err
	case sent.Text != "" && !isObject && len(k.named) == 1:
		return k.ofOneColumn(sent, row)
	case row == nil:
		return Key{}, ErrNoColumns
	}
	text, err := k.OfRow(row, false)
	if sent.Text == "" {
		return Key{text, rowkey.Agreed}, err
	}
	return Key{text, rowkey.OfRow}, err
}

// withoutIgnored drops what a transform added to the key, such as a router's
// name of the source table. A real column stays, or rows would share a key.
func (k *Keys) withoutIgnored(sent Key, columns cdc.Row, row Lookup) (_ Key, err error) {
	for _, name := range k.ignored {
		if columns[name] != nil && row != nil {
			if value, err := row(name); value != nil || err != nil {
				k.ignoredIsColumn.Store(true)
			}
		}
		delete(columns, name)
	}
	if len(columns) == 0 || k.ignoredIsColumn.Load() {
		return sent, nil
	}
	text, err := rowkey.FromRow(columns, slices.Collect(maps.Keys(columns)))
	return Key{text, rowkey.Respelt}, err
}

// ofOneColumn spells the key as text, like the message's own. So where the two
// are one, the table's keys are the same whether or not the column is named.
func (k *Keys) ofOneColumn(sent Key, row Lookup) (Key, error) {
	if row == nil {
		if k.differed.Load() {
			return Key{}, ErrNoColumns
		}
		return Key{sent.Text, rowkey.Presumed}, nil
	}
	text := sent.Text // a row may leave its key to the message
	if value, err := row(k.named[0]); value != nil || err != nil {
		if text, err = k.OfRow(row, true); err != nil {
			return Key{}, err
		}
	}
	if text != sent.Text {
		k.differed.Store(true)
		return Key{text, rowkey.OfRow}, nil
	}
	k.agreed.Store(true)
	return Key{text, max(sent.From, rowkey.Agreed)}, nil
}

// OfRow returns the key that the named columns make, as text if asText is set.
func (k *Keys) OfRow(row Lookup, asText bool) (string, error) { return KeyOf(k.named, row, asText) }

// KeyOf returns the key that some columns of a row make. With asText, that of
// one column is its text, unless that could not be a key.
func KeyOf(names []string, row Lookup, asText bool) (key string, err error) {
	columns := make(cdc.Row, len(names))
	for _, name := range names {
		value, err := row(name)
		if err != nil {
			return "", err
		}
		if value != nil { // or else FromRow says so
			columns[name] = value
		}
	}
	if key, err = rowkey.FromRow(columns, names); err != nil {
		return "", Errorf("no-key", "Key", "%w", err)
	}
	if asText && len(names) == 1 {
		value, _ := jsonscan.Parse(columns[names[0]])
		if text := value.Text(); len(text) > 0 && !rowkey.IsObject(text) {
			return string(text), nil
		}
	}
	return key, nil
}
