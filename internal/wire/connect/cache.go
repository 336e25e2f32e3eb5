package connect

import (
	"bytes"
	"fmt"
	"sync/atomic"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

const (
	mostSchemas     = 64
	mostSchemaBytes = 8 << 20
)

// A Cache remembers the latest schemas by their exact bytes. A schema is most
// of a message, and one that is known need not be read again. The zero Cache is
// empty, and it is safe for concurrent use.
type Cache struct {
	entries atomic.Pointer[[]*entry] // newest first; replaced, never modified
}

type entry struct {
	text   []byte
	schema *Schema
}

func (c *Cache) all() []*entry {
	if entries := c.entries.Load(); entries != nil {
		return *entries
	}
	return nil
}

// add may lose an entry that is added at the same time, which only costs a miss.
func (c *Cache) add(text []byte, schema *Schema) {
	size := len(text)
	if size > mostSchemaBytes {
		return
	}
	entries := []*entry{{bytes.Clone(text), schema}}
	for _, e := range c.all() {
		if size += len(e.text); size > mostSchemaBytes || len(entries) == mostSchemas {
			break
		}
		entries = append(entries, e)
	}
	c.entries.Store(&entries)
}

// A Reader scans values that may be wrapped, and skips the schemas in its cache.
type Reader struct {
	scanner jsonscan.Scanner
	cache   *Cache
	found   *entry
}

// NewReader returns a Reader. All that share a cache must scan with one depth
// limit.
func NewReader(cache *Cache) *Reader {
	r := &Reader{cache: cache}
	r.scanner.Skip = func(name, rest []byte) int {
		if string(name) != "schema" {
			return 0
		}
		for _, e := range cache.all() {
			if bytes.HasPrefix(rest, e.text) {
				r.found = e
				return len(e.text)
			}
		}
		return 0
	}
	return r
}

// Scanner returns the scanner for the next value.
func (r *Reader) Scanner() *jsonscan.Scanner {
	r.found = nil
	return &r.scanner
}

// Unwrap returns the payload of the value just scanned, and its schema if any.
func (r *Reader) Unwrap(value jsonscan.Node) (jsonscan.Node, *Schema, error) {
	text, payload := Unwrap(value, r.found != nil)
	switch {
	case r.found != nil && text.Kind() == jsonscan.Absent:
		// What was skipped is a column, whose members may be needed after all.
		whole, err := jsonscan.Parse(value.Raw())
		return whole, nil, err
	case r.found != nil:
		return payload, r.found.schema, nil
	case text.Kind() != jsonscan.Object:
		return payload, nil, nil
	}
	schema, err := ParseSchema(text)
	if err != nil {
		return payload, nil, fmt.Errorf("the schema is malformed: %w; correct the message or its producer", err)
	}
	r.cache.add(text.Raw(), schema)
	return payload, schema, nil
}
