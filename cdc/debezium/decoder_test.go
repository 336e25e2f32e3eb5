package debezium_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/store/schema"
)

func TestPatchOfAStruct(t *testing.T) {
	type article struct {
		ID          int
		Title, Body string
		Dropped     *string
	}
	d := newDecoder(t, debezium.Config[article]{})
	got, err := d.Decode(t.Context(), nil, message(id1, envelope("u", "null", `{"id":1,"title":"a","body":`+toasted+`}`)))
	want := []cdc.Change[article]{{Event: cdc.Event[string, article]{
		Op: cdc.Patch, Exhaustive: true, Key: id1, Data: article{ID: 1, Title: "a"},
		Columns: []string{"ID", "Title"}, Unavailable: []string{"Body"}, Schema: &schema.Table{Key: []string{"id"}, Encoded: true},
	}}}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}

	for _, after := range []string{`{"other":1}`, `{"other":` + toasted + `}`, `{"title":null}`} {
		got, err := d.Decode(t.Context(), want, message(`{ "id":1}`, envelope("u", "null", after)))
		var keyed interface{ Key() string }
		if len(got) != len(want) || !errors.Is(err, cdc.ErrInvalidEvent) || !errors.As(err, &keyed) || keyed.Key() != id1 {
			t.Errorf("%s: got %v, %v; want dst as it was, and an error with the key", after, got, err)
		}
	}
}

func TestBadConfig(t *testing.T) {
	configs := []config{{Placeholder: "hex:"}, {Placeholder: "hex:xy"}, {MaxSize: -1}}
	for _, name := range []debezium.Type{"", "money", "decimal(", "decimal(x)", "decimal(999999999)", "bits(0)", "date(1)"} {
		configs = append(configs, config{Types: map[string]debezium.Type{"a": name}})
		if new(debezium.Type).UnmarshalText([]byte(name)) == nil {
			t.Errorf("type %q was accepted", name)
		}
	}
	for _, c := range configs {
		if _, err := debezium.New(c); err == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
}

// Each goroutine changes the schema under the others, and spoils each message
// and row once it has been decoded.
func TestSharedDecoder(t *testing.T) {
	d := newDecoder(t, flat)
	var wg sync.WaitGroup
	for scale, want := range map[string]string{"0": `"1230"`, "1": `"123.0"`, "2": `"12.30"`, "3": `"1.230"`} {
		wg.Go(func() {
			value := wrap(`{"a":"x","price":"BM4="}`, strings.Replace(field("price", decimal), `"2"`, `"`+scale+`"`, 1))
			var changes []cdc.Change[cdc.Row]
			for range 200 {
				m := message(id1, value)
				changes, _ = d.Decode(t.Context(), changes, m)
				clear(m.Key)
				clear(m.Value)
			}
			if len(changes) != 200 {
				t.Errorf("scale %s: %d changes", scale, len(changes))
			}
			for _, c := range changes {
				c.Data["a"] = append(c.Data["a"], '?')
				if c.Key != id1 || string(c.Data["price"]) != want {
					t.Errorf("scale %s: got %s %s", scale, c.Key, c.Data["price"])
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestKnownSchemaHidesNothing(t *testing.T) {
	d := newDecoder(t, flat)
	good := wrap(`null`, field("price", decimal))
	if _, err := d.Decode(t.Context(), nil, message(id1, good)); err != nil {
		t.Fatal(err)
	}
	for end := range good {
		if got, err := d.Decode(t.Context(), nil, message(id1, good[:end])); err == nil {
			t.Errorf("%s gives %s", good[:end], describe(got))
		}
	}
	got, err := d.Decode(t.Context(), nil, message(id1, good[:len(good)-1]+`,"id":1}`))
	if err != nil || len(got[0].Data) != 3 {
		t.Errorf("a row that starts like a wrapper gives %s, %v", describe(got), err)
	}
}

func FuzzEnvelope(f *testing.F) { fuzz(f, byID, slices.Concat(envelopes, keys, tableKeys, wrapped)) }

func FuzzMongoDB(f *testing.F) { fuzz(f, mongo, documents) }

func FuzzFlat(f *testing.F) { fuzz(f, config{Flat: true, Key: byID.Key}, flattened) }

func fuzz(f *testing.F, c config, seeds []row) {
	for _, seed := range seeds {
		m := seed.message
		h := append(m.Headers, cdc.Header{})[0]
		f.Add(m.Key, m.Value, h.Key, h.Value)
	}
	used := newDecoder(f, c)
	f.Fuzz(func(t *testing.T, key, value []byte, header string, headerValue []byte) {
		m := cdc.Message{Value: append([]byte{}, value...), Headers: []cdc.Header{{Key: header, Value: headerValue}}}
		if len(key) > 0 {
			m.Key = key
		}
		changes, err := used.Decode(t.Context(), nil, m)
		if err != nil && (len(changes) > 0 || !errors.Is(err, cdc.ErrInvalidEvent)) {
			t.Fatalf("got %s, %v", describe(changes), err)
		}
		// Only a key that is presumed depends on the messages before.
		if fresh, _ := newDecoder(t, c).Decode(t.Context(), nil, m); !cmp.Equal(fresh, changes) && (len(fresh) == 0 || fresh[0].KeyFrom != rowkey.Presumed) {
			t.Fatalf("a new decoder gives %s, and a used one %s", describe(fresh), describe(changes))
		}
		for _, change := range changes {
			if change.Op >= cdc.Delete && !asksForRemoval(m, c.Flat, change) {
				t.Fatalf("%q gives %s", value, describe(changes))
			}
			if again, _ := rowkey.Canonical([]byte(change.Key)); again != change.Key || (again == "") != (change.Op == cdc.Truncate) {
				t.Fatalf("the key of a %v is %q", change.Op, change.Key)
			}
			for name, column := range change.Data {
				if !json.Valid(column) || string(column) == toasted {
					t.Fatalf("column %q holds %s", name, column)
				}
			}
		}
	})
}

// asksForRemoval reads a message that has a value with encoding/json.
func asksForRemoval(m cdc.Message, isFlat bool, c cdc.Change[cdc.Row]) bool {
	var object map[string]json.RawMessage
	if json.Unmarshal(m.Value, &object) != nil {
		return false
	}
	if payload := object["payload"]; payload != nil && (len(object) == 1 || len(object) == 2 && object["schema"] != nil) {
		if object = nil; json.Unmarshal(payload, &object) != nil {
			return false
		}
	}
	is := func(name string, want any) bool {
		var got any
		return json.Unmarshal(object[name], &got) == nil && got == want
	}
	if object["op"] == nil && object["iodebeziumop"] != nil {
		object["op"] = object["iodebeziumop"]
	}
	if isFlat {
		return object == nil || is("__deleted", "true") || is("__deleted", true) || is("__op", "d") || m.Headers[0].Key == "__op"
	}
	if c.Op == cdc.Truncate {
		return is("op", "t")
	}
	return is("op", "d") || (is("op", "u") && c.NewKey != "")
}
