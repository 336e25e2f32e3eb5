package dump

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

// The members of a record that are read, as indexes of memberNames.
const (
	topic = iota
	partition
	offset
	timestamp
	metadata
	headers
	key
	keyBase64
	payload
	value
	valueBase64
	keyError
	payloadError
	valueSize
)

// memberNames are those of kcat, rpk, the S3 sinks and the topic browsers.
var memberNames = [...]string{
	"topic", "partition", "offset", "timestamp", "metadata", "headers", "key", "key_base64", "payload", "value", "value_base64",
	"key_error", "payload_error", "value_size", "tstype", "ts", "broker", "key_schema_id", "value_schema_id", "timestampType",
}

// An object is a JSON object that may be a record.
type object struct {
	// members holds the JSON text of each, or nil.
	members [len(memberNames)][]byte
	foreign bool   // it has other members too
	twice   string // a member that it repeats
}

// lenient leaves it to the formats' decoders to judge what a value holds.
var lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}

// A parser keeps its decoder from text to text.
type parser struct {
	in      bytes.Buffer
	decoder jsontext.Decoder
}

func (p *parser) reset(text []byte) *jsontext.Decoder {
	p.in = *bytes.NewBuffer(text) // which the decoder reads in place
	p.decoder.Reset(&p.in, lenient...)
	return &p.decoder
}

// split reads the JSON value that text starts with, and returns what follows.
func (p *parser) split(text []byte) (o object, rest []byte, err error) {
	d := p.reset(text)
	if d.PeekKind() != '{' {
		_, err = d.ReadValue()
		return o, text[d.InputOffset():], err
	}
	_, _ = d.ReadToken() // the brace that was peeked
	isRow := false       // no tool puts a member that we do not know first
	for first := true; d.PeekKind() != '}'; first = false {
		name, err := d.ReadValue()
		if err != nil {
			return o, nil, err
		}
		i := slices.Index(memberNames[:], string(name[1:len(name)-1]))
		isRow = isRow || i < 0 && first
		member, err := d.ReadValue()
		switch end := int(d.InputOffset()); {
		case err != nil:
			return o, nil, err
		case i < 0 || isRow:
			o.foreign = true
		case o.members[i] != nil:
			o.twice = memberNames[i]
		default:
			o.members[i] = text[end-len(member) : end]
		}
	}
	_, err = d.ReadToken()
	return o, text[d.InputOffset():], err
}

func (o *object) has(members ...int) bool {
	return !slices.ContainsFunc(members, func(i int) bool { return o.members[i] == nil })
}

// isRecord tells a record from a row, some of whose columns have these names.
func (o *object) isRecord() bool {
	placed := o.has(topic, partition, offset)
	switch {
	case o.foreign:
		return placed && (o.has(key, payload) || o.has(key, value) || o.has(valueBase64))
	case placed:
		return true
	case o.has(payload):
		return !o.has(value) && !o.has(timestamp) && !o.has(metadata) && (o.has(topic) || o.has(offset) || o.has(key))
	}
	return o.has(keyBase64, valueBase64) || o.has(key, value, offset) && (o.has(topic) || o.has(partition) || o.has(timestamp) || o.has(headers))
}

// record returns false for an object that is no record.
func (p *parser) record(o *object) (r Record, ok bool, err error) {
	m := &o.members
	if o.has(metadata, value) { // as Lenses' S3 sink writes it
		if inner, _, _ := p.split(m[metadata]); inner.has(topic, partition, offset) {
			copy(m[:offset+1], inner.members[:])
		}
	}
	switch {
	case !o.isRecord():
		return r, false, nil
	case o.twice != "":
		return r, true, fmt.Errorf("the record is malformed: it has %q twice", o.twice)
	case o.has(valueSize):
		return r, true, errors.New("the record has the size of its value, but no value; dump again without rpk's --meta-only")
	// rpk leaves out the value of a tombstone, but not its key.
	case !o.has(payload) && !o.has(value) && !o.has(valueBase64) && !o.has(timestamp, key):
		return r, true, errors.New(`the record has no "payload"; a tombstone is written "payload":null`)
	}
	for _, i := range []int{keyError, payloadError} {
		if o.has(i) && string(m[i]) != "null" {
			return r, true, fmt.Errorf("kcat could not decode this record (it has %s), so its null is no tombstone; fix kcat's -s and -r options and dump again", memberNames[i])
		}
	}
	name, err := content(m[topic])
	if err != nil || !utf8.Valid(name) || name != nil && m[topic][0] != '"' {
		return r, true, errors.New(`the record's "topic" is not text`)
	}
	r.Topic, r.HasOffset = string(name), o.has(offset)
	if o.has(partition) {
		r.Partition, err = parsePartition(bytes.Trim(m[partition], `"`))
	}
	if r.HasOffset && err == nil {
		r.Offset, err = parseOffset(bytes.Trim(m[offset], `"`))
	}
	if err == nil {
		r.Key, err = o.bytes(key, keyBase64)
	}
	if err == nil {
		r.Value, err = o.bytes(payload, value, valueBase64)
	}
	if err == nil {
		r.Headers, err = p.headers(m[headers])
	}
	return r, true, err
}

