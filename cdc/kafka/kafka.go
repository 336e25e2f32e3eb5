// Package kafka feeds streams from Kafka topics, as one member of a consumer
// group. It reads committed records only, resumes from the positions that were
// saved with the rows, and stops with [ErrDataLoss] if records that it needs
// may be gone.
//
// To copy topics into SQL tables, start with package replicate, which sets all
// of this up. Use this package for streams that you make yourself.
//
// The caller must guarantee that:
//
//  1. All members of a group map the same topics to the same tables.
//  2. No consumer runs while a table's positions are moved, as by a resync.
//  3. The client may read and describe the topics and their configs, and may
//     read the group.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

// Config holds the settings of a [Consumer]. Brokers and Group are required, and
// so are Topics, or Match and Open, or all three.
type Config struct {
	_ struct{}

	// Brokers are HOST:PORT addresses to start from.
	Brokers []string
	Group   string
	// Topics says which stream takes each topic. The topics must exist. Rows that
	// a stream's store has parked are retried now and then, since a parent can
	// arrive in another table or through another member.
	//
	// Streams whose stores have foreign keys to each other are merged in the
	// source's order, and written in one transaction.
	Topics map[string]*stream.Stream
	// Match picks further topics to follow, also those that appear later.
	Match func(topic string) bool
	// Open returns the stream for a topic that Match has picked; several topics
	// can share one. It is given the first of the topic's messages that have a
	// value, or none if there is none. It returns [ErrNoTable] for a topic that is
	// not to be read, and [ErrNotYet] to be called again with later messages,
	// when there are some. Other errors count as those of a store.
	//
	// Topics are offered one at a time, but a slow call does not hold up the next,
	// so Open must be safe for concurrent use. Each run offers them anew.
	Open func(ctx context.Context, topic string, first []cdc.Message) (*stream.Stream, error)
	// KeepGoing lets the other streams go on when one stops. The error goes to the
	// log and to Hooks.Stopped, and CatchUp returns it at its end. A database that
	// has lost commits still ends the run, and so does RetryFor in Run.
	KeepGoing bool
	// Transactions, if set, has source transactions applied whole.
	Transactions *Transactions
	// Options are for TLS, SASL, timeouts and the like. Those that say what is
	// read, from where, at which isolation, how much at once and when it is
	// committed are overridden, as are the group's callbacks. Those that would
	// switch a safeguard off are refused. With balancers of your own, related
	// tables may go to different members. One producer batch must fit in memory,
	// and [kgo.MaxDecompressBatchBytes] limits its size.
	Options []kgo.Opt

	// ResumeFromGroup is for a store that cannot save Kafka offsets durably with
	// its rows. The consumer writes first, commits to the group second, and
	// resumes from the group's offsets, so a crash repeats some messages.
	// After a resync, delete the group's offsets too.
	// Otherwise the group's offsets are only a copy, for dashboards.
	ResumeFromGroup bool
	// AcceptMissingStart allows the first read of a partition whose first
	// records are gone. The table then lacks the rows that only they held. It
	// never excuses a loss after that first read.
	AcceptMissingStart bool

	// BatchSize and BatchBytes limit one batch; zero means 5,000 messages
	// and 12 MiB. The consumer never waits to fill a batch. It holds about five
	// times BatchBytes of messages, whatever the backlog.
	BatchSize, BatchBytes int
	// Writers is how many transactions may run at once, for different tables or
	// for the partitions of a large batch. Zero means one. More pay where the
	// database has cores to spare, and never with SQLite. Up to 16 that take more
	// than a second, as on a locked table, do not count.
	Writers int
	// CheckInterval is how often the topics are looked at and parked rows are
	// retried. Zero means 2 seconds.
	CheckInterval time.Duration
	// RetryFor is how long the brokers or a store may keep failing before the
	// consumer gives up. Zero means for ever. An error of a store is retried if
	// it is a network error, or has a method Temporary that returns true.
	RetryFor time.Duration

	// Logger is given no row values. Nil means [slog.Default].
	Logger *slog.Logger
	Hooks  Hooks
}

