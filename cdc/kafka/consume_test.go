package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
)

func withOptions(options ...kgo.Opt) option {
	return func(c *kafka.Config) { c.Options = append(c.Options, options...) }
}

func fromGroup(c *kafka.Config) { c.ResumeFromGroup = true }

func TestAbortedRecordsNeverReachTheTable(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.begin("a=1", "b=1")(kgo.TryCommit)
	r.begin("a=ghost", "b", "c=ghost")(kgo.TryAbort)
	r.catchUp(withOptions(kgo.FetchIsolationLevel(kgo.ReadUncommitted()), kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()), kgo.ConsumerGroup("other")))
	r.wantRows("a=1", "b=1")
	r.wantOffsets("positions", r.positions(), 7)
	r.wantOffsets("the group's offsets", r.groupOffsets(), 7)
}

func TestUnsafeOptionsAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.produce(0, "a=1")
	for _, o := range []kgo.Opt{kgo.ConsumeRegex(), kgo.DisableFetchCRCValidation(), kgo.GreedyAutoCommit(), kgo.ShareGroup("s"), kgo.MaxVersions(kversion.V0_10_2())} {
		wantError(t, r.tryCatchUp(withOptions(o)), nil, "options")
	}
	r.wantRows()
}

func TestNewRefusesBadSettings(t *testing.T) {
	s := (&rig{T: t}).newStream(memory.New[string, row](), nil)
	for word, change := range map[string]option{
		"Brokers":   func(c *kafka.Config) { c.Brokers = []string{""} },
		"Group":     func(c *kafka.Config) { c.Group = "" },
		"Topics":    func(c *kafka.Config) { c.Topics = nil },
		"a stream":  func(c *kafka.Config) { c.Topics["x"] = nil },
		"Writers":   func(c *kafka.Config) { c.Writers = -1 },
		"BatchSize": func(c *kafka.Config) { c.BatchSize = -1 },
	} {
		c := kafka.Config{Brokers: []string{"127.0.0.1:1"}, Group: group, Topics: map[string]*stream.Stream{topic: s}}
		change(&c)
		_, err := kafka.New(c)
		wantError(t, err, nil, word)
	}
}

func TestResumesFromTheStoreWhateverTheGroupSays(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, nil)
	r.produce(0, "a=1", "b=1")
	r.produce(1, "c=1")
	r.commitToGroup(1, 1) // the store has no offset to set against it
	r.catchUp()
	r.produce(0, "a=2", "b")
	r.commitToGroup(0, 4)
	r.commitToGroup(1, 0)
	r.catchUp()
	r.wantRows("a=2", "c=1")
	if n := r.decoded.Load(); n != 5 {
		t.Errorf("decoded %d messages, want each of the 5 once", n)
	}
	r.wantOffsets("the group's offsets", r.groupOffsets(), 4, 1)
}

func TestResumeFromGroupWritesFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.produce(0, "a=1")
	r.catchUp(fromGroup)
	r.produce(0, "b=1")
	broken := errors.New("disk full")
	r.table.set(func(context.Context) error { return broken })
	wantError(t, r.tryCatchUp(fromGroup), broken)
	r.wantOffsets("the group's offsets", r.groupOffsets(), 1)

	r.table = &gated{Store: memory.New[string, row]()} // it has no positions
	r.stream = r.newStream(r.table, nil)
	r.catchUp(fromGroup)
	r.wantRows("b=1")
	r.wantOffsets("the group's offsets", r.groupOffsets(), 2)
}

