package replay

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

// sortKey returns bytes that order canonical keys as a person would: objects
// column by column in the order of their names, numbers by value, and text by
// code point. Text that is a number, as decimals are, goes before other text.
func sortKey(s *jsonscan.Scanner, key string) []byte {
	b := make([]byte, 0, 2*len(key)+16)
	if object, _ := s.Scan([]byte(key), jsonscan.MaxDepth); object.Kind() == jsonscan.Object {
		b = appendValue(b, object)
	} else {
		b = appendScalar(append(b, byte(jsonscan.String)), []byte(key))
	}
	return append(b, key...) // which tells 1 from 1.0
}

func appendValue(b []byte, n jsonscan.Node) []byte {
	if b = append(b, byte(n.Kind())); n.Kind() != jsonscan.Object {
		return appendScalar(b, n.Text())
	}
	for name, value := range n.Members() {
		b = appendValue(appendText(append(b, 1), name), value)
	}
	return append(b, 0)
}

// appendScalar writes a number as its sign, its magnitude and then its digits.
func appendScalar(b, text []byte) []byte {
	const negative, zero, positive, noNumber = 0, 1, 2, 3
	number, minus := bytes.CutPrefix(text, []byte("-"))
	var exponent int64
	var err error
	if i := bytes.IndexAny(number, "eE"); i >= 0 {
		exponent, err = strconv.ParseInt(string(number[i+1:]), 10, 32)
		number = number[:i]
	}
	whole, fraction, _ := bytes.Cut(number, []byte("."))
	digits := append(whole[:len(whole):len(whole)], fraction...)
	if err != nil || len(digits) == 0 || len(bytes.TrimLeft(digits, "0123456789")) > 0 {
		return appendText(append(b, noNumber), text)
	}
	if digits = bytes.TrimLeft(digits, "0"); len(digits) == 0 {
		return append(b, zero)
	}
	start := len(b)
	b = binary.BigEndian.AppendUint64(append(b, positive), uint64(1<<62+exponent+int64(len(digits)-len(fraction))))
	if b = appendText(b, bytes.TrimRight(digits, "0")); minus {
		for i := start; i < len(b); i++ {
			b[i] = ^b[i]
		}
		b[start] = negative
	}
	return b
}

// appendText frees the byte 0 to end the text with. UTF-8 has no byte 255.
func appendText(b, text []byte) []byte {
	for _, c := range text {
		b = append(b, c+1)
	}
	return append(b, 0)
}
