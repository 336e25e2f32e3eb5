package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// roundTrips counts on the wire what a batch of inserts, updates and deletes
// takes. It goes through a stream, so its position is saved too. The layout
// that needs more decides.
func (b *bench) roundTrips(ctx context.Context) error {
	w := generate(shape{keys: 2000, events: 100, rounds: 9})
	for _, via := range []struct {
		name    string
		limit   float64
		connect func(driver.Connector) driver.Connector
	}{
		{"database-sql", 5, func(c driver.Connector) driver.Connector { return plainConnector{c} }},
		{"pgx", 2, func(c driver.Connector) driver.Connector { return c }},
	} {
		inRow, inRowErr := b.countTrips(ctx, sqlstore.InRow, via.connect, w)
		clean, cleanErr := b.countTrips(ctx, sqlstore.Clean, via.connect, w)
		if err := errors.Join(inRowErr, cleanErr); err != nil {
			return err
		}
		b.add("round-trips/"+via.name, 1, samples{via.limit / max(inRow, clean)}, "%.0f in-row, %.0f clean", inRow, clean)
	}
	return nil
}

// countTrips returns the median, since the first batch also prepares statements.
func (b *bench) countTrips(ctx context.Context, layout sqlstore.Layout, connect func(driver.Connector) driver.Connector, w *workload) (float64, error) {
	d, err := b.newDatabase(ctx, dburl.Postgres, 1)
	if err != nil {
		return 0, err
	}
	var wire proxy
	url, err := wire.before(d.URL, &b.clients)
	if err != nil {
		return 0, err
	}
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return 0, err
	}
	d.DB.DB, d.keepsMarkers = sql.OpenDB(connect(stdlib.GetConnector(*config))), layout == sqlstore.InRow
	defer d.Close()
	feed, err := d.openStream(ctx, layout)
	if err != nil {
		return 0, err
	}
	var trips samples
	var offset int64
	for batch := range slices.Chunk(slices.Concat(w.fill, w.changes), w.events) {
		var messages []cdc.Message
		for i := range batch {
			for _, r := range batch[i].records() {
				messages, offset = append(messages, cdc.Message{Key: r.Key, Value: r.Value, Offset: offset}), offset+1
			}
		}
		wire.trips.Store(0)
		if _, err := feed.Apply(ctx, messages...); err != nil {
			return 0, err
		}
		trips = append(trips, float64(wire.trips.Load()))
	}
	return trips[len(trips)-w.rounds:].median(), check(ctx, "the stream", d.table, fold(w.fill, w.changes))
}

func (d database) openStream(ctx context.Context, layout sqlstore.Layout) (*stream.Stream, error) {
	s, storeErr := d.openStore(ctx, layout)
	decoder, decoderErr := debezium.New(debezium.Config[cdc.Row]{})
	if err := errors.Join(storeErr, decoderErr); err != nil {
		return nil, err
	}
	return stream.New(stream.Config[cdc.Row]{Store: s, Decoder: decoder})
}

// A plainConnector hides pgx behind the interfaces of database/sql, as any
// other driver would be, or one that is wrapped for tracing.
type plainConnector struct{ driver.Connector }

type plainConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
}

func (c plainConnector) Driver() driver.Driver { return struct{ driver.Driver }{c.Connector.Driver()} }

func (c plainConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return struct{ plainConn }{conn.(plainConn)}, nil
}