func TestCatchUp(t *testing.T) {
	t.Parallel()
	t.Run("empty topic", func(t *testing.T) {
		r := newRig(t, 3, nil)
		r.catchUp()
		r.wantOffsets("positions", r.positions(), 0, 0, 0)
	})
	t.Run("behind an open transaction", func(t *testing.T) {
		r := newRig(t, 1, nil)
		r.produce(0, "a=1")
		end := r.begin("b=1")
		r.produce(0, "c=1")
		r.catchUp()
		r.wantRows("a=1")
		end(kgo.TryCommit)
		r.catchUp()
		r.wantRows("a=1", "b=1", "c=1")
	})
	t.Run("aborted records whose marker is behind an open transaction", func(t *testing.T) {
		r := newRig(t, 1, nil)
		r.produce(0, "a=1")
		endFirst := r.begin("ghost=1", "ghost=2")
		endSecond := r.begin("b=1")
		endFirst(kgo.TryAbort)
		r.catchUp()
		r.wantOffsets("positions", r.positions(), 3)
		endSecond(kgo.TryCommit)
		r.catchUp()
		r.wantRows("a=1", "b=1")
	})
	t.Run("waits for the partitions of another member", func(t *testing.T) {
		r := newRig(t, 2, nil)
		slow := &gated{Store: r.table}
		other := r.start(func(c *kafka.Config) { c.Topics[topic] = r.newStream(slow, nil) })
		var held atomic.Int64
		r.start(func(c *kafka.Config) { c.Hooks.Lag = func(lags []kafka.Lag) { held.Store(int64(len(lags))) } })
		_, err := r.cluster.WaitGroupStable(t.Context(), group, 2)
		must(t, err)
		await(t, "a partition each", func() bool { return held.Load() == 1 })
		blocked, release := slow.hold()
		r.produce(0, "a=1")
		r.produce(1, "b=1")
		<-blocked
		result := make(chan error)
		go func() { result <- r.tryCatchUp() }()
		select {
		case err := <-result:
			t.Fatalf("CatchUp returned %v with the rows %v", err, r.rows())
		case <-time.After(time.Second):
		}
		release()
		must(t, <-result)
		r.wantRows("a=1", "b=1")
		other.stop()
	})
	t.Run("cancelled", func(t *testing.T) {
		r := newRig(t, 1, nil)
		r.produce(0, "a=1")
		blocked, _ := r.table.hold()
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-blocked; cancel() }()
		wantError(t, r.consumer().CatchUp(ctx), context.Canceled, "caught up")
		if members := r.cluster.GroupInfo(group).Members; len(members) != 0 {
			t.Errorf("the group still has %d members", len(members))
		}
	})
	t.Run("no such topic", func(t *testing.T) {
		r := newRig(t, 1, nil)
		wantError(t, r.tryCatchUp(func(c *kafka.Config) { c.Topics["typo"] = r.stream }), nil, `"typo" does not exist`)
	})
}

func TestBadMessageStopsAfterThoseBeforeIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.produce(0, "a=1", "b=bad", "c=1")
	for range 2 {
		wantError(t, r.tryCatchUp(), cdc.ErrInvalidEvent, "offset 1")
		r.wantRows("a=1")
		r.wantOffsets("the group's offsets", r.groupOffsets(), 1)
	}
}

func TestEachTopicGoesToItsStream(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	must(t, r.cluster.CreateTopic("others", 1, nil))
	others := memory.New[string, row]()
	r.produce(0, "a=1")
	must(t, r.client.ProduceSync(t.Context(), &kgo.Record{Topic: "others", Key: []byte("a"), Value: []byte{}}).FirstErr())
	r.catchUp(func(c *kafka.Config) { c.Topics["others"] = r.newStream(others, nil) })
	r.wantRows("a=1")
	if got, ok, err := cdc.Get(t.Context(), others, "a"); !ok || got.Text != "" {
		t.Errorf("an empty value gave %q, %v, %v; it is no tombstone", got, ok, err)
	}
}

