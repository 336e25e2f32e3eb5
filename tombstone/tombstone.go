// Package tombstone says what the bytes of a record are, before any decoding.
//
// Decoding first loses the difference that matters: a missing value, the text
// null and broken JSON all leave a Go pointer nil, and only the first of them
// means "delete". Likewise an absent field and a null one both leave a zero.
//
// The caller must guarantee that a record without a value arrives as a nil
// slice, and an empty value as a slice that is not nil. Some Kafka clients, and
// some ways of copying a slice, turn one into the other.
package tombstone

import (
	"fmt"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

// A Kind is what a record's value is. The zero Kind is [Malformed], so a result
// that was never set deletes nothing.
type Kind uint8

const (
	// Malformed is anything but exactly one JSON value. It includes JSON that
	// decoders read in different ways: invalid UTF-8, half a surrogate pair, a
	// repeated member name, and nesting over 10,000 deep.
	Malformed Kind = iota
	// Tombstone is no value at all. It alone is a delete.
	Tombstone
	// Empty is a value of no bytes.
	Empty
	// Null is the JSON literal null.
	Null
	// Object is a JSON object.
	Object
	// Other is a JSON array, string, number or boolean.
	Other
)

// String describes k in words that can follow "the value is".
func (k Kind) String() string {
	if k > Other {
		return fmt.Sprintf("kind(%d)", uint8(k))
	}
	return [...]string{"malformed", "a tombstone", "empty", "JSON null", "a JSON object", "JSON but not an object"}[k]
}

// Classify says what raw is. It checks every byte.
func Classify(raw []byte) Kind {
	switch value, err := jsonscan.Parse(raw); {
	case raw == nil:
		return Tombstone
	case len(raw) == 0:
		return Empty
	case err != nil:
		return Malformed
	case value.Kind() == jsonscan.Null:
		return Null
	case value.Kind() == jsonscan.Object:
		return Object
	}
	return Other
}

// A Presence is what an object says about one field. The zero Presence is
// [Unknown], so a result that was never set clears nothing.
type Presence uint8

const (
	// Unknown means that the bytes are not an [Object], and so have no fields.
	Unknown Presence = iota
	// Absent means that the object does not name the field.
	Absent
	// NullValue means that the field is there and holds null.
	NullValue
	// HasValue means that the field holds anything else, even "", 0 or false.
	HasValue
)

// String describes p in words that can follow "the field is".
func (p Presence) String() string {
	if p > HasValue {
		return fmt.Sprintf("presence(%d)", uint8(p))
	}
	return [...]string{"unknown", "absent", "null", "set"}[p]
}

// Field says what the object in raw holds under exactly this name, case
// included. It looks at the outermost object only, and checks every byte.
func Field(raw []byte, name string) Presence {
	object, err := jsonscan.Parse(raw)
	if err != nil || object.Kind() != jsonscan.Object {
		return Unknown
	}
	switch object.Get(name).Kind() {
	case jsonscan.Absent:
		return Absent
	case jsonscan.Null:
		return NullValue
	}
	return HasValue
}
