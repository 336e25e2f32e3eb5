package debezium

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
)

const mongoID = "_id"

// document is the schema of any document: its values need no converting, and
// mean what they say.
var document = new(connect.Schema)

var objectID = regexp.MustCompile(`^"[0-9a-f]{24}"$`)

// readMongoKey makes {"_id":7} of the connector's {"id":"7"}.
func (r *reader) readMongoKey() error {
	if r.inMongoDB = true; r.keyObject.Len() != 1 || r.keyObject.Get("id").Kind() != jsonscan.String {
		return nil // a transform has keyed the record otherwise
	}
	id, err := r.Scan(new(jsonscan.Scanner), "key's id", r.keyObject.Get("id").Text())
	if err != nil {
		return err
	}
	// Only ObjectIds lose their wrapper, so that no two ids get one key.
	text := []byte(`{"_id":`)
	switch {
	case id.Has("$oid"):
		text = append(text, id.Get("$oid").Raw()...)
	case objectID.Match(id.Raw()):
		text = fmt.Appendf(text, `{"$string":%s}`, id.Raw())
	case id.Has("$numberLong") || id.Has("$numberInt"):
		text = appendPlain(text, id)
	default:
		text = id.AppendCanonical(text)
	}
	key, err := jsonscan.Parse(append(text, '}'))
	if err != nil {
		return fmt.Errorf("the key's id is %w", err)
	}
	return r.setKey(key, document, rowkey.Respelt)
}

// plainDocument returns a document with its outermost fields in plain JSON. Its
// _id is the key's, which the connector spells in another way.
func (r *reader) plainDocument(name string, text jsonscan.Node) (jsonscan.Node, error) {
	doc, err := r.Scan(new(jsonscan.Scanner), "document in "+name, text.Text())
	if err != nil || doc.Kind() != jsonscan.Object || !r.inMongoDB {
		return doc, err
	}
	plain := append(make([]byte, 0, len(doc.Raw())), '{')
	for name, value := range doc.Members() {
		plain = append(jsonscan.AppendQuoted(plain, name), ':')
		switch id := r.keyObject.Get(mongoID); {
		case string(name) == mongoID && id.Kind() != jsonscan.Absent && !id.Has("$string"):
			plain = append(plain, id.Raw()...)
		default:
			plain = appendPlain(plain, value)
		}
		plain = append(plain, ',')
	}
	return jsonscan.Parse(jsonscan.Close(plain, '}'))
}

// appendPlain appends a value of Extended JSON, in any of its modes, in the form
// that the same type has in a relational row. One without such a form stays.
func appendPlain(dst []byte, value jsonscan.Node) []byte {
	for name, inner := range value.Members() {
		switch kind := inner.Kind(); string(name) {
		case "$oid", "$numberDecimal":
			if kind == jsonscan.String && value.Len() == 1 {
				return append(dst, inner.Raw()...)
			}
		case "$numberLong", "$numberInt", "$numberDouble":
			if n, err := jsonscan.Parse(inner.Text()); err == nil && n.Kind() == jsonscan.Number {
				return append(dst, n.Raw()...)
			} else if kind == jsonscan.String { // NaN or an infinity
				return append(dst, inner.Raw()...)
			}
		case "$date":
			if millis, err := strconv.ParseInt(string(appendPlain(nil, inner)), 10, 64); err == nil {
				return append(time.UnixMilli(millis).UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
			} else if t, err := time.Parse(time.RFC3339, string(inner.Text())); err == nil {
				return append(t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
			}
		}
		break
	}
	return value.AppendCompact(dst)
}

// readMongoUpdate reads an update that has no document: the connector does not
// look documents up, or this one was deleted before it could.
func (r *reader) readMongoUpdate(description jsonscan.Node) error {
	if err := r.settleKey(jsonscan.Node{}, nil); err != nil {
		return decode.Errorf("no-key", "Key", "the update has no document, and so no key; set capture.mode=change_streams_update_full_with_pre_image, or key the table by _id")
	}
	var fields jsonscan.Node
	if text := description.Get("updatedFields"); text.Kind() == jsonscan.String {
		var err error
		if fields, err = r.plainDocument("updatedFields", text); err != nil {
			return err
		} else if fields.Kind() != jsonscan.Object {
			return errors.New("updatedFields is not an object; correct the message or its producer")
		}
	}
	isPatch := len(description.Get("removedFields").Text()) <= len("[]") && len(description.Get("truncatedArrays").Text()) <= len("[]")
	for name := range fields.Members() {
		isPatch = isPatch && !strings.Contains(string(name), ".")
	}
	if isPatch && fields.Len() == 0 {
		return nil
	}
	c, err := r.emit(cdc.Patch, 'u', jsonscan.Node{}, document)
	switch {
	case err != nil:
	case isPatch:
		c.Data, c.Unavailable, err = r.readRow(fields, document, false)
	default:
		// What the document is now cannot be known. No patch sets _id, so the row
		// is incomplete until the document's delete, or a whole one, comes.
		r.warner.once("capture", "an update has no document, so its row is incomplete; unless the document was deleted just then, set capture.mode=change_streams_update_full")
		c.Op, c.Data, c.Unavailable = cdc.Upsert, cdc.Row{}, []string{mongoID}
	}
	return err
}
