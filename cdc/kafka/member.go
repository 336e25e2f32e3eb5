package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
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
//	poll ──▶ pump (checks, queues, decodes) ──▶ write (a goroutine for each lane)
//	           ▲
//	  the group's callbacks, and watch
//
// and, on the side, commitLoop, parkedLoop and awaitTargets.
type member struct {
	Config
	topics []string

	admin    *kgo.Client // for all that is not the group's fetching
	client   *kgo.Client
	hangUp   context.CancelFunc // fails the client's requests
	budget   *budget
	progress progress
	pump     *pump

	// done ends with the run, and stop's first error is the run's result.
	done context.Context
	stop context.CancelCauseFunc
}

func (c *Consumer) consume(ctx context.Context, catchUp bool) error {
	m := &member{Config: c.config, topics: c.topics, progress: progress{held: map[partitionID]*applied{}}}
	m.done, m.stop = context.WithCancelCause(ctx)
	defer m.stop(nil)
	var err error
	if m.admin, err = kgo.NewClient(plainOptions(m.Brokers, m.Options)...); err != nil {
		return fmt.Errorf("the Kafka client's options: %w", err)
	}
	defer m.admin.Close()
	if err := checkVersions(m.admin); err != nil {
		return err
	}

	// All partitions are checked, so that a loss stops every member, and at once.
	_, first, err := m.resume(m.done, nil)
	if err != nil {
		return err
	}
	m.pump = newPump(m)
	if err := m.join(first); err != nil {
		return err
	}
	tasks := []func(context.Context) error{m.poll, m.pump.run, m.write, m.watch, m.commitLoop, m.parkedLoop}
	if catchUp {
		m.CheckInterval = min(m.CheckInterval, 500*time.Millisecond)
		tasks = append(tasks, func(ctx context.Context) error { return m.awaitTargets(ctx, first) })
	}
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Go(func() { m.stop(task(m.done)) })
	}
	running.Wait()
	m.leave()

	if err = context.Cause(m.done); errors.Is(err, errCaughtUp) {
		return m.settleParked(ctx)
	}
	return err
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

func (m *member) join(s survey) (err error) {
	m.budget = &budget{
		decompressor: m.admin.OptValue(kgo.WithDecompressor).(kgo.Decompressor), // it obeys MaxDecompressBatchBytes
		target:       int64(m.BatchBytes / 2),
		brokers:      int64(s.leaders()),
		fetchBytes:   minFetchBytes,
	}
	defaults := []kgo.Opt{
		kgo.SessionTimeout(10 * time.Second),
		kgo.HeartbeatInterval(time.Second),
		kgo.MetadataMinAge(500 * time.Millisecond),
		// A partition that was left out of a fetch waits until that returns.
		kgo.FetchMaxWait(500 * time.Millisecond),
	}
	var connected context.Context
	connected, m.hangUp = context.WithCancel(context.WithoutCancel(m.done))
	fixed := []kgo.Opt{
		kgo.WithContext(connected),
		kgo.SeedBrokers(m.Brokers...),
		kgo.ConsumerGroup(m.Group),
		kgo.ConsumeTopics(m.topics...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
		kgo.ConsumeStartOffset(kgo.NoResetOffset()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(m.assigned),
		kgo.AdjustFetchOffsetsFn(m.startAt),
		kgo.OnPartitionsRevoked(m.revoked),
		kgo.OnPartitionsLost(m.lost),
		kgo.FetchMaxBytes(minFetchBytes),
		kgo.FetchMaxPartitionBytes(minFetchBytes),
		kgo.WithDecompressor(m.budget),
		kgo.WithHooks(m.budget),
	}
	if m.client, err = kgo.NewClient(slices.Concat(defaults, m.Options, fixed)...); err != nil {
		m.hangUp()
		return fmt.Errorf("the Kafka client's options: %w", err)
	}
	// No later option undoes these two.
	if m.client.OptValue(kgo.ConsumeRegex) == true || m.client.OptValue(kgo.DisableFetchCRCValidation) == true {
		m.stop(errors.New("the options ConsumeRegex and DisableFetchCRCValidation are not safe; leave them out"))
	}
	return nil
}

// checkVersions refuses a limit at which a fetch has no isolation level. The
// client would then read aborted records, and say nothing.
func checkVersions(cl *kgo.Client) error {
	const firstIsolatedFetch = 4
	if limit, _ := cl.OptValue(kgo.MaxVersions).(*kversion.Versions); limit != nil {
		if fetch, _ := limit.LookupMaxKeyVersion(int16(kmsg.Fetch)); fetch < firstIsolatedFetch {
			return errors.New("the Kafka client's options: MaxVersions below 0.11 cannot leave out aborted records; raise it")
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
