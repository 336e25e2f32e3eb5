package debezium

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/dbz"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
)

func (r *reader) readEnvelope(payload jsonscan.Node, schema *connect.Schema) error {
	var before, after, source, op jsonscan.Node
	for name, value := range payload.Members() {
		switch string(name) {
		case "before":
			before = value
		case "after":
			after = value
		case "source":
			source = value
		case "op":
			op = value
		case "transaction":
			r.transaction = value
		}
	}
	switch {
	case op.Kind() == jsonscan.Absent:
		return r.readWrapped(payload, schema)
	case source.Kind() > jsonscan.Null && source.Kind() != jsonscan.Object:
		return fmt.Errorf("source is %v, not an object; correct the message or its producer", source.Kind())
	}
	r.source.Read(source)
	return r.readChange(opLetter(op.Text()), payload, before, after, source.Kind() == jsonscan.Object, schema)
}

// readChange reads a change whose source has been read.
func (r *reader) readChange(letter byte, payload, before, after jsonscan.Node, hasSource bool, schema *connect.Schema) error {
	if !r.inMongoDB && r.source.IsMongoDB() && slices.Contains(r.Key, mongoID) && !r.key.KeepOld(r.ctx) {
		if err := r.readMongoKey(); err != nil {
			return err
		}
	}
	switch letter {
	case 'c', 'r', 'u':
		if r.inMongoDB && letter == 'u' && after.Kind() <= jsonscan.Null {
			return r.readMongoUpdate(payload.Get("updateDescription"))
		}
		return r.readWrite(letter, before, after, schema)
	case 'd':
		if after.Kind() > jsonscan.Null || (before.Kind() == jsonscan.Absent && !hasSource) {
			return errors.New("op is d, but a delete has before or source, and no row in after; correct the message or its producer")
		}
		return r.readDelete(before, schema)
	case 't':
		if max(before.Kind(), after.Kind()) > jsonscan.Null || !hasSource {
			return errors.New("op is t, but a truncate has a source and no row; correct the message or its producer")
		}
		r.key = decode.Key{}
		_, err := r.emit(cdc.Truncate, letter, jsonscan.Node{}, nil)
		return err
	case 'm':
		if payload.Has("message") && after.Kind() <= jsonscan.Null {
			return nil
		}
		return errors.New("op is m, which needs a member \"message\" and no row; correct the message or its producer")
	}
	return errors.New("unknown op; want c, r, u, d, t or m")
}

// opLetter returns '?' for an op that is unknown.
func opLetter(op []byte) byte {
	if len(op) != 1 || strings.IndexByte("crudtm", op[0]) < 0 {
		return '?'
	}
	return op[0]
}

// readTombstone passes over one that does not surely name its row, because the
// delete before it had the columns. But compaction may have removed that.
func (r *reader) readTombstone() error {
	err := r.settleKey(jsonscan.Node{}, nil)
	if unsure := errors.Is(err, decode.ErrNoColumns) || (r.key.From == rowkey.Presumed && !r.keying.Proven()); unsure && !r.Message.Compacted {
		return nil
	}
	if err != nil {
		return err
	}
	c, err := r.emitDelete('d', jsonscan.Node{}, nil)
	if c != nil {
		c.Tombstone, c.NewKey, c.KeyChange = true, "", "" // the delete has taken the row along
	}
	return err
}

func (r *reader) readDelete(before jsonscan.Node, envelope *connect.Schema) error {
	before, schema, err := r.image("before", before, envelope)
	if err != nil {
		return err
	}
	if err := r.settleKey(before, schema); err != nil {
		return err
	}
	if err := r.checkLogged(before); err != nil {
		return err
	}
	_, err = r.emitDelete('d', before, schema)
	return err
}

func (r *reader) readWrite(letter byte, before, after jsonscan.Node, envelope *connect.Schema) error {
	after, schema, err := r.image("after", after, envelope)
	if err != nil {
		return err
	}
	if after.Kind() != jsonscan.Object {
		return fmt.Errorf("op is %c, but after holds no row; have the connector send whole rows, or read MongoDB's documents as such", letter)
	}
	before, beforeSchema, err := r.image("before", before, envelope)
	if err != nil {
		return err
	}
	c, err := r.emitWrite(letter, after, schema)
	if err != nil || !r.rowKeyed || letter != 'u' {
		return err
	}
	if before.Kind() != jsonscan.Object {
		if r.keyObject.Kind() == jsonscan.Object {
			r.warner.once("before", "updates do not say what the named key columns were before, so a change of those would leave the old row behind; "+
				"if they can change, have the source log whole rows (REPLICA IDENTITY FULL)")
		}
		return nil
	}

	// Debezium splits an update in two only if it knows the columns to be a key.
	old, err := r.keying.OfRow(r.lookup(before, beforeSchema), !rowkey.IsObject([]byte(c.Key)))
	if err == nil && old != c.Key {
		err = r.checkLogged(before)
	}
	if err != nil {
		return fmt.Errorf("in before, %w", err)
	}
	if old != c.Key {
		c.Op, c.Exhaustive, c.OldKey, c.KeyChange = cdc.Upsert, false, old, r.source.Place()
		gone := *c
		gone.Event = cdc.Event[string, cdc.Row]{Op: cdc.Delete, Key: old, Version: c.Version, Schema: c.Schema}
		gone.OldKey, gone.NewKey = "", c.Key
		r.changes = append(r.changes[:len(r.changes)-1], gone, *c)
	}
	return nil
}

// image returns before or after as an object, unless it is null or absent.
func (r *reader) image(name string, value jsonscan.Node, envelope *connect.Schema) (_ jsonscan.Node, schema *connect.Schema, err error) {
	schema = envelope.Field(name)
	if value.Kind() == jsonscan.String && (r.inMongoDB || r.source.IsMongoDB()) {
		value, err = r.plainDocument(name, value)
		schema = document
	}
	if kind := value.Kind(); kind > jsonscan.Null && kind != jsonscan.Object {
		err = fmt.Errorf("%s is %v, not an object; correct the message or its producer", name, kind)
	}
	return value, schema, err
}

// isNotice takes no message with a key of text for a heartbeat: that is a row.
func (r *reader) isNotice(payload jsonscan.Node) bool {
	hasTextKey := r.key.Text != "" && r.keyObject.Kind() == jsonscan.Absent
	return dbz.IsNotice(payload, r.keyObject, r.Key) && (!r.flat || !hasTextKey || payload.Len() > 1)
}
