// Package dump reads the files that Kafka's tools write. A line is a record as
// JSON, a console consumer's key, tab and value, or a bare value. Records and
// bare values may also be indented, joined, or the elements of an array.
package dump

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

// DefaultMaxSize is the size limit of a message, in bytes, unless one is set.
const DefaultMaxSize = 16 << 20

// ErrTooLarge is the cause when a message is over the size limit.
var ErrTooLarge = errors.New("message is too large")

// Options say how to read a dump.
type Options struct {
	// MaxSize limits a message's key, value and headers together.
	MaxSize int
	// NullLiteral is what the tool was told to print for a missing key or
	// value. If it is set, the text null is JSON's null.
	NullLiteral string
	// Key names the table's key columns, if they are known. They tell a bare row
	// from a record where the row's columns are called key, value and so on.
	Key []string
}

// A Record is one message of a dump. It shares no memory with the reader.
type Record struct {
	// Message has no Topic unless the line names one.
	cdc.Message
	// HasOffset says that the line gave the offset.
	HasOffset bool
	// Ambiguous marks the Value null from a tool that prints a tombstone alike.
	Ambiguous bool
}

// A Reader reads a dump, and holds only one record at a time.
type Reader struct {
	opts Options
	raw  io.Reader
	text *bufio.Reader // nil until the encoding is known

	number  int
	line    []byte
	afterCR bool
	form    form // of the previous record
	parser  parser
	values  *values // nil as long as each record has had a line of its own
}

type form uint8

const (
	recordForm form = iota + 1
	consoleForm
	bareForm
)

// NewReader returns a reader of r, which is UTF-8, UTF-16 with a byte-order
// mark, or gzip of either.
func NewReader(r io.Reader, opts Options) *Reader {
	opts.MaxSize = cmp.Or(opts.MaxSize, DefaultMaxSize)
	return &Reader{opts: opts, raw: r}
}

// Line returns the number of the line where what Next last returned or failed on starts.
func (r *Reader) Line() int { return max(r.number, 1) }

// Next returns the next record, or [io.EOF]. Errors hold none of the line's
// text, and the reader cannot go on after one.
func (r *Reader) Next() (Record, error) {
	if r.text == nil {
		text, err := openText(r.raw)
		if err != nil {
			return Record{}, err
		}
		r.text = text
	}
	record, err := r.next()
	if err == nil && record.Size() > r.opts.MaxSize {
		err = r.tooLarge()
	}
	return record, err
}

func (r *Reader) next() (Record, error) {
	for r.values == nil {
		line, err := r.readLine()
		// Files that were joined have a byte-order mark at each seam.
		line = bytes.TrimLeft(line, "\ufeff")
		switch {
		case errors.Is(err, ErrTooLarge) && startsJSON(line): // it may be many values
			r.readValues(line)
		case err != nil:
			return Record{}, err
		case len(trim(line)) > 0:
			if record, ok, err := r.parseLine(line); ok || err != nil {
				return record, err
			}
			r.readValues(append(line, '\n'))
		}
	}
	text, err := r.nextValue()
	if err != nil {
		return Record{}, err
	}
	o, _, _ := r.parser.split(text) // it has been read once
	return r.parseJSON(&o, text)
}

var errSeparator = errors.New("the line looks like a key and a value with an unknown separator; dump with a tab as key.separator, or with kcat -J")

// parseLine returns false if the line is JSON, but not one record.
func (r *Reader) parseLine(line []byte) (record Record, ok bool, err error) {
	o, rest, err := r.parser.split(line)
	isJSON, after := err == nil && startsJSON(line), trim(rest)
	switch {
	case startsJSON(line) && errors.Is(err, io.ErrUnexpectedEOF):
		return record, false, nil
	case err != nil && o.has(topic) && (!o.foreign || o.has(partition, offset)):
		return record, true, malformed(err)
	case isJSON && len(after) == 0 && trim(line)[0] == '[' && (r.form != consoleForm || len(rest) == 0):
		return record, false, nil
	case isJSON && len(after) == 0 && (o.isRecord() || r.isBare(line)):
		record, err = r.parseJSON(&o, line)
		return record, true, err
	case isJSON && startsJSON(rest) && !bytes.HasPrefix(bytes.TrimLeft(rest, " "), tab):
		// Just two values with a space between them may be a key and its value.
		if _, third, err := r.parser.split(rest); rest[0] != ' ' || err != nil || len(trim(third)) > 0 {
			return record, false, nil
		}
		return record, true, errSeparator
	case isJSON && o.isRecord():
		return record, true, errors.New("the record is followed by more text; put each record on a line of its own")
	case !r.isBare(line):
		r.form = consoleForm
		record, err = r.parseConsole(bytes.Clone(line))
		return record, true, err
	case isJSON && (bytes.HasSuffix(after, []byte("null")) || bytes.Contains(after, []byte(`{"`))),
		!startsJSON(line) && (err != nil || len(after) > 0) && bytes.Contains(line, []byte(`{"`)):
		return record, true, errSeparator
	}
	record, err = r.parseJSON(&object{}, line) // its decoder says what is wrong
	return record, true, err
}

// parseJSON returns the record that o is, or else text as a bare value.
func (r *Reader) parseJSON(o *object, text []byte) (Record, error) {
	if r.isRow(o, text) {
		o = &object{}
	}
	record, ok, err := r.parser.record(o)
	if r.form = recordForm; !ok {
		r.form = bareForm
		r.setValue(&record, bytes.Clone(text))
	}
	return record, err
}

// isRow reports whether o, which may pass for a record, is a row after all: it
// has the key columns, and holds no value that has them. kcat's are never rows.
func (r *Reader) isRow(o *object, text []byte) bool {
	if r.form == recordForm || len(r.opts.Key) == 0 || o.has(payload) || !o.isRecord() && !o.has(metadata, value) {
		return false
	}
	whole, _ := jsonscan.Parse(text)
	inner, _ := o.bytes(value, valueBase64)
	holdsKey := bytes.Contains(inner, append(jsonscan.AppendQuoted(nil, []byte(r.opts.Key[0])), ':'))
	return whole.Has(r.opts.Key...) && (r.form == bareForm || !holdsKey)
}

func startsJSON(text []byte) bool {
	text = bytes.TrimLeft(text, " \t")
	return len(text) > 0 && (text[0] == '{' || text[0] == '[')
}

// Size returns the length of the key, the value and the headers together.
func (r *Record) Size() int {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}

func (r *Reader) tooLarge() error {
	return fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, r.opts.MaxSize)
}

func trim(b []byte) []byte { return bytes.Trim(b, " \t") }
