package kafka

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
)

const (
	letterHeader = "cdcapply.letter"
	letterFormat = 1
)

// DeadLetters keeps the dead letters of one table in a topic, which several
// tables can share. It is safe for concurrent use.
//
// The topic must have cleanup.policy=compact. Then a letter stays until it is
// removed, and its bytes leave the brokers after that; retention would drop
// letters that were never applied.
//
// A SQL store can keep its letters itself, with no topic; see DeadLetters in
// package sqlstore.
type DeadLetters struct {
	client  *kgo.Client
	topic   string
	table   string
	checked atomic.Bool
}

// NewDeadLetters returns the letters of a table in an existing topic. The client
// stays the caller's. It must wait for all replicas and send equal keys to one
// partition, as it does by default.
func NewDeadLetters(client *kgo.Client, topic, table string) (*DeadLetters, error) {
	switch {
	case client == nil || topic == "" || table == "":
		return nil, errors.New("dead letters need a client, a topic and a table's name")
	case client.OptValue(kgo.RequiredAcks) != kgo.AllISRAcks():
		return nil, errors.New("a dead letter is not safe until all replicas have it; leave the client's RequiredAcks at its default")
	}
	return &DeadLetters{client: client, topic: topic, table: table}, nil
}

// Check asks the brokers whether the topic can keep letters. If it cannot, the
// error wraps [ErrUnfitTopic]. The first Put checks too.
func (d *DeadLetters) Check(ctx context.Context) error {
	s, err := takeSurvey(ctx, d.client, d.topic)
	switch {
	case cdc.CodeOf(err) == codeNoTopic:
		return stop("unfit-letter-topic", d.topic, fmt.Errorf("%w: topic %q does not exist; create it with cleanup.policy=compact", ErrUnfitTopic, d.topic))
	case err == nil && s[partitionID{d.topic, 0}].expires:
		return stop("unfit-letter-topic", d.topic, fmt.Errorf("%w: retention would drop them from topic %q; give it cleanup.policy=compact", ErrUnfitTopic, d.topic))
	}
	d.checked.Store(err == nil)
	return err
}

// An envelope is a letter but for its value, which is the record's value so that
// it keeps its size. It is a stored format.
type envelope struct {
	Format    int      `json:"format"`
	Table     string   `json:"table"`
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Key       []byte   `json:"key"`
	NoValue   bool     `json:"noValue,omitempty"`
	Headers   []header `json:"headers,omitempty"`
	Compacted bool     `json:"compacted,omitempty"`
	RowKey    string   `json:"rowKey,omitempty"`
	Reason    string   `json:"reason"`
}

type header struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// id is the record's key. The hash keeps apart the letters of a topic that was
// made anew, whose offsets repeat.
func (d *DeadLetters) id(m cdc.Message) []byte {
	hash := sha256.Sum256(slices.Concat(m.Key, m.Value))
	return fmt.Appendf(nil, "%s/%s/%d/%d/%x", d.table, m.Topic, m.Partition, m.Offset, hash[:4])
}

// Put returns once the brokers have the letter. Putting it again replaces it.
func (d *DeadLetters) Put(ctx context.Context, letter cdc.DeadLetter) error {
	if !d.checked.Load() {
		if err := d.Check(ctx); err != nil {
			return err
		}
	}
	m := letter.Message
	e := envelope{
		Format: letterFormat, Table: d.table, Topic: m.Topic, Partition: m.Partition, Offset: m.Offset,
		Key: m.Key, NoValue: m.Value == nil, Compacted: m.Compacted, RowKey: letter.Key, Reason: letter.Reason,
	}
	for _, h := range m.Headers {
		e.Headers = append(e.Headers, header{h.Key, h.Value})
	}
	text, err := json.Marshal(e)
	if err != nil {
		return err
	}
	// The value is never nil, which would remove the letter.
	return d.produce(ctx, &kgo.Record{Key: d.id(m), Value: append([]byte{}, m.Value...), Headers: []kgo.RecordHeader{{Key: letterHeader, Value: text}}})
}

