package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// handOverWait bounds each step of giving partitions up. Going on without it is
// safe: the next owner repeats some messages.
const handOverWait = 5 * time.Second

// A member is one run of a consumer. Its goroutines are:
//
//	poll ──▶ pump (checks, queues, merges) ◀──▶ decoding, for each table
//	           ▲                          └───▶ writing, for each family of tables
//	  the group's callbacks, and watch
//
// and, on the side, discoverLoop, commitLoop, finish, and tend for each table.
type member struct {
	Config
	catchUp  bool
	longWait time.Duration

	admin    *kgo.Client // for all that is not the group's fetching
	client   *kgo.Client
	hangUp   context.CancelFunc // fails the client's requests
	budget   *budget
	tables   *tables
	progress progress
	pump     *pump
	joining  atomic.Pointer[func()] // ends the wait for a rebalance

	writers, decoders, chores turns

	// done ends with the run, and stop's first error is the run's result.
	done    context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

func (c *Consumer) consume(ctx context.Context, catchUp bool) error {
	m := &member{
		Config: c.config, longWait: c.longWait, catchUp: catchUp, tables: newTables(), progress: progress{held: map[partitionID]*applied{}},
		writers: newTurns(c.config.Writers), decoders: newTurns(2), chores: newTurns(1),
	}
	if catchUp {
		m.CheckInterval = min(m.CheckInterval, 500*time.Millisecond)
	}
	m.done, m.stop = context.WithCancelCause(ctx)
	defer m.stop(nil)
	var err error
	if m.admin, err = kgo.NewClient(plainOptions(m.Brokers, m.Options)...); err != nil {
		return fmt.Errorf("the Kafka client's options: %w", err)
	}
	defer m.admin.Close()
	if m.Transactions != nil {
		m.stop(m.applyTransactions())
	} else if err := m.start(); err != nil {
		m.stop(err)
	}
	m.running.Wait()
	if m.client != nil {
		m.leave()
	}

	stopped := m.tables.stopped()
	switch err := context.Cause(m.done); {
	case errors.Is(err, errCaughtUp), errors.Is(err, errAllStopped):
		return stopped
	case stopped != nil && ctx.Err() == nil:
		return errors.Join(stopped, err)
	default:
		return err
	}
}

// start opens the tables, joins the group, and starts the goroutines.
func (m *member) start() error {
	if err := checkVersions(m.admin); err != nil {
		return err
	}
	m.openNamed()
	first, err := m.surveyOf(m.done, slices.Collect(maps.Keys(m.Topics)), nil)
	if err != nil {
		return err
	}
	found, err := m.discover(m.done)
	if err != nil {
		return err
	}
	if maps.Copy(first, found); len(first) == 0 && m.tables.stopped() == nil {
		if m.catchUp {
			return stop("no-matching-topic", "", errors.New("no topic matches; check the pattern, and that the Kafka user may read the topics"), "Match")
		}
		m.Logger.Warn("no topic matches yet; check the pattern, and that the Kafka user may read the topics")
	}
	// All partitions are checked, so that a loss stops every member, and at once.
	checked, _, err := m.resume(m.done, first.ids())
	if err != nil {
		return err
	}
	m.pump = newPump(m)
	topics := m.tables.topics()
	if err := m.join(topics, first.leaders()); err != nil {
		return err
	}
	tasks := []func(context.Context) error{
		m.poll, m.pump.run, m.commitLoop, m.discoverLoop, func(ctx context.Context) error { return m.watch(ctx, topics) },
	}
	if m.catchUp {
		tasks = append(tasks, func(ctx context.Context) error { return m.finish(ctx, first, checked) })
	}
	for _, task := range tasks {
		m.running.Go(func() { m.stop(task(m.done)) })
	}
	return nil
}

// plainOptions are the caller's options for a client that consumes nothing.
func plainOptions(brokers []string, options []kgo.Opt) []kgo.Opt {
	options = slices.DeleteFunc(slices.Clone(options), func(o kgo.Opt) bool {
		switch o.(type) {
		case kgo.GroupOpt, kgo.ConsumerOpt:
			return true
		}
		return false
	})
	// Few retries, so that the caller's own loop can say what is wrong.
	return slices.Concat([]kgo.Opt{kgo.RequestRetries(2), kgo.MetadataMinAge(100 * time.Millisecond)}, options, []kgo.Opt{kgo.SeedBrokers(brokers...)})
}

func (m *member) join(topics []string, brokers int) error {
	return m.connect(brokers, slices.Concat([]kgo.Opt{
		kgo.Balancers(familyBalancer{kgo.CooperativeStickyBalancer(), m.tables}),
		kgo.SessionTimeout(10 * time.Second),
		kgo.HeartbeatInterval(time.Second),
	}, m.Options, []kgo.Opt{
		kgo.ConsumerGroup(m.Group),
		kgo.ConsumeTopics(topics...),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(m.assigned),
		kgo.AdjustFetchOffsetsFn(m.startAt),
		kgo.OnPartitionsRevoked(m.revoked),
		kgo.OnPartitionsLost(m.lost),
		kgo.WithHooks(m),
	}))
}

// connect makes the client that fetches. The options say what.
func (m *member) connect(brokers int, options []kgo.Opt) (err error) {
	m.budget = &budget{
		decompressor: m.admin.OptValue(kgo.WithDecompressor).(kgo.Decompressor), // it obeys MaxDecompressBatchBytes
		fetchBytes:   minFetchBytes,
	}
	m.budget.target.Store(int64(m.BatchBytes / 2))
	m.budget.brokers.Store(int64(brokers))
	defaults := []kgo.Opt{
		kgo.MetadataMinAge(500 * time.Millisecond),
		// A partition that was left out of a fetch waits until that returns.
		kgo.FetchMaxWait(500 * time.Millisecond),
	}
	var connected context.Context
	connected, m.hangUp = context.WithCancel(context.WithoutCancel(m.done))
	fixed := []kgo.Opt{
		kgo.WithContext(connected),
		kgo.SeedBrokers(m.Brokers...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
		kgo.ConsumeStartOffset(kgo.NoResetOffset()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxBytes(minFetchBytes),
		kgo.FetchMaxPartitionBytes(minFetchBytes),
		kgo.WithDecompressor(m.budget),
		kgo.WithHooks(m.budget),
	}
	if m.client, err = kgo.NewClient(slices.Concat(defaults, options, fixed)...); err != nil {
		m.hangUp()
		return fmt.Errorf("the Kafka client's options: %w", err)
	}
	// No later option undoes these two.
	if m.client.OptValue(kgo.ConsumeRegex) == true || m.client.OptValue(kgo.DisableFetchCRCValidation) == true {
		return stop("unsafe-option", "", errors.New("the options ConsumeRegex and DisableFetchCRCValidation are not safe; leave them out"), "Options")
	}
	return nil
}

// checkVersions refuses a limit at which a fetch has no isolation level. The
// client would then read aborted records, and say nothing.
func checkVersions(cl *kgo.Client) error {
	const firstIsolatedFetch = 4
	if limit, _ := cl.OptValue(kgo.MaxVersions).(*kversion.Versions); limit != nil {
		if fetch, _ := limit.LookupMaxKeyVersion(int16(kmsg.Fetch)); fetch < firstIsolatedFetch {
			return stop("unsafe-option", "", errors.New("the Kafka client's options: MaxVersions below 0.11 cannot leave out aborted messages; raise it"), "Options")
		}
	}
	return nil
}

// leave does not wait long for brokers that are down.
func (m *member) leave() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(m.done), handOverWait)
	defer cancel()
	m.client.AllowRebalance()
	m.commit(ctx)
	if err := m.client.LeaveGroupContext(ctx); err != nil {
		m.Logger.Warn("could not leave the group; the partitions move when the session times out", "error", err)
	}
	m.hangUp()
	m.client.Close()
}
