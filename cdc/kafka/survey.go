package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A survey is the state of some topics' partitions.
type survey map[partitionID]logState

// logState is what the brokers said of one partition.
type logState struct {
	asked       time.Time // before any of the requests
	topicID     [16]byte
	leader      int32
	leaderEpoch int32
	// Records lie from start up to end, and no transaction below stable is open.
	start, stable, end int64
	policy
}

// A policy says how a topic forgets.
type policy struct {
	compacted bool
	expires   bool  // retention removes the start of the log
	keep      int64 // delete.retention.ms
}

// idText spells a topic id as Kafka's tools do.
func idText(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

var errNoTopic = errors.New("does not exist; create it, or check its name")

// takeSurvey fails unless it learns everything about every partition.
func takeSurvey(ctx context.Context, cl *kgo.Client, topics ...string) (survey, error) {
	s, err := findPartitions(ctx, cl, topics)
	if err != nil {
		return nil, err
	}
	admin := kadm.NewClient(cl)
	policies, err := readPolicies(ctx, admin, topics)
	if err != nil {
		return nil, fmt.Errorf("reading the topics' configs: %w", err)
	}
	var lists [3]kadm.ListedOffsets
	for i, list := range []func(context.Context, ...string) (kadm.ListedOffsets, error){
		admin.ListStartOffsets, admin.ListCommittedOffsets, admin.ListEndOffsets,
	} {
		if lists[i], err = list(ctx, topics...); err != nil {
			return nil, fmt.Errorf("listing offsets: %w", err)
		}
	}
	for id, log := range s {
		for i, offset := range []*int64{&log.start, &log.stable, &log.end} {
			listed, ok := lists[i].Lookup(id.topic, id.number)
			if !ok || listed.Err != nil || listed.Offset < 0 {
				return nil, fmt.Errorf("listing the offsets of %v: %w", id, cmp.Or[error](listed.Err, kerr.OffsetNotAvailable))
			}
			*offset = listed.Offset
		}
		log.policy = policies[id.topic]
		s[id] = log
	}
	return s, nil
}

// findPartitions asks for itself, because kadm answers from a cache.
func findPartitions(ctx context.Context, cl *kgo.Client, topics []string) (survey, error) {
	asked := time.Now()
	req := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, fmt.Errorf("asking the brokers for the topics: %w", err)
	}
	s := survey{}
	for _, t := range resp.Topics {
		if t.Topic == nil {
			continue
		}
		if err := kerr.ErrorForCode(t.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, fmt.Errorf("topic %q %w", *t.Topic, errNoTopic)
		} else if err != nil {
			return nil, fmt.Errorf("topic %q: %w", *t.Topic, err)
		}
		for _, p := range t.Partitions {
			s[partitionID{*t.Topic, p.Partition}] = logState{asked: asked, topicID: t.TopicID, leader: p.Leader, leaderEpoch: p.LeaderEpoch}
		}
	}
	for _, topic := range topics {
		if _, ok := s[partitionID{topic, 0}]; !ok {
			return nil, fmt.Errorf("topic %q: %w", topic, kerr.LeaderNotAvailable)
		}
	}
	return s, nil
}

func readPolicies(ctx context.Context, admin *kadm.Client, topics []string) (map[string]policy, error) {
	described, err := admin.DescribeTopicConfigs(ctx, topics...)
	if err != nil {
		return nil, err
	}
	policies := map[string]policy{}
	for _, topic := range topics {
		configs, err := described.On(topic, nil)
		if err = cmp.Or(err, configs.Err); err != nil {
			return nil, fmt.Errorf("topic %q: %w", topic, err)
		}
		p := policy{expires: true, keep: (24 * time.Hour).Milliseconds()} // Kafka's defaults
		for _, c := range configs.Configs {
			switch value := c.MaybeValue(); c.Key {
			case "cleanup.policy":
				p.compacted, p.expires = strings.Contains(value, "compact"), strings.Contains(value, "delete")
			case "delete.retention.ms":
				if p.keep, err = strconv.ParseInt(value, 10, 64); err != nil {
					return nil, fmt.Errorf("topic %q: delete.retention.ms: %w", topic, err)
				}
			}
		}
		policies[topic] = p
	}
	return policies, nil
}

// leaders counts the brokers that serve the partitions.
func (s survey) leaders() int {
	brokers := map[int32]bool{}
	for _, log := range s {
		brokers[log.leader] = true
	}
	return len(brokers)
}

// peek makes one fetch outside the group. It returns the records from an offset
// on, control records too, and the offset to go on from. Unlike a poll, it also
// answers when there is nothing to see.
func peek(ctx context.Context, cl *kgo.Client, id partitionID, log logState, from int64, committed bool) ([]*kgo.Record, int64, error) {
	const maxBytes = 64 << 10 // a broker sends its first batch whatever the size
	opts := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: from, Topic: id.topic, Partition: id.number}
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = id.number, from, maxBytes
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, maxBytes, 500
	req.Topics = []kmsg.FetchRequestTopic{{Topic: id.topic, TopicID: log.topicID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	if committed {
		req.IsolationLevel, opts.IsolationLevel = 1, kgo.ReadCommitted()
	}
	resp, err := req.RequestWith(ctx, cl.Broker(int(log.leader)))
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, from, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, from, fmt.Errorf("%v: the broker's answer lacks the partition", id)
	}
	fetched, next := kgo.ProcessFetchPartition(opts, &resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	return fetched.Records, next, fetched.Err
}