// Remove takes a letter away, once it has been applied or given up.
func (d *DeadLetters) Remove(ctx context.Context, letter cdc.DeadLetter) error {
	return d.produce(ctx, &kgo.Record{Key: d.id(letter.Message)})
}

// Erase removes the letters of a canonical key.
func (d *DeadLetters) Erase(ctx context.Context, key string) error {
	for letter, err := range d.All(ctx) {
		if err == nil && key != "" && letter.Key == key {
			err = d.Remove(ctx, letter)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *DeadLetters) produce(ctx context.Context, r *kgo.Record) error {
	r.Topic = d.topic
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	// An idempotent producer holds on to a record that it has sent, whatever ctx says.
	result := make(chan error, 1)
	d.client.Produce(ctx, r, func(_ *kgo.Record, err error) { result <- err })
	select {
	case <-ctx.Done():
		return fmt.Errorf("topic %q: %w", d.topic, context.Cause(ctx))
	case err := <-result:
		switch {
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			return fmt.Errorf("the dead-letter %w", noTopic(d.topic))
		case errors.Is(err, kerr.MessageTooLarge):
			return stop("letter-too-large", d.topic,
				fmt.Errorf("topic %q: %w; raise its max.message.bytes and the client's ProducerBatchMaxBytes, or keep the dead letters in a table", d.topic, err))
		case err != nil:
			return fmt.Errorf("topic %q: %w", d.topic, err)
		}
		return nil
	}
}

// All yields the table's letters, oldest first within each partition of the
// letters' topic, and ends after an error. The loop's body may call Remove.
func (d *DeadLetters) All(ctx context.Context) iter.Seq2[cdc.DeadLetter, error] {
	return func(yield func(cdc.DeadLetter, error) bool) {
		if err := d.each(ctx, func(letter cdc.DeadLetter) bool { return yield(letter, nil) }); err != nil {
			yield(cdc.DeadLetter{}, fmt.Errorf("reading dead letters: %w", err))
		}
	}
}

// each reads the topic twice, so that it holds only ids in memory.
func (d *DeadLetters) each(ctx context.Context, yield func(cdc.DeadLetter) bool) error {
	s, err := takeSurvey(ctx, d.client, d.topic)
	if err != nil {
		return err
	}
	type place struct {
		partition int32
		offset    int64
	}
	live := map[string]place{}
	for records, err := range scan(ctx, d.client, s) {
		if err != nil {
			return err
		}
		for _, r := range records {
			if r.Value == nil {
				delete(live, string(r.Key))
			} else if strings.HasPrefix(string(r.Key), d.table+"/") {
				live[string(r.Key)] = place{r.Partition, r.Offset}
			}
		}
	}
	for records, err := range scan(ctx, d.client, s) {
		if err != nil {
			return err
		}
		for _, r := range records {
			if at, ok := live[string(r.Key)]; !ok || at != (place{r.Partition, r.Offset}) {
				continue
			}
			letter, table, err := openLetter(r)
			if err != nil {
				return fmt.Errorf("%v, offset %d: %w", partitionID{r.Topic, r.Partition}, r.Offset, err)
			}
			if table == d.table && !yield(letter) {
				return nil
			}
		}
	}
	return nil
}

func openLetter(r *kgo.Record) (letter cdc.DeadLetter, table string, err error) {
	var e envelope
	i := slices.IndexFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == letterHeader })
	if i < 0 || json.Unmarshal(r.Headers[i].Value, &e) != nil || e.Format != letterFormat {
		return letter, "", fmt.Errorf("the message is no dead letter of format %d; upgrade, or give the dead letters a topic of their own", letterFormat)
	}
	m := cdc.Message{Topic: e.Topic, Partition: e.Partition, Offset: e.Offset, Key: e.Key, Value: r.Value, Compacted: e.Compacted}
	if e.NoValue {
		m.Value = nil
	}
	for _, h := range e.Headers {
		m.Headers = append(m.Headers, cdc.Header{Key: h.Key, Value: h.Value})
	}
	return cdc.DeadLetter{Message: m, Key: e.RowKey, Reason: e.Reason}, e.Table, nil
}
