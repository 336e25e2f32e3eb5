package cdctest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/cdctest"
	"github.com/cdcapply/cdcapply/cdc/compacted"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/testing/slow"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/version"
)

// stepping lets the kit interrupt the library between its transactions.
type stepping[K comparable] struct {
	store.Store[K, cdctest.Row]
	env *cdctest.Env
}

func (s stepping[K]) Update(ctx context.Context, q store.Query[K], decide func(*store.Batch[K, cdctest.Row]) error) error {
	s.env.Step()
	return s.Store.Update(ctx, q, decide)
}

func (s stepping[K]) Marks(ctx context.Context) (map[string]string, error) {
	s.env.Step()
	return s.Store.Marks(ctx)
}

func (s stepping[K]) rows(ctx context.Context) ([]cdctest.Row, error) {
	var rows []cdctest.Row
	for r, err := range cdc.Rows(ctx, s.Store) {
		switch {
		case errors.Is(err, cdc.ErrIncomplete): // missed if it is still so at the end
		case err != nil:
			return nil, err
		default:
			rows = append(rows, r.Value)
		}
	}
	return rows, nil
}

// load reads the log from its start afterwards, which is the hardest case.
func (s stepping[K]) load(ctx context.Context, rows []cdctest.Row, key func(int64) K, opts maintain.LoadOptions) (from int64, err error) {
	_, err = maintain.New(s.Store).Load(ctx, func(yield func(store.Record[K, cdctest.Row], error) bool) {
		for _, row := range rows {
			if !yield(store.Record[K, cdctest.Row]{Key: key(row.ID), Value: row}, nil) {
				return
			}
		}
	}, opts)
	return 0, err
}

func libraryOnEvents(ctx context.Context) maker {
	return func(env *cdctest.Env) cdctest.Consumer {
		table := stepping[int64]{memory.New[int64, cdctest.Row](), env}
		applier := cdc.NewApplier[int64, cdctest.Row](table)
		return cdctest.Consumer{
			Table: func() ([]cdctest.Row, error) { return table.rows(ctx) },
			Load: func(s cdctest.Snapshot) (int64, error) {
				return table.load(ctx, s.Rows, func(id int64) int64 { return id }, maintain.LoadOptions{Version: version.Int(s.Version)})
			},
			Feed: func(r cdctest.Record) error {
				e := cdc.Event[int64, cdctest.Row]{Op: cdc.Upsert, Key: r.Event.Row.ID, Version: version.Int(r.Event.Version), Data: r.Event.Row}
				switch r.Event.Op {
				case cdctest.Delete:
					e.Op = cdc.Delete
				case cdctest.Truncate:
					e.Op = cdc.Truncate
				case cdctest.Patch:
					e.Op, e.Unavailable = cdc.Patch, []string{"bio"}
				default:
				}
				_, err := applier.Apply(ctx, e)
				return err
			},
		}
	}
}

func libraryOnRecords(ctx context.Context, cfg cdctest.Config, order stream.Order) maker {
	return func(env *cdctest.Env) cdctest.Consumer {
		table := stepping[string]{memory.New[string, cdctest.Row](), env}
		return cdctest.Consumer{
			Table: func() ([]cdctest.Row, error) { return table.rows(ctx) },
			Load: func(s cdctest.Snapshot) (int64, error) {
				key := func(id int64) string { return fmt.Sprintf(`{"id":%d}`, id) }
				return table.load(ctx, s.Rows, key, maintain.LoadOptions{Offsets: []maintain.Offset{{Topic: "t", Next: s.Offset}}})
			},
			Start: func() (func(cdctest.Record) error, error) {
				decoder, err := debezium.New(debezium.Config[cdctest.Row]{})
				if cfg.Format == cdctest.Compacted {
					decoder, err = compacted.New(compacted.Config[cdctest.Row]{})
				}
				if err != nil {
					return nil, err
				}
				s, err := stream.New(stream.Config[cdctest.Row]{Store: table, Decoder: decoder, Order: order})
				return func(r cdctest.Record) error {
					m := cdc.Message{Topic: "t", Partition: r.Partition, Offset: r.Offset, Key: r.Key, Value: r.Value, Compacted: cfg.Faults&cdctest.Compaction != 0}
					for name, value := range r.Headers {
						m.Headers = append(m.Headers, cdc.Header{Key: name, Value: value})
					}
					_, err := s.Apply(ctx, m)
					return err
				}, err
			},
		}
	}
}

func library(ctx context.Context, cfg cdctest.Config, order stream.Order) maker {
	if cfg.Format == cdctest.Events {
		return libraryOnEvents(ctx)
	}
	return libraryOnRecords(ctx, cfg, order)
}

func TestLibraryKeepsTheLaws(t *testing.T) {
	whole, partial := everyFault&^cdctest.UnchangedColumns, everyFault&^cdctest.Compaction
	const (
		inOrder  = ^cdctest.Reordering              // a stream's partitions must be read in order
		bySource = inOrder &^ cdctest.SnapshotStart // a snapshot that has only an offset means log order
	)
	for _, tc := range []struct {
		name  string
		cfg   cdctest.Config
		order stream.Order
	}{
		{"events", under(cdctest.Events, whole&^cdctest.BadRecords), stream.Auto},
		{"events with patches", under(cdctest.Events, partial&^cdctest.BadRecords), stream.Auto},
		{"plain topic", under(cdctest.Compacted, whole), stream.Auto},
		{"source order", under(cdctest.Debezium, partial&bySource), stream.Source},
		{"source order with schema", under(cdctest.DebeziumWithSchema, partial&bySource), stream.Auto},
		{"log order", under(cdctest.Debezium, partial&inOrder&^cdctest.Resend), stream.Log},
		{"log order with re-sends", cdctest.Config{Format: cdctest.Debezium, Faults: partial & inOrder, Eventual: true}, stream.Log},
		{"compacted Debezium topic", under(cdctest.Debezium, whole&inOrder), stream.Auto},
	} {
		t.Run(tc.name, func(t *testing.T) {
			for seed := range *seeds {
				cfg := cured(tc.cfg)
				cfg.Seed, cfg.Runs = seed, slow.Size(60, 200)
				if err := cdctest.Check(cfg, library(t.Context(), cfg, tc.order)); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}
