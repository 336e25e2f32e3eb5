// Package rowkey gives keys the one form that cdc.Decoder describes, so that
// equal column values make equal strings. Its errors hold no key values.
package rowkey

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

// ErrMissing is the cause when there is no key at all.
var ErrMissing = errors.New("the message has no key")

// Canonical returns the canonical form of a record's key. A key that starts
// like a JSON object must be one; any other is UTF-8 text and stays as it is.
func Canonical(raw []byte) (string, error) {
	if !IsObject(raw) {
		return FromText(raw)
	}
	object, err := jsonscan.Parse(raw)
	if err != nil {
		return "", fmt.Errorf("the key starts like an object but is not one: %w", err)
	}
	return FromObject(object)
}

// IsObject reports whether raw starts like a JSON object. Text that only starts
// with a brace, as a Windows GUID or {user}:7 does, is not like one.
func IsObject(raw []byte) bool {
	raw = skipSpace(raw)
	if len(raw) == 0 || raw[0] != '{' {
		return false
	}
	raw = skipSpace(raw[1:])
	return len(raw) == 0 || raw[0] == '"' || raw[0] == '}'
}

func skipSpace(b []byte) []byte {
	for len(b) > 0 && (b[0] == ' ' || b[0] == '\t' || b[0] == '\r' || b[0] == '\n') {
		b = b[1:]
	}
	return b
}

// FromText is [Canonical] for a key that does not start like an object.
func FromText(raw []byte) (string, error) {
	switch {
	case raw == nil:
		return "", ErrMissing
	case len(raw) == 0:
		return "", errors.New("the key is empty; give every message a key")
	case !utf8.Valid(raw):
		return "", errors.New("the key is not UTF-8; write keys as JSON or text")
	}
	return string(raw), nil
}

// FromObject is [Canonical] for an object that has been scanned.
func FromObject(object jsonscan.Node) (string, error) {
	for _, value := range object.Members() {
		switch {
		case value.Kind() == jsonscan.Null:
		case object.IsCanonical():
			return string(object.Raw()), nil
		default:
			return string(object.AppendCanonical(make([]byte, 0, len(object.Raw())))), nil
		}
	}
	return "", errors.New("the key has no column with a value; give every message a key")
}

// FromRow returns the key that the named columns of row make. None may be NULL,
// which is how a source writes a column that it did not log.
func FromRow(row map[string]json.RawMessage, columns []string) (string, error) {
	if len(columns) == 0 {
		return "", ErrMissing
	}
	if !slices.IsSorted(columns) {
		columns = slices.Sorted(slices.Values(columns))
	}
	var scanner jsonscan.Scanner
	key := append(make([]byte, 0, 64), '{')
	for i, name := range columns {
		if i > 0 && name == columns[i-1] {
			continue
		}
		text, ok := row[name]
		if !ok {
			return "", fmt.Errorf("the row has no key column %q; check the name and its case", name)
		}
		value, err := scanner.Scan(text, jsonscan.MaxDepth-1)
		if err != nil {
			return "", fmt.Errorf("key column %q: %w", name, err)
		}
		if value.Kind() == jsonscan.Null {
			return "", fmt.Errorf("key column %q is NULL; name columns that every change carries", name)
		}
		key = append(jsonscan.AppendQuoted(key, []byte(name)), ':')
		key = append(value.AppendCanonical(key), ',')
	}
	return string(jsonscan.Close(key, '}')), nil
}

// Columns takes a canonical key apart. It reports false for one that is text.
func Columns(key string) (row map[string]json.RawMessage, isObject bool) {
	object := parse(key)
	if object.Kind() != jsonscan.Object {
		return nil, false
	}
	row = make(map[string]json.RawMessage, object.Len())
	for name, value := range object.Members() {
		row[string(name)] = bytes.Clone(value.Raw())
	}
	return row, true
}

// parse returns the absent node unless key is JSON.
func parse(key string) jsonscan.Node {
	value, _ := jsonscan.Parse([]byte(key))
	return value
}
