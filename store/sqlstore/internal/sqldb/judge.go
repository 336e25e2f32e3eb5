package sqldb

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/value"
	"github.com/cdcapply/cdcapply/store/schema"
)

// takers lists the kinds of column, besides Text and Untyped, that keep the
// meaning of each kind of the source. Encode then decides value by value.
var takers = map[schema.Kind][]Kind{
	schema.Bool:      {Bool, Int, Bits, JSON},
	schema.Int:       {Int, Decimal, Float32, Float64, Bool, Bits, JSON},
	schema.Float:     {Int, Decimal, Float32, Float64, JSON},
	schema.Decimal:   {Int, Decimal, Float32, Float64, Bool, JSON},
	schema.Bytes:     {Bytes, UUID, Other},
	schema.Bits:      {Bits, Int, Decimal, Bool},
	schema.UUID:      {UUID, Bytes},
	schema.Date:      {Date, Timestamp, Zoned},
	schema.Timestamp: {Date, Timestamp, Zoned},
	schema.Instant:   {Date, Timestamp, Zoned},
	schema.Time:      {Time, ZonedTime, Interval},
	schema.ZonedTime: {ZonedTime},
	schema.Interval:  {Interval, Time},
	schema.JSON:      {JSON, Array, Hstore},
	schema.Array:     {JSON, Array},
	schema.Geometry:  {Geometry, JSON},
}

// Takes returns an error if the column takes no value of source type t.
func (c *Column) Takes(t schema.Type) error {
	if c.takes(t) {
		return nil
	}
	return c.wrongType(t)
}

func (c *Column) takes(t schema.Type) bool {
	switch {
	case c.Kind == Text, c.Kind == Untyped, t.Kind == schema.Untyped:
		return true
	case c.Kind == Array:
		return c.element.takes(elementOf(t))
	case t.Kind == schema.Text: // which is how connectors send all that they have no type for
		return c.Kind != Bytes
	case t.Kind == schema.Bytes && c.Kind == Other:
		return c.named
	case t.Kind == schema.Bits && c.Kind == Decimal:
		return !c.isKey // a saved key spells its decimals as strings
	}
	return slices.Contains(takers[t.Kind], c.Kind)
}

// A Judge refuses a value that a column might take, but for something else than
// the source meant.
type Judge func(raw json.RawMessage) error

// Judge returns the judge of the column's values in events with the given
// schema, where the column is called name. It is nil if there is nothing to doubt.
func (c *Column) Judge(source *schema.Table, name string) Judge {
	var t schema.Type
	if col := source.Column(name); col != nil {
		t = col.Type
	}
	one := c
	if c.Kind == Array {
		one, t = c.element, elementOf(t)
	}
	var wrong func(raw []byte) bool
	var refusal func() error
	switch kind := neutralKinds[one.Kind]; {
	case t.Kind != schema.Untyped:
		wrong, refusal = one.misreads(t), func() error { return c.wrongType(t) }
	case source.Encoded && value.NameType(name, kind) != "":
		// Digits are hardly ever base64, so a column that is sent so stops at its other values.
		trusting := kind == schema.Int || kind == schema.Bits && source.Name == "" || one.isNumber()
		wrong = func(raw []byte) bool {
			return value.Unclear(kind, raw) && (!trusting || !value.AllDigits(bytes.Trim(raw, `"`)))
		}
		refusal = func() error {
			return &cdc.Error{Code: "unclear-value", Column: name, Options: []string{"Types"}, Err: fmt.Errorf("%w: %w", cdc.ErrInvalidEvent, value.UnclearError(name, kind))}
		}
	}
	if wrong == nil {
		return nil
	}
	if one.Kind == Bytes && (t.Kind == schema.Untyped || t.Kind == schema.Text && one.octets != uuidSize) {
		wrong = untilBase64(wrong)
	}
	var judge Judge
	judge = func(raw json.RawMessage) error {
		if c.Kind == Array && bytes.HasPrefix(raw, []byte("[")) {
			items, _ := elements(raw)
			for _, item := range items {
				if err := judge(item); err != nil {
					return err
				}
			}
		} else if len(raw) > 0 && raw[0] != 'n' && wrong(raw) {
			return refusal()
		}
		return nil
	}
	return judge
}

