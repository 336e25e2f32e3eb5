package jsonscan

import (
	"bytes"
	"iter"
	"slices"
)

// A Kind is a kind of JSON value.
type Kind uint8

// The kinds. Absent is that of the zero [Node].
const (
	Absent Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

var kinds = [256]Kind{
	'n': Null, 't': Bool, 'f': Bool, '"': String, '[': Array, '{': Object, '-': Number,
	'0': Number, '1': Number, '2': Number, '3': Number, '4': Number,
	'5': Number, '6': Number, '7': Number, '8': Number, '9': Number,
}

func (k Kind) String() string {
	return [...]string{"absent", "null", "a boolean", "a number", "a string", "an array", "an object"}[k]
}

// A Node is a value in a text that has been scanned. The zero Node stands for
// one that is absent, and has every method.
type Node struct {
	s          *Scanner
	i          int32
	start, end int32
}

func (s *Scanner) node(i int32) Node { return Node{s, i, s.nodes[i].start, s.nodes[i].end} }

// Kind returns the kind of n.
func (n Node) Kind() Kind {
	if n.s == nil {
		return Absent
	}
	return kinds[n.s.data[n.start]]
}

// Raw returns the JSON of n, as part of the scanned text.
func (n Node) Raw() []byte {
	if n.s == nil {
		return nil
	}
	return n.s.data[n.start:n.end]
}

// Scanned returns the length of the whole text that n is part of.
func (n Node) Scanned() int {
	if n.s == nil {
		return 0
	}
	return len(n.s.data)
}

// Text returns the text of a string, the JSON of any other value, and nil for
// one that is null or absent. It may be part of the scanned text.
func (n Node) Text() []byte {
	raw := n.Raw()
	switch {
	case len(raw) == 0 || raw[0] == 'n':
		return nil
	case raw[0] == '"':
		return Text(raw)
	}
	return raw
}

// Members yields the names and values of an object, in the order of the text.
func (n Node) Members() iter.Seq2[[]byte, Node] {
	return func(yield func([]byte, Node) bool) {
		if n.s == nil {
			return
		}
		nodes := n.s.nodes[:n.s.nodes[n.i].next]
		for i := n.i + 1; int(i) < len(nodes); {
			m := &nodes[i]
			if !yield(n.s.name(m), Node{n.s, i, m.start, m.end}) {
				return
			}
			i = m.next
		}
	}
}

// Len returns the number of members of an object.
func (n Node) Len() (count int) {
	for range n.Members() {
		count++
	}
	return count
}

// Get returns the member of an object that has exactly this name.
func (n Node) Get(name string) Node {
	for other, value := range n.Members() {
		if string(other) == name {
			return value
		}
	}
	return Node{}
}

// Has reports whether n is an object with all of these members.
func (n Node) Has(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return n.Get(name).s == nil })
}

// Elements yields the elements of an array, each valid until the next.
func (n Node) Elements() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		if n.Kind() != Array {
			return
		}
		s := &Scanner{data: n.s.data, maxDepth: MaxDepth, spaced: n.s.spaced}
		for i := s.space(int(n.start) + 1); i < int(n.end)-1; i = s.space(s.space(i) + 1) {
			s.nodes, s.names = append(s.nodes[:0], node{start: int32(i)}), s.names[:0]
			i = s.value(i, 0)
			s.nodes[0].end, s.nodes[0].next = int32(i), int32(len(s.nodes))
			if !yield(s.node(0)) {
				return
			}
		}
	}
}

// AppendCompact appends the JSON of n without spacing.
func (n Node) AppendCompact(dst []byte) []byte {
	raw := n.Raw()
	if len(raw) == 0 || !n.s.spaced || kinds[raw[0]] < Array {
		return append(dst, raw...)
	}
	s := Scanner{data: raw}
	for i := 0; i < len(raw); i = s.space(i) {
		end := i + 1
		if raw[i] == '"' {
			end, _ = s.text(i)
		}
		dst, i = append(dst, raw[i:end]...), end
	}
	return dst
}

// AppendCanonical appends the JSON of n without spacing, with members sorted by
// the bytes of their names, and with strings as [AppendQuoted] spells them.
// Numbers stay as they are.
func (n Node) AppendCanonical(dst []byte) []byte {
	switch raw := n.Raw(); {
	case n.Kind() == String && bytes.IndexByte(raw, '\\') >= 0:
		return AppendQuoted(dst, Text(raw))
	case n.Kind() == Array:
		return n.appendCanonicalArray(dst)
	case n.Kind() == Object:
		return n.appendCanonicalObject(dst)
	default:
		return append(dst, raw...)
	}
}

// IsCanonical reports whether it is plain to see that [Node.AppendCanonical]
// would change nothing, as it is for most keys.
func (n Node) IsCanonical() bool {
	if n.Kind() != Object || n.s.spaced || bytes.IndexByte(n.Raw(), '\\') >= 0 {
		return false
	}
	var previous []byte
	for name, value := range n.Members() {
		if value.Kind() >= Array || bytes.Compare(previous, name) > 0 {
			return false
		}
		previous = name
	}
	return true
}

func (n Node) appendCanonicalArray(dst []byte) []byte {
	dst = append(dst, '[')
	for element := range n.Elements() {
		dst = append(element.AppendCanonical(dst), ',')
	}
	return Close(dst, ']')
}

func (n Node) appendCanonicalObject(dst []byte) []byte {
	members := make([]int32, 0, 8)
	for _, value := range n.Members() {
		members = append(members, value.i)
	}
	name := func(i int32) []byte { return n.s.name(&n.s.nodes[i]) }
	slices.SortFunc(members, func(a, b int32) int { return bytes.Compare(name(a), name(b)) })
	dst = append(dst, '{')
	for _, i := range members {
		dst = append(AppendQuoted(dst, name(i)), ':')
		dst = append(n.s.node(i).AppendCanonical(dst), ',')
	}
	return Close(dst, '}')
}

// Close ends an array or object that was written with a comma after each item.
func Close(dst []byte, bracket byte) []byte {
	if last := len(dst) - 1; dst[last] == ',' {
		dst = dst[:last]
	}
	return append(dst, bracket)
}
