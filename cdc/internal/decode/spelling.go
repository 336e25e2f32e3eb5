package decode

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
)

// Respell undoes what one of Connect's converters did to a key that is no JSON
// object. If the key has columns after all, it also returns them.
func Respell(text string) (Key, jsonscan.Node) {
	switch {
	case strings.HasPrefix(text, `"`):
		if quoted, _ := jsonscan.Parse([]byte(text)); len(quoted.Text()) > 0 && !rowkey.IsObject(quoted.Text()) {
			return Key{string(quoted.Text()), rowkey.Respelt}, jsonscan.Node{}
		}
	case strings.HasPrefix(text, "Struct{"):
		if object := structKey([]byte(text)); object.Kind() == jsonscan.Object {
			return Key{string(object.AppendCanonical(nil)), rowkey.Respelt}, object
		}
	}
	return Key{Text: text}, jsonscan.Node{}
}

// KeepOld marks k, which is as its message has it, as [rowkey.Kept] if the table
// has such keys from the first release. It reports whether k is so marked.
func (k *Key) KeepOld(ctx context.Context) bool {
	if k.From != rowkey.Kept && k.Text != "" {
		if old := stored.OldKeyIn(ctx); old != "" && spelling(old) == spelling(k.Text) {
			k.From = rowkey.Kept
		}
	}
	return k.From == rowkey.Kept
}

// spelling returns what the keys of one topic have in common.
func spelling(key string) string {
	if columns, isObject := rowkey.Columns(key); isObject {
		return fmt.Sprintf("%q", slices.Sorted(maps.Keys(columns)))
	}
	for _, prefix := range []string{`"`, "Struct{"} {
		if strings.HasPrefix(key, prefix) {
			return prefix
		}
	}
	return ""
}

var structField = regexp.MustCompile(`(?:^|,)([\pL_][\pL\pN_$]*)=`)

// structKey makes a JSON object of a key that StringConverter wrote, such as
// Struct{id=1}. It returns the absent node for any other text. The types are
// lost, so a value is a number wherever it reads as one.
func structKey(text []byte) jsonscan.Node {
	text, isStruct := bytes.CutPrefix(text, []byte("Struct{"))
	text, closed := bytes.CutSuffix(text, []byte("}"))
	if !isStruct || !closed {
		return jsonscan.Node{}
	}
	fields := structField.FindAllSubmatchIndex(text, -1)
	if len(fields) == 0 || fields[0][2] != 0 {
		return jsonscan.Node{}
	}
	object := []byte{'{'}
	for i, field := range fields {
		value := text[field[1]:]
		if i+1 < len(fields) {
			value = text[field[1]:fields[i+1][0]]
		}
		object = append(jsonscan.AppendQuoted(object, text[field[2]:field[3]]), ':')
		if n, err := jsonscan.Parse(value); err == nil && n.Kind() == jsonscan.Number && len(n.Raw()) == len(value) {
			object = append(append(object, value...), ',')
		} else {
			object = append(jsonscan.AppendQuoted(object, value), ',')
		}
	}
	key, _ := jsonscan.Parse(jsonscan.Close(object, '}')) // a name can repeat inside a value
	return key
}
