package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CreateTopic makes a topic with some settings, and waits until it can be read.
func (c *Cluster) CreateTopic(ctx context.Context, name string, partitions int32, settings map[string]string) error {
	configs := map[string]*string{}
	for setting, value := range settings {
		configs[setting] = &value
	}
	err := Await(ctx, "a live broker", func() (bool, error) {
		_, err := c.Admin.CreateTopic(ctx, partitions, 1, configs, name)
		if errors.Is(err, kerr.InvalidReplicationFactor) { // on a busy machine it can miss its heartbeats for a while
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return fmt.Errorf("creating topic %s: %w", name, err)
	}
	_, err = c.ends(ctx, name)
	return err
}

// ends returns a topic's end offsets, once each partition has a leader.
func (c *Cluster) ends(ctx context.Context, topic string) (map[int32]kadm.ListedOffset, error) {
	var listed kadm.ListedOffsets
	var cause error
	err := Await(ctx, "topic "+topic, func() (bool, error) {
		if listed, cause = c.Admin.ListEndOffsets(ctx, topic); cause == nil {
			cause = listed.Error()
		}
		return cause == nil && len(listed[topic]) > 0, nil
	})
	return listed[topic], errors.Join(err, cause)
}

// Read calls visit on each record that a topic holds now, in each partition's
// order, aborted ones too. No partition may end in a transaction's marker.
func (c *Cluster) Read(ctx context.Context, topic string, visit func(*kgo.Record)) error {
	return c.read(ctx, topic, func(int64) int64 { return 0 }, visit)
}

// AwaitText waits until, on that many partitions of a topic, text is in the
// value of one of the last hundred records. It ends early if the connector that
// the topic's name starts with has failed.
func (c *Cluster) AwaitText(ctx context.Context, topic, text string, partitions int) error {
	connector, _, _ := strings.Cut(topic, ".")
	return Await(ctx, fmt.Sprintf("%q on topic %s", text, topic), func() (bool, error) {
		found := map[int32]bool{}
		err := c.read(ctx, topic, func(end int64) int64 { return max(0, end-100) }, func(r *kgo.Record) {
			if bytes.Contains(r.Value, []byte(text)) {
				found[r.Partition] = true
			}
		})
		return len(found) >= partitions, errors.Join(err, c.Failure(ctx, connector))
	})
}

func (c *Cluster) read(ctx context.Context, topic string, from func(end int64) int64, visit func(*kgo.Record)) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	ends, err := c.ends(ctx, topic)
	if err != nil {
		return err
	}
	unread := map[int32]int64{}
	starts := map[int32]kgo.Offset{}
	for partition, end := range ends {
		if end.Offset > 0 {
			unread[partition], starts[partition] = end.Offset, kgo.NewOffset().At(from(end.Offset))
		}
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Brokers), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}))
	if err != nil {
		return err
	}
	defer client.Close()
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading topic %s: %w", topic, err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if r.Offset < unread[r.Partition] {
				visit(r)
			}
			if r.Offset+1 >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		})
	}
	return nil
}

// Evict removes every member from a consumer group, as the broker does with a
// member whose session has timed out.
func (c *Cluster) Evict(ctx context.Context, group string) error {
	groups, err := c.Admin.DescribeGroups(ctx, group)
	if err != nil || len(groups[group].Members) == 0 {
		return err
	}
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group = group
	for _, m := range groups[group].Members {
		req.Members = append(req.Members, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID, InstanceID: m.InstanceID})
	}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}
