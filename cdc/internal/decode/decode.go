// Package decode holds what the decoders have in common: their settings, their
// error, and the building of rows.
package decode

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/tombstone"
)

// The limits of a decoder that sets none.
const (
	DefaultMaxSize  = 16 << 20
	DefaultMaxDepth = 128
)

// ErrNoKey is the cause when neither a record nor the settings give a key.
var ErrNoKey = Errorf("no-key", "Key", "%w; give the table a primary key, or name the key columns", rowkey.ErrMissing)

// Settings are the fields that every decoder's Config has.
type Settings struct {
	Key, Ignore       []string
	MaxSize, MaxDepth int
	Registry          *Registry
}

// Checked returns a copy of s with its defaults filled in and Key sorted.
func (s Settings) Checked() (Settings, error) {
	s.Key, s.Ignore = slices.Sorted(slices.Values(s.Key)), slices.Clone(s.Ignore)
	s.MaxSize, s.MaxDepth = cmp.Or(s.MaxSize, DefaultMaxSize), cmp.Or(s.MaxDepth, DefaultMaxDepth)
	switch {
	case s.MaxSize < 0 || s.MaxSize > jsonscan.MaxSize:
		return s, fmt.Errorf("MaxSize is %d; want 1 to %d bytes, or 0 for the default", s.MaxSize, jsonscan.MaxSize)
	case s.MaxDepth < 0 || s.MaxDepth > jsonscan.MaxDepth:
		return s, fmt.Errorf("MaxDepth is %d; want 1 to %d, or 0 for the default", s.MaxDepth, jsonscan.MaxDepth)
	case slices.Contains(s.Key, ""):
		return s, errors.New("a key column has no name")
	case len(slices.Compact(slices.Clone(s.Key))) < len(s.Key):
		return s, errors.New("a key column is named twice")
	}
	return s, nil
}

// Scan scans a key or a value, as part says, within the limits.
func (s *Settings) Scan(scanner *jsonscan.Scanner, part string, data []byte) (jsonscan.Node, error) {
	if err := s.CheckSize(part, data); err != nil {
		return jsonscan.Node{}, err
	}
	value, err := scanner.Scan(data, s.MaxDepth)
	switch {
	case err == nil:
		return value, nil
	case len(data) == 0:
		return value, fmt.Errorf("the %s is empty, which is not a tombstone; to delete, send a message with no value at all", part)
	case errors.Is(err, jsonscan.ErrTooDeep):
		return value, Errorf("too-deep", "MaxDepth", "in the %s, %w; raise the depth limit if that is meant", part, err)
	case data[0] == 0:
		return value, errFramed(part)
	case len(data) >= 18 && data[0] == 3 && (data[1] == 0 || data[1] == 5):
		return value, Errorf("wrong-format", "", "the %s is framed for AWS Glue's schema registry, which is not read; have the producer write JSON, or Avro for Confluent's or Apicurio's", part)
	case data[0] != '{' && slices.ContainsFunc(data, func(c byte) bool { return c < '\t' }):
		return value, Errorf("wrong-format", "", "the %s is not JSON but binary, as Protobuf is, which is not read; have the producer write JSON, or Avro with a schema registry", part)
	}
	return value, fmt.Errorf("the %s is %w; correct the message or its producer", part, err)
}

// Classify is [tombstone.Classify] of a value that has been scanned, or is absent.
// It does not read an object again.
func Classify(value jsonscan.Node) tombstone.Kind {
	if value.Kind() == jsonscan.Object {
		return tombstone.Object
	}
	return tombstone.Classify(value.Raw())
}

// CheckSize refuses a key or a value, as part says, that is over the limit.
func (s *Settings) CheckSize(part string, data []byte) error {
	if len(data) > s.MaxSize {
		return Errorf("too-large", "MaxSize", "the %s has %d bytes, over the size limit of %d; raise the limit if that is meant", part, len(data), s.MaxSize)
	}
	return nil
}

// ScanKey returns a record's key as an object, or else in its canonical form
// as text. It returns neither for a record without a key.
func (s *Settings) ScanKey(scanner *jsonscan.Scanner, raw []byte) (object jsonscan.Node, text string, err error) {
	if rowkey.IsObject(raw) {
		object, err = s.Scan(scanner, "key", raw)
	} else if err = s.CheckSize("key", raw); err == nil && raw != nil {
		text, err = rowkey.FromText(raw)
	}
	return object, text, err
}

// Errorf returns a cause with a code, and the options that can cure it, which
// are separated by spaces.
func Errorf(code, options, format string, args ...any) *cdc.Error {
	return &cdc.Error{Code: code, Options: strings.Fields(options), Err: fmt.Errorf(format, args...)}
}

// ColumnErrorf is [Errorf] for a fault of one column.
func ColumnErrorf(code, options, column, format string, args ...any) error {
	err := Errorf(code, options, format, args...)
	err.Column = column
	return err
}

// Invalid returns the error for a malformed message, whose canonical key is
// given if it could be read. The text of cause must hold no row values.
func Invalid(key string, cause error) error {
	if isRegistrys(cause) {
		return cause
	}
	if cdc.CodeOf(cause) == "" {
		cause = &cdc.Error{Code: "malformed-message", Err: cause}
	}
	err := fmt.Errorf("%w: %w", cdc.ErrInvalidEvent, cause)
	if key == "" {
		return err
	}
	return &keyedError{err, key}
}

func isRegistrys(err error) bool {
	_, ok := errors.AsType[*RegistryError](err)
	return ok
}

type keyedError struct {
	error
	key string
}

func (e *keyedError) Unwrap() error { return e.error }

// Key lets a dead letter be found when its key is erased.
func (e *keyedError) Key() string { return e.key }
