package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

func partitionIDs(numbers map[string][]int32) (ids []partitionID) {
	for topic, numbers := range numbers {
		for _, number := range numbers {
			ids = append(ids, partitionID{topic, number})
		}
	}
	return ids
}

func (m *member) assigned(_ context.Context, _ *kgo.Client, numbers map[string][]int32) {
	m.progress.hold(partitionIDs(numbers))
}

// startAt replaces all of the group's offsets, also where the store has none.
func (m *member) startAt(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.done, cancel)()
	ids := []partitionID{}
	for topic, partitions := range offsets {
		for number := range partitions {
			ids = append(ids, partitionID{topic, number})
		}
	}
	positions, s, err := m.resume(ctx, ids)
	if err == nil {
		err = m.pump.call(ctx, func() error { m.pump.take(positions, s); return nil })
	}
	if err != nil {
		if ctx.Err() == nil {
			m.stop(err)
		}
		return nil, err
	}
	for id, at := range positions {
		m.Logger.Info("reading", "topic", id.topic, "partition", id.number, "offset", at.next, "behind", max(0, s[id].stable-at.next))
		if at.next < s[id].start { // compaction moved it; the pump judges the gap
			at.next, at.LeaderEpoch = s[id].start, noEpoch
		}
		offsets[id.topic][id.number] = kgo.NewOffset().At(at.next).WithEpoch(at.LeaderEpoch)
	}
	return offsets, nil
}

// revoked lets the batches under way finish, so that the next owner starts
// after them.
func (m *member) revoked(ctx context.Context, cl *kgo.Client, numbers map[string][]int32) {
	ids := partitionIDs(numbers)
	if len(ids) == 0 || m.done.Err() != nil {
		return
	}
	select {
	case <-m.drop(ids):
	case <-time.After(handOverWait):
	case <-m.done.Done():
	}
	_ = m.progress.commit(ctx, cl) // the next owner commits what this could not
	m.progress.release(ids)
	m.Logger.Info("handed partitions over", "partitions", numbers)
}

func (m *member) lost(_ context.Context, _ *kgo.Client, numbers map[string][]int32) {
	m.progress.fallOut()
	if ids := partitionIDs(numbers); len(ids) > 0 && m.done.Err() == nil {
		m.drop(ids)
		m.progress.release(ids)
		m.Logger.Warn("lost partitions", "partitions", numbers)
	}
}

// drop forgets the partitions' queued messages. The channel is closed once the
// batches that had left the queue are written.
func (m *member) drop(ids []partitionID) (written <-chan struct{}) {
	_ = m.pump.call(m.done, func() error { written = m.pump.drop(ids); return nil }) // fails only when the run is over
	return written
}

// resume returns the checked positions of the partitions, or of all if ids is
// nil, and the survey that they were checked against.
func (m *member) resume(ctx context.Context, ids []partitionID) (map[partitionID]position, survey, error) {
	saved, err := m.savedPositions(ctx)
	if err != nil {
		return nil, nil, err
	}
	s, err := m.survey(ctx, ids)
	if err != nil {
		return nil, nil, err
	}
	if ids == nil {
		ids = slices.SortedFunc(maps.Keys(s), partitionID.compare)
	}
	positions := map[partitionID]position{}
	for _, id := range ids {
		at := position{next: saved[id].next}
		if at.checkpoint, err = parseCheckpoint(saved[id].checkpoint); err != nil {
			return nil, nil, fmt.Errorf("%v: %w", id, err)
		}
		if positions[id], err = m.checkResume(ctx, id, at, s[id]); err != nil {
			return nil, nil, err
		}
	}
	return positions, s, m.register(ctx, s)
}

// survey waits for one that has the given partitions. A topic may be missing for
// a moment, as brokers learn of it one by one.
func (m *member) survey(ctx context.Context, needed []partitionID) (s survey, err error) {
	const topicWait = 5
	var missing int
	mayRecover := func(err error) bool {
		if errors.Is(err, errNoTopic) {
			missing++
			return missing <= topicWait
		}
		return brokerMayRecover(err)
	}
	err = m.retry(ctx, mayRecover, func() error {
		if s, err = takeSurvey(ctx, m.admin, m.topics...); err != nil {
			return err
		}
		for _, id := range needed {
			if _, ok := s[id]; !ok {
				return fmt.Errorf("%v: %w", id, kerr.UnknownTopicOrPartition)
			}
		}
		return nil
	})
	return s, err
}

// register tells the streams of partitions that they do not know. Pruning and
// the check of a truncate need them all, also empty ones and other members'.
func (m *member) register(ctx context.Context, s survey) error {
	known, err := m.storedPositions(ctx)
	if err != nil {
		return err
	}
	unknown := map[*stream.Stream][]cdc.Message{}
	for _, id := range slices.SortedFunc(maps.Keys(s), partitionID.compare) {
		if _, ok := known[id]; !ok {
			to := m.Topics[id.topic]
			unknown[to] = append(unknown[to], cdc.Message{Topic: id.topic, Partition: id.number, Offset: -1, Control: true})
		}
	}
	for to, messages := range unknown {
		err := m.retry(ctx, storeMayRecover, func() error {
			_, err := to.Apply(ctx, messages...)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// savedPositions falls back on the store where the group has no offset, because
// Kafka forgets those of a deleted topic and of a group that was long empty.
func (m *member) savedPositions(ctx context.Context) (map[partitionID]savedPosition, error) {
	saved, err := m.storedPositions(ctx)
	if err != nil || !m.ResumeFromGroup {
		return saved, err
	}
	committed, err := m.groupPositions(ctx)
	maps.Copy(saved, committed)
	return saved, err
}

func (m *member) storedPositions(ctx context.Context) (map[partitionID]savedPosition, error) {
	saved := map[partitionID]savedPosition{}
	for topic, s := range m.Topics {
		err := m.retry(ctx, storeMayRecover, func() error {
			positions, err := s.Positions(ctx)
			for _, p := range positions {
				if p.Topic == topic {
					saved[partitionID{topic, p.Partition}] = savedPosition{p.Next, p.Checkpoint}
				}
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("reading the positions of topic %q: %w", topic, err)
		}
	}
	return saved, nil
}

func (m *member) groupPositions(ctx context.Context) (map[partitionID]savedPosition, error) {
	var offsets kadm.OffsetResponses
	err := m.retry(ctx, brokerMayRecover, func() (err error) {
		if offsets, err = kadm.NewClient(m.admin).FetchOffsets(ctx, m.Group); errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return errors.Join(err, offsets.Error())
	})
	if err != nil {
		return nil, fmt.Errorf("reading the offsets of group %q: %w", m.Group, err)
	}
	saved := map[partitionID]savedPosition{}
	offsets.Each(func(o kadm.OffsetResponse) {
		if !strings.HasPrefix(o.Metadata, `{"format":`) {
			o.Metadata = "" // another program's commit, such as a reset
		}
		if o.At >= 0 {
			saved[partitionID{o.Topic, o.Partition}] = savedPosition{o.At, o.Metadata}
		}
	})
	return saved, nil
}
