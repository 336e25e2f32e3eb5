package rowkey

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"
	"sync"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

// Compare orders canonical keys as a person would: objects column by column in
// the order of their names, numbers by value, and text by code point. Text
// that is a number, as decimals are, goes by value and before other text.
// It returns 0 only for equal keys.
func Compare(a, b string) int {
	pair := readers.Get().(*[2]reader)
	defer readers.Put(pair)
	x, y := pair[0].read(a), pair[1].read(b)
	return cmp.Or(compareValues(x, y), strings.Compare(a, b))
}

// Sorting calls Compare many times for each key, so it reuses its memory.
var readers = sync.Pool{New: func() any { return new([2]reader) }}

type reader struct {
	scanner jsonscan.Scanner
	text    []byte
}

// read returns a key as an object, or else as a string.
func (r *reader) read(key string) jsonscan.Node {
	r.text = append(r.text[:0], key...)
	if !IsObject(r.text) {
		r.text = jsonscan.AppendQuoted(r.text[:0], []byte(key))
	}
	value, _ := r.scanner.Scan(r.text, jsonscan.MaxDepth)
	return value // absent, and so first, if the key is not canonical
}

func compareValues(a, b jsonscan.Node) int {
	if c := cmp.Compare(a.Kind(), b.Kind()); c != 0 {
		return c
	}
	if a.Kind() == jsonscan.Object {
		return compareObjects(a, b)
	}
	x, y := a.Text(), b.Text()
	m, xIsNumber := parseNumber(x)
	n, yIsNumber := parseNumber(y)
	switch {
	case xIsNumber && yIsNumber:
		return m.compare(n)
	case xIsNumber:
		return -1
	case yIsNumber:
		return +1
	}
	return bytes.Compare(x, y)
}

func compareObjects(a, b jsonscan.Node) int {
	type member struct {
		name  []byte
		value jsonscan.Node
	}
	others := make([]member, 0, 8)
	for name, value := range b.Members() {
		others = append(others, member{name, value})
	}
	for name, value := range a.Members() {
		if len(others) == 0 {
			return +1
		}
		if c := cmp.Or(bytes.Compare(name, others[0].name), compareValues(value, others[0].value)); c != 0 {
			return c
		}
		others = others[1:]
	}
	return cmp.Compare(0, len(others))
}

// A number is sign × 0.digits × 10^exponent, so that a huge exponent costs
// nothing. The digits neither start nor end with 0.
type number struct {
	sign     int
	digits   []byte
	exponent int64
}

func parseNumber(text []byte) (n number, ok bool) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	if i := bytes.IndexAny(text, "eE"); i >= 0 {
		exponent, err := strconv.ParseInt(string(text[i+1:]), 10, 32)
		if err != nil {
			return n, false
		}
		text, n.exponent = text[:i], exponent
	}
	digits, fraction, _ := bytes.Cut(text, []byte("."))
	if len(fraction) > 0 {
		digits = append(digits[:len(digits):len(digits)], fraction...)
	}
	if len(digits) == 0 || bytes.ContainsFunc(digits, func(r rune) bool { return r < '0' || r > '9' }) {
		return n, false
	}
	digits = bytes.TrimLeft(digits, "0")
	if len(digits) == 0 {
		return number{}, true
	}
	n.sign, n.digits = 1, bytes.TrimRight(digits, "0")
	n.exponent += int64(len(digits) - len(fraction))
	if negative {
		n.sign = -1
	}
	return n, true
}

func (n number) compare(m number) int {
	if n.sign != m.sign {
		return cmp.Compare(n.sign, m.sign)
	}
	return n.sign * cmp.Or(cmp.Compare(n.exponent, m.exponent), bytes.Compare(n.digits, m.digits))
}
