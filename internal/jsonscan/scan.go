// Package jsonscan validates JSON and indexes its objects in one pass, without
// copying or converting anything.
//
// It is stricter than encoding/json where that would change data in silence:
// invalid UTF-8, half a surrogate pair and a repeated member name are errors.
// Its errors give a byte offset and never quote the input.
package jsonscan

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
)

const (
	// MaxDepth is the deepest nesting that can be allowed, as in encoding/json.
	MaxDepth = 10000
	// MaxSize is the length of the longest text that can be scanned.
	MaxSize = math.MaxInt32

	// Objects with more members are checked for repeats with a map.
	fewMembers = 128
)

// ErrTooDeep is the cause when values are nested beyond the limit.
var ErrTooDeep = errors.New("JSON is nested too deeply")

// A Scanner scans one text after another and reuses its memory, so a [Node] is
// valid only until the next scan. The zero Scanner is ready for use.
type Scanner struct {
	// Skip, if set, is asked about each object in the outermost one, with
	// the text from there on. It returns the length of that value if it is
	// known to be valid, and otherwise 0. A skipped value has no members.
	Skip func(name, rest []byte) int

	data     []byte
	nodes    []node // in the order of the text
	names    []byte // member names that had escapes, without them
	maxDepth int
	spaced   bool
	err      error
}

type node struct {
	name, nameEnd int32 // in data; or complemented, in names
	start, end    int32
	next          int32 // the first node that is not inside this one
}

// Parse scans data with a new Scanner and the widest limits.
func Parse(data []byte) (Node, error) { return new(Scanner).Scan(data, MaxDepth) }

// Scan checks that data is exactly one JSON value, with objects and arrays
// nested at most maxDepth deep, and returns that value.
func (s *Scanner) Scan(data []byte, maxDepth int) (Node, error) {
	if len(data) > MaxSize {
		return Node{}, errors.New("JSON is longer than 2 GiB")
	}
	s.data, s.maxDepth, s.spaced, s.err = data, maxDepth, false, nil
	s.nodes, s.names = append(s.nodes[:0], node{}), s.names[:0]

	start := s.space(0)
	end := s.value(start, 0)
	if end >= 0 && s.space(end) < len(data) {
		s.fail(end, "there is more after the value")
	}
	if s.err != nil {
		return Node{}, s.err
	}
	s.nodes[0] = node{start: int32(start), end: int32(end), next: int32(len(s.nodes))}
	return s.node(0), nil
}

// Release lets go of the text, and of memory that only a huge one needed.
func (s *Scanner) Release() {
	s.data = nil
	if cap(s.nodes)+cap(s.names) > 1<<16 {
		s.nodes, s.names = nil, nil
	}
}

// The methods below take the index at which something starts. They return the
// index after it, or -1 once s.err is set.

func (s *Scanner) fail(i int, why string) int {
	if i >= len(s.data) {
		why = "it ends too soon"
	}
	s.err = fmt.Errorf("malformed JSON at byte %d: %s", i, why)
	return -1
}

// at returns 0, which is valid nowhere, beyond the end.
func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

// next returns the first byte from i on that is not spacing, and its index.
func (s *Scanner) next(data []byte, i int) (byte, int) {
	for ; uint(i) < uint(len(data)); i++ {
		if c := data[i]; c > ' ' || !isSpace[c] {
			return c, i
		}
		s.spaced = true
	}
	return 0, i
}

func (s *Scanner) space(i int) int {
	_, i = s.next(s.data, i)
	return i
}

var isSpace = [256]bool{' ': true, '\t': true, '\n': true, '\r': true}

func (s *Scanner) value(i, depth int) int {
	switch c := at(s.data, i); c {
	case '"':
		end, _ := s.text(i)
		return end
	case '{', '[':
		if depth >= s.maxDepth {
			s.err = fmt.Errorf("%w: over %d levels at byte %d", ErrTooDeep, s.maxDepth, i)
			return -1
		}
		if c == '{' {
			return s.object(i, depth+1)
		}
		return s.array(i, depth+1)
	case 'n':
		return s.word(i, "null")
	case 't':
		return s.word(i, "true")
	case 'f':
		return s.word(i, "false")
	}
	return s.number(i)
}

func (s *Scanner) word(i int, word string) int {
	if end := i + len(word); end <= len(s.data) && string(s.data[i:end]) == word {
		return end
	}
	return s.fail(i, "want a value")
}

func (s *Scanner) number(i int) int {
	data := s.data
	if at(data, i) == '-' {
		i++
	}
	end := i + 1
	if at(data, i) != '0' {
		end = digitsEnd(data, i)
	}
	if end > i && at(data, end) == '.' {
		i = end + 1
		end = digitsEnd(data, i)
	}
	if end > i && at(data, end)|0x20 == 'e' {
		if i = end + 1; at(data, i) == '+' || at(data, i) == '-' {
			i++
		}
		end = digitsEnd(data, i)
	}
	if end == i {
		return s.fail(i, "want a value, or the rest of a number")
	}
	return end
}

