// Package compacted decodes a plain topic: each record is a whole row as a JSON
// object, or a tombstone, which deletes its key.
//
// Only a record without a value is a tombstone. The bytes null, empty bytes,
// malformed JSON and a missing key are errors, and never delete. A member that
// holds null is a NULL column.
//
// Such records have no position but their offset, so the caller must guarantee
// that all records of a key go to one partition, and that its client keeps a
// missing value apart from an empty one.
//
// Package formats reads the same topics as its format Plain, and can also detect
// a topic's format.
package compacted

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/store/schema"
	"github.com/cdcapply/cdcapply/tombstone"
)

// Config configures a decoder. The zero Config is valid.
type Config[V any] struct {
	_ struct{}

	// Key names the table's key columns, if they are not those of the records'
	// keys. A tombstone is then an error, unless its key holds them.
	Key []string
	// Ignore names columns to drop.
	Ignore []string
	// Columns makes a V of a row. Nil means the default; see [cdc.Columns].
	Columns cdc.Columns[V]
	// MaxSize is the most bytes that a key or a value may have. 0 means 16 MiB.
	MaxSize int
	// MaxDepth is how deep objects and arrays may be nested. 0 means 128.
	MaxDepth int
}

// New returns a decoder whose changes are upserts and deletes without a
// version, for a stream in log order.
//
// If a message is malformed but its key could be read, the error has a method
// Key() string that returns it.
func New[V any](c Config[V]) (cdc.Decoder[V], error) {
	settings, err := decode.Settings{Key: c.Key, Ignore: c.Ignore, MaxSize: c.MaxSize, MaxDepth: c.MaxDepth}.Checked()
	if err != nil {
		return nil, fmt.Errorf("compacted: %w", err)
	}
	return decode.As(&decoder{settings, settings.Keys()}, c.Columns), nil
}

type decoder struct {
	decode.Settings
	keys *decode.Keys
}

// scratch is the memory that one call of Decode works in.
type scratch struct {
	scanner jsonscan.Scanner
	row     decode.Builder
	table   *schema.Table // of the message before
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (d *decoder) Decode(ctx context.Context, dst []cdc.Change[cdc.Row], m cdc.Message) ([]cdc.Change[cdc.Row], error) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	defer s.scanner.Release()

	var change cdc.Change[cdc.Row]
	if err := d.fill(ctx, &change, s, m); err != nil {
		return dst, decode.Invalid(change.Key, err)
	}
	return append(dst, change), nil
}

func (d *decoder) fill(ctx context.Context, c *cdc.Change[cdc.Row], s *scratch, m cdc.Message) error {
	object, text, err := d.ScanKey(&s.scanner, m.Key)
	if object.Kind() == jsonscan.Object {
		text, err = rowkey.FromObject(object)
	}
	if c.Key, c.Op = text, cdc.Delete; err != nil {
		return err
	}
	key := decode.Key{Text: text}
	if len(d.Key) > 0 && object.Kind() != jsonscan.Object && !key.KeepOld(ctx) {
		key, object = decode.Respell(text)
	}
	settled := d.keys.Keep(ctx, &key, object)
	c.Schema = d.describe(s, object)

	var row decode.Lookup
	if m.Value != nil {
		if c.Data, err = d.read(s, m.Value); err != nil {
			return err
		}
		c.Op, row = cdc.Upsert, func(name string) (json.RawMessage, error) { return c.Data[name], nil }
	}
	if !settled {
		if key, err = d.keys.Settle(key, row); err != nil {
			return err
		}
	}
	c.Key, c.KeyFrom = key.Text, key.From
	for _, name := range d.Ignore {
		delete(c.Data, name)
	}
	return nil
}

// describe returns all that a record says of its table, which is the key's columns.
func (d *decoder) describe(s *scratch, key jsonscan.Node) *schema.Table {
	names := d.Key
	if len(names) == 0 {
		names = make([]string, 0, 4)
		for name := range key.Members() {
			if i := len(names); s.table != nil && i < len(s.table.Key) && s.table.Key[i] == string(name) {
				names = append(names, s.table.Key[i])
			} else {
				names = append(names, string(name))
			}
		}
	}
	if s.table == nil || !slices.Equal(s.table.Key, names) {
		s.table = &schema.Table{Key: slices.Clone(names)}
	}
	return s.table
}

func (d *decoder) read(s *scratch, raw []byte) (cdc.Row, error) {
	value, err := d.Scan(&s.scanner, "value", raw)
	switch kind := decode.Classify(value); {
	case err != nil:
		return nil, err
	case kind == tombstone.Null:
		return nil, decode.Errorf("wrong-format", "Format", "the value is JSON null, which is not a tombstone; to delete, send a message with no value at all, or read flattened Debezium messages as such")
	case kind != tombstone.Object:
		return nil, fmt.Errorf("the value is %v; a row must be a JSON object", value.Kind())
	default:
		for name, column := range value.Members() {
			s.row.Text = column.AppendCompact(s.row.Text)
			s.row.Add(s.row.Name(name))
		}
		return s.row.Row(), nil
	}
}
