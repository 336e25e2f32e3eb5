package replicate

import (
	"cmp"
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
	// MaskKey is the secret of [Hash], of at least 16 bytes. It is never stored.
	MaskKey []byte

	// These are as in [formats.Config].
	Format            formats.Format
	Registry          *debezium.Registry
	MaxSize, MaxDepth int

	// These are as in [stream.Config].
	Order     stream.Order
	ClockSkew time.Duration
	Transform func(row cdc.Row) (_ cdc.Row, keep bool, _ error) // after the Mapping
	// Letters says where messages go that cannot be decoded. Without a place, the
	// first one stops the table.
	Letters Letters

	// These are as in [sqlstore.Config], but a new table's Layout is Clean.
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
	// Adopt takes rows that the table already has as older than every event.
	Adopt bool

	// Logger is given no row values. Nil means [slog.Default].
	Logger *slog.Logger

	// names is set if the Mapping is shared among tables.
	names *names
}

// Letters is a place for dead letters. A letter holds its whole message, with
// the columns that are ignored or masked.
type Letters struct {
	_ struct{}

	// Table keeps them in the database, beside the table.
	Table bool
	// Topic keeps them in a compacted topic, which Client reaches. A
	// [Replicator] brings its own client.
	Topic  string
	Client *kgo.Client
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