// bytes returns the content of whichever of the members o has.
func (o *object) bytes(members ...int) (b []byte, err error) {
	for _, i := range members {
		switch {
		case !o.has(i):
			continue
		case b != nil:
			return nil, fmt.Errorf("the record has both %q and another form of it; keep one", memberNames[i])
		}
		if b, err = content(o.members[i]); err != nil {
			return nil, fmt.Errorf("the %s %w", memberNames[i], err)
		}
		if b != nil && (i == keyBase64 || i == valueBase64) {
			if b, err = base64.StdEncoding.AppendDecode([]byte{}, b); err != nil {
				return nil, fmt.Errorf("the record's %q is not base64", memberNames[i])
			}
		}
	}
	return b, nil
}

func parsePartition(text []byte) (int32, error) {
	n, err := strconv.ParseUint(string(text), 10, 31)
	if err != nil {
		return 0, errors.New("the partition is not a whole number from 0 to 2147483647")
	}
	return int32(n), nil
}

func parseOffset(text []byte) (int64, error) {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || n < 0 || n+1 < 0 {
		return 0, errors.New("the offset is not a whole number from 0 to 9223372036854775806")
	}
	return n, nil
}

var errHeaders = errors.New(`the record's "headers" are neither a list of name, value, name, value, nor one of objects with a "key" and a "value"`)

// headers reads a flat array, an object, whose tokens come in the same order, or
// an array of objects.
func (p *parser) headers(text []byte) (all []cdc.Header, err error) {
	if text == nil || text[0] == 'n' {
		return nil, nil
	}
	d := p.reset(text)
	if _, err := d.ReadToken(); err != nil || d.StackDepth() == 0 {
		return nil, errHeaders
	}
	for kind := d.PeekKind(); kind != ']' && kind != '}'; kind = d.PeekKind() {
		var pair object
		first, err := d.ReadValue()
		switch kind {
		case '{':
			pair, _, _ = new(parser).split(first)
		case '"':
			pair.members[key] = first // which is part of text, and so stays valid
			pair.members[value], err = d.ReadValue()
		}
		name, errName := pair.bytes(key)
		content, errValue := pair.bytes(value, valueBase64)
		if errors.Join(err, errName, errValue) != nil || name == nil || pair.foreign {
			return nil, errHeaders
		}
		all = append(all, cdc.Header{Key: string(name), Value: content})
	}
	return all, nil
}

// content returns a copy of the bytes that a member stands for: nil for null,
// what a string holds, and else the JSON itself, which some tools nest.
func content(member []byte) ([]byte, error) {
	switch {
	case member == nil || member[0] == 'n':
		return nil, nil
	case member[0] == '"':
		return unquote(member[1 : len(member)-1])
	}
	return bytes.Clone(member), nil
}

// unquote undoes the escapes of a well-formed JSON string. Unlike a JSON
// decoder it keeps bytes that are not UTF-8, so that two keys never become one.
func unquote(s []byte) ([]byte, error) {
	out := make([]byte, 0, len(s))
	for i := 0; ; i++ {
		if out, i = jsonscan.AppendUnescaped(out, s, i); i == len(s) {
			return out, nil
		}
		if i++; s[i] != 'u' {
			out = append(out, unescaped[s[i]])
			continue
		}
		r := hexRune(s[i+1:])
		i += 4
		if utf16.IsSurrogate(r) {
			var low rune
			if bytes.HasPrefix(s[i+1:], []byte(`\u`)) {
				low = hexRune(s[i+3:])
				i += 6
			}
			if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
				return nil, errors.New(`has a \u escape that is half a character; dump the topic again`)
			}
		}
		out = utf8.AppendRune(out, r)
	}
}

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func hexRune(s []byte) rune {
	n, _ := strconv.ParseUint(string(s[:4]), 16, 16) // the decoder has checked the digits
	return rune(n)
}
