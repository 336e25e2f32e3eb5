package main

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/compacted"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store/memory"
)

const messages, aborts = 15, 6

var names = []string{"alice", "bob", "carol", "dave", "erin"}

// A message is one row, sent in a transaction of its own.
type message struct {
	id     int
	name   string
	commit bool
	offset int64
}

// plan gives each name at least one message.
func plan(seed uint64) []message {
	random := rand.New(rand.NewPCG(seed, 0))
	sent := make([]message, messages)
	senders, fates := random.Perm(messages), random.Perm(messages)
	for i := range sent {
		sender := senders[i]
		if sender >= len(names) {
			sender = random.IntN(len(names))
		}
		sent[i] = message{id: i + 1, name: names[sender], commit: fates[i] >= aborts}
	}
	return sent
}

// A result is what was sent, and what the two readers made of it.
type result struct {
	sent         []message
	dirty, clean *reader
	open         moment // while the last transaction was open
}

type moment struct {
	highWatermark, lastStable int64
	dirtySaw, cleanSaw        int
}

func experiment(ctx context.Context, brokers []string, sent []message) (r result, err error) {
	topic := "dirtyread-" + cryptorand.Text()[:8]
	producer, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(topic),
		kgo.TransactionalID(topic), kgo.ProducerLinger(0), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return r, err
	}
	defer producer.Close()
	admin := kadm.NewClient(producer)
	if _, err := admin.CreateTopic(ctx, 1, -1, nil, topic); err != nil {
		return r, fmt.Errorf("making a topic: %w", err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		if _, failure := admin.DeleteTopic(ctx, topic); failure != nil {
			err = errors.Join(err, fmt.Errorf("removing the topic %s: %w", topic, failure))
		}
	}()

	r.sent = sent
	if r.dirty, err = newReader(brokers, topic, kgo.ReadUncommitted()); err != nil {
		return r, err
	}
	defer r.dirty.client.Close()
	if r.clean, err = newReader(brokers, topic, kgo.ReadCommitted()); err != nil {
		return r, err
	}
	defer r.clean.client.Close()

	for i := range sent {
		m := &sent[i]
		if m.offset, err = send(ctx, producer, *m); err != nil {
			return r, fmt.Errorf("sending message %d: %w", m.id, err)
		}
		if i == len(sent)-1 {
			if r.open, err = r.look(ctx, admin, topic); err != nil {
				return r, err
			}
		}
		if err := producer.EndTransaction(ctx, kgo.TransactionEndTry(m.commit)); err != nil {
			return r, fmt.Errorf("ending transaction %d: %w", m.id, err)
		}
	}
	end := sent[len(sent)-1].offset + 2 // past the last message and its marker
	return r, errors.Join(r.dirty.readTo(ctx, end), r.clean.readTo(ctx, end))
}

// send leaves the message's transaction open.
func send(ctx context.Context, producer *kgo.Client, m message) (offset int64, err error) {
	if err := producer.BeginTransaction(); err != nil {
		return 0, err
	}
	record, err := producer.ProduceSync(ctx, &kgo.Record{
		Key:   fmt.Appendf(nil, `{"id":%d}`, m.id),
		Value: fmt.Appendf(nil, `{"id":%d,"name":%q}`, m.id, m.name),
	}).First()
	return record.Offset, err
}

// look lets each reader go as far as the broker allows it.
func (r *result) look(ctx context.Context, admin *kadm.Client, topic string) (now moment, err error) {
	ends, err := admin.ListEndOffsets(ctx, topic)
	if err != nil {
		return now, err
	}
	stables, err := admin.ListCommittedOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error(), stables.Error()); err != nil {
		return now, err
	}
	now.highWatermark, now.lastStable = ends[topic][0].Offset, stables[topic][0].Offset
	err = errors.Join(r.dirty.readTo(ctx, now.highWatermark), r.clean.readTo(ctx, now.lastStable))
	now.dirtySaw, now.cleanSaw = len(r.dirty.saw), len(r.clean.saw)
	return now, err
}

type row struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
}

// A reader applies all that it is given to a table. Only the isolation level
// differs between the two.
type reader struct {
	client *kgo.Client
	stream *stream.Stream
	table  *memory.Store[string, row]

	next int64
	saw  []int64 // the offsets of the messages
	rows []row
}

func newReader(brokers []string, topic string, isolation kgo.IsolationLevel) (*reader, error) {
	decoder, err := compacted.New(compacted.Config[row]{})
	if err != nil {
		return nil, err
	}
	r := &reader{table: memory.New[string, row]()}
	if r.stream, err = stream.New(stream.Config[row]{Store: r.table, Decoder: decoder}); err != nil {
		return nil, err
	}
	// Without the markers a reader could not tell that it has reached the end.
	r.client, err = kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(isolation),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond), kgo.MetadataMinAge(100*time.Millisecond))
	return r, err
}

func (r *reader) readTo(ctx context.Context, end int64) error {
	for r.next < end {
		fetches := r.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading: %w", err)
		}
		for _, record := range fetches.Records() {
			m := cdc.Message{Topic: record.Topic, Offset: record.Offset, Key: record.Key, Value: record.Value, Control: record.Attrs.IsControl()}
			if _, err := r.stream.Apply(ctx, m); err != nil {
				return err
			}
			if r.next = m.Offset + 1; !m.Control {
				r.saw = append(r.saw, m.Offset)
			}
		}
	}
	r.rows = nil
	for record, err := range cdc.Rows(ctx, r.table) {
		if err != nil {
			return err
		}
		r.rows = append(r.rows, record.Value)
	}
	return nil
}
