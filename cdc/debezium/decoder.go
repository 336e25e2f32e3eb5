package debezium

import (
	"context"
	"sync"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/dbz"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
	"github.com/cdcapply/cdcapply/tombstone"
)

// A decoder gives each call a reader of its own.
type decoder struct{ readers sync.Pool }

func (d *decoder) Decode(ctx context.Context, dst []cdc.Change[cdc.Row], m cdc.Message) ([]cdc.Change[cdc.Row], error) {
	r := d.readers.Get().(*reader)
	defer d.readers.Put(r)
	defer r.release()

	r.ctx, r.Message, r.inMongoDB, r.changes = ctx, m, r.mongoDB, dst
	if err := r.read(); err != nil {
		return dst, decode.Invalid(r.key.Text, err)
	}
	return r.changes, nil
}

// A reader reads one message at a time, and keeps its memory for the next.
type reader struct {
	*rules
	keys, values       *connect.Reader
	written            [2]jsonscan.Writer // the key and the value, if they were not JSON
	builder            decode.Builder
	columns            []column // of the row before
	table              string   // of the message before
	transactionID, run string   // likewise
	text               []byte
	described          description
	current
}

// current is what is known of the message being read.
type current struct {
	ctx         context.Context
	Message     cdc.Message
	changes     []cdc.Change[cdc.Row] // the caller's, and then the message's
	key         decode.Key            // the message's, and once it is settled the table's
	keyObject   jsonscan.Node         // as it came, if the message has a key with columns
	keySchema   *connect.Schema
	rowKeyed    bool // the table's key is made of the row's columns
	converted   bool // the value was not JSON
	inMongoDB   bool
	source      dbz.Source
	transaction jsonscan.Node
}

func newReader(r *rules) *reader {
	return &reader{rules: r, keys: connect.NewReader(&r.keySchemas), values: connect.NewReader(&r.valueSchemas)}
}

func (r *reader) release() {
	if r.current = (current{}); r.Registry != nil {
		r.written[0].Reset()
		r.written[1].Reset()
	}
	r.keys.Scanner().Release()
	r.values.Scanner().Release()
}

func (r *reader) read() error {
	if err := r.readKey(); err != nil {
		return err
	}
	payload, schema, err := r.readValue()
	if err != nil {
		return err
	}
	switch kind := decode.Classify(payload); {
	case kind == tombstone.Other:
		return decode.Errorf("wrong-format", "Format", "the value is %v, not an object; have the connector write with JsonConverter", payload.Kind())
	case r.flat:
		return r.readFlat(kind, payload, schema)
	case kind == tombstone.Tombstone:
		return r.readTombstone()
	case kind == tombstone.Null:
		return decode.Errorf("wrong-format", "Format Flat", "the value is JSON null, which is neither an envelope nor a tombstone; if the messages are flattened, read them as such")
	}
	return r.readEnvelope(payload, schema)
}

// readValue returns the absent node for a tombstone.
func (r *reader) readValue() (jsonscan.Node, *connect.Schema, error) {
	value, schema, err := r.Convert(r.ctx, &r.written[1], decode.ValuePart, r.Message.Value, r.Message.Headers)
	if r.converted = value.Kind() != jsonscan.Absent; r.converted || err != nil || r.Message.Value == nil {
		return value, schema, err
	}
	if value, err = r.Scan(r.values.Scanner(), "value", r.Message.Value); err != nil {
		return value, nil, err
	}
	return r.values.Unwrap(value)
}

// emit adds a change with all that its source and the schema of its image say.
// The letter is Debezium's op, or 0 if that is unknown.
func (r *reader) emit(op cdc.Op, letter byte, image jsonscan.Node, schema *connect.Schema) (*cdc.Change[cdc.Row], error) {
	position, err := r.source.Position(letter)
	if err != nil {
		return nil, err
	}
	if r.text = r.source.AppendTable(r.text[:0]); string(r.text) != r.table {
		r.table = string(r.text)
	}
	r.warnOfSource()
	r.changes = append(r.changes, cdc.Change[cdc.Row]{})
	c := &r.changes[len(r.changes)-1]
	c.Op, c.Key, c.KeyFrom, c.Schema = op, r.key.Text, r.key.From, r.describe(image, schema)
	if c.Version = position.WithTie(uint64(max(r.Message.Offset, 0))); !c.Version.IsZero() {
		c.Step = r.source.Step(letter)
	}
	c.Table, c.Time, c.Snapshot = r.table, r.source.Time(letter), op != cdc.Delete && r.source.IsSnapshot(letter)
	c.EndsSnapshot = c.Snapshot && r.source.EndsSnapshot()
	c.Transaction = r.transactionOf(c, letter, position)
	return c, nil
}

// emitWrite adds the change that a create, a snapshot row or an update makes.
func (r *reader) emitWrite(letter byte, image jsonscan.Node, schema *connect.Schema) (*cdc.Change[cdc.Row], error) {
	if err := r.settleKey(image, schema); err != nil {
		return nil, err
	}
	header, moved := r.header(dbz.OldKeyHeader)
	// XStream writes the placeholder for any LOB that comes without data. In an
	// insert there is no earlier value for it to stand for.
	row, unavailable, err := r.readRow(image, schema, letter == 'c' && !moved && r.source.IsXStream())
	if err != nil {
		return nil, err
	}
	c, err := r.emit(cdc.Upsert, letter, image, schema)
	if err != nil {
		return nil, err
	}
	c.Data, c.Unavailable = row, unavailable

	// A row that is new under its key must inherit nothing from an earlier one.
	isUpdate := letter != 'c' && letter != 'r' && !c.Snapshot
	if moved {
		old := r.otherKey(header, image, schema)
		if isUpdate = old == c.Key; !isUpdate && old != "" {
			c.OldKey, c.KeyChange = old, r.source.Place()
		} else if isUpdate && c.Transaction != nil {
			c.Transaction.Twice = true
		}
	}
	if isUpdate && r.flat {
		c.Unavailable = r.appendDropped(c.Unavailable, image)
	}
	if isUpdate && len(c.Unavailable) > 0 {
		c.Op, c.Exhaustive = cdc.Patch, true
	}
	r.warnOfGenerated(c)
	return c, nil
}

// emitDelete adds a delete, whose key is settled. It returns nil for the first
// half of a key change that leaves the table's key as it was.
func (r *reader) emitDelete(letter byte, image jsonscan.Node, schema *connect.Schema) (*cdc.Change[cdc.Row], error) {
	var next string
	header, moved := r.header(dbz.NewKeyHeader)
	if moved {
		if next = r.otherKey(header, image, schema); next == r.key.Text {
			return nil, nil
		}
	}
	c, err := r.emit(cdc.Delete, letter, image, schema)
	switch {
	case err != nil:
	case next != "":
		c.NewKey, c.KeyChange = next, r.source.Place()
	case moved && r.key.From == rowkey.OfRow:
		// The create may be of this same key, and on a partition with lower offsets.
		c.Version = c.Version.WithTie(0)
	}
	return c, err
}

// header returns the last header with the name, as Kafka's clients do.
func (r *reader) header(name string) (value []byte, ok bool) {
	for i := range r.Message.Headers {
		if h := &r.Message.Headers[i]; h.Key == name {
			value, ok = h.Value, true
		}
	}
	return value, ok
}
