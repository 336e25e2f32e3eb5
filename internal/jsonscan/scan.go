// Package jsonscan validates JSON and indexes its objects in one pass, without
// copying or converting anything.
//
// It is stricter than encoding/json where that would change data in silence:
// invalid UTF-8, half a surrogate pair and a repeated member name are errors.
// Its errors give a byte offset and never quote the input.
package jsonscan

import (
	"bytes"
	"errors"
	"fmt"
	"math"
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
	// Skip, if set, is asked about each member of the outermost object, with
	// the text from its value on. It returns the length of that value if it is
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
	return Node{s, 0}, nil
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
func (s *Scanner) at(i int) byte {
	if uint(i) < uint(len(s.data)) {
		return s.data[i]
	}
	return 0
}

func (s *Scanner) space(i int) int {
	for ; i < len(s.data) && isSpace[s.data[i]]; i++ {
		s.spaced = true
	}
	return i
}

var isSpace = [256]bool{' ': true, '\t': true, '\n': true, '\r': true}

func (s *Scanner) value(i, depth int) int {
	switch c := s.at(i); c {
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
	if s.at(i) == '-' {
		i++
	}
	if s.at(i) == '0' {
		i++
	} else if i = s.digits(i, "want a value"); i < 0 {
		return -1
	}
	if s.at(i) == '.' {
		i = s.digits(i+1, "want a digit")
	}
	if s.at(i)|0x20 == 'e' {
		if c := s.at(i + 1); c == '+' || c == '-' {
			i++
		}
		i = s.digits(i+1, "want a digit")
	}
	return i
}

func (s *Scanner) digits(start int, otherwise string) int {
	data, i := s.data, start
	for i < len(data) && data[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return s.fail(i, otherwise)
	}
	return i
}

// array indexes nothing, so that a long one costs no memory.
func (s *Scanner) array(i, depth int) int {
	if i = s.space(i + 1); s.at(i) == ']' {
		return i + 1
	}
	for nodes := len(s.nodes); ; i = s.space(i + 1) {
		if i = s.value(i, depth); i < 0 {
			return -1
		}
		s.nodes = s.nodes[:nodes]
		if i = s.space(i); s.at(i) == ']' {
			return i + 1
		} else if s.at(i) != ',' {
			return s.fail(i, "want a comma or ]")
		}
	}
}

func (s *Scanner) object(i, depth int) int {
	if i = s.space(i + 1); s.at(i) == '}' {
		return i + 1
	}
	var seen [4]uint64 // a bit for the hash of each name
	first := len(s.nodes)
	for count := 1; ; count, i = count+1, s.space(i+1) {
		if s.at(i) != '"' {
			return s.fail(i, "want a member name")
		}
		end, escaped := s.text(i)
		if end < 0 {
			return -1
		}
		name := s.data[i+1 : end-1]
		n := node{name: int32(i + 1), nameEnd: int32(end - 1)}
		if escaped {
			from := len(s.names)
			s.names = AppendText(s.names, s.data[i:end])
			name, n.name, n.nameEnd = s.names[from:], ^int32(from), int32(len(s.names))
		}
		h := hash(name)
		if seen[h>>6]&(1<<(h&63)) != 0 && count <= fewMembers && s.holds(first, name) {
			return s.fail(i, "a member name is repeated")
		}
		seen[h>>6] |= 1 << (h & 63)

		if i = s.space(end); s.at(i) != ':' {
			return s.fail(i, "want a colon")
		}
		i = s.space(i + 1)
		n.start = int32(i)
		self := len(s.nodes)
		s.nodes = append(s.nodes, n)
		known := 0
		if depth == 1 && s.Skip != nil {
			known = s.Skip(name, s.data[i:])
		}
		if known > 0 {
			i += known
		} else if i = s.value(i, depth); i < 0 {
			return -1
		}
		s.nodes[self].end, s.nodes[self].next = int32(i), int32(len(s.nodes))

		switch i = s.space(i); {
		case s.at(i) == ',':
		case s.at(i) != '}':
			return s.fail(i, "want a comma or }")
		case count > fewMembers && s.repeats(first):
			return s.fail(i, "a member name is repeated")
		default:
			return i + 1
		}
	}
}

func hash(name []byte) uint8 {
	n := len(name)
	if n == 0 {
		return 0
	}
	return uint8(n)*29 + name[0]*7 + name[n/2]*3 + name[n-1]
}

func (s *Scanner) name(i int) []byte {
	n := &s.nodes[i]
	if n.name < 0 {
		return s.names[^n.name:n.nameEnd]
	}
	return s.data[n.name:n.nameEnd]
}

// holds reports whether the object whose members start at first has the name.
func (s *Scanner) holds(first int, name []byte) bool {
	for i := first; i < len(s.nodes); i = int(s.nodes[i].next) {
		if bytes.Equal(s.name(i), name) {
			return true
		}
	}
	return false
}

func (s *Scanner) repeats(first int) bool {
	seen := map[string]bool{}
	for i := first; i < len(s.nodes); i = int(s.nodes[i].next) {
		if seen[string(s.name(i))] {
			return true
		}
		seen[string(s.name(i))] = true
	}
	return false
}
