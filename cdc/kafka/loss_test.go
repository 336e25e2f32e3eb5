package kafka_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

func acceptMissingStart(c *kafka.Config) { c.AcceptMissingStart = true }

// wantLoss checks that neither a restart nor AcceptMissingStart is a cure.
func (r *rig) wantLoss(words ...string) {
	r.Helper()
	words = append(words, `topic "rows", partition 0`, "resync")
	wantError(r.T, r.tryCatchUp(), kafka.ErrDataLoss, words...)
	wantError(r.T, r.tryCatchUp(acceptMissingStart), kafka.ErrDataLoss, words...)
}

// edit changes the saved checkpoint of partition 0, and moves its position on.
func (r *rig) edit(by int64, change func(checkpoint map[string]any)) {
	r.Helper()
	positions, err := r.stream.Positions(r.Context())
	must(r.T, err)
	var checkpoint map[string]any
	must(r.T, json.Unmarshal([]byte(positions[0].Checkpoint), &checkpoint))
	change(checkpoint)
	text, err := json.Marshal(checkpoint)
	must(r.T, err)
	_, err = r.stream.Apply(r.Context(), cdc.Message{Topic: topic, Offset: positions[0].Next - 1 + by, Control: true, Checkpoint: string(text)})
	must(r.T, err)
}

func (r *rig) pauseForTwoDays() {
	r.edit(0, func(c map[string]any) { c["caughtUp"] = time.Now().Add(-48 * time.Hour).UnixMilli() })
}

func (r *rig) recreateTopic() {
	must(r.T, r.cluster.DeleteTopic(topic))
	must(r.T, r.cluster.CreateTopic(topic, 1, nil))
	r.produceWith(r.newClient(), 0, "x=1", "y=1", "z=1")
}

func TestRetention(t *testing.T) {
	t.Parallel()
	t.Run("before the first read", func(t *testing.T) {
		r := newRig(t, 1, nil)
		r.produce(0, "a=1", "b=1")
		must(t, r.cluster.DeleteRecords(topic, 0, 1))
		wantError(t, r.tryCatchUp(), kafka.ErrMissingStart, "offsets 0 to 0", "AcceptMissingStart")
		r.catchUp(acceptMissingStart)
		r.catchUp()
		r.wantRows("b=1")
	})
	t.Run("after a first read that found nothing", func(t *testing.T) {
		r := newRig(t, 1, nil)
		r.catchUp()
		r.produce(0, "a=1", "b=1")
		must(t, r.cluster.DeleteRecords(topic, 0, 1))
		r.wantLoss("retention")
	})
	t.Run("while stopped", func(t *testing.T) {
		r := newRig(t, 1, nil)
		r.produce(0, "a=1")
		r.catchUp()
		must(t, r.cluster.DeleteRecords(topic, 0, 1))
		r.catchUp() // all that went had been applied
		r.produce(0, "a", "b=1", "c=1")
		must(t, r.cluster.DeleteRecords(topic, 0, 3))
		r.wantLoss("retention removed offsets 1 to 2")
		r.wantRows("a=1")
	})
	t.Run("while the store is slow", func(t *testing.T) {
		r := newRig(t, 1, nil)
		blocked, release := r.table.hold()
		c := r.start(func(c *kafka.Config) { c.BatchSize = 1 })
		r.produce(0, "a=1")
		<-blocked
		for i := range 20 {
			r.produce(0, fmt.Sprint("b=", i))
			time.Sleep(5 * time.Millisecond) // a fetch each
		}
		must(t, r.cluster.DeleteRecords(topic, 0, 21))
		release()
		wantError(t, c.wait(), kafka.ErrDataLoss, "retention")
		r.wantLoss("retention")
	})
}

func TestRecreatedTopic(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]option{"positions in the store": func(*kafka.Config) {}, "positions in the group": fromGroup} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, nil)
			r.produce(0, "a=1")
			c := r.start(mode)
			r.awaitRows("a=1")
			r.recreateTopic()
			wantError(t, c.wait(), kafka.ErrDataLoss, "recreated")
			wantError(t, r.tryCatchUp(mode), kafka.ErrDataLoss, "recreated")
			r.wantLoss("recreated")
			r.wantRows("a=1")
		})
	}
}

