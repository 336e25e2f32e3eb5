package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/app/cli"
)

type resync struct {
	*job
	source sourceFlags

	opts                 maintain.ResyncOptions
	at                   string
	offsets              cli.List
	sweep, force, dryRun bool
}

func resyncCommand(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	r := resync{job: newJob("resync", "[-table NAME] -brokers HOST:PORT [-at WHERE] [-order ORDER], and later -sweep", stderr)}
	r.registerLog()
	r.source.register(r.job)
	r.StringVar(&r.at, "at", "end", "`where` the new epoch begins: at the topic's end (stop the connector first), its start, or a time such as 2024-02-29T10:00:00Z")
	r.Var(&r.offsets, "offsets", "begin at these offsets instead, given as `PARTITION=OFFSET,...`")
	r.DurationVar(&r.opts.StillFor, "still-for", 2*time.Second, "how long the topic's end must stand still, to show that the connector has stopped")
	r.BoolVar(&r.opts.NewTopic, "new-topic", false, "the topic was recreated, truncated or replaced, so the old offsets mean nothing")
	r.BoolVar(&r.opts.NoSnapshot, "no-snapshot", false, "no change was lost and no snapshot follows, as after a clean failover")
	r.TextVar(&r.opts.Order, "order", stream.Auto, "the `order` of the new epoch: auto, source or log")
	r.BoolVar(&r.sweep, "sweep", false, "end the resync: delete the rows that the new snapshot did not hold")
	r.BoolVar(&r.force, "force", false, "with -sweep, take your word that the snapshot has been applied whole")
	r.BoolVar(&r.dryRun, "dry-run", false, "show what would be done, and change nothing")
	if err := parseOnlyFlags(r.FlagSet, args); err != nil {
		return err
	}
	if err := r.checkFlags(); err != nil {
		return err
	}
	if r.sweep {
		return r.source.with(r.job, func() error { return r.each(ctx, func(t table) error { return r.end(ctx, t, stdout) }) })
	}
	return r.open(ctx, func() error { return r.begin(ctx, stdout) })
}

// checkFlags refuses a flag of the other step: a forgotten -sweep would start
// yet another epoch.
func (r *resync) checkFlags() (err error) {
	r.Visit(func(f *flag.Flag) {
		switch {
		case r.sweep && slices.Contains([]string{"at", "offsets", "still-for", "new-topic", "no-snapshot", "order"}, f.Name):
			err = usageError(fmt.Sprintf("-%s is for starting an epoch, and does not go with -sweep", f.Name))
		case !r.sweep && slices.Contains([]string{"force", "source", "source-table", "key"}, f.Name):
			err = usageError(fmt.Sprintf("-%s needs -sweep", f.Name))
		case f.Name == "at" && len(r.offsets) > 0:
			err = usageError("use -at or -offsets, not both")
		}
	})
	if err == nil && !r.sweep && len(r.offsets) == 0 && r.brokers.brokers == "" {
		return usageError("give -brokers, or the -offsets at which the new snapshot starts")
	}
	return err
}

// begin starts the epochs of all tables, or of none if one is refused: the
// connector's snapshot covers them all.
func (r *resync) begin(ctx context.Context, stdout io.Writer) error {
	var tables []table
	if err := r.visit(ctx, r.names, func(t table) error { tables = append(tables, t); return nil }); err != nil {
		return err
	}
	plans, refusals := make([]maintain.ResyncOptions, len(tables)), make([]error, len(tables))
	var planning sync.WaitGroup // each waits for its topics to stand still
	r.db.SetMaxOpenConns(8)
	for i, t := range tables {
		planning.Go(func() {
			if plans[i], refusals[i] = r.plan(ctx, t); refusals[i] != nil && r.many {
				refusals[i] = fmt.Errorf("%s: %w", t.Name, refusals[i])
			}
		})
	}
	planning.Wait()
	if err := errors.Join(refusals...); err != nil {
		return err
	}
	for i, t := range tables {
		before, err := t.jobs.Status(ctx)
		did, epoch := "would begin", before.Epoch+1
		if err == nil && !r.dryRun {
			did = "begins"
			epoch, err = t.jobs.Resync(ctx, plans[i])
		}
		if err != nil {
			return err
		}
		for _, o := range plans[i].Offsets {
			r.println(stdout, t, "epoch %d %s at offset %d of partition %d of %s", epoch, did, o.Next, o.Partition, o.Topic)
		}
	}
	if !r.dryRun && !r.opts.NoSnapshot {
		fmt.Fprintln(stdout, "Have the connector send a new snapshot unless one follows these offsets, restart the sinks, and then run `sink resync -sweep`.")
	}
	return nil
}

func (r *resync) plan(ctx context.Context, t table) (opts maintain.ResyncOptions, err error) {
	opts = r.opts
	opts.Ends = r.ask(t, lister((*kadm.Client).ListEndOffsets).read)
	if opts.Offsets, err = r.starts(ctx, t); err != nil {
		return opts, err
	}
	return t.jobs.PlanResync(ctx, opts)
}

// starts returns none for the topics' ends.
func (r *resync) starts(ctx context.Context, t table) ([]maintain.Offset, error) {
	switch {
	case len(r.offsets) > 0:
		return r.givenStarts(t)
	case r.at == "start":
		return r.ask(t, lister((*kadm.Client).ListStartOffsets).read)(ctx)
	case r.at == "end":
		return nil, nil
	}
	at, err := time.Parse(time.RFC3339, r.at)
	if err != nil || at.After(time.Now()) || at.Unix() <= 0 {
		return nil, usageError("-at must be end, start, or a time in the past such as 2024-02-29T10:00:00Z")
	}
	return r.ask(t, lister(func(admin *kadm.Client, ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return admin.ListOffsetsAfterMilli(ctx, at.UnixMilli(), topics...)
	}).read)(ctx)
}

func (r *resync) givenStarts(t table) (starts []maintain.Offset, err error) {
	topics, err := r.topicsOf(t)
	if err != nil {
		return nil, err
	}
	if len(topics) > 1 {
		return nil, usageError("-offsets is for one topic; use -at, or give -topic and -new-topic to drop the others")
	}
	for _, text := range r.offsets {
		left, right, _ := strings.Cut(text, "=")
		partition, errLeft := strconv.ParseUint(left, 10, 31)
		offset, errRight := strconv.ParseUint(right, 10, 63)
		if errLeft != nil || errRight != nil {
			return nil, usageError("-offsets takes PARTITION=OFFSET for each partition, such as 0=120,1=97")
		}
		starts = append(starts, maintain.Offset{Topic: topics[0], Partition: int32(partition), Next: int64(offset)})
	}
	return starts, nil
}

func (r *resync) end(ctx context.Context, t table, stdout io.Writer) error {
	if r.many { // so that the command can be repeated for the tables that it refused
		if status, err := t.jobs.Status(ctx); err != nil || !status.Unswept {
			return err
		}
	}
	source, err := r.source.of(ctx, t)
	if err != nil {
		return err
	}
	rows, err := t.jobs.Sweep(ctx, maintain.SweepOptions[string]{Source: source, Ends: r.ends(t), Force: r.force, DryRun: r.dryRun})
	switch {
	case err == nil && !r.dryRun:
		r.println(stdout, t, "swept %s", count(rows, "row"))
	case r.dryRun && (err == nil || rows > 0):
		r.println(stdout, t, "would sweep %s", count(rows, "row"))
	}
	return err
}
