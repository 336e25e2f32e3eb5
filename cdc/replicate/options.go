package replicate

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/cdc/formats"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// Options say how a table is filled. The zero Options fill a table that exists,
// in the way that is saved with it.
type Options struct {
	_ struct{}

	// Mapping is added to the one that is saved with the table.
	Mapping
	// Remap replaces the saved Mapping instead. The rows that are stored stay as
	// they are: repair the table afterwards, or resync it if the key is another.
	Remap bool
	// MaskKey is the secret of [MaskHash], of at least 16 bytes. It is never stored.
	MaskKey []byte

	// These say how messages are read, as in [formats.Config]. The zero Format is
	// found out from each topic's first message. Avro needs a Registry, which
	// package avro makes.
	Format            formats.Format
	Registry          *debezium.Registry
	MaxSize, MaxDepth int

	// These say how changes are ordered, as in [stream.Config].
	Order     stream.Order
	ClockSkew time.Duration
	// Transform changes rows or leaves them out, after the Mapping; see
	// [stream.Config]. A function cannot be saved, so every run must give it.
	Transform func(row cdc.Row) (_ cdc.Row, keep bool, _ error)
	// DeadLetters says where messages go that cannot be decoded. Without a place,
	// the first one stops the table.
	DeadLetters DeadLetterPlace

	// These say how rows are stored, as in [sqlstore.Config]. But the zero Layout
	// of a new table is Clean.
	Layout                                sqlstore.Layout
	History                               sqlstore.History
	MaxParked                             int
	AddColumns, KeepDeleted, AllowCascade bool
	ReplicaRole                           bool
	OwnSchema                             string
	// Create makes a missing table from its first row's schema, and has any table
	// follow the source's schema; see Create and Follow in [sqlstore.Config]. Only a
	// [Replicator] has a first row: [Open] needs the table to exist.
	Create bool
	// Adopt accepts a table that has rows already, and takes them as older than
	// every change.
	Adopt bool

	// Logger is given no row values. Nil means [slog.Default].
	Logger *slog.Logger

	// names is set if the Mapping is shared among tables.
	names *names
}

// A DeadLetterPlace says where messages that cannot be decoded are kept. Set
// Table or Topic. A dead letter is the whole message, and so shows the columns
// that are ignored or masked.
type DeadLetterPlace struct {
	_ [0]func() // not comparable, so that it can gain a field of any type

	// Table keeps them in the database, beside the table.
	Table bool
	// Topic keeps them in a compacted Kafka topic.
	Topic string
	// Client reaches Topic, and stays the caller's. [Open] and [Find] need one, and
	// a [Replicator] brings its own. Its [kgo.ProducerBatchMaxBytes] limits the size
	// of a dead letter.
	Client *kgo.Client
}

// Check refuses Options that no table could be opened with. It needs no
// database, so a program can call it on its flags.
func (o *Options) Check() error {
	_, err := formats.New(o.decoding())
	return errors.Join(err, o.check())
}

func (o *Options) decoding() formats.Config {
	return formats.Config{
		Format: o.Format, Registry: o.Registry, MaxSize: o.MaxSize, MaxDepth: o.MaxDepth,
		Key: o.Key, Ignore: o.Ignore, Types: o.Types, Placeholder: o.Placeholder, Prefix: o.Prefix, SourceTable: o.SourceTable,
		Warn: func(warning string) { cmp.Or(o.Logger, slog.Default()).Warn(warning) },
	}
}

func (o *Options) storing(name string) sqlstore.Config[string, cdc.Row] {
	c := sqlstore.Config[string, cdc.Row]{
		Layout: o.Layout, History: o.History, MaxParked: o.MaxParked,
		AddColumns: o.AddColumns, KeepDeleted: o.KeepDeleted, AllowCascade: o.AllowCascade,
		AwaitCascades: true, ReplicaRole: o.ReplicaRole, OwnSchema: o.OwnSchema,
	}
	c.Schema, c.Table = splitName(name)
	return c
}
