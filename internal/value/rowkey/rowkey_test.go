package rowkey_test

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/internal/value/rowkey"
)

// Keys are saved, so these spellings can never change.
var canonical = map[string]string{
	`{"id":7}`:                               `{"id":7}`,
	` { "line": "23",  "doc": "a" } `:        `{"doc":"a","line":"23"}`,
	`{"b":1,"B":2,"a":null}`:                 `{"B":2,"a":null,"b":1}`,
	`{"id":9007199254740993}`:                `{"id":9007199254740993}`,
	`{"id":1.50}`:                            `{"id":1.50}`,
	`{"id":"a "}`:                            `{"id":"a "}`,
	`{"\u0069d":"\u00e9\/\u003c"}`:           `{"id":"é/<"}`,
	`{"id":"\ud83d\ude00\u2028"}`:            "{\"id\":\"😀\u2028\"}",
	`{"id":"\u000A\u001F\u0022\\"}`:          `{"id":"\n\u001f\"\\"}`,
	`{"id":{"z":[ 1, {"y":1,"x":2}],"a":1}}`: `{"id":{"a":1,"z":[1,{"x":2,"y":1}]}}`,
	`user 7 `:                                `user 7 `,
	`{user}:7`:                               `{user}:7`,
	`{3F2504E0-4F89}`:                        `{3F2504E0-4F89}`,
	`"a"`:                                    `"a"`,
	`[1, 2]`:                                 `[1, 2]`,
}

func TestCanonical(t *testing.T) {
	for raw, want := range canonical {
		if got, err := rowkey.Canonical([]byte(raw)); got != want || err != nil {
			t.Errorf("%s gives %s, %v; want %s", raw, got, err, want)
		}
	}
	for _, raw := range []string{``, `{}`, `{"id":null}`, ` {"id":"secret"`, `{`, `{ "secret"}`, `{"id":"secret","id":2}`, `{"id":"secret\ud800"}`, "{\"id\":\"secret\xff\"}", "secret\xff"} {
		if got, err := rowkey.Canonical([]byte(raw)); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives %q, %v", raw, got, err)
		}
	}
	if _, err := rowkey.Canonical(nil); !errors.Is(err, rowkey.ErrMissing) {
		t.Errorf("nil gives %v", err)
	}
}

func TestFromRow(t *testing.T) {
	row := map[string]json.RawMessage{"b": []byte(`"\u0078"`), "a": []byte(` 1`), "none": []byte(`null`), "bad": []byte(`{`)}
	if got, err := rowkey.FromRow(row, []string{"b", "a", "b"}); got != `{"a":1,"b":"x"}` || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	for _, columns := range [][]string{nil, {"A"}, {"a", "none"}, {"bad"}} {
		if got, err := rowkey.FromRow(row, columns); err == nil {
			t.Errorf("%v gives %s", columns, got)
		}
	}
}

func FuzzCanonical(f *testing.F) {
	for raw := range canonical {
		f.Add([]byte(raw))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		key, err := rowkey.Canonical(raw)
		if err != nil {
			return
		}
		if again, err := rowkey.Canonical([]byte(key)); again != key {
			t.Fatalf("%q becomes %q, %v", key, again, err)
		}
		row, isObject := rowkey.Columns(key)
		if isObject != rowkey.IsObject(raw) {
			t.Fatalf("%q has columns: %v", key, isObject)
		}
		if again, err := rowkey.FromRow(row, slices.Collect(maps.Keys(row))); err == nil && again != key {
			t.Fatalf("the columns of %q make %q", key, again)
		}
	})
}
