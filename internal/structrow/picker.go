package structrow

import (
	"errors"
	"reflect"
	"slices"
	"sync"
	"unicode/utf8"
)

// A picker is a [Codec] that splits two structs, and joins one of their fields.
// In its rows a column holds no JSON, but the number of the struct that has it.
type picker[V any] struct {
	*picks
	split  []V
	room   [2]V
	joined V
}

// picks is what all pickers of one type share.
type picks struct {
	fields fields
	rows   [2]Row
}

var picksCache sync.Map // reflect.Type → *picks

// Picker returns a stand-in for c that spares one merge of two values the way
// through JSON, or nil unless c is the default for a struct. Its Split may be called
// twice, and the rows are good only for its Join. If that fails, c can say why.
func Picker[V any](c Codec[V]) Codec[V] {
	if _, ok := c.(Default[V]); !ok {
		return nil
	}
	t := reflect.TypeFor[V]()
	if t.Kind() != reflect.Struct {
		return nil
	}
	cached, ok := picksCache.Load(t)
	if !ok {
		cached, _ = picksCache.LoadOrStore(t, picksOf(t))
	}
	if cached.(*picks) == nil {
		return nil
	}
	p := &picker[V]{picks: cached.(*picks)}
	p.split = p.room[:0]
	return p
}

func picksOf(t reflect.Type) *picks {
	p := &picks{fieldsOf(t), [2]Row{{}, {}}}
	mayBeAbsent := func(f field) bool {
		_, err := reflect.Zero(t).FieldByIndexErr(f.index)
		return err != nil
	}
	if p.fields == nil || slices.ContainsFunc(p.fields, mayBeAbsent) {
		return nil
	}
	for _, f := range p.fields {
		p.rows[0][f.name], p.rows[1][f.name] = []byte{0}, []byte{1}
	}
	return p
}

func (p *picker[V]) Split(v V) (Row, error) {
	p.split = append(p.split, v)
	return p.rows[len(p.split)-1], nil
}

func (p *picker[V]) Join(row Row) (V, error) {
	joined := reflect.ValueOf(&p.joined).Elem()
	for i := range p.fields {
		f := &p.fields[i]
		source, ok := row[f.name]
		if !ok {
			continue
		}
		from, to := reflect.ValueOf(&p.split[source[0]]).Elem().FieldByIndex(f.index), joined.FieldByIndex(f.index)
		if !f.scalar { // it must share no memory, and come out as from a database
			text, err := encode(from)
			if err != nil || decode(text, to) != nil {
				return p.joined, errUnpicked
			}
		} else if to.Set(from); source[0] == 1 && from.Kind() == reflect.String && !utf8.ValidString(from.String()) {
			return p.joined, errUnpicked
		}
	}
	return p.joined, nil
}

var errUnpicked = errors.New("a field has no JSON")
