package debezium

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/cdcapply/cdcapply/cdc/internal/dbz"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
)

// readWrapped reads a value without an op: an envelope inside something else.
func (r *reader) readWrapped(payload jsonscan.Node, schema *connect.Schema) error {
	switch {
	case r.isNotice(payload):
		return nil
	case dbz.IsCloudEvent(payload):
		return r.readCloudEvent(payload, schema)
	case dbz.IsWrapper(payload):
		return r.readEnvelope(payload.Get("payload"), schema.Field("payload"))
	}
	return decode.Errorf("wrong-format", "Format Flat", "the value has no op, so it is not a Debezium envelope; if the messages are flattened or plain, read them as such")
}

// readCloudEvent reads what CloudEventsConverter writes. The op and the source
// are attributes, and data has the images, as JSON or as Avro in base64.
func (r *reader) readCloudEvent(event jsonscan.Node, schema *connect.Schema) (err error) {
	op := event.Get(dbz.CloudEventPrefix + "op")
	if op.Kind() == jsonscan.Absent {
		return decode.Errorf("wrong-format", "", "the CloudEvent does not say what kind of change it is; set the converter's extension.attributes.enable=true")
	}
	for name, value := range event.Members() {
		if field, ok := bytes.CutPrefix(name, []byte(dbz.CloudEventPrefix)); ok {
			r.source.Set(string(field), value.Text())
		}
	}
	r.source.IgnoreDefaults() // the converter fills them in itself

	data, schema := event.Get("data"), schema.Field("data")
	if data.Kind() == jsonscan.String {
		framed, err := base64.StdEncoding.AppendDecode(nil, data.Text())
		if err != nil {
			return errors.New("the CloudEvent's data is text, but not base64; correct the message or its producer")
		}
		if data, schema, err = r.Convert(r.ctx, new(jsonscan.Writer), decode.ValuePart, framed, nil); err != nil {
			return err
		}
	} else if data.Has("schema", "payload") {
		// Scanned again for the cache of schemas, which is worth more than it costs.
		inner := connect.NewReader(&r.valueSchemas)
		if data, err = r.Scan(inner.Scanner(), "value", data.Raw()); err == nil {
			data, schema, err = inner.Unwrap(data)
		}
		if err != nil {
			return err
		}
	}
	if data.Kind() != jsonscan.Object {
		return fmt.Errorf("the CloudEvent's data is %v, not an object; correct the message or its producer", data.Kind())
	}
	return r.readChange(opLetter(op.Text()), data, data.Get("before"), data.Get("after"), true, schema)
}
