package replicate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/retry"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// A run is one call of Run, CatchUp or Check.
type run struct {
	*Replicator
	options Options
	routed  []string // the tables of the Routes
	dialect sqlstore.Dialect
	fed     map[string][]lead // by topic, as it was at the start
	// unlisted has the topics of those Routes whose tables could not be opened
	// at the start, until the brokers have shown them.
	unlisted sync.Map
}

func (r *Replicator) newRun(ctx context.Context) (*run, error) {
	u := &run{Replicator: r, options: r.config.Options, routed: union(slices.Collect(maps.Values(r.config.Routes)))}
	if len(u.routed) > 1 || r.pattern != nil {
		u.options.names = newNames(u.options.Mapping)
	}
	return u, r.await(ctx, func() (err error) {
		if u.dialect, err = sqlstore.DialectOf(ctx, r.db); err == nil && r.pattern != nil {
			err = u.recall(ctx)
		}
		return err
	})
}

// spellingTime is how long the tables have to show a column that is named.
const spellingTime = time.Minute

func (r *Replicator) run(ctx context.Context, consume func(*kafka.Consumer, context.Context) error, stopped func(string, error)) error {
	r.mu.Lock()
	clear(r.tables)
	r.mu.Unlock()
	u, err := r.newRun(ctx)
	if err != nil {
		return err
	}
	if letters := &u.options.DeadLetters; letters.Topic != "" && letters.Client == nil {
		// It sends at once, and leaves it to the topic's own limit to refuse a large letter.
		if letters.Client, err = kgo.NewClient(append(r.clientOptions(), kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(64<<20))...); err != nil {
			return err
		}
		defer letters.Client.Close()
	}
	consumer, err := u.newConsumer(ctx, stopped)
	if err != nil {
		return err
	}

	log := r.config.Kafka.Logger
	log.Info("starting", "group", r.config.Kafka.Group, "tables", u.routed, "pattern", r.config.Pattern)
	if names := u.options.names; names != nil {
		defer names.warn(log)
		defer time.AfterFunc(spellingTime, func() { names.warn(log) }).Stop()
	}
	defer time.AfterFunc(30*time.Second, func() {
		if err := u.missingTopics(); err != nil {
			log.Warn("still waiting", "for", "a topic", "error", err)
		}
	}).Stop()
	if err = consume(consumer, ctx); err == nil && ctx.Err() == nil {
		err = u.missingTopics()
	}
	byName := func(a, b *Table) int { return cmp.Compare(a.Name, b.Name) }
	for _, t := range slices.Compact(slices.SortedFunc(maps.Values(r.Tables()), byName)) {
		log.Info("finished", "table", t.Name, "outcomes", t.Stream.Counts().String())
	}
	return err
}

// newConsumer opens the tables of the Routes, and leaves the others to the
// consumer, which has their first messages.
func (u *run) newConsumer(ctx context.Context, stopped func(string, error)) (*kafka.Consumer, error) {
	c := u.config.Kafka
	c.Hooks.Stopped = stopped
	c.Topics, c.Match, c.Open, c.KeepGoing = map[string]*stream.Stream{}, nil, nil, c.KeepGoing || u.pattern != nil
	var err error
	if c.Transactions, err = u.transactions(ctx); err != nil {
		return nil, err
	}
	c.KeepGoing = c.KeepGoing && c.Transactions == nil
	if u.dialect == sqlstore.SQLite {
		c.Writers = 1
	}
	for _, topic := range slices.Sorted(maps.Keys(u.config.Routes)) {
		s, err := u.open(ctx, lead{topic: topic, table: u.config.Routes[topic]})
		switch {
		case err == nil:
			c.Topics[topic] = s
		case ctx.Err() == nil && (c.KeepGoing || cdc.CodeOf(err) == "no-table" && u.optionsOf(u.config.Routes[topic]).Create):
			// The consumer tries it again with a first row, or reports it.
			if c.Transactions == nil { // else a process that stands by lists no topics
				u.unlisted.Store(topic, true)
			}
		default:
			return nil, err
		}
	}
	if u.pattern != nil || len(c.Topics) < len(u.config.Routes) {
		c.Match = func(topic string) bool {
			u.unlisted.Delete(topic)
			return u.follows(topic)
		}
		c.Open = func(ctx context.Context, topic string, first []cdc.Message) (*stream.Stream, error) {
			l, err := u.trace(ctx, topic, first)
			if err != nil {
				return nil, err
			}
			return u.open(ctx, l)
		}
	}
	return kafka.New(c)
}

func (u *run) missingTopics() (err error) {
	for _, topic := range slices.Sorted(maps.Keys(u.config.Routes)) {
		if _, missing := u.unlisted.Load(topic); missing {
			err = errors.Join(err, &cdc.Error{Code: "no-topic", Topic: topic, Options: []string{"Routes"},
				Err: fmt.Errorf("topic %q does not exist, or may not be described; check its name in Routes, and the rights", topic)})
		}
	}
	return err
}

// open returns the stream that a topic is to feed, which another may feed already.
func (u *run) open(ctx context.Context, l lead) (*stream.Stream, error) {
	var t *Table
	for _, other := range u.Tables() {
		if other.Name == l.table && !l.matched {
			t = other
		}
	}
	o := u.optionsOf(l.table)
	err := u.await(ctx, func() (err error) {
		if t != nil {
			return t.save(ctx, saved{Topics: []string{l.topic}}, false)
		}
		t, err = newTable(u.db, l, o).open(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.tables[l.topic] = t
	return t.Stream, nil
}

// optionsOf returns the Options of one table, without the columns of the others.
// With a pattern, any name before a dot can be a table's.
func (u *run) optionsOf(table string) Options {
	concerns := func(name string) (string, bool) {
		isOf := func(table string) bool { _, is := columnOf(table, name); return is }
		return name, isOf(table) || !slices.ContainsFunc(u.routed, isOf) && (u.pattern == nil || !strings.Contains(name, "."))
	}
	o := u.options
	o.Mapping = o.narrow(concerns)
	if u.config.Transactions.Topic != "" {
		o.Order = stream.Source
	}
	return o
}

func (r *Replicator) clientOptions() []kgo.Opt {
	return slices.Concat([]kgo.Opt{kgo.SeedBrokers(r.config.Kafka.Brokers...)}, r.config.Kafka.Options)
}

// await repeats try while the database is unavailable, as the consumer does later.
func (r *Replicator) await(ctx context.Context, try func() error) error {
	c := r.config.Kafka
	return retry.Policy{First: 100 * time.Millisecond, Longest: 5 * time.Second, Judge: func(err error, failingFor time.Duration) error {
		switch {
		case !errors.Is(err, sqlstore.ErrTransient):
			return err
		case c.RetryFor > 0 && failingFor >= c.RetryFor:
			return fmt.Errorf("gave up after %v: %w", c.RetryFor, err)
		}
		c.Logger.Warn("will try again", "error", err)
		return nil
	}}.Do(ctx, try)
}
