package main

import (
	"context"
	"errors"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store"
)

// snapshot loads rows in the order of their keys, in each round into new tables.
func (b *bench) snapshot(ctx context.Context) error {
	rows := generate(b.sized(usual)).fill
	for i := range rows {
		rows[i].op, rows[i].lsn = read, rows[0].lsn
	}
	work := &workload{shape: shape{events: len(rows), rounds: 1, batch: usualBatch}, changes: rows}
	times := map[string]samples{}
	writers := []writer{postgresInRow, postgresClean, postgresCopy}
	writers[0].snapshot, writers[1].snapshot = true, true
	for range 5 {
		contenders, err := b.raceWriters(ctx, work, writers...)
		if err = errors.Join(err, b.clients.end()); err != nil {
			return err
		}
		for _, c := range contenders {
			times[c.name] = append(times[c.name], c.times...)
		}
		slices.Reverse(writers) // no one is always first
	}
	b.speed("snapshot/in-row/copy", 0.4, times[postgresInRow.name], times[postgresCopy.name])
	b.speed("snapshot/clean/copy", 0.4, times[postgresClean.name], times[postgresCopy.name])
	return nil
}

// snapshotRows is a decoder whose work is done: a message's offset is its row's index.
type snapshotRows []cdc.Event[string, cdc.Row]

func (r *snapshotRows) Decode(_ context.Context, to []cdc.Change[cdc.Row], m cdc.Message) ([]cdc.Change[cdc.Row], error) {
	return append(to, cdc.Change[cdc.Row]{Event: (*r)[m.Offset], Snapshot: true}), nil
}

func openSnapshot(s store.Store[string, cdc.Row]) (prepareFunc, error) {
	var rows snapshotRows
	feed, err := stream.New(stream.Config[cdc.Row]{Store: s, Decoder: &rows})
	return func(batch []change) func(context.Context) error {
		messages := make([]cdc.Message, len(batch))
		for i := range messages {
			messages[i].Offset = int64(len(rows) + i)
		}
		rows = append(rows, decoded.events(batch)...)
		return func(ctx context.Context) error {
			_, err := feed.Apply(ctx, messages...)
			return err
		}
	}, err
}
