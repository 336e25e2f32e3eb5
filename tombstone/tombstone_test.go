package tombstone_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/cdcapply/cdcapply/tombstone"
)

func Example() {
	for _, value := range [][]byte{nil, {}, []byte(`null`), []byte(`{"email":null}`), []byte(`{"email":`)} {
		fmt.Println("the value is", tombstone.Classify(value))
	}
	// Output:
	// the value is a tombstone
	// the value is empty
	// the value is JSON null
	// the value is a JSON object
	// the value is malformed
}

func ExampleField() {
	value := []byte(`{"name":"Ada","email":null}`)
	for _, name := range []string{"name", "email", "phone"} {
		fmt.Println(name, "is", tombstone.Field(value, name))
	}
	// Output:
	// name is set
	// email is null
	// phone is absent
}

var kinds = map[tombstone.Kind][]string{
	tombstone.Empty:     {``},
	tombstone.Null:      {`null`, " null\r\n"},
	tombstone.Object:    {`{}`, ` {"a":null} `, `{"payload":null,"schema":null}`},
	tombstone.Other:     {`[]`, `[null]`, `"null"`, `""`, `0`, `false`},
	tombstone.Malformed: {` `, "\x00", `nul`, `NULL`, `null null`, `{`, `{"a":1}x`, `{"a":1,"a":null}`, "{\"a\":\"\xff\"}", `{"a":"\ud800"}`, "\ufeff{}"},
}

func TestClassify(t *testing.T) {
	for want, values := range kinds {
		for _, value := range values {
			if got := tombstone.Classify([]byte(value)); got != want {
				t.Errorf("%q is %v, want %v", value, got, want)
			}
		}
	}
	if got := tombstone.Classify(nil); got != tombstone.Tombstone {
		t.Errorf("nil is %v", got)
	}
}

func TestZeroResultsChangeNothing(t *testing.T) {
	if tombstone.Kind(0) != tombstone.Malformed || tombstone.Presence(0) != tombstone.Unknown {
		t.Errorf("the zero results are %v and %v", tombstone.Kind(0), tombstone.Presence(0))
	}
}

func TestField(t *testing.T) {
	for want, values := range map[tombstone.Presence][]string{
		tombstone.Absent:    {`{}`, `{"A":null}`, `{"b":{"a":null}}`, `{"b":"a"}`},
		tombstone.NullValue: {`{"a":null}`, `{ "b" : {"a":1}, "\u0061" : null }`},
		tombstone.HasValue:  {`{"a":"null"}`, `{"a":""}`, `{"a":0}`, `{"a":false}`, `{"a":[]}`},
		tombstone.Unknown:   {``, `null`, `[{"a":null}]`, `{"a":null`, `{"a":null,"b":}`, `{"a":1,"a":null}`},
	} {
		for _, value := range values {
			if got := tombstone.Field([]byte(value), "a"); got != want {
				t.Errorf("in %q the field is %v, want %v", value, got, want)
			}
		}
	}
}

func FuzzClassify(f *testing.F) {
	for _, values := range kinds {
		for _, value := range values {
			f.Add(value, "a")
		}
	}
	f.Fuzz(func(t *testing.T, value, name string) {
		raw := append([]byte{}, value...)
		kind, presence := tombstone.Classify(raw), tombstone.Field(raw, name)
		if kind == tombstone.Tombstone || (kind >= tombstone.Null && !json.Valid(raw)) {
			t.Fatalf("%q is %v", raw, kind)
		}
		want := tombstone.Unknown
		if kind == tombstone.Object {
			var fields map[string]json.RawMessage
			if err := json.Unmarshal(raw, &fields); err != nil {
				t.Fatal(err)
			}
			switch string(fields[name]) {
			case "":
				want = tombstone.Absent
			case "null":
				want = tombstone.NullValue
			default:
				want = tombstone.HasValue
			}
		}
		if presence != want {
			t.Fatalf("in %q, field %q is %v, want %v", raw, name, presence, want)
		}
	})
}