// Hooks report to metrics. Any may be nil. They must be quick and safe for
// concurrent use.
type Hooks struct {
	_ struct{}

	// Applied follows each write to one stream. Results index into messages,
	// which it must not modify.
	Applied func(messages []cdc.Message, results []stream.Result, took time.Duration)
	// Lag is called at each check, with all partitions that this member holds.
	Lag func([]Lag)
	// Parked is called after each retry of a stream's parked rows, with how many
	// are left. Of the stream's topics it names the first by name.
	Parked func(topic string, rows int)
	// HalfDone is called after each look at a stream's key changes, with how many
	// lack their second half although the log has been read. The table lacks
	// those rows; see [stream.Stream.HalfDone]. It names the topic as Parked does.
	HalfDone func(topic string, keys int)
	// Retrying is called with each error that the consumer is going to retry.
	Retrying func(error)
	// Freshness is called at each check, for each topic of which this member holds
	// partitions. These have the source's changes up to asOf. On a quiet topic
	// only heartbeats move that on, and until one or a change comes it is not called.
	Freshness func(topic string, asOf time.Time)
	// Stopped is called once for each topic that stops under KeepGoing.
	Stopped func(topic string, err error)
	// Waiting is called at each check under Transactions, while this process leads.
	Waiting func(Waiting)
}

// Lag says how far one partition is behind.
type Lag struct {
	_ struct{}

	Topic     string
	Partition int32
	// Offsets is the distance from what is applied to the last stable offset.
	Offsets int64
}

// A Consumer applies topics to streams. Each call of Run or CatchUp is one
// member of the group, with connections of its own.
type Consumer struct {
	config   Config
	longWait time.Duration
}

// New returns a consumer. It does not connect.
func New(c Config) (*Consumer, error) {
	switch {
	case len(c.Brokers) == 0 || slices.Contains(c.Brokers, ""):
		return nil, errors.New("a consumer needs Brokers, each as HOST:PORT")
	case c.Group == "":
		return nil, errors.New("a consumer needs a Group")
	case len(c.Topics) == 0 && c.Match == nil:
		return nil, errors.New("a consumer needs Topics or Match")
	case (c.Match == nil) != (c.Open == nil):
		return nil, errors.New("a consumer needs Match and Open together")
	case c.BatchSize < 0 || c.BatchBytes < 0 || c.Writers < 0 || c.CheckInterval < 0 || c.RetryFor < 0:
		return nil, errors.New("BatchSize, BatchBytes, Writers, CheckInterval and RetryFor cannot be negative")
	}
	for topic, s := range c.Topics {
		if topic == "" || s == nil {
			return nil, fmt.Errorf("topic %q in Topics needs a name and a stream", topic)
		}
	}
	if c.Transactions != nil {
		if err := c.prepareTransactions(); err != nil {
			return nil, err
		}
	}
	c.Brokers, c.Options = slices.Clone(c.Brokers), slices.Clone(c.Options)
	c.Topics = maps.Clone(c.Topics)
	c.BatchSize = cmp.Or(c.BatchSize, 5000)
	c.BatchBytes = cmp.Or(c.BatchBytes, 12<<20)
	c.Writers = cmp.Or(c.Writers, 1)
	c.CheckInterval = cmp.Or(c.CheckInterval, 2*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return &Consumer{config: c, longWait: longWait}, nil
}

// Run consumes until ctx is done, and then leaves the group and returns nil.
// It returns an error if it cannot go on: one that wraps [ErrDataLoss], a
// [*stream.Error], or a lasting error of the brokers or a store. With KeepGoing
// one stream's error does not end it, unless no other is left or can come.
func (c *Consumer) Run(ctx context.Context) error {
	err := c.consume(ctx, false)
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return nil
	}
	return err
}

// CatchUp is like Run, but returns nil once the group, through any of its
// members, has applied all that was committed to the topics when it was called.
// What lies behind an open transaction is not waited for. If rows are still
// parked then, the error wraps [ErrParked]. It also fails if a key change is
// half done. If ctx ends first, the error wraps the cause.
func (c *Consumer) CatchUp(ctx context.Context) error {
	err := c.consume(ctx, true)
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return fmt.Errorf("stopped before it had caught up: %w", err)
	}
	return err
}