// IsNumber reports whether text is a JSON number.
func IsNumber(text []byte) bool {
	s := Scanner{data: text}
	return kinds[at(text, 0)] == Number && s.number(0) == len(text)
}

func digitsEnd(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		w := binary.LittleEndian.Uint64(data[i:i+8]) ^ ones*'0' // digits become 0 to 9
		if others := (w + ones*(0x80-10) | w) & tops; others != 0 {
			return i + bits.TrailingZeros64(others)/8
		}
	}
	for i < len(data) && data[i]-'0' <= 9 {
		i++
	}
	return i
}

// array indexes nothing, so that a long one costs no memory.
func (s *Scanner) array(i, depth int) int {
	if i = s.space(i + 1); at(s.data, i) == ']' {
		return i + 1
	}
	for nodes := len(s.nodes); ; i = s.space(i + 1) {
		if i = s.value(i, depth); i < 0 {
			return -1
		}
		s.nodes = s.nodes[:nodes]
		if i = s.space(i); at(s.data, i) == ']' {
			return i + 1
		} else if at(s.data, i) != ',' {
			return s.fail(i, "want a comma or ]")
		}
	}
}

func (s *Scanner) object(i, depth int) int {
	data, first := s.data, len(s.nodes)
	c, i := s.next(data, i+1)
	if c == '}' {
		return i + 1
	}
	var seen [4]uint64 // a bit for the hash of each name
	for count := 1; c == '"'; count++ {
		// Most strings are plain to their end, and need no call of s.text.
		start, end, escaped := i+1, plainEnd(data, i+1)+1, false
		if at(data, end-1) != '"' {
			if end, escaped = s.text(i); end < 0 {
				return -1
			}
		}
		name, nameEnd := data[start:end-1], end-1
		if escaped {
			from := len(s.names)
			s.names = AppendText(s.names, data[i:end])
			name, start, nameEnd = s.names[from:], ^from, len(s.names)
		}
		h := hash(name)
		if seen[h>>6]&(1<<(h&63)) != 0 && count <= fewMembers && s.holds(first, name) {
			return s.fail(i, "a member name is repeated")
		}
		seen[h>>6] |= 1 << (h & 63)

		if c, i = s.next(data, end); c != ':' {
			return s.fail(i, "want a colon")
		}
		c, i = s.next(data, i+1)
		self := len(s.nodes)
		s.nodes = append(s.nodes, node{})
		switch end = 0; {
		case c == '"':
			if end = plainEnd(data, i+1) + 1; at(data, end-1) != '"' {
				end, _ = s.text(i)
			}
		case c-'0' <= 9:
			// Likewise, most numbers are whole.
			if end = digitsEnd(data, i); c == '0' || at(data, end) != ',' {
				end = s.number(i)
			}
		case c == 'n' && len(data) > i+4 && string(data[i:i+4]) == "null":
			end = i + 4
		case c == '{' && depth == 1 && s.Skip != nil:
			if known := s.Skip(name, data[i:]); known > 0 {
				end = i + known
			}
		}
		if end == 0 {
			end = s.value(i, depth)
		}
		if end < 0 {
			return -1
		}
		n := &s.nodes[self]
		n.name, n.nameEnd, n.start, n.end, n.next = int32(start), int32(nameEnd), int32(i), int32(end), int32(len(s.nodes))

		switch c, i = s.next(data, end); {
		case c == ',':
			c, i = s.next(data, i+1)
		case c != '}':
			return s.fail(i, "want a comma or }")
		case count > fewMembers && s.repeats(first):
			return s.fail(i, "a member name is repeated")
		default:
			return i + 1
		}
	}
	return s.fail(i, "want a member name")
}

func hash(name []byte) uint8 {
	n := len(name)
	if n == 0 {
		return 0
	}
	return uint8(n)*29 + name[0]*7 + name[n*3/4]*3 + name[n-1]
}

func (s *Scanner) name(n *node) []byte {
	if n.name < 0 {
		return s.names[^n.name:n.nameEnd]
	}
	return s.data[n.name:n.nameEnd]
}

// holds reports whether the object whose members start at first has the name.
func (s *Scanner) holds(first int, name []byte) bool {
	for i := first; i < len(s.nodes); i = int(s.nodes[i].next) {
		if bytes.Equal(s.name(&s.nodes[i]), name) {
			return true
		}
	}
	return false
}

func (s *Scanner) repeats(first int) bool {
	seen := map[string]bool{}
	for i := first; i < len(s.nodes); i = int(s.nodes[i].next) {
		if seen[string(s.name(&s.nodes[i]))] {
			return true
		}
		seen[string(s.name(&s.nodes[i]))] = true
	}
	return false
}
