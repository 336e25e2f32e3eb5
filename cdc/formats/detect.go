package formats

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/dbz"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
)

// Detect returns the format of one message from a connector with default
// settings. It returns Auto for one that does not tell: a tombstone, a bare
// null, a message that is not a row, or one that is malformed.
func Detect(m cdc.Message) Format { return standard.look(m).format }

var standard, _ = newDetector(Config{}) // the defaults are valid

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
	produced // a message of another producer that we read
	plainRow
	prefixed  // a plain row, with a column that reading it as flattened would drop
	unsure    // the same, but from Kafka Connect or with a placeholder
	marked    // a row with added fields, which may also be columns
	flattened // a message that only Kafka Connect or Debezium would write
)

// A finding is a sign, and what follows from it.
type finding struct {
	sign
	format Format // Auto if the sign does not tell
	form   string // what a foreign message looks like
	// likeDebezium marks a foreign message that has the shape of its envelope.
	likeDebezium bool
}

type detector struct {
	limits      decode.Settings
	placeholder *dbz.Placeholder
	prefix      string
}

func newDetector(c Config) (d detector, err error) {
	d.prefix = c.Prefix
	if d.placeholder, err = dbz.NewPlaceholder(c.Placeholder); err == nil {
		d.limits, err = c.settings().Checked()
	}
	return d, err
}

var scanners = sync.Pool{New: func() any { return new([2]jsonscan.Scanner) }}

func (d *detector) look(m cdc.Message) (f finding) {
	f.sign = d.signOf(m, &f)
	f.format = cmp.Or(f.format, [...]Format{envelope: Debezium, plainRow: Plain, prefixed: Plain, marked: Flat, flattened: Flat}[f.sign])
	return f
}

// signOf notes in f what the sign alone does not tell.
func (d *detector) signOf(m cdc.Message, f *finding) sign {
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
	case err != nil || key.Len() > decode.MostKeyColumns || (payload.Kind() != jsonscan.Object && payload.Kind() != jsonscan.Null):
		return malformed
	case payload.Kind() == jsonscan.Null && !fromConnect:
		return bareNull
	case dbz.IsNotice(payload, key, d.limits.Key) && (text == "" || payload.Len() > 1):
		return notice
	}
	for _, e := range table {
		if e.producer != nil && e.producer.Recognises(payload, m.Key) {
			f.format = e.name
			return produced
		}
	}
	if dbz.IsMongoDB(payload) {
		f.format = MongoDB
		return envelope
	}
	if dbz.IsCloudEvent(payload) || dbz.IsWrapper(payload) {
		return envelope
	}
	if dbz.IsEnvelope(payload) {
		if f.form = foreignEnvelope(payload); f.form != "" {
			f.likeDebezium = true
			return foreign
		}
		return envelope
	}
	drops := false
	for text := range payload.Members() {
		name := string(text)
		if dbz.IsAdded(name, d.prefix) {
			return marked
		}
		drops = drops || strings.HasPrefix(name, cmp.Or(d.prefix, dbz.DefaultPrefix)) && !key.Has(name) && !slices.Contains(d.limits.Key, name)
	}
	flat := fromConnect || d.placeholder.In(payload)
	if own := keyOf(d.limits.Key, key, text); !added {
		// A plain topic is watched, so it can be read up to its first delete.
		if f.form = foreignForm(payload, own); f.form != "" && (flat || !standsAsRow(payload, own)) {
			return foreign
		}
	}
	switch {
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
