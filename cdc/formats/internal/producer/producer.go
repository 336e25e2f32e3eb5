// Package producer is what the decoders of JSON envelopes other than Debezium's
// share. A format's package finds the images of rows in a message; this one
// makes keys and changes of them. Errors hold no row values.
package producer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
)

// A Format is one producer's way of writing changes.
type Format struct {
	// Recognises reports whether a value, with its key, can only be the producer's.
	Recognises func(value jsonscan.Node, key []byte) bool
	// Read finds the changes of a message.
	Read func(*Message) error
	// Type reads the name of a column's type. It is nil if there are none.
	Type func(name string) Type
}

// Only reports whether to read the changes of a source table in a topic.
type Only func(ctx context.Context, topic, table string) (bool, error)

// New returns a decoder of f.
func New(f Format, s decode.Settings, only Only) (_ cdc.Decoder[cdc.Row], err error) {
	d := &decoder{Format: f, only: only, key: s.Key}
	d.Settings, err = s.Checked()
	return d, err
}

type decoder struct {
	Format
	decode.Settings
	key     []string // Settings.Key, in the order that the user gave
	only    Only
	schemas cache
}

// A Message is one that is being read.
type Message struct {
	// Value is an object, without any wrapper of Kafka Connect's.
	Value jsonscan.Node
	// Key is the record's own, or absent if it has none that is JSON.
	Key jsonscan.Node

	ctx     context.Context
	decoder *decoder
	record  *cdc.Message
	changes []cdc.Change[cdc.Row]
	room    int    // how many more bytes its types may make of it
	moves   int    // its key changes so far
	rowKey  string // of the row being read, for a dead letter
	blocked error  // from Only, and so no fault of the message
}

var scanners = sync.Pool{New: func() any { return new([2]jsonscan.Scanner) }}

func (d *decoder) Decode(ctx context.Context, dst []cdc.Change[cdc.Row], record cdc.Message) ([]cdc.Change[cdc.Row], error) {
	s := scanners.Get().(*[2]jsonscan.Scanner)
	defer scanners.Put(s)
	defer s[0].Release()
	defer s[1].Release()

	m := &Message{ctx: ctx, decoder: d, record: &record, changes: dst, room: 1<<20 + 32*len(record.Value)}
	switch err := m.read(s); {
	case m.blocked != nil:
		return dst, m.blocked
	case err != nil:
		return dst, decode.Invalid(m.rowKey, err)
	}
	return m.changes, nil
}

func (m *Message) read(s *[2]jsonscan.Scanner) error {
	d := m.decoder
	if m.record.Value == nil {
		return errors.New("the message is a tombstone, which this format never sends; find what else writes to the topic")
	}
	if err := d.CheckSize("key", m.record.Key); err != nil {
		return err
	}
	key, _ := s[0].Scan(m.record.Key, d.MaxDepth) // many are text, for partitioning only
	value, err := d.Scan(&s[1], "value", m.record.Value)
	if err != nil {
		return err
	}
	_, m.Key = connect.Unwrap(key, false)
	if _, m.Value = connect.Unwrap(value, false); m.Value.Kind() != jsonscan.Object {
		return Malformed("the value is %v, not an object", m.Value.Kind())
	}
	return d.Read(m)
}

// KeyColumns returns those that the user named, in that order.
func (m *Message) KeyColumns() []string { return m.decoder.key }

// Malformed returns the error for a message that its producer cannot have written.
func Malformed(format string, args ...any) error {
	return fmt.Errorf(format+"; correct the message, or name the format that it is in", args...)
}
