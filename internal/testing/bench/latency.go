package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

const (
	pace = time.Millisecond // 1,000 events a second
	// warmUp is how many rounds are not counted, and go at a higher pace. The
	// broker spends them compiling, with a core that the others then lack.
	warmUp, warmUpPace = 30, pace / 4
)

// latency compares the time from produce to commit with that of one bare
// commit: an unguarded statement, in a transaction of its own. They take turns
// at the same events and pace. The broker is sent the events in both turns, so
// the bare commit too shares the machine with it and with the producer.
//
// The consumer is that of `sink run`, but in this process, so that its hook can
// stop the clock.
func (b *bench) latency(ctx context.Context) error {
	w := generate(b.sized(shape{keys: usual.keys, events: 2000, rounds: warmUp + 9}))
	bare, err := b.enter(ctx, postgresPipelined, w)
	if err == nil {
		_, err = bare.feed(ctx, "fill", slices.Concat(w.fill, w.changes[:warmUp*w.events]), usualBatch)
	}
	if err != nil {
		return err
	}
	unread, err := b.newTopic(ctx, 1)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p, err := b.startProbe(ctx, cancel, w)
	if err != nil {
		return err
	}
	for round := range warmUp {
		if _, err := p.measure(ctx, w.round(round), warmUpPace); err != nil {
			return err
		}
	}
	var ours, theirs []samples
	for round := warmUp; round < w.rounds; round++ {
		produced, err := p.measure(ctx, w.round(round), pace)
		if err != nil {
			return err
		}
		committed, err := bareCommits(ctx, bare, unread, w.round(round))
		if err != nil {
			return err
		}
		ours, theirs = append(ours, produced), append(theirs, committed)
	}
	cancel(nil)
	<-p.stopped

	b.percentile("latency/p50", 0, 0.5, ours, theirs)
	b.percentile("latency/p99", 0.1, 0.99, ours, theirs)
	b.percentile("latency/write-p99", 0, 0.99, slices.Collect(slices.Chunk(p.written, w.events))[warmUp:], theirs)
	ctx, want := context.WithoutCancel(ctx), fold(w.fill, w.changes)
	return errors.Join(check(ctx, "the consumer", p.table, want), check(ctx, bare.name, bare.sink.table, want))
}

// percentile compares a quantile round by round, so that one pause of the
// machine spoils one round and not the figure.
func (r report) percentile(name string, goal, q float64, ourRounds, theirRounds []samples) {
	var ours, theirs samples
	for i := range ourRounds {
		ours, theirs = append(ours, ourRounds[i].quantile(q)), append(theirs, theirRounds[i].quantile(q))
	}
	ratios := theirs.over(ours)
	r.add(name, goal, ratios, "%s / %s: %.1f×", duration(ours.median()), duration(theirs.median()), 1/ratios.median())
}

// bareCommits sends each event to a topic and commits it, and returns how long each commit took.
func bareCommits(ctx context.Context, bare *contender, t *topic, log []change) (took samples, err error) {
	sendErr := t.send(ctx, log, pace, func(i int) {
		commit, failure := bare.feed(ctx, "bare commit", log[i:i+1], 1)
		took, err = append(took, float64(commit)), cmp.Or(err, failure)
	})
	return took, errors.Join(err, sendErr)
}

// send produces each event when it is due, or at once if that has passed, and then calls sent.
func (t *topic) send(ctx context.Context, log []change, every time.Duration, sent func(i int)) error {
	ready := make([][]*kgo.Record, len(log))
	for i := range log {
		ready[i] = log[i].records()
	}
	runtime.GC()
	confirmed := kgo.AbortingFirstErrPromise(t.producer)
	began := time.Now()
	for i, records := range ready {
		time.Sleep(time.Until(began.Add(time.Duration(i) * every)))
		records[0].Headers = []kgo.RecordHeader{{Key: sentHeader, Value: []byte(time.Since(origin).String())}}
		for _, r := range records {
			t.producer.Produce(ctx, r, confirmed.Promise())
		}
		sent(i)
	}
	return confirmed.Err()
}

// sentHeader holds the time since origin at which a record was given to the producer.
const sentHeader = "sent"

var origin = time.Now()

// A probe is a running consumer that reports how long each record took.
type probe struct {
	database
	topic     *topic
	latencies chan time.Duration
	stopped   chan struct{}
	written   samples // for each event, the time of the transaction that wrote it
}

// startProbe returns once the table is filled. The consumer runs until ctx
// ends, and calls fail if it cannot.
func (b *bench) startProbe(ctx context.Context, fail context.CancelCauseFunc, w *workload) (p *probe, err error) {
	p = &probe{latencies: make(chan time.Duration, w.events), stopped: make(chan struct{})}
	if p.database, err = b.newDatabase(ctx, postgresClean.kind, 1); err != nil {
		return nil, err
	}
	if p.topic, err = b.newTopic(ctx, 1); err != nil {
		return nil, err
	}
	feed, err := p.openStream(ctx, sqlstore.Clean)
	if err = errors.Join(err, p.topic.write(ctx, w.fill)); err != nil {
		return nil, err
	}
	c, err := kafka.New(kafka.Config{
		Brokers: []string{b.cluster.Brokers}, Group: p.Name, Topics: map[string]*stream.Stream{p.topic.names[0]: feed},
		Logger: slog.New(slog.DiscardHandler), Hooks: kafka.Hooks{Applied: p.applied},
	})
	if err == nil {
		err = c.CatchUp(ctx)
	}
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(p.stopped)
		fail(c.Run(ctx))
	}()
	return p, nil
}

func (p *probe) applied(messages []cdc.Message, results []stream.Result, took time.Duration) {
	now := time.Since(origin)
	for _, r := range results {
		for _, h := range messages[r.Index].Headers {
			if sent, err := time.ParseDuration(string(h.Value)); err == nil && h.Key == sentHeader {
				p.written = append(p.written, float64(took))
				p.latencies <- now - sent
			}
		}
	}
}

// measure produces a log at a pace, and returns how long each event took.
func (p *probe) measure(ctx context.Context, log []change, every time.Duration) (took samples, err error) {
	if err := p.topic.send(ctx, log, every, func(int) {}); err != nil {
		return nil, err
	}
	for len(took) < len(log) {
		select {
		case latency := <-p.latencies:
			took = append(took, float64(latency))
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return took, nil
}
