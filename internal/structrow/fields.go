package structrow

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A field is a struct field that stands for a column.
type field struct {
	name   string
	index  []int
	quoted bool // the ",string" option
	scalar bool // see isScalar
}

type fields []field

var fieldCache sync.Map // reflect.Type → fields

// fieldsOf returns nil unless t is a struct to be converted field by field.
func fieldsOf(t reflect.Type) fields {
	if t.Kind() != reflect.Struct {
		return nil
	}
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(fields)
	}
	var fs fields
	if !hasJSONMethods(t) {
		fs = collect(t, nil, []reflect.Type{t})
		// Of two fields with one name, the less deeply embedded one counts.
		slices.SortStableFunc(fs, func(a, b field) int {
			return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(len(a.index), len(b.index)))
		})
		fs = slices.CompactFunc(fs, func(a, b field) bool { return a.name == b.name })
	}
	fieldCache.Store(t, fs)
	return fs
}

func collect(t reflect.Type, prefix []int, within []reflect.Type) fields {
	fs := fields{}
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		index := slices.Concat(prefix, f.Index)
		inner := f.Type
		if inner.Kind() == reflect.Pointer && f.IsExported() {
			inner = inner.Elem()
		}
		switch {
		case tag == "-":
		case f.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			if !slices.Contains(within, inner) {
				fs = append(fs, collect(inner, index, append(within, inner))...)
			}
		case f.IsExported():
			quoted := slices.Contains(strings.Split(options, ","), "string") && isNumberOrBool(inner.Kind())
			fs = append(fs, field{name: cmp.Or(name, f.Name), index: index, quoted: quoted, scalar: !quoted && isScalar(f.Type)})
		}
	}
	return fs
}

func isNumberOrBool(k reflect.Kind) bool { return k >= reflect.Bool && k <= reflect.Float64 }

func (fs fields) find(name string) *field {
	for i := range fs {
		if fs[i].name == name {
			return &fs[i]
		}
	}
	if i := slices.IndexFunc(fs, func(f field) bool { return strings.EqualFold(f.name, name) }); i >= 0 {
		return &fs[i]
	}
	return nil
}

// Name returns what [Default] calls the given column once it has been through
// a V: a struct matches columns to fields whatever their case. It reports
// false if V is a struct with no field for the column.
func Name[V any](column string) (string, bool) {
	t := reflect.TypeFor[V]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	fs := fieldsOf(t)
	if fs == nil {
		return column, true
	}
	if f := fs.find(column); f != nil {
		return f.name, true
	}
	return column, false
}

// split ignores omitempty: a zero is a value, and leaving it out would turn it
// into an absent column.
func (fs fields) split(v reflect.Value) (Row, error) {
	row := make(Row, len(fs))
	scalars := make([]byte, 0, 32*len(fs))
	for i := range fs {
		f := &fs[i]
		value, err := v.FieldByIndexErr(f.index)
		if err != nil {
			continue // inside a nil embedded struct
		}
		if f.scalar {
			if text, ok := appendScalar(scalars, value); ok {
				row[f.name], scalars = slices.Clip(text), text[len(text):]
				continue
			}
		}
		text, err := encode(value)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", f.name, err)
		}
		if f.quoted && string(text) != "null" && text[0] != '"' {
			text = slices.Concat([]byte(`"`), text, []byte(`"`))
		}
		row[f.name] = text
	}
	return row, nil
}

func (fs fields) join(v reflect.Value, row Row) error {
	for name, text := range row {
		f := fs.find(name)
		if f == nil {
			return fmt.Errorf("column %q has no field in %v; add one, or ignore the column", name, v.Type())
		}
		if f.name != name && fs.claimedTwice(f, name, row) {
			return fmt.Errorf("column %q and another differ only in case and share a field of %v; give each its own", name, v.Type())
		}
		value := allocate(v, f.index)
		if f.scalar && setScalar(value, text) {
			continue
		}
		if f.quoted {
			text = unquote(text)
		}
		if err := decode(text, value); err != nil {
			return fmt.Errorf("column %q: %w", name, err)
		}
	}
	return nil
}

// unquote returns the JSON that a string holds, or else text itself.
func unquote(text []byte) []byte {
	var inner string
	if len(text) > 0 && text[0] == '"' && json.Unmarshal(text, &inner) == nil && json.Valid([]byte(inner)) {
		return []byte(inner)
	}
	return text
}

func (fs fields) claimedTwice(f *field, name string, row Row) bool {
	for other := range row {
		if other != name && strings.EqualFold(other, name) && fs.find(other) == f {
			return true
		}
	}
	return false
}

// allocate returns the field at index, and makes embedded pointers on the way.
func allocate(v reflect.Value, index []int) reflect.Value {
	for _, i := range index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v
}
