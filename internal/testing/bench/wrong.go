package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store/memory"
)

// A subject is a contender whose table may be wrong.
type subject struct {
	name    string
	guarded bool
	deliver func(log []change) error // returns once the table has it
	table   func(context.Context) (table, error)
}

// wrongRows counts each contender's wrong rows, on a stream in which a tenth of
// the events leave out an unchanged column, and whose producer crashes and sends
// its last events again. Only the library promises to handle that.
func (b *bench) wrongRows(ctx context.Context) error {
	w := generate(shape{keys: b.scaled(20_000), events: b.scaled(20_000), rounds: 1, batch: usualBatch, patches: true})
	want := fold(w.fill, w.changes)
	again := w.changes[len(w.changes)/2:]
	deliveries := [][]change{w.fill, w.changes, again[:len(again)/2], again[len(again)/2:]}

	subjects, stop, err := b.subjects(ctx, w.batch)
	if err != nil {
		return err
	}
	for _, s := range subjects {
		var wrong []int
		for _, log := range deliveries {
			if err := s.deliver(log); err != nil {
				return err
			}
			got, err := s.table(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			wrong = append(wrong, got.wrong(want))
		}
		before, during, after := wrong[1], wrong[2], wrong[3] // the re-send
		worst, goal := max(before, during, after), 0.0
		if s.guarded {
			goal = 1
		}
		b.add("right-rows/"+s.name, goal, samples{1 - float64(worst)/float64(len(want))}, "%d, %d, %d of %d", before, during, after, len(want))
		if s.guarded && worst > 0 {
			return fmt.Errorf("%s has wrong rows", s.name)
		}
	}
	return stop()
}

func (b *bench) subjects(ctx context.Context, batch int) (subjects []subject, stop func() error, err error) {
	add := func(name string, guarded bool, s sink) {
		deliver := func(log []change) error {
			_, err := (&contender{name: name, sink: s}).feed(ctx, "fill", log, batch)
			return err
		}
		subjects = append(subjects, subject{name, guarded, deliver, s.table})
	}
	add("memory", true, newGuarded(decoded, memory.New[string, cdc.Row]()))
	add("bare-map", false, bareMap[int64, row]{typed, table{}})
	for _, by := range []writer{sqliteInRow, sqlitePrepared, postgresInRow, postgresClean, postgresSetBased, postgresPipelined} {
		s, err := b.newSink(ctx, by, 0)
		if err != nil {
			return nil, nil, err
		}
		add(by.name, by.baseline == nil, s)
	}

	// Each gets a topic of its own, so that it is read at the same points.
	var consumers []*consumer
	for _, by := range []struct {
		name    string
		guarded bool
		start   startFunc
	}{{"kafka/sink-run", true, (*bench).startSink}, {"kafka/jdbc-sink", false, (*bench).startJDBC}} {
		t, err := b.newTopic(ctx, 1)
		if err != nil {
			return nil, nil, err
		}
		c, err := by.start(b, ctx, t)
		if err != nil {
			return nil, nil, err
		}
		deliver := func(log []change) (err error) {
			if err = t.write(ctx, log); err == nil {
				_, err = c.await(ctx, t.events)
			}
			return err
		}
		consumers, subjects = append(consumers, c), append(subjects, subject{by.name, by.guarded, deliver, c.table})
	}
	return subjects, func() (err error) {
		for _, c := range consumers {
			err = errors.Join(err, c.stop(ctx))
		}
		return err
	}, nil
}
