package jsonscan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The short escapes, and what each stands for.
const (
	escapes    = `"\bfnrt/`
	characters = "\"\\\b\f\n\r\t/"
)

// text scans a string, and reports whether it has escapes.
func (s *Scanner) text(i int) (end int, escaped bool) {
	data := s.data
	for i++; ; {
		i = plainEnd(data, i)
		switch c := at(data, i); {
		case c == '"':
			return i + 1, escaped
		case c == '\\' && at(data, i+1) == '"':
			i, escaped = i+2, true
		case c == '\\':
			_, size := unescape(data[i:])
			if size == 0 {
				return s.fail(i, "a string has a bad escape, or half a surrogate pair"), false
			}
			i, escaped = i+size, true
		case c < ' ':
			return s.fail(i, "a string has a control character"), false
		case c < utf8.RuneSelf:
			i++
		default:
			_, size := utf8.DecodeRune(data[i:])
			if size == 1 {
				return s.fail(i, "a string is not UTF-8"), false
			}
			i += size
		}
	}
}

// These serve to look at eight bytes at once.
const ones, tops = 0x0101010101010101, 0x8080808080808080

// plainEnd goes to the first quote, backslash, control character or byte that
// is not ASCII. Within the last eight bytes of data it may stop earlier.
func plainEnd(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		w := binary.LittleEndian.Uint64(data[i : i+8])
		// With one bit flipped, the quote comes right after the control characters.
		if m := (((w ^ ones*2) - ones*0x21) | ((w ^ ones*'\\') - ones) | w) & tops; m != 0 {
			return i + bits.TrailingZeros64(m)>>3
		}
	}
	return i
}

// IsPlainString reports whether text is a JSON string of ASCII without escapes.
func IsPlainString(text []byte) bool {
	last := len(text) - 1
	if last < 1 || text[0] != '"' || text[last] != '"' {
		return false
	}
	for _, c := range text[plainEnd(text[:last], 1):last] {
		if c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// unescape reads the escape that b starts with. The size is 0 if it is invalid.
func unescape(b []byte) (r rune, size int) {
	if len(b) < 2 {
		return 0, 0
	}
	if i := strings.IndexByte(escapes, b[1]); i >= 0 {
		return rune(characters[i]), 2
	}
	if r = codeUnit(b); r < 0 {
		return 0, 0
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	if r = utf16.DecodeRune(r, codeUnit(b[6:])); r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

// codeUnit reads \uXXXX, or returns -1.
func codeUnit(b []byte) rune {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return -1
	}
	n, err := strconv.ParseUint(string(b[2:6]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(n)
}

// AppendText appends the text of quoted, a JSON string that has been scanned.
func AppendText(dst, quoted []byte) []byte {
	text := quoted[1 : len(quoted)-1]
	for i := 0; ; {
		if dst, i = AppendUnescaped(dst, text, i); i == len(text) {
			return dst
		}
		r, size := unescape(text[i:])
		dst, i = utf8.AppendRune(dst, r), i+max(size, 1)
	}
}

// AppendUnescaped appends text from i on, with \" as a quote, up to any other
// escape. It returns where it stopped. JSON in a string has such a quote every
// few bytes, so it copies eight at a time and keeps those before the backslash.
func AppendUnescaped(dst, text []byte, i int) (_ []byte, end int) {
	n := len(dst)
	dst = slices.Grow(dst, len(text)-i)
	for dst = dst[:n+len(text)-i]; i < len(text); {
		if i+8 <= len(text) {
			w := binary.LittleEndian.Uint64(text[i:])
			binary.LittleEndian.PutUint64(dst[n:], w)
			w ^= ones * '\\'
			plain := bits.TrailingZeros64((w-ones)&^w&tops) >> 3
			if i, n = i+plain, n+plain; plain == 8 {
				continue
			}
		}
		if text[i] == '\\' {
			if at(text, i+1) != '"' {
				break
			}
			i++
		}
		dst[n] = text[i]
		i, n = i+1, n+1
	}
	return dst[:n], i
}

// Text returns the text of quoted, a JSON string that has been scanned. It
// shares memory with quoted unless there are escapes.
func Text(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	return AppendText(make([]byte, 0, len(quoted)), quoted)
}

// AppendQuoted appends text as a JSON string with the fewest and shortest
// escapes. Saved keys are spelt this way, so it must never change.
func AppendQuoted(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for _, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			dst = append(dst, c)
		} else if i := strings.IndexByte(characters, c); i >= 0 {
			dst = append(dst, '\\', escapes[i])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(dst, '"')
}

// ParseUint reads text that is nothing but decimal digits.
func ParseUint(text []byte) (n uint64, ok bool) {
	if len(text) > 19 { // it may overflow
		n, err := strconv.ParseUint(string(text), 10, 64)
		return n, err == nil
	}
	for _, c := range text {
		if c -= '0'; c > 9 {
			return 0, false
		}
		n = n*10 + uint64(c)
	}
	return n, len(text) > 0
}
