package producer

import (
	"encoding/base64"
	"errors"
	"strconv"
	"strings"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/store/schema"
)

// A Type is a column's type, and the way from its producer's form to a row's.
type Type struct {
	schema.Type
	// Convert is nil if the two are the same.
	Convert Convert
}

// Convert returns the JSON of a value that is not NULL, given its text.
type Convert func(text string) ([]byte, error)

// ErrNotOfType is a [Convert]'s error for text that its type cannot have.
var ErrNotOfType = errors.New("the value is not of the type that the message gives it; correct its producer")

// SplitType takes apart a type of SQL, such as timestamp(3) with time zone. It
// returns the words in lower case, and what stood in brackets among them.
func SplitType(name string) (words, limits string) {
	if open, end := strings.IndexByte(name, '('), strings.LastIndexByte(name, ')'); open >= 0 && end > open {
		name, limits = name[:open]+name[end+1:], name[open+1:end]
	}
	return strings.ToLower(name), limits
}

// Limit gives t the size or scale that limits such as "8,2" mean for its kind.
func (t *Type) Limit(limits string) {
	first, second, _ := strings.Cut(limits, ",")
	n, err := strconv.ParseUint(strings.TrimSpace(first), 10, 31)
	switch {
	case err != nil:
	case t.Kind == schema.Time || t.Kind == schema.Timestamp || t.Kind == schema.Instant:
		t.Scale, t.Scaled = int(n), true
	case t.Kind == schema.Decimal:
		t.Scale, _ = strconv.Atoi(strings.TrimSpace(second)) // none means 0
		t.Size, t.Scaled = int(n), true
	case t.Kind == schema.Text || t.Kind == schema.Bytes || t.Kind == schema.Bits:
		t.Size = int(n)
	}
}

// Quote converts to a string.
func Quote(text string) ([]byte, error) { return jsonscan.AppendQuoted(nil, []byte(text)), nil }

// Number converts to a number, or to the string for a float that is none.
func Number(text string) ([]byte, error) {
	if text == "NaN" || text == "Infinity" || text == "-Infinity" {
		return Quote(text)
	}
	n, err := jsonscan.Parse([]byte(text))
	if err != nil || n.Kind() != jsonscan.Number {
		return nil, ErrNotOfType
	}
	return n.Raw(), nil
}

// Clock converts SQL's text for a time, or for a timestamp without a zone.
func Clock(text string) ([]byte, error) {
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return Quote(strings.Replace(text, " ", "T", 1))
}

// Base64 returns the JSON of bytes.
func Base64(b []byte) []byte { return append(base64.StdEncoding.AppendEncode([]byte{'"'}, b), '"') }
