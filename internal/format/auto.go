package format

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/internal/connect"
	"github.com/cdcapply/cdcapply/internal/dbz"
	"github.com/cdcapply/cdcapply/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/rowkey"
)

// A sign is what one message shows of its stream's format.
type sign uint8

const (
	malformed sign = iota
	notice         // one of Debezium's messages that are not rows
	tombstone
	connectTombstone // one that Kafka Connect wrote
	foreign          // a change in a format that is not supported, which is no row either
	bareNull         // a delete if the records are flattened, and a fault if not
	envelope
	plainRow
	prefixed  // a plain row, with a column that reading it as flattened would drop
	unsure    // the same, but from Kafka Connect or with a placeholder
	marked    // a row with added fields, which may also be columns
	flattened // a message that only Kafka Connect or Debezium would write
)

func (s sign) format() Format {
	return [...]Format{envelope: Debezium, plainRow: Plain, prefixed: Plain, marked: Flat, flattened: Flat}[s]
}

type detector struct {
	limits      decode.Settings
	placeholder *dbz.Placeholder
	prefix      string
}

var scanners = sync.Pool{New: func() any { return new([2]jsonscan.Scanner) }}

func (d *detector) look(m cdc.Message) sign {
	s := scanners.Get().(*[2]jsonscan.Scanner)
	defer scanners.Put(s)
	defer s[0].Release()
	defer s[1].Release()

	key, text, _ := d.limits.ScanKey(&s[0], m.Key) // the decoder reports a bad one
	keySchema, key := connect.Unwrap(key, false)
	fromConnect := keySchema.Kind() != jsonscan.Absent || hasOwnHeader(m)
	added := slices.ContainsFunc(m.Headers, func(h cdc.Header) bool { return dbz.IsAdded(h.Key, d.prefix) })
	switch {
	case m.Value != nil:
	case added:
		return flattened
	case fromConnect:
		return connectTombstone
	default:
		return tombstone
	}
	value, err := d.limits.Scan(&s[1], "value", m.Value)
	schema, payload := connect.Unwrap(value, false)
	fromConnect = fromConnect || added || schema.Kind() != jsonscan.Absent
	switch {
	case err != nil || (payload.Kind() != jsonscan.Object && payload.Kind() != jsonscan.Null):
		return malformed
	case payload.Kind() == jsonscan.Null && !fromConnect:
		return bareNull
	case dbz.IsNotice(payload, key, d.limits.Key) && (text == "" || payload.Len() > 1):
		return notice
	case dbz.IsEnvelope(payload):
		return envelope
	case isForeign(payload):
		return foreign
	}
	drops := false
	for text := range payload.Members() {
		name := string(text)
		if dbz.IsAdded(name, d.prefix) {
			return marked
		}
		drops = drops || strings.HasPrefix(name, cmp.Or(d.prefix, dbz.DefaultPrefix)) && !key.Has(name) && !slices.Contains(d.limits.Key, name)
	}
	switch flat := fromConnect || d.placeholder.In(payload); {
	case flat && drops && !added:
		return unsure
	case flat:
		return flattened
	case drops:
		return prefixed
	}
	return plainRow
}

// hasOwnHeader reports whether m has a header that only Debezium writes.
func hasOwnHeader(m cdc.Message) bool {
	return slices.ContainsFunc(m.Headers, func(h cdc.Header) bool { return strings.HasPrefix(h.Key, dbz.HeaderPrefix) })
}

// isForeign recognises Canal, Maxwell, GoldenGate, both versions of wal2json,
// and Debezium's changes as CloudEvents or in a wrapper that is not Connect's.
// Taken for rows, their deletes and placeholders would be stored.
func isForeign(payload jsonscan.Node) bool {
	return payload.Has("database", "table", "type", "ts", "data") || payload.Has("table", "op_type", "op_ts") ||
		payload.Has("specversion", "iodebeziumop") || payload.Len() <= 2 && dbz.IsEnvelope(payload.Get("payload")) ||
		payload.Has("action", "schema", "table") && (payload.Has("columns") || payload.Has("identity")) ||
		payload.Get("change").Kind() == jsonscan.Array && bytes.HasPrefix(payload.Get("change").AppendCompact(nil), []byte(`[{"kind":`))
}

// auto decides on the first message that shows a format.
//
// A flattened record can look plain, so a stream taken for plain is watched. A
// later message that can only be flattened is read as such, since the rows
// before it read the same either way. One that could be either is refused.
type auto struct {
	detector
	decoders [Plain + 1]cdc.Decoder[cdc.Row]
	typed    bool // there are types to apply or check, which only the Debezium decoders do
	decided  atomic.Uint32
}

func newAuto(c debezium.Config[cdc.Row]) (_ cdc.Decoder[cdc.Row], err error) {
	a := &auto{typed: len(c.Types) > 0 || len(dbz.NewDoubts(c.SQLTypes)) > 0}
	a.prefix = c.Prefix
	if a.placeholder, err = dbz.NewPlaceholder(c.Placeholder); err != nil {
		return nil, err
	}
	if a.limits, err = (decode.Settings{Key: c.Key, MaxSize: c.MaxSize, MaxDepth: c.MaxDepth}).Checked(); err != nil {
		return nil, err
	}
	for f := Debezium; f <= Plain; f++ {
		if f == Plain {
			c.Types, c.Placeholder = nil, ""
		}
		if a.decoders[f], err = New(f, c); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *auto) Decode(ctx context.Context, dst []cdc.Change[cdc.Row], m cdc.Message) ([]cdc.Change[cdc.Row], error) {
	f := Format(a.decided.Load())
	if f == Debezium || f == Flat {
		return a.decoders[f].Decode(ctx, dst, m)
	}
	s := a.look(m)
	if f == Auto && s.format() != Auto {
		a.decided.CompareAndSwap(uint32(Auto), uint32(s.format()))
		if f = Format(a.decided.Load()); f != Plain {
			return a.decoders[f].Decode(ctx, dst, m)
		}
	}

	var doubt string
	switch {
	case s == bareNull:
		doubt = fmt.Sprintf("the value is JSON null, which deletes in format %v and is a fault in the others", Flat)
	case s == marked:
		doubt = fmt.Sprintf("the first row looked %v, but this one has the added fields of %v", Plain, Flat)
	case s == unsure || (s == prefixed && a.typed):
		doubt = fmt.Sprintf("a field starts with %q, so it is a column in format %v, and is dropped in %v unless -prefix is another", cmp.Or(a.prefix, dbz.DefaultPrefix), Plain, Flat)
	case s == envelope:
		doubt = fmt.Sprintf("the first row looked %v, but this is an envelope of format %v", Plain, Debezium)
	case s == foreign && f == Auto:
		doubt = fmt.Sprintf("the value looks like a change in a form that is not supported (Canal, Maxwell, GoldenGate, wal2json, CloudEvents, or an envelope in an unknown wrapper), but may be a %v row", Plain)
	case f == Auto: // a tombstone, a notice or a fault, which are alike in every format
		return a.decoders[Debezium].Decode(ctx, dst, m)
	case s == flattened || s == connectTombstone || s == notice || a.typed:
		return a.decoders[Flat].Decode(ctx, dst, m)
	default:
		return a.decoders[Plain].Decode(ctx, dst, m)
	}
	key, _ := rowkey.Canonical(m.Key)
	return dst, decode.Invalid(key, fmt.Errorf("%s; say which it is with -format", doubt))
}
