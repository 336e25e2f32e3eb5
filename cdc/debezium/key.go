package debezium

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
)

// readKey reads the message's own key. It is no error yet to have none.
func (r *reader) readKey() error {
	payload, schema, err := r.Convert(r.ctx, &r.written[0], decode.KeyPart, r.Message.Key, r.Message.Headers)
	if err == nil && payload.Kind() == jsonscan.Absent {
		var text string
		if payload, text, err = r.ScanKey(r.keys.Scanner(), r.Message.Key); payload.Kind() != jsonscan.Object {
			return cmp.Or(err, r.setTextKey(text))
		}
		if payload, schema, err = r.keys.Unwrap(payload); err != nil {
			err = fmt.Errorf("in the key, %w", err)
		}
	}
	switch {
	case err != nil || payload.Kind() == jsonscan.Null:
		return err
	case payload.Kind() != jsonscan.Object: // one column, taken out by a transform
		text, err := schema.Append(nil, payload)
		if err != nil {
			return fmt.Errorf("in the key, %w; check its schema", err)
		}
		return r.setTextKey(string(text))
	case r.mongoDB:
		if err := r.setKey(payload, schema, rowkey.AsSent); err != nil || r.key.KeepOld(r.ctx) {
			r.inMongoDB = false // the table has the documents as they were sent, too
			return err
		}
		return r.readMongoKey()
	case !r.flat && schema == nil && payload.Get("payload").Kind() == jsonscan.Object && payload.Len() == 1:
		if err := r.setKey(payload, nil, rowkey.AsSent); err != nil || r.key.KeepOld(r.ctx) {
			return err
		}
		return r.setKey(payload.Get("payload"), nil, rowkey.Respelt)
	}
	return r.setKey(payload, schema, rowkey.AsSent)
}

func (r *reader) setKey(object jsonscan.Node, schema *connect.Schema, from rowkey.Origin) (err error) {
	if object.Len() > decode.MostKeyColumns {
		return fmt.Errorf("the key has over %d columns; correct the message or its producer", decode.MostKeyColumns)
	}
	r.keyObject, r.keySchema, r.key.From = object, schema, from
	r.key.Text, err = r.canonical(object, schema)
	return err
}

func (r *reader) setTextKey(text string) error {
	if text == "null" { // which is how a converter can write no key
		return nil
	}
	key, object := decode.Respell(text)
	if r.key.Text = text; key == r.key || r.key.KeepOld(r.ctx) {
		return nil
	}
	if r.key = key; object.Kind() == jsonscan.Object {
		return r.setKey(object, nil, rowkey.Respelt)
	}
	return nil
}

// canonical returns the key that has all the columns of object, in the forms
// that they have in a row.
func (r *reader) canonical(object jsonscan.Node, schema *connect.Schema) (string, error) {
	typed := false
	for name, value := range object.Members() {
		if r.placeholder.Is(value) {
			return "", unavailableKeyError(string(name))
		}
		typed = typed || r.typeOf(schema, string(name)).Converts()
	}
	if !typed {
		return rowkey.FromObject(object)
	}
	text := append(make([]byte, 0, 2*len(object.Raw())), '{')
	for name, value := range object.Members() {
		var err error
		text = append(jsonscan.AppendQuoted(text, name), ':')
		if text, err = r.typeOf(schema, string(name)).Append(text, value); err != nil {
			return "", fmt.Errorf("key column %q: %w; check the type that its schema or the settings give it", name, err)
		}
		text = append(text, ',')
	}
	return rowkey.Canonical(jsonscan.Close(text, '}'))
}

func unavailableKeyError(column string) error {
	return decode.ColumnErrorf("no-key", "Key", column, "key column %q holds the placeholder for an unavailable value; set the table's REPLICA IDENTITY to FULL", column)
}

// settleKey makes the table's key of the message's, and of an image of the row
// if there is one.
func (r *reader) settleKey(image jsonscan.Node, schema *connect.Schema) error {
	if r.keying.Keep(r.ctx, &r.key, r.keyObject) {
		if r.key.From == rowkey.Kept && len(r.Key) > 0 {
			r.warner.once("kept", "the first release keyed this table by its messages' own keys, so the named key columns count only for messages without one; to key it by them, fill a new table")
		}
		return nil
	}
	var row decode.Lookup
	if image.Kind() == jsonscan.Object {
		row = r.lookup(image, schema)
	}
	key, err := r.keying.Settle(r.key, row)
	if err == nil {
		r.key, r.rowKeyed = key, !r.keyObject.Has(r.Key...)
	}
	return err
}

// lookup gives the columns of an image as a key has them.
func (r *reader) lookup(image jsonscan.Node, schema *connect.Schema) decode.Lookup {
	return func(name string) (json.RawMessage, error) {
		value := image.Get(name)
		if value.Kind() != jsonscan.Absent {
			return r.keyColumn(name, value, schema)
		}
		if !r.flat && slices.Contains(r.Key, name) { // an envelope's image has every column
			return nil, decode.ColumnErrorf("no-key", "Key", name, "the row has no key column %q; check the name and its case", name)
		}
		return nil, nil
	}
}

func (r *reader) keyColumn(name string, value jsonscan.Node, schema *connect.Schema) (json.RawMessage, error) {
	if r.placeholder.Is(value) {
		return nil, unavailableKeyError(name)
	}
	text, err := r.typeOf(schema, name).Append(nil, value)
	if err != nil {
		return nil, columnError(name, err)
	}
	return text, nil
}

// checkLogged refuses an old row whose named key may be made up. PostgreSQL logs
// only the replica identity, and Debezium then gives each other column that
// cannot be NULL a zero.
func (r *reader) checkLogged(before jsonscan.Node) error {
	if r.key.From != rowkey.OfRow || !r.source.IsPostgres() {
		return nil
	}
	logged, zero := 0, ""
	for name, value := range before.Members() {
		switch string(value.Raw()) {
		case "null", "false", "0", "0.0", `""`, `"AA=="`, `"00000000-0000-0000-0000-000000000000"`:
			if slices.Contains(r.Key, string(name)) {
				zero = string(name)
			}
		default:
			if !r.flat || !r.isAdded(name) {
				logged++
			}
		}
	}
	if zero == "" || logged == 0 || logged > max(r.keyObject.Len(), 1) {
		return nil
	}
	return decode.ColumnErrorf("no-key", "Key", zero, "key column %q is zero, like every column that PostgreSQL did not log; set the table's REPLICA IDENTITY to FULL", zero)
}
