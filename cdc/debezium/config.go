// Package debezium decodes what Debezium writes: envelopes, CloudEvents and
// flattened records, as JSON with or without schemas, or as Avro.
//
// An update that lacks a large column becomes a patch, so the placeholder never
// reaches a row. Logical types become text, such as "12.30" and "2024-02-29",
// and no number passes through a float. Heartbeats and the other messages that
// are not rows give no change; a message that is not understood is an error.
//
// The caller must guarantee that the messages are those of one table, that its
// client keeps a missing value apart from an empty one, and that the connector
// loses nothing that no consumer can notice. docs/debezium.md has the settings
// for that, and docs/types.md has the form of each type.
//
// To detect a topic's format, or to read other producers, use package formats.
package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/dbz"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
)

// Config configures a decoder. The zero Config reads envelopes from a connector
// with default settings.
type Config[V any] struct {
	_ struct{}

	// Flat says that ExtractNewRecordState has flattened the records. In any of
	// its modes, a value of null or a row whose __deleted is "true" is a delete.
	Flat bool
	// MongoDB says that the envelopes are the MongoDB connector's. The key is then
	// _id, and a document's outermost fields are columns in plain JSON.
	MongoDB bool
	// Registry has the schemas of keys and values in Avro. Nil reads JSON only.
	Registry *Registry
	// Prefix starts the names of the fields and headers that flattening adds.
	// Such fields are not columns, unless they are in the key. Empty means "__".
	Prefix string
	// Placeholder is the connector's unavailable.value.placeholder, if that is
	// not the default. One that is not named here would be stored as data.
	Placeholder string
	// Types gives types to columns whose messages have no schema, or a schema
	// without a logical type. Other such columns stay as they came.
	Types map[string]Type
	// SQLTypes are a target table's column types. A value bound for a decimal,
	// float, date or time column is then refused if it has no schema or Type and
	// could be read in two ways. Package sqlstore refuses most such values itself,
	// but takes a string such as "1234" for the number that it shows.
	SQLTypes map[string]string

	// Key names the table's key columns, if they are not those of the records'
	// keys. The source must log them in updates and deletes, as PostgreSQL does
	// only for its replica identity.
	Key []string
	// Ignore names columns to drop, and fields that a transform added to the key.
	Ignore []string
	// Columns makes a V of a row. Nil means the default; see [cdc.Columns].
	// Any other must split a V into columns with the source's names.
	Columns cdc.Columns[V]
	// MaxSize is the most bytes that a key or a value may have. 0 means 16 MiB.
	MaxSize int
	// MaxDepth is how deep objects and arrays may be nested. 0 means 128.
	MaxDepth int
	// Warn is told, once each, of the connector's settings that lose data and show
	// in the messages. The text holds no row values. It may be nil.
	Warn func(warning string)
}

// A Registry is a schema registry. Package avro makes one, so that programs
// which read only JSON do not link it.
type Registry = decode.Registry

// A Type says how a column, or each element of an array, was sent:
//
//	decimal(SCALE)  base64, a number, or text with a point
//	decimal         {"scale":…,"value":…}, a number or text, at its own scale
//	bits(LENGTH)    little-endian base64
//	hex, base64     bytes, as binary.handling.mode sends them
//	date            days since 1970
//	time-ms, time-us, time-ns
//	                a time of day or a duration, as a count of that unit
//	timestamp-ms, timestamp-us, timestamp-ns
//	                a timestamp without a zone, as a count since 1970
//	timestamptz     ISO 8601 text with an offset
type Type string

// UnmarshalText sets t to the type that text names, or says which there are.
func (t *Type) UnmarshalText(text []byte) error {
	if _, err := connect.ParseType(string(text)); err != nil {
		return err
	}
	*t = Type(text)
	return nil
}

// New returns a decoder.
//
// A change has a version if its message has a full position from PostgreSQL,
// MySQL, MariaDB, SQL Server or Oracle. A flattened record has one only if the
// deletes of its stream will too: in added headers, or in a rewrite mode.
//
// If a message is malformed but its key could be read, the error has a method
// Key() string that returns it.
func New[V any](c Config[V]) (cdc.Decoder[V], error) {
	r, err := newRules(c)
	if err != nil {
		return nil, fmt.Errorf("debezium: %w", err)
	}
	rows := &decoder{sync.Pool{New: func() any { return newReader(r) }}}
	return decode.As(decode.Wary(rows, c.SQLTypes), c.Columns), nil
}

// rules is a checked Config without its type parameter.
type rules struct {
	decode.Settings
	flat, mongoDB bool
	keying        *decode.Keys
	warner        warner
	prefix        string
	placeholder   *dbz.Placeholder
	types         map[string]*connect.Schema

	keySchemas, valueSchemas connect.Cache
	tables                   tables
}

func newRules[V any](c Config[V]) (r *rules, err error) {
	r = &rules{flat: c.Flat, mongoDB: c.MongoDB, warner: warner{warn: c.Warn}, prefix: cmp.Or(c.Prefix, dbz.DefaultPrefix), types: map[string]*connect.Schema{}}
	if c.Flat && c.MongoDB {
		return nil, errors.New("MongoDB is for envelopes; read flattened documents with Flat alone")
	}
	for column, t := range c.Types {
		if r.types[column], err = connect.ParseType(string(t)); err != nil {
			return nil, fmt.Errorf("column %q: %w", column, err)
		}
	}
	if r.placeholder, err = dbz.NewPlaceholder(c.Placeholder); err != nil {
		return nil, err
	}
	r.Settings, err = decode.Settings{Key: c.Key, Ignore: c.Ignore, MaxSize: c.MaxSize, MaxDepth: c.MaxDepth, Registry: c.Registry}.Checked()
	r.keying = r.Keys()
	return r, err
}