// Each record repeats 16 KiB, so the 250 MiB take little room in the log.
func TestBacklogStaysInTheLog(t *testing.T) {
	t.Parallel()
	const records, size, batchBytes = 16000, 16 << 10, 1 << 20
	r := newRig(t, 2, nil)
	value := []byte(strings.Repeat("x", size))
	producer := r.newClient(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(256<<10))
	for i := range records {
		producer.Produce(t.Context(), &kgo.Record{Topic: topic, Partition: int32(i % 2), Key: fmt.Append(nil, i), Value: value}, nil)
	}
	must(t, producer.Flush(t.Context()))

	var read, applied, most atomic.Int64
	r.table.set(func(context.Context) error { time.Sleep(2 * time.Millisecond); return nil })
	r.catchUp(withOptions(kgo.WithHooks(onBatch(func(records int) {
		most.Store(max(most.Load(), read.Add(int64(records))-applied.Load()))
	}))), func(c *kafka.Config) {
		c.BatchBytes = batchBytes
		c.Hooks.Applied = func(_ []cdc.Message, results []stream.Result, _ time.Duration) { applied.Add(int64(len(results))) }
	})
	if got := len(r.rows()); got != records || applied.Load() != records {
		t.Errorf("%d rows from %d results, want %d", got, applied.Load(), records)
	}
	if held := most.Load() * size; held == 0 || held > 10*batchBytes {
		t.Errorf("held %d KiB of messages, with batches of %d KiB", held>>10, batchBytes>>10)
	}
}

type onBatch func(records int)

func (f onBatch) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.FetchBatchMetrics) {
	f(m.NumRecords)
}

func TestLagAndBatchSize(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.produce(0, "a=1", "b=1", "c=1", "d=1", "e=1")
	_, release := r.table.hold()
	var lag atomic.Int64
	r.start(func(c *kafka.Config) {
		c.BatchSize = 2
		c.Hooks.Lag = func(lags []kafka.Lag) {
			for _, l := range lags {
				lag.Store(l.Offsets)
			}
		}
		c.Hooks.Applied = func(messages []cdc.Message, _ []stream.Result, _ time.Duration) {
			if len(messages) > 2 {
				t.Errorf("a batch of %d", len(messages))
			}
		}
	})
	await(t, "a lag of 5", func() bool { return lag.Load() == 5 })
	release()
	await(t, "no lag", func() bool { return lag.Load() == 0 })
	await(t, "the group's offset", func() bool { return slices.Equal(r.groupOffsets(), []int64{5}) })
}

// orphan is a parked row, which a retry frees once its parent is there.
type orphan struct {
	hasParent func() bool
	freed     atomic.Bool
}

func (o *orphan) RetryParked(context.Context) error { o.freed.Store(o.hasParent()); return nil }

func (o *orphan) Parked(context.Context) iter.Seq2[store.Parked[string], error] {
	return func(yield func(store.Parked[string], error) bool) {
		if !o.freed.Load() {
			yield(store.Parked[string]{Key: "secret", Reason: "foreign key"}, nil)
		}
	}
}

type parking struct {
	store.Store[string, row]
	*orphan
}

func TestParkedRowsAreRetried(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	child := &orphan{hasParent: func() bool { return len(r.rows()) > 0 }}
	grandchild := &orphan{hasParent: child.freed.Load}
	streams := map[string]*stream.Stream{}
	for name, rows := range map[string]*orphan{"a": grandchild, "b": child} {
		must(t, r.cluster.CreateTopic(name, 1, nil))
		streams[name] = r.newStream(parking{memory.New[string, row](), rows}, nil)
	}
	parkers := func(c *kafka.Config) { maps.Copy(c.Topics, streams) }
	atExitOnly := func(c *kafka.Config) { c.CheckInterval = time.Hour }

	err := r.tryCatchUp(parkers)
	wantError(t, err, kafka.ErrParked, `1 from topic "a"`, `1 from topic "b"`, "foreign key")
	if strings.Contains(err.Error(), "secret") {
		t.Errorf("%q holds a key", err)
	}
	r.produce(0, "parent=1")
	r.catchUp(parkers, atExitOnly)

	child.freed.Store(false)
	grandchild.freed.Store(false)
	defer r.start(parkers).stop()
	await(t, "a retry while running", grandchild.freed.Load)
}
