// Package schema describes a source table in terms that belong to no format and
// to no database. A decoder makes one [Table] for each distinct schema that it
// meets, and its events share it. A store maps it to columns of its own.
//
// Nothing here may be modified once an event points to it. The JSON of these
// types is a stored format.
package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
)

// A Table is what a message says about the table that it comes from. Any part
// may be unknown, and is then zero.
type Table struct {
	_ struct{}

	// Database, Namespace and Name say which table it is. Namespace is its schema
	// in SQL's sense, and MySQL has none.
	Database  string `json:"database,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Columns are in the source's order. A row may have others, which are untyped.
	Columns []Column `json:"columns,omitempty"`
	// Whole says that Columns lists every column, so that one that it lacks has
	// been dropped or has yet to be added. A table can only be made from such a one.
	Whole bool `json:"whole,omitempty"`
	// Key names the columns of the key.
	Key []string `json:"key,omitempty"`
	// Encoded says that untyped values are as Kafka Connect wrote them, so that
	// their meaning is in doubt: "1234" is a number or the base64 of another, and
	// 19000 counts days or microseconds.
	Encoded bool `json:"encoded,omitempty"`
}

// Column returns the column of that name, or nil. The table may be nil.
func (t *Table) Column(name string) *Column {
	for i := 0; t != nil && i < len(t.Columns); i++ {
		if t.Columns[i].Name == name {
			return &t.Columns[i]
		}
	}
	return nil
}

// A Column describes one column of a [Table].
type Column struct {
	_ struct{}

	Name    string `json:"name,omitempty"`
	Type    Type   `json:"type,omitzero"`
	NotNull bool   `json:"not_null,omitempty"`
	// Default is written as the column's values are, or is nil.
	Default json.RawMessage `json:"default,omitempty"`
	// Volatile marks a default that is an expression, such as now(). What it
	// gave the rows that were there when the column was added is not known.
	Volatile bool `json:"volatile,omitempty"`
}

// A Type says what the values of a column mean. Limits that are zero are not known.
type Type struct {
	_ struct{}

	Kind Kind `json:"kind,omitempty"`
	// Size is the bits of an Int, a Float or Bits, the digits of a Decimal, the
	// characters of Text, and the length of Bytes.
	Size int `json:"size,omitempty"`
	// Scale is the digits after the point, of a Decimal or of a second. It holds
	// only if Scaled is set.
	Scale  int  `json:"scale,omitempty"`
	Scaled bool `json:"scaled,omitempty"`
	// Unsigned marks an Int that is never negative.
	Unsigned bool `json:"unsigned,omitempty"`
	// Element is the type of an Array's elements.
	Element *Type `json:"element,omitempty"`
	// Source is the source database's own name for the type, in lower case and
	// without its limits, such as varchar or ltree.
	Source string `json:"source,omitempty"`
}

// String returns a short description, such as decimal(10,2).
func (t Type) String() string {
	name := cmp.Or(string(t.Kind), "untyped")
	switch {
	case t.Element != nil:
		return t.Element.String() + "[]"
	case t.Size > 0 && t.Scaled:
		return fmt.Sprintf("%s(%d,%d)", name, t.Size, t.Scale)
	case t.Size > 0:
		return fmt.Sprintf("%s(%d)", name, t.Size)
	case t.Scaled:
		return fmt.Sprintf("%s of scale %d", name, t.Scale)
	}
	return name
}

// A Kind is a family of types, whose values a row holds in one JSON form. The
// names are stored.
type Kind string

// The kinds, each with an example of its form.
const (
	Untyped   Kind = ""            // any JSON, which the store alone judges
	Bool      Kind = "bool"        // true
	Int       Kind = "int"         // 7
	Float     Kind = "float"       // 1.5, "NaN"
	Decimal   Kind = "decimal"     // "12.30", 12.30
	Text      Kind = "text"        // "Ana"
	Bytes     Kind = "bytes"       // "AQI=", which is base64
	Bits      Kind = "bits"        // "00000101"
	UUID      Kind = "uuid"        // "6ba7b810-9dad-11d1-80b4-00c04fd430c8"
	Date      Kind = "date"        // "2024-02-29"
	Time      Kind = "time"        // "10:00:00.5"
	ZonedTime Kind = "timetz"      // "10:00:00Z"
	Timestamp Kind = "timestamp"   // "2024-02-29T10:00:00"
	Instant   Kind = "timestamptz" // "2024-02-29T10:00:00Z"
	Interval  Kind = "interval"    // "P1Y2M3DT4H5M6S", "838:59:59"
	JSON      Kind = "json"        // "{\"a\":1}", or the document itself
	Array     Kind = "array"       // [1,2]
	Geometry  Kind = "geometry"    // {"wkb":"AQEAAAA…","srid":4326}
)
