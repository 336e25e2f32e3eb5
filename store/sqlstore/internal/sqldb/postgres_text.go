package sqldb

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value"
)

// postgresText returns a value as PostgreSQL reads it.
func postgresText(col *Column, text []byte) []byte {
	switch col.Kind {
	case Bytes:
		return hex.AppendEncode([]byte(`\x`), text)
	case Date, Timestamp, Zoned:
		if bytes.HasPrefix(text, []byte("-")) || bytes.HasPrefix(text, []byte("0000")) {
			if t, _, err := value.ParseInstant(text); err == nil {
				return fmt.Appendf(nil, "%04d%s BC", 1-t.Year(), t.Format("-01-02 15:04:05.999999999"))
			}
		}
	}
	return text
}

func appendElement(b []byte, col *Column, v Value) []byte {
	switch {
	case v.IsNull():
		return append(b, "NULL"...)
	case col.Kind == Int || col.Kind == Bool:
		return append(b, v.Text...)
	case col.Kind == Bytes:
		return hex.AppendEncode(append(b, `\\x`...), v.Text)
	}
	b = append(b, '"')
	text := postgresText(col, v.Text)
	if bytes.IndexByte(text, '"') < 0 && bytes.IndexByte(text, '\\') < 0 {
		return append(append(b, text...), '"')
	}
	for _, c := range text {
		if c == '"' || c == '\\' {
			b = append(b, '\\')
		}
		b = append(b, c)
	}
	return append(b, '"')
}

func elements(raw []byte) (items []json.RawMessage, ok bool) {
	ok = json.Unmarshal(raw, &items) == nil && items != nil
	return items, ok
}

// encodeArray returns the literal of a JSON array, and the form of its elements.
func (c *Column) encodeArray(raw []byte) (Value, error) {
	items, ok := elements(raw)
	if !ok {
		return Value{}, errors.New("the value is not an array")
	}
	array := Value{Text: []byte{'{'}, Form: Bare}
	for _, item := range items {
		var v Value
		var err error
		if item[0] == '[' && c.element.Kind != JSON {
			v, err = c.encodeArray(item)
			array.Text = append(array.Text, v.Text...)
		} else {
			v, err = c.element.encode(item)
			array.Text = appendElement(array.Text, c.element, v)
		}
		if err != nil {
			return Value{}, fmt.Errorf("in an element, %w", err)
		}
		if array.Text = append(array.Text, ','); !v.IsNull() {
			array.Form = v.Form
		}
	}
	array.Text = jsonscan.Close(array.Text, '}')
	return array, nil
}

// decodeArray converts an array literal, with its elements in the given form.
func (c *Column) decodeArray(text []byte, form Form) (json.RawMessage, error) {
	var b []byte
	text = text[max(0, bytes.IndexByte(text, '{')):] // without bounds, as in [0:1]={1,2}
	for len(text) > 0 {
		if i := slices.Index([]byte("{},"), text[0]); i >= 0 {
			b, text = append(b, "[],"[i]), text[1:]
			continue
		}
		var v Value
		v.Text, text = cutElement(text)
		if c.element.Kind == Bytes && !v.IsNull() {
			v.Text, _ = hex.AppendDecode([]byte{}, bytes.TrimPrefix(v.Text, []byte(`\x`)))
		}
		raw, err := c.element.Decode(v, form)
		if err != nil {
			return nil, err
		}
		b = append(b, raw...)
	}
	return b, nil
}

func cutElement(text []byte) (element, rest []byte) {
	if text[0] != '"' {
		end := bytes.IndexAny(text, ",}")
		if end < 0 {
			end = len(text)
		}
		if string(text[:end]) == "NULL" {
			return nil, text[end:]
		}
		return text[:end], text[end:]
	}
	element = []byte{}
	i := 1
	for ; i < len(text)-1 && text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
		element = append(element, text[i])
	}
	return element, text[min(i+1, len(text)):]
}

// encodeHstore returns the literal of a JSON object. Other text is taken for a
// literal already.
func (c *Column) encodeHstore(v Value) ([]byte, error) {
	var pairs map[string]*string
	if json.Unmarshal(v.Text, &pairs) != nil || pairs == nil {
		if json.Valid(v.Text) {
			return nil, errors.New("the value is not an object of strings")
		}
		return c.encodeText(v.Text)
	}
	b := []byte{}
	for i, key := range slices.Sorted(maps.Keys(pairs)) {
		var item Value
		if pairs[key] != nil {
			item = String(*pairs[key])
		}
		if i > 0 {
			b = append(b, ", "...)
		}
		b = appendElement(append(appendElement(b, c, String(key)), "=>"...), c, item)
	}
	return c.encodeText(b)
}

// decodeHstore returns the JSON object of a literal that the server wrote.
func decodeHstore(text []byte) []byte {
	b, literal := []byte{'{'}, text
	for len(text) > 0 {
		key, rest := cutElement(text)
		rest, ok := bytes.CutPrefix(rest, []byte("=>"))
		if !ok || len(rest) == 0 {
			return literal
		}
		item, rest := cutElement(rest)
		if b = append(jsonscan.AppendQuoted(b, key), ':'); item == nil {
			b = append(b, null...)
		} else {
			b = jsonscan.AppendQuoted(b, item)
		}
		b, text = append(b, ','), bytes.TrimPrefix(rest, []byte(", "))
	}
	return jsonscan.Close(b, '}')
}