func TestTruncatedLog(t *testing.T) {
	t.Parallel()
	t.Run("shorter than the position", func(t *testing.T) {
		r := newRig(t, 1, nil)
		r.produce(0, "a=1")
		r.catchUp()
		r.edit(5, func(map[string]any) {})
		r.wantLoss("truncated")
	})
	t.Run("grown again under a new leader", func(t *testing.T) {
		r := newRig(t, 1, nil)
		r.produce(0, "a=1")
		r.catchUp()
		r.edit(1, func(map[string]any) {}) // the old leader had a second record
		r.moveLeader()
		r.produce(0, "b=1", "c=1")
		r.wantLoss("truncated")
	})
	t.Run("a leader whose records are all gone", func(t *testing.T) {
		r := newRig(t, 1, nil)
		r.produce(0, "a=1", "b=1")
		r.moveLeader()
		r.moveLeader()
		r.produce(0, "c=1")
		r.catchUp()
		r.edit(1, func(checkpoint map[string]any) { checkpoint["leaderEpoch"] = 1 })
		r.wantLoss("truncated")
	})
	t.Run("while running", func(t *testing.T) {
		r := newRig(t, 1, nil)
		r.produce(0, "a=1", "b=1")
		c := r.start()
		r.awaitRows("a=1", "b=1")
		r.cluster.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(req kmsg.Request) (kmsg.Response, error, bool) {
			r.cluster.KeepControl()
			resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
			resp.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 1}}}}
			return resp, nil, true
		})
		r.moveLeader()
		wantError(t, c.wait(), kafka.ErrDataLoss, "truncated")
	})
}

func (r *rig) moveLeader() {
	must(r.T, r.cluster.MoveTopicPartition(topic, 0, 1-r.cluster.LeaderFor(topic, 0)))
}

func TestLeaderChangeIsNoLoss(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.produce(0, "a=1")
	r.catchUp()
	r.moveLeader()
	r.catchUp()
	c := r.start()
	r.produce(0, "b=1")
	r.awaitRows("a=1", "b=1")
	r.moveLeader()
	r.produce(0, "c=1")
	r.awaitRows("a=1", "b=1", "c=1")
	c.stop()
}

func TestCompactedTopic(t *testing.T) {
	t.Parallel()
	setUp := func(t *testing.T, configs map[string]string) *rig {
		configs["cleanup.policy"] = "compact"
		r := newRig(t, 1, configs)
		r.produce(0, "kept=1", "a=0", "a=1", "b=1")
		r.cluster.Compact()
		r.catchUp() // a gap in a first read is no loss
		r.wantRows("kept=1", "a=1", "b=1")
		return r
	}
	compactAway := func(r *rig) {
		r.produce(0, "a", "a=2", "b=2")
		r.cluster.Compact()
	}
	t.Run("tombstones are not kept at all", func(t *testing.T) {
		setUp(t, map[string]string{"delete.retention.ms": "0"})
	})
	t.Run("tombstones are kept for ever", func(t *testing.T) {
		r := setUp(t, map[string]string{"delete.retention.ms": "86400000"})
		r.cluster.ControlKey(int16(kmsg.DescribeConfigs), func(req kmsg.Request) (kmsg.Response, error, bool) {
			r.cluster.KeepControl()
			return &kmsg.DescribeConfigsResponse{Version: req.GetVersion(), Resources: []kmsg.DescribeConfigsResponseResource{{
				ResourceName: topic, Configs: []kmsg.DescribeConfigsResponseResourceConfig{
					{Name: "cleanup.policy", Value: new("compact")}, {Name: "delete.retention.ms", Value: new("-1")},
				},
			}}}, nil, true
		})
		r.pauseForTwoDays()
		r.edit(0, func(c map[string]any) { c["deleteRetentionMs"] = -1 }) // as the first release saved it
		compactAway(r)
		r.catchUp()
		r.pauseForTwoDays()
		compactAway(r)
		r.catchUp()
		r.wantRows("kept=1", "a=2", "b=2")
	})
	t.Run("a gap soon after", func(t *testing.T) {
		r := setUp(t, map[string]string{})
		compactAway(r)
		r.catchUp()
		r.wantRows("kept=1", "a=2", "b=2")
	})
	t.Run("a start beyond the position is logged", func(t *testing.T) {
		r := setUp(t, map[string]string{})
		r.produce(0, "a=2", "kept=2", "a=3", "b=2", "c=1")
		r.cluster.Compact()
		var log bytes.Buffer
		r.catchUp(func(c *kafka.Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
		if !strings.Contains(log.String(), "purged") {
			t.Errorf("the log has no warning:\n%s", &log)
		}
	})
	t.Run("a gap after a long pause", func(t *testing.T) {
		r := setUp(t, map[string]string{})
		r.pauseForTwoDays()
		compactAway(r)
		r.wantLoss("offsets 4 to 4", "delete.retention.ms")
		_, err := kadm.NewClient(r.client).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "delete.retention.ms", Value: new("999999999999")}}, topic)
		must(t, err)
		r.wantLoss("delete.retention.ms") // the tombstones do not come back
	})
	t.Run("a delete that really expired", func(t *testing.T) {
		r := setUp(t, map[string]string{"delete.retention.ms": "1000"})
		r.produce(0, "a", "c=1")
		time.Sleep(1100 * time.Millisecond)
		r.cluster.Compact()
		r.wantLoss("delete.retention.ms")
	})
	t.Run("a long pause with nothing missed", func(t *testing.T) {
		r := setUp(t, map[string]string{})
		r.pauseForTwoDays()
		r.produce(0, "a")
		r.begin("ghost=1", "ghost=2")(kgo.TryAbort)
		r.produce(0, "c=1")
		r.catchUp()
		r.wantRows("kept=1", "b=1", "c=1")
	})
	t.Run("a run that finds nothing renews the time", func(t *testing.T) {
		r := setUp(t, map[string]string{})
		r.pauseForTwoDays()
		r.catchUp()
		compactAway(r)
		r.catchUp()
	})
	t.Run("an idle member renews the time", func(t *testing.T) {
		r := setUp(t, map[string]string{"delete.retention.ms": "2000"})
		c := r.start()
		time.Sleep(2500 * time.Millisecond)
		c.stop()
		compactAway(r)
		r.catchUp()
	})
}

