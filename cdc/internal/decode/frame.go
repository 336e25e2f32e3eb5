package decode

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
)

// A Registry reads keys and values whose schemas are in a schema registry. It is
// safe for concurrent use, and any number of decoders may share it.
type Registry struct{ convert Converter }

// A Converter writes the frame's body as Connect's JSON converter would have, and
// returns it with its schema. What is wrong with the registry, and not with the
// message, is a [RegistryError].
type Converter func(ctx context.Context, w *jsonscan.Writer, f Frame, limits *Settings) (jsonscan.Node, *connect.Schema, error)

// NewRegistry hides c, whose types are not public.
func NewRegistry(c Converter) *Registry { return &Registry{c} }

// A RegistryError is no fault of a message, and so never makes a dead letter.
type RegistryError struct {
	Err error
	// Passing says that waiting may cure it.
	Passing bool
}

func (e *RegistryError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *RegistryError) Unwrap() error { return e.Err }

// Temporary has a stream try the message again.
func (e *RegistryError) Temporary() bool { return e.Passing }

// A Frame is a key or a value that names its schema.
type Frame struct {
	Schema SchemaID
	Body   []byte
}

// A SchemaID names a schema. Each numbering has its own ids, which look alike.
type SchemaID struct {
	Numbering Numbering
	Number    uint64
	GUID      [16]byte
}

// A Numbering is a way of naming schemas. The zero one stands for no frame.
type Numbering uint8

// The numberings.
const (
	PlainID   Numbering = iota + 1 // Confluent's id, or whichever the registry puts in four bytes
	GUID                           // Confluent's
	GlobalID                       // Apicurio's
	ContentID                      // Apicurio's
)

func (id SchemaID) String() string {
	if g := id.GUID; id.Numbering == GUID {
		return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
	}
	return fmt.Sprint(id.Number)
}

// A Part is the key or the value of a message, with the headers that may say
// how it is written.
type Part struct{ name, confluent, globalID, contentID, encoding string }

// The parts.
var (
	KeyPart   = &Part{"key", "__key_schema_id", "apicurio.key.globalId", "apicurio.key.contentId", "apicurio.key.encoding"}
	ValuePart = &Part{"value", "__value_schema_id", "apicurio.value.globalId", "apicurio.value.contentId", "apicurio.value.encoding"}
)

// frame reads headers first, because a bare body can start with any byte.
func (p *Part) frame(data []byte, headers []cdc.Header) (f Frame, err error) {
	for i := range headers {
		switch h := &headers[i]; h.Key {
		case p.confluent:
			f, f.Body = prefixed(h.Value), data
		case p.globalID:
			f = Frame{numbered(GlobalID, h.Value), data}
		case p.contentID:
			f = Frame{numbered(ContentID, h.Value), data}
		case p.encoding:
			if string(h.Value) != "BINARY" {
				return f, Errorf("wrong-format", "Format", "the %s is Avro in its JSON encoding; set apicurio.registry.avro.encoding=BINARY", p.name)
			}
			continue
		default:
			continue
		}
		if f.Schema.Numbering == 0 {
			return f, fmt.Errorf("header %s is no schema id; correct the message or its producer", headers[i].Key)
		}
	}
	if f.Schema.Numbering == 0 {
		f = prefixed(data)
	}
	return f, nil
}

func numbered(n Numbering, raw []byte) SchemaID {
	switch len(raw) {
	case 4:
		return SchemaID{Numbering: n, Number: uint64(binary.BigEndian.Uint32(raw))}
	case 8:
		return SchemaID{Numbering: n, Number: binary.BigEndian.Uint64(raw)}
	}
	return SchemaID{}
}

// prefixed takes ids to start at 1, so that four zeros are half of a longer id.
func prefixed(data []byte) Frame {
	switch {
	case len(data) >= 17 && data[0] == 1:
		return Frame{SchemaID{Numbering: GUID, GUID: [16]byte(data[1:])}, data[17:]}
	case len(data) < 5 || data[0] != 0:
	case binary.BigEndian.Uint32(data[1:]) != 0:
		return Frame{numbered(PlainID, data[1:5]), data[5:]}
	case len(data) >= 9:
		return Frame{numbered(GlobalID, data[1:9]), data[9:]}
	}
	return Frame{}
}

// Convert reads a part that is framed for a schema registry. For any other, it
// returns the absent node.
func (s *Settings) Convert(ctx context.Context, w *jsonscan.Writer, p *Part, data []byte, headers []cdc.Header) (jsonscan.Node, *connect.Schema, error) {
	if data == nil || (s.Registry == nil && (len(data) > 0 && data[0] == '{' || p == KeyPart && utf8.Valid(data))) {
		return jsonscan.Node{}, nil, nil // without a registry a key may be any text
	}
	f, err := p.frame(data, headers)
	switch {
	case err != nil || f.Schema.Numbering == 0:
		return jsonscan.Node{}, nil, err
	case s.Registry == nil:
		return jsonscan.Node{}, nil, errFramed(p.name)
	}
	if err := s.CheckSize(p.name, data); err != nil {
		return jsonscan.Node{}, nil, err
	}
	value, schema, err := s.Registry.convert(ctx, w, f, s)
	if err != nil {
		err = fmt.Errorf("in the %s, %w", p.name, err)
	}
	return value, schema, err
}

func errFramed(part string) error {
	return Errorf("no-registry", "Registry Format", "the %s is not JSON, but framed for a schema registry, as Avro is; name the registry, and read the topic in one of Debezium's formats", part)
}

// AsJSON returns m with its framed parts in the JSON converter's wrapper, for
// a look at its shape. A part that cannot be read stays as it is.
func (s *Settings) AsJSON(ctx context.Context, m cdc.Message) (cdc.Message, error) {
	if s.Registry == nil {
		return m, nil
	}
	parts := [...]*Part{KeyPart, ValuePart}
	for i, data := range [...]*[]byte{&m.Key, &m.Value} {
		value, _, err := s.Convert(ctx, new(jsonscan.Writer), parts[i], *data, m.Headers)
		if isRegistrys(err) {
			return m, err
		}
		if err == nil && value.Kind() != jsonscan.Absent {
			*data = slices.Concat([]byte(`{"schema":null,"payload":`), value.Raw(), []byte("}"))
		}
	}
	return m, nil
}
