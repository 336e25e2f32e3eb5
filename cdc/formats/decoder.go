package formats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/dbz"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/schema"
)

// A Decoder is a [cdc.Decoder] of rows that keeps a format for each topic.
type Decoder struct {
	detector
	named    Format
	typed    bool // there are types to apply, which only Debezium's decoders do
	decoders map[Format]func() (cdc.Decoder[cdc.Row], error)
	marks    marks
	oldKey   string                       // see [stored.OldKey]
	doubted  atomic.Pointer[schema.Table] // the latest that doubt gave
}

// New returns a decoder that remembers the formats it detects only as long as it
// lives. For a table that outlives the process, use [Open].
func New(c Config) (_ *Decoder, err error) {
	d := &Decoder{
		typed:    len(c.Types) > 0,
		decoders: map[Format]func() (cdc.Decoder[cdc.Row], error){},
	}
	if err := d.named.UnmarshalText([]byte(c.Format.String())); err != nil {
		return nil, err
	}
	if d.detector, err = newDetector(c); err != nil {
		return nil, err
	}
	only, err := d.only(c.SourceTable)
	if err != nil {
		return nil, err
	}
	for _, e := range table {
		c := c
		if c.Format = e.name; e.name == Plain && d.named == Auto {
			c.Types, c.Placeholder = nil, "" // rows that need them are read as flattened
		}
		d.decoders[e.name] = sync.OnceValues(func() (cdc.Decoder[cdc.Row], error) { return e.decoder(c, only) })
	}
	if _, err := d.decoders[cmp.Or(d.named, Debezium)](); err != nil {
		return nil, err
	}
	return d, nil
}

// Open is [New] for a decoder that saves each topic's format in s. If the format
// were detected anew at each start, a stray object in a topic of envelopes would
// be taken for a row whenever it happened to come first.
//
// Of the formats that are detected, in any process, the first holds. One that c
// names replaces it, but only once it has read a change, so that a mistake does
// not outlast its run. Decode returns the store's error if saving fails, and may
// be called again.
func Open[V any](ctx context.Context, s store.Store[string, V], c Config) (*Decoder, error) {
	d, err := New(c)
	if err != nil {
		return nil, err
	}
	saved, err := s.Marks(ctx)
	if err != nil {
		return nil, err
	}
	if d.oldKey, err = stored.OldKey(ctx, s, saved); err != nil {
		return nil, err
	}
	if err := keepIn(&d.marks, s, saved); err != nil {
		return nil, err
	}
	return d, nil
}

// As returns a decoder that makes a V, such as a struct, of each row of d. Nil
// columns mean the default; see [cdc.Columns].
func As[V any](d cdc.Decoder[cdc.Row], columns cdc.Columns[V]) cdc.Decoder[V] {
	return decode.As(d, columns)
}

func (d *Decoder) kept(topic string) Format { return Format(d.marks.get(formatMark, topic)) }

func (d *Decoder) keep(ctx context.Context, topic string, f Format) error {
	_, err := d.marks.set(ctx, formatMark, topic, string(f), d.named != Auto)
	return err
}

// Decode implements [cdc.Decoder].
func (d *Decoder) Decode(ctx context.Context, dst []cdc.Change[cdc.Row], m cdc.Message) ([]cdc.Change[cdc.Row], error) {
	f, err := d.choose(ctx, m)
	if err != nil {
		return dst, err
	}
	open := d.decoders[f]
	if open == nil {
		return dst, fmt.Errorf("topic %q was read in format %q, which this version of the library lacks; use a newer one", m.Topic, f)
	}
	decoder, err := open()
	if err != nil {
		return dst, err
	}
	if d.oldKey != "" {
		ctx = stored.WithOldKey(ctx, func(context.Context) string { return d.oldKey })
	}
	more, err := decoder.Decode(ctx, dst, m)
	if f == Plain && d.named == Auto {
		for i := len(dst); i < len(more); i++ {
			more[i].Schema = d.doubt(more[i].Schema)
		}
	}
	if err == nil && d.named != Auto && len(more) > len(dst) && m.Value != nil && d.kept(m.Topic) != f {
		if err := d.keep(ctx, m.Topic, f); err != nil {
			return dst, err
		}
	}
	return more, err
}

// doubt returns the table of a row that only looks plain, and may be one that
// Kafka Connect has flattened.
func (d *Decoder) doubt(plain *schema.Table) *schema.Table {
	t := d.doubted.Load()
	if t == nil || !slices.Equal(t.Key, plain.Key) {
		t = &schema.Table{Key: plain.Key, Encoded: true}
		d.doubted.Store(t)
	}
	return t
}

// choose returns the format to read m in.
//
// A flattened record can look plain, so a topic taken for plain is watched. A
// later message that can only be flattened is read as such, since the rows
// before it read the same either way. One that could be either is refused.
func (d *Decoder) choose(ctx context.Context, m cdc.Message) (Format, error) {
	f := cmp.Or(d.named, d.kept(m.Topic))
	// Some producers' envelopes pass for Debezium's, and their cells for JSON columns.
	if d.named == Debezium && d.kept(m.Topic) != Debezium {
		if found := d.look(m); found.sign == foreign && found.likeDebezium {
			return Auto, refuse(m, "foreign-format", fmt.Sprintf("the value is %s, which is not supported; have the producer write plain values, or dump Avro as bytes", found.form))
		}
	}
	if d.named != Auto || f != Auto && f != Plain {
		return f, nil
	}
	m, err := d.limits.AsJSON(ctx, m)
	if err != nil {
		return Auto, err
	}
	found := d.look(m)
	s := found.sign
	if f == Auto && found.format != Auto {
		if err := d.keep(ctx, m.Topic, found.format); err != nil {
			return Auto, err
		}
		if f = d.kept(m.Topic); f != Plain {
			return f, nil
		}
	}

	var doubt string
	switch {
	case s == bareNull:
		doubt = fmt.Sprintf("the value is JSON null, which deletes in format %v and is a fault in the others", Flat)
	case s == marked:
		doubt = fmt.Sprintf("the first row looked %v, but this one has the added fields of %v", Plain, Flat)
	case s == unsure || (s == prefixed && d.typed):
		doubt = fmt.Sprintf("a field starts with %q, so it is a column in format %v, and is dropped in %v unless the prefix is another", cmp.Or(d.prefix, dbz.DefaultPrefix), Plain, Flat)
	case s == envelope || s == produced:
		doubt = fmt.Sprintf("the first row looked %v, but this is a message of format %v", Plain, found.format)
	case s == foreign:
		return Auto, refuse(m, "foreign-format", fmt.Sprintf("the value looks like a change in a form that is not supported (%s), whose deletes would be stored as rows; "+
			"have the producer write a format that is, or name the format %v if this is a row", found.form, Plain))
	case f == Auto: // a tombstone, a notice or a fault, which are alike in every format
		return Debezium, nil
	case s == flattened || s == connectTombstone || s == notice || d.typed:
		return Flat, nil
	default:
		return Plain, nil
	}
	return Auto, refuse(m, "unclear-format", doubt+"; name the format")
}

func refuse(m cdc.Message, code, why string) error {
	key, _ := rowkey.Canonical(m.Key)
	return decode.Invalid(key, &cdc.Error{Code: code, Topic: m.Topic, Options: []string{"Format"}, Err: errors.New(why)})
}
