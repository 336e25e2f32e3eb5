// Package formats decodes the messages of any producer that the library knows,
// by the format's name or by what the messages show. docs/formats.md says what
// orders each format, and what it cannot tell.
package formats

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/compacted"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/cdc/formats/internal/canal"
	"github.com/cdcapply/cdcapply/cdc/formats/internal/cockroach"
	"github.com/cdcapply/cdcapply/cdc/formats/internal/dms"
	"github.com/cdcapply/cdcapply/cdc/formats/internal/goldengate"
	"github.com/cdcapply/cdcapply/cdc/formats/internal/maxwell"
	"github.com/cdcapply/cdcapply/cdc/formats/internal/producer"
	"github.com/cdcapply/cdcapply/cdc/formats/internal/wal2json"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
)

// A Format is a way of writing changes as messages. The names are stored.
type Format string

// The formats. Auto also stands for one that is not known yet.
const (
	Auto     Format = ""
	Debezium Format = "debezium"
	Flat     Format = "debezium-flat"
	MongoDB  Format = "debezium-mongodb"
	Plain    Format = "plain"

	Canal      Format = "canal"
	Maxwell    Format = "maxwell"
	Wal2JSON   Format = "wal2json"
	Cockroach  Format = "cockroach"
	GoldenGate Format = "goldengate"
	DMS        Format = "dms"
)

// An entry is all that the package knows of a format.
type entry struct {
	name Format
	// A format has one of these.
	open     func(Config) (cdc.Decoder[cdc.Row], error)
	producer *producer.Format
}

var table = []entry{
	{name: Debezium, open: openDebezium},
	{name: Flat, open: openDebezium},
	{name: MongoDB, open: openDebezium},
	{name: Plain, open: openPlain},
	{name: Canal, producer: &canal.Format},
	{name: Maxwell, producer: &maxwell.Format},
	{name: Wal2JSON, producer: &wal2json.Format},
	{name: Cockroach, producer: &cockroach.Format},
	{name: GoldenGate, producer: &goldengate.Format},
	{name: DMS, producer: &dms.Format},
}

func (e entry) decoder(c Config, only producer.Only) (cdc.Decoder[cdc.Row], error) {
	if e.producer == nil {
		return e.open(c)
	}
	if err := c.refuseDebeziums(); err != nil {
		return nil, err
	}
	return producer.New(*e.producer, c.settings(), only)
}

// All returns every format but Auto.
func All() (all []Format) {
	for _, e := range table {
		all = append(all, e.name)
	}
	return all
}

// String returns the name of f, which is "auto" for [Auto].
func (f Format) String() string { return cmp.Or(string(f), "auto") }

// MarshalText returns the name of f.
func (f Format) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText sets f to the format that text names.
func (f *Format) UnmarshalText(text []byte) error {
	known := append([]Format{Auto}, All()...)
	i := slices.IndexFunc(known, func(k Format) bool { return k.String() == string(text) })
	if i < 0 {
		return fmt.Errorf("unknown format %q; want one of %s", text, strings.Trim(fmt.Sprint(known), "[]"))
	}
	*f = known[i]
	return nil
}

// Config configures a decoder of any format. The zero Config detects the format
// of each topic.
type Config struct {
	_ struct{}

	// Format is that of every topic. Auto leaves it to each topic's first
	// message that shows one.
	Format Format
	// Key names the table's key columns, if they are not those of the records' keys.
	Key []string
	// Ignore names columns to drop.
	Ignore []string
	// SourceTable picks the table to read where a producer other than Debezium
	// puts several in one topic. Its qualifiers may be left out, and * stands for
	// any text, so "orders_*" merges shards. The name of the topic picks all.
	// Without it, a topic's second table is an error.
	SourceTable string
	// MaxSize is the most bytes that a key or a value may have. 0 means 16 MiB.
	MaxSize int
	// MaxDepth is how deep objects and arrays may be nested. 0 means 128.
	MaxDepth int

	// These are for Debezium's formats; see [debezium.Config].
	Types               map[string]debezium.Type
	Placeholder, Prefix string
	Registry            *debezium.Registry
	// Warn is told, once each, of a Debezium connector's settings that lose data.
	// It may be nil.
	Warn func(warning string)
}

func (c Config) settings() decode.Settings {
	return decode.Settings{Key: c.Key, Ignore: c.Ignore, MaxSize: c.MaxSize, MaxDepth: c.MaxDepth, Registry: c.Registry}
}

func openDebezium(c Config) (cdc.Decoder[cdc.Row], error) {
	return debezium.New(debezium.Config[cdc.Row]{
		Flat: c.Format == Flat, MongoDB: c.Format == MongoDB, Registry: c.Registry, Warn: c.Warn,
		Key: c.Key, Ignore: c.Ignore, MaxSize: c.MaxSize, MaxDepth: c.MaxDepth,
		Types: c.Types, Placeholder: c.Placeholder, Prefix: c.Prefix,
	})
}

func openPlain(c Config) (cdc.Decoder[cdc.Row], error) {
	if err := c.refuseDebeziums(); err != nil {
		return nil, err
	}
	return compacted.New(compacted.Config[cdc.Row]{Key: c.Key, Ignore: c.Ignore, MaxSize: c.MaxSize, MaxDepth: c.MaxDepth})
}

// refuseDebeziums refuses the settings that another format would pass over.
func (c Config) refuseDebeziums() error {
	if len(c.Types) == 0 && c.Placeholder == "" {
		return nil
	}
	return &cdc.Error{Code: "wrong-format", Options: []string{"Format", "Types", "Placeholder"},
		Err: fmt.Errorf("column types and placeholders mean nothing in format %v; leave them out, or use %v or %v", c.Format, Debezium, Flat)}
}
