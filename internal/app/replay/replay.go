// Package replay takes dump files to a table. It holds what files need and a
// live consumer does not: records in any order, without offsets, of several
// tables, and with tombstones that look like JSON's null.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/internal/app/cli"
	"github.com/cdcapply/cdcapply/internal/app/dump"
	"github.com/cdcapply/cdcapply/store/memory"
)

// Options holds the settings of a run. Each is a flag of examples/replay.
type Options struct {
	cli.Decoding
	// Events selects the format "events", which Decoding does not have.
	Events bool
	// Table picks one source table or topic.
	Table string
	// DB is a file or URL, and Into a typed table in it. Both may be empty.
	DB, Into string
	// Null says what a line's ambiguous null is, and NullLiteral what stands
	// for a tombstone instead.
	Null        Null
	NullLiteral string

	Compacted, Resync, Sweep bool

	// Progress may be nil, but the Logger may not.
	Progress *cli.Progress
	// Observe, if set, is told what became of each change.
	Observe func(at Place, op cdc.Op, key string, outcome cdc.Outcome)
}

// A Place is a line of an input.
type Place struct {
	File string
	Line int
}

func (p Place) String() string { return fmt.Sprintf("%s: line %d", p.File, p.Line) }

func (p Place) fail(err error) error { return fmt.Errorf("%v: %w", p, err) }

// A Summary says what a run did, also one that failed.
type Summary struct {
	Counts cdc.Counts
	// Others is the number of records of other tables, Swept that of the rows
	// that the sweep deleted, and Rows that of the live rows.
	Others, Swept, Rows int
	// Target names the table in the database, if there is one.
	Target string
}

// An item is a record on its way to the table.
type item struct {
	dump.Record
	at Place
	// number counts the records of the run from 0.
	number  int64
	changes []cdc.Change[cdc.Row]
}

// A run is one replay. Records go through take (route.go), which picks those of
// the table; feed (tombstones.go), which holds some back; and flush (apply.go).
type run struct {
	Options
	Summary
	target
	router
	keeper
	writer
	// advice goes with the error for rows that are incomplete at the end.
	advice error
	// hopeful ends consume with errDisordered at a record that is out of order.
	hopeful bool
}

var errDisordered = errors.New("the input is out of order")

// Run applies the inputs, and writes the live rows to out in key order. If it
// fails before that, the lines before the bad one have been applied.
func Run(ctx context.Context, inputs []Input, out io.Writer, o Options) (Summary, error) {
	if o.Progress == nil {
		o.Progress = cli.NewProgress(nil)
	}
	r := &run{Options: o, Summary: Summary{Counts: cdc.Counts{}}}
	err := r.run(ctx, inputs, out)
	maps.DeleteFunc(r.Counts, func(_ cdc.Outcome, n int) bool { return n == 0 })
	return r.Summary, err
}

func (r *run) run(ctx context.Context, inputs []Input, out io.Writer) (err error) {
	defer r.Progress.Clear()
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.open(ctx); err != nil {
		return err
	}
	// Memory can be filled again, so it spares files that are in order the survey.
	onlyFiles := !slices.ContainsFunc(inputs, func(in Input) bool { return !in.Rereadable })
	if r.hopeful = r.db == nil && onlyFiles && !r.Compacted && r.Observe == nil; !r.hopeful {
		r.survey(ctx, inputs)
	}
	if err = r.consume(ctx, inputs); errors.Is(err, errDisordered) {
		*r = run{Options: r.Options, Summary: Summary{Counts: cdc.Counts{}}, target: r.target}
		r.store, r.order = memory.New[string, cdc.Row](), r.Order
		r.findMoved(ctx, inputs)
		err = r.consume(ctx, inputs)
	}
	if len(r.tables) > 1 {
		return r.severalTables(err)
	}
	if err == nil {
		err = r.endOfInput(ctx)
	}
	// A refusal among the pending records is about an earlier line than err.
	earlier := r.enqueueMoved(ctx)
	if earlier == nil {
		earlier = r.flush(ctx)
	}
	if err := cmp.Or(earlier, err); err != nil {
		return err
	}
	if err := r.settleTombstones(ctx); err != nil {
		return err
	}
	if r.disordered && len(r.departures) > 0 && !onlyFiles {
		r.advice = errUnsorted
	}
	if r.Resync && !r.claimed {
		return errors.New("the input holds no change, so no epoch was started")
	}
	if r.Sweep {
		if r.Swept, err = maintain.New(r.store).Sweep(ctx, maintain.SweepOptions[string]{Force: true}); err != nil {
			return err
		}
	}
	return r.print(ctx, out)
}

// consume takes every record. Reading has a goroutine of its own, so that a
// pipe that is silent delays neither a commit nor Ctrl-C.
func (r *run) consume(ctx context.Context, inputs []Input) error {
	r.topics, r.held, r.places = map[string]*topic{}, map[slot]*suspect{}, map[string]cause{}
	r.departures = map[string]Place{}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	chunks := read(ctx, inputs, r.dumpOptions())
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	var last Place
	for idle := false; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
			if last.Line > 0 {
				r.Progress.Show("%v: %v", last, r.Counts)
			}
			if idle && len(chunks) == 0 {
				if err := r.flush(ctx); err != nil {
					return err
				}
			}
			idle = true
		case c, more := <-chunks:
			if !more {
				return ctx.Err()
			}
			for i := range c.items {
				if err := r.take(ctx, &c.items[i]); r.hopeful && r.disordered {
					return errDisordered
				} else if err != nil {
					return err
				}
				last = c.items[i].at
			}
			if idle = false; c.err != nil {
				return c.err
			}
		}
	}
}

func (r *run) dumpOptions() dump.Options {
	return dump.Options{MaxSize: r.MaxSize, NullLiteral: r.NullLiteral, Key: r.Key}
}