// A patch after a gap stops the stream if compaction made the gap.
func TestAbortedRecordsAreNoGapOfCompaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, map[string]string{"cleanup.policy": "compact"})
	r.produce(0, "a=1", "b=1")
	r.catchUp()
	r.begin("ghost=1", "ghost=2")(kgo.TryAbort)
	r.produce(0, "a=patch")
	r.catchUp()

	endFirst, endSecond := r.begin("ghost=3"), r.begin("c=1")
	endFirst(kgo.TryAbort)
	r.catchUp() // no poll shows this gap
	endSecond(kgo.TryCommit)
	r.produce(0, "b=patch")
	r.catchUp()
	r.wantRows("a=1", "b=1", "c=1")

	r.produce(0, "a=2", "a=patch", "c=2")
	r.cluster.Compact()
	wantError(t, r.tryCatchUp(), stream.ErrUnsafe, "compaction")
}

// The fake broker lists no aborted transactions in an answer that is full.
func TestAbortOfDeliveredRecordsStops(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.catchUp() // saves a position, which the stop may come too soon for
	var ghosts []string
	for i := range 40 {
		ghosts = append(ghosts, fmt.Sprint(i, "=", strings.Repeat("x", 2000)))
	}
	cl := r.newClient(kgo.TransactionalID("ghosts"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	must(t, cl.BeginTransaction())
	r.produceWith(cl, 0, ghosts...)
	must(t, cl.EndTransaction(t.Context(), kgo.TryAbort))
	wantError(t, r.tryCatchUp(), nil, "offset 40 aborts", "resync")

	// A restart between the records and their marker forgets nothing.
	producer, _, err := cl.ProducerID(t.Context())
	must(t, err)
	r.edit(40-r.positions()[0], func(c map[string]any) { c["open"] = []int64{producer} })
	if err := r.tryCatchUp(); cdc.CodeOf(err) != "aborted-records" {
		t.Errorf("after a restart the error is %v", err)
	}
}

func TestMissingRightStops(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.cluster.ControlKey(int16(kmsg.DescribeConfigs), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.KeepControl()
		return &kmsg.DescribeConfigsResponse{Version: req.GetVersion(), Resources: []kmsg.DescribeConfigsResponseResource{
			{ResourceName: topic, ErrorCode: kerr.TopicAuthorizationFailed.Code},
		}}, nil, true
	})
	wantError(t, r.tryCatchUp(), kerr.TopicAuthorizationFailed, `topic "rows"`, "the right DescribeConfigs")
}

func TestCheckpointOfANewerRelease(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.catchUp()
	r.edit(0, func(c map[string]any) { c["format"] = 2 })
	wantError(t, r.tryCatchUp(), nil, "format 2", "upgrade")
}

func TestRefusalOfTheBrokersStops(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.cluster.ControlKey(int16(kmsg.JoinGroup), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.KeepControl()
		resp := req.ResponseKind().(*kmsg.JoinGroupResponse)
		resp.ErrorCode = kerr.GroupAuthorizationFailed.Code
		return resp, nil, true
	})
	wantError(t, r.tryCatchUp(), kerr.GroupAuthorizationFailed, `group "sink"`)
}
