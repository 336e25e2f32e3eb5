package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/retry"
	"github.com/cdcapply/cdcapply/store"
)

// openNamed adds the tables of Config.Topics.
func (m *member) openNamed() {
	for topic := range m.Topics {
		m.tables.leave(topic, unread{opening: true})
	}
	for _, topic := range slices.Sorted(maps.Keys(m.Topics)) {
		m.open(topic, func() (*stream.Stream, error) { return m.Topics[topic], nil }, 0)
	}
}

// discoverLoop looks for new topics.
func (m *member) discoverLoop(ctx context.Context) error {
	for retry.Sleep(ctx, m.CheckInterval) == nil {
		if _, err := m.discover(ctx); err != nil {
			return err
		}
	}
	return nil
}

// discover offers Config.Open the matching topics that are new, and those that
// have grown since it said ErrNotYet. It returns what it learnt of them.
func (m *member) discover(ctx context.Context) (survey, error) {
	if m.Match == nil {
		return survey{}, nil
	}
	all, err := m.listTopics(ctx)
	if err != nil {
		return nil, err
	}
	offered := slices.DeleteFunc(all, func(topic string) bool {
		t, why, met := m.tables.state(topic)
		return t != nil || (met && !why.notYet) || !m.Match(topic)
	})
	s, err := m.surveyOf(ctx, offered, nil)
	if err != nil {
		return nil, err
	}
	for topic, partitions := range s.byTopic() {
		var size int64
		for _, log := range partitions {
			size += log.stable
		}
		if _, why, met := m.tables.state(topic); !met || (why.notYet && why.size != size) {
			m.tables.leave(topic, unread{opening: true})
			m.open(topic, func() (*stream.Stream, error) { return m.offer(ctx, topic, partitions) }, size)
		}
	}
	return s, nil
}

// open finds a topic's stream and adds it. It returns when that is over or has
// proved slow, so that a locked table holds up no other.
func (m *member) open(topic string, find func() (*stream.Stream, error), size int64) {
	over := make(chan struct{})
	goOn := sync.OnceFunc(func() { close(over) })
	m.running.Go(func() {
		defer goOn()
		var s *stream.Stream
		var constraints store.Constraints
		err := m.persist(m.done, m.chores, fmt.Sprintf("the table of topic %q to open", topic), goOn, func() (err error) {
			if s == nil {
				if s, err = find(); err != nil {
					s = nil
					return err
				}
			}
			constraints, err = readConstraints(m.done, s)
			return err
		})
		switch {
		case errors.Is(err, ErrNotYet):
			m.tables.leave(topic, unread{notYet: true, size: size})
			m.Logger.Info("waiting for a topic to show its table", "topic", topic)
		case errors.Is(err, ErrNoTable):
			m.tables.leave(topic, unread{})
			m.Logger.Info("leaving out a topic that is no table's", "topic", topic)
		case err != nil:
			m.fail(topic, fmt.Errorf("topic %q: %w", topic, err))
		default:
			m.add(topic, s, constraints)
		}
	})
	<-over
}

// offer shows Config.Open one fetch of the topic after another, until it knows.
func (m *member) offer(ctx context.Context, topic string, s survey) (*stream.Stream, error) {
	open := func(first []cdc.Message) (*stream.Stream, error) {
		to, err := m.Open(ctx, topic, first)
		if to == nil && err == nil {
			err = errors.New("the function Open returned no stream and no error; return ErrNoTable for a topic that is not to be read")
		}
		return to, err
	}
	empty := true
	for records, err := range scan(ctx, m.admin, s) {
		if err != nil {
			if brokerMayRecover(err) {
				err = temporary{err}
			}
			return nil, err
		}
		var first []cdc.Message
		for _, r := range records {
			if r.Value != nil {
				message := cdc.Message{Topic: topic, Partition: r.Partition, Offset: r.Offset, Compacted: s[partitionID{topic, r.Partition}].compacted}
				fill(&message, r, nil)
				first = append(first, message)
			}
		}
		if len(first) > 0 {
			empty = false
			if to, err := open(first); !errors.Is(err, ErrNotYet) {
				return to, err
			}
		}
	}
	if empty {
		return open(nil)
	}
	return nil, ErrNotYet
}

// temporary marks a failure of the brokers among those of a store.
type temporary struct{ error }

func (temporary) Temporary() bool { return true }
func (t temporary) Unwrap() error { return t.error }

// subscribe brings the client's topics in line with the tables. A stopped
// topic's partitions go to the other members, so that they learn of it too.
func (m *member) subscribe(before []string) (now []string) {
	now = m.tables.topics()
	if slices.Equal(before, now) {
		return now
	}
	m.client.AddConsumeTopics(now...)
	if gone := slices.DeleteFunc(before, func(topic string) bool { return slices.Contains(now, topic) }); len(gone) > 0 {
		m.client.PurgeTopicsFromConsuming(gone...)
	}
	return now
}