// untilBase64 lifts the doubt about short values once their column has had one
// that can only be base64. By chance, that of a few bytes is often hex or a word.
func untilBase64(doubts func(raw []byte) bool) func(raw []byte) bool {
	var proven atomic.Bool
	return func(raw []byte) bool {
		if doubts(raw) {
			return !proven.Load() || len(raw) > longestWord+len(`""`)
		}
		if !proven.Load() {
			data, err := decodeBase64(bytes.Trim(raw, `"`))
			proven.CompareAndSwap(false, err == nil && len(data) > 0)
		}
		return false
	}
}

// misreads returns the test for values of a known type.
func (c *Column) misreads(t schema.Type) func(raw []byte) bool {
	switch {
	case t.Kind == schema.Text && c.Kind == Bytes:
		return func(raw []byte) bool {
			return !c.takesAsUUID(bytes.Trim(raw, `"`), t) && (c.octets == uuidSize || !plainlyBase64(raw, t))
		}
	case t.Kind == schema.Text && c.Kind == UUID: // which only looks like the base64 of one
		return func(raw []byte) bool { return bytes.HasSuffix(raw, []byte(`=="`)) }
	case t.Kind == schema.Text && c.isNumber(): // a code such as 007
		return func(raw []byte) bool { return len(raw) > 2 && raw[1] == '0' && raw[0] == '"' && isDigit(raw[2]) }
	case c.takes(t):
		return nil
	case t.Kind == schema.Int: // a string is a number that the caller's own type has converted
		return func(raw []byte) bool { return raw[0] != '"' }
	case slices.Contains(sentAsText, t.Kind): // and the other way round, as for a time.Duration
		return func(raw []byte) bool { return raw[0] == '"' }
	}
	return func([]byte) bool { return true }
}

var (
	sentAsText  = []schema.Kind{schema.Date, schema.Time, schema.ZonedTime, schema.Timestamp, schema.Instant, schema.Interval}
	binaryTypes = regexp.MustCompile(`^(bytea|image|(long )?raw|(var)?binary|\w*blob)$`)
)

const longestWord = 24

// plainlyBase64 reports whether a string of source type t is bytes as
// binary.handling.mode=base64 sends them, and neither hex nor a word such as "test".
func plainlyBase64(raw []byte, t schema.Type) bool {
	text := bytes.Trim(raw, `"`)
	if _, err := decodeBase64(text); err != nil || value.Unclear(schema.Bytes, bytes.ToLower(raw)) {
		return false
	}
	if t.Source != "" {
		return binaryTypes.MatchString(t.Source)
	}
	return len(text) == 0 || len(text) > longestWord || text[len(text)-1] == '='
}

func (c *Column) isNumber() bool {
	return c.Kind == Int || c.Kind == Decimal || c.Kind == Float32 || c.Kind == Float64
}

func (c *Column) wrongType(t schema.Type) error {
	cure, options := "give it the source's type or text, or ignore it (Ignore)", []string{"Ignore"}
	// A named type applies only where the schema has no logical one.
	if naming := value.NameType(c.Name, elementOf(c.Neutral()).Kind); naming != "" && (t.Kind == schema.Int || t.Kind == schema.Text || t.Kind == schema.Bytes) {
		cure += "; or, if that is only how the value is sent, " + naming
		options = append(options, "Types")
	}
	return &cdc.Error{Code: "wrong-type", Column: c.Name, Options: options,
		Err: fmt.Errorf("column %q (%s) would change the meaning of the source's %s; %s", c.Name, c.Type, t, cure)}
}
