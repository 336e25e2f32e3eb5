package jsonscan_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

var valid = []string{
	`0`, `-0`, `-0.0e-0`, `1E+5`, `12345678901234567890.123456789`, `true`, `false`, `null`, `""`, ` [ ] `, "\t{ }\r\n",
	`"\"\\\/\b\f\n\r\t\u0000\u00e9\ud83d\ude00"`, `"é😀` + "\x7f\ufffd" + `"`, `"\ufffd"`, `[[],{},[{"a":[1, "]"]}, {"a" : 2}]]`,
	`{"":1,"a":{"a":1},"A":" x ","\u0062":[],"ts_ms":1,"ts_us":2}`, `{"b":"long enough to fill some words","a":123456789012}`,
}

var invalid = []string{
	``, ` `, `nul`, `nulll`, `NULL`, `True`, `01`, `-`, `+1`, `1.`, `.5`, `1e`, `1e+`, `1.e1`, `0x1`, `NaN`, `1 2`, `{}{}`, "{}\x00", "\ufeff{}", "\v1",
	`"`, `"a`, `"\`, `"\"`, `"\x"`, `"\u12"`, `"\u+123"`, `"\u1_23"`, `'a'`, "\"a\nb\"", "\"\x00\"", "\"\xff\"", "\"\xc0\x80\"", "\"\xed\xa0\x80\"",
	`"\ud800"`, `"\udc00"`, `"\ud800\u0041"`, `"\ud800\ud800"`, `[`, `[1`, `[1,`, `[1,]`, `[,]`, `[1 2]`, `[}`, `{`, `{"a"`, `{"a"}`, `{"a":`, `{"a":}`,
	`{"a":1`, `{"a":1,}`, `{a:1}`, `{1:1}`, `{"a":1]`, `{"a":01}`, `{"a":1,"a":1}`, `{"a":1,"\u0061":2}`, `[{"x":{"a":1,"b":{},"a":2}}]`,
}

func TestScan(t *testing.T) {
	for _, text := range valid {
		if _, err := jsonscan.Parse([]byte(text)); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, text := range invalid {
		if _, err := jsonscan.Parse([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

// Strings and numbers are read eight bytes at a time.
func TestEveryByteAtEveryPlaceInAWord(t *testing.T) {
	for _, pattern := range []string{`{"k":"aaaaaaaaaaaaaaaaaa"}`, `{"aaaaaaaaaaaaaaaaaa":1}`, `[111111111111111111,1]`} {
		for place := range pattern {
			for c := range 256 {
				text := []byte(pattern)
				text[place] = byte(c)
				agreesWithOthers(t, text)
			}
		}
	}
}

func TestRepeatsInWideObjects(t *testing.T) {
	for _, width := range []int{2, 127, 128, 129, 1000} {
		var members strings.Builder
		for i := range width {
			fmt.Fprintf(&members, `"c%d":0,`, i)
		}
		if n, err := jsonscan.Parse([]byte(`{` + members.String() + `"last":0}`)); err != nil || n.Len() != width+1 {
			t.Errorf("width %d: %d members, %v", width, n.Len(), err)
		}
		if _, err := jsonscan.Parse([]byte(`{` + members.String() + `"c1":0}`)); err == nil {
			t.Errorf("width %d: a repeat was accepted", width)
		}
	}
}

func TestDepth(t *testing.T) {
	var s jsonscan.Scanner
	text := []byte(`{"a":[{"b":1}]}`)
	if _, err := s.Scan(text, 3); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := s.Scan(text, 2); !errors.Is(err, jsonscan.ErrTooDeep) {
		t.Errorf("over the limit: %v", err)
	}
	if _, err := jsonscan.Parse(bytes.Repeat([]byte("["), 1<<20)); !errors.Is(err, jsonscan.ErrTooDeep) {
		t.Errorf("a million brackets: %v", err)
	}
}

func FuzzScan(f *testing.F) {
	for _, text := range append(valid, invalid...) {
		f.Add([]byte(text))
	}
	f.Fuzz(agreesWithOthers)
}

// agreesWithOthers holds the scanner to encoding/json for values, and to
// jsontext, which is as strict, for what is valid.
func agreesWithOthers(t *testing.T, text []byte) {
	n, err := jsonscan.Parse(text)
	if want := json.Valid(text) && jsontext.Value(text).IsValid(); (err == nil) != want {
		t.Fatalf("%q: error %v, but valid is %v", text, err, want)
	}
	if err != nil {
		return
	}
	canonical := n.AppendCanonical(nil)
	want := standard(t, text)
	if diff := cmp.Diff(want, walk(n)) + cmp.Diff(want, standard(t, canonical)); diff != "" {
		t.Fatalf("%q (-encoding/json +ours):\n%s", text, diff)
	}
	if n.IsCanonical() && !bytes.Equal(canonical, n.Raw()) {
		t.Fatalf("%q passes for canonical, but that is %q", text, canonical)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil || !bytes.Equal(compact.Bytes(), n.AppendCompact(nil)) {
		t.Fatalf("%q compacts to %q, want %q (%v)", text, n.AppendCompact(nil), &compact, err)
	}
}

func standard(t *testing.T, text []byte) (v any) {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&v); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return v
}

func walk(n jsonscan.Node) any {
	switch n.Kind() {
	case jsonscan.Bool:
		return string(n.Raw()) == "true"
	case jsonscan.Number:
		return json.Number(n.Raw())
	case jsonscan.String:
		return string(n.Text())
	case jsonscan.Array:
		list := []any{}
		for element := range n.Elements() {
			list = append(list, walk(element))
		}
		return list
	case jsonscan.Object:
		object := map[string]any{}
		for name, value := range n.Members() {
			object[string(name)] = walk(value)
		}
		return object
	}
	return nil
}
