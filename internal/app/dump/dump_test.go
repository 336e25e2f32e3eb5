package dump

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// show writes a record so that nil and empty bytes differ.
func show(r Record) string {
	text := func(b []byte) string {
		if b == nil {
			return "nil"
		}
		return "<" + string(b) + ">"
	}
	s := text(r.Key) + " " + text(r.Value)
	if r.HasOffset {
		s = fmt.Sprintf("%s/%d@%d %s", r.Topic, r.Partition, r.Offset, s)
	}
	for _, h := range r.Headers {
		s += " " + h.Key + "=" + text(h.Value)
	}
	if r.Ambiguous {
		s += " ambiguous"
	}
	return s
}

func readAll(in io.Reader, opts Options) (records []string, err error) {
	for r := NewReader(in, opts); ; {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return records, fmt.Errorf("line %d: %w", r.Line(), err)
		}
		records = append(records, show(record))
	}
}

const place = `{"topic":"t","partition":1,"offset":5,`

func TestForms(t *testing.T) {
	for _, c := range []struct{ name, line, want, nullLiteral string }{
		{name: "kcat", line: place + `"ts":1,"key":"{\"id\":1}","payload":"{\"a\":\"\\n\"}"}`, want: `t/1@5 <{"id":1}> <{"a":"\n"}>`},
		{name: "kcat tombstone", line: place + `"key":"k","payload":null}`, want: `t/1@5 <k> nil`},
		{name: "kcat JSON null", line: place + `"key":null,"payload":"null"}`, want: `t/1@5 nil <null>`},
		{name: "kcat empty", line: place + `"key":"","payload":""}`, want: `t/1@5 <> <>`},
		{name: "kcat nested", line: place + `"key":{"id":1},"payload":{"a": 1.0},"value_schema_id":3}`, want: `t/1@5 <{"id":1}> <{"a": 1.0}>`},
		{name: "kcat escapes", line: place + `"key":"\u00e9\ud83d\ude42\/\t\u0000","payload":null}`, want: "t/1@5 <é🙂/\t\x00> nil"},
		{name: "kcat binary", line: place + "\"key\":\"\xff\xfe\",\"payload\":null}", want: "t/1@5 <\xff\xfe> nil"},
		{name: "kcat headers", line: place + `"headers":["a","1","b",null],"key":"k","payload":null}`, want: `t/1@5 <k> nil a=<1> b=nil`},
		{name: "kcat headers as object", line: place + `"headers":{"a":"1"},"key":"k","payload":null}`, want: `t/1@5 <k> nil a=<1>`},
		{name: "kcat sorted and spaced", line: "\t{\"key\": \"k\", \"offset\": 5,\t\"payload\": null, \"topic\": \"t\"} ", want: `t/0@5 <k> nil`},
		{name: "kcat with a new member", line: place + `"epoch":2,"key":"k","payload":null}`, want: `t/1@5 <k> nil`},
		{name: "kcat cut down", line: `{"key":"k","payload":"{}"}`, want: `<k> <{}>`},
		{name: "numbers as text", line: `{"topic":"t","partition":"1","offset":"5","key":"k","value":null}`, want: `t/1@5 <k> nil`},
		{name: "base64", line: place + `"key_base64":"AP8=","value_base64":"","headers":[{"key":"a","value_base64":"MA=="}]}`, want: "t/1@5 <\x00\xff> <> a=<0>"},
		{name: "base64 tombstone", line: place + `"key_base64":"aw==","value_base64":null}`, want: `t/1@5 <k> nil`},
		{name: "rpk", line: place + `"key":"k","value":"{}","headers":[{"key":"a","value":"1"}],"timestamp":1}`, want: `t/1@5 <k> <{}> a=<1>`},
		{name: "rpk tombstone", line: place + `"key":"k","timestamp":1}`, want: `t/1@5 <k> nil`},
		{name: "Lenses", line: `{"key":{"id":1},"value":null,"headers":{},"metadata":` + place + `"timestamp":1}}`, want: `t/1@5 <{"id":1}> nil`},
		{name: "Aiven", line: `{"key":"k","value":{"a":1},"offset":3,"timestamp":"2024"}`, want: `/0@3 <k> <{"a":1}>`},

		{name: "bare row of a key and a value", line: `{"key":"k","value":"v","timestamp":1,"metadata":{}}`, want: `nil <{"key":"k","value":"v","timestamp":1,"metadata":{}}>`},
		{name: "console array key", line: "[1]\t{}", want: `<[1]> <{}>`},
		{name: "bare with schema", line: `{"payload":null,"schema":null}`, want: `nil <{"payload":null,"schema":null}>`},
		{name: "bare row with kcat's names", line: `{"topic":"t","payload":"p","id":1}`, want: `nil <{"topic":"t","payload":"p","id":1}>`},
		{name: "bare with tabs", line: "{\"a\":\t1}", want: "nil <{\"a\":\t1}>"},
		{name: "bare padded", line: "{\"op\":\"c\"}\t", want: "nil <{\"op\":\"c\"}\t>"},
		{name: "bare null", line: `null`, want: `nil <null> ambiguous`},

		{name: "console", line: "{\"id\":1}\t{\"a\":\t1}", want: "<{\"id\":1}> <{\"a\":\t1}>"},
		{name: "console text key", line: "user:1\t{\"a\":\t1}", want: "<user:1> <{\"a\":\t1}>"},
		{name: "console null", line: "k\tnull", want: `<k> <null> ambiguous`},
		{name: "console null key", line: "null\t{}", want: `nil <{}>`},
		{name: "console empty", line: "{\"id\":1}\t", want: `<{"id":1}> <>`},
		{name: "console null literal", line: "null\tGONE", nullLiteral: "GONE", want: `<null> nil`},
		{name: "console JSON null", line: "GONE\tnull", nullLiteral: "GONE", want: `nil <null>`},
		{name: "console all fields", line: "CreateTime:1\tPartition:2\tOffset:3\tNO_HEADERS\tk\t{}", want: `/2@3 <k> <{}>`},
		{name: "console without key", line: "NO_TIMESTAMP\tOffset:3\t{\"a\":\t1}", want: "/0@3 nil <{\"a\":\t1}>"},
		{name: "console headers", line: `old:{"a":"\",}","b":2},n:null` + "\ta:b\t{}", want: `<a:b> <{}> old=<{"a":"\",}","b":2}> n=nil`},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := readAll(strings.NewReader(c.line), Options{NullLiteral: c.nullLiteral})
			if diff := cmp.Diff([]string{c.want}, got); err != nil || diff != "" {
				t.Errorf("error %v, (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for line, want := range map[string]string{
		place + `"key":"secret","payload":null,"payload_error":"x"}`: "no tombstone",
		place + `"key":null,"key_error":"secret","payload":"{}"}`:    "key_error",
		place + `"key":"secret"}`:                                    `no "payload"`,
		place + `"timestamp":1}`:                                     `no "payload"`,
		place + `"key":"k","payload":"secret","payload":null}`:       "twice",
		place + `"key":"k","payload":"secret`:                        "cut off",
		place + `"key":"k","payload":secret}`:                        "malformed",
		place + `"key":"k","payload":null}secret`:                    "more text",
		place + `"key":"secret\ud83d","payload":null}`:               "half a character",
		place + `"headers":["secret"],"key":"k","payload":null}`:     "headers",
		place + `"headers":"secret","key":"k","payload":null}`:       "headers",
		`{"topic":1,"offset":1,"payload":null}`:                      "topic",
		`{"topic":"t","offset":-1,"payload":null}`:                   "offset",
		`{"topic":"t","partition":2147483648,"payload":null}`:        "partition",
		place + `"key":"secret","timestamp":1,"value_size":3}`:       "--meta-only",
		place + `"key":"k","value_base64":"secret!"}`:                "not base64",
		`{"id":1}-{"a":"secret"}`:                                    "separator",
		`{"id":1} {"a":"secret"}`:                                    "separator",
		`{"secret":1},null`:                                          "separator",
		`7|{"a":"secret"}`:                                           "separator",
		`user:{"a":"secret"}`:                                        "separator",
		"Offset:secret\tk\t{}":                                       "offset",
	} {
		_, err := readAll(strings.NewReader("{}\r\n\r\n"+line), Options{})
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "line 3:") || !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s\ngot %q, want line 3, %q and no values", line, got, want)
		}
	}
}

func inUTF16(t *testing.T, order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, bom).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestEncodings(t *testing.T) {
	long := strings.Repeat("é🙂", bufferSize/3)
	clean := "a\t{}\n" + long + "\t1\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := io.WriteString(w, clean); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + clean,
		"joined files":     "\ufeff" + strings.Replace(clean, "\n", "\n\ufeff", 1),
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"blank lines":      strings.ReplaceAll("\n"+clean, "\n", "\n \t\n\n"),
		"no final newline": strings.TrimSuffix(clean, "\n"),
		"PowerShell":       inUTF16(t, unicode.LittleEndian, unicode.UseBOM, crlf),
		"UTF-16BE":         inUTF16(t, unicode.BigEndian, unicode.UseBOM, clean),
		"gzip":             zipped.String(),
	} {
		for _, in := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got, err := readAll(in, Options{}); err != nil || !cmp.Equal(got, []string{"<a> <{}>", "<" + long + "> <1>"}) {
				t.Errorf("%s: got %.30q, %v", name, got, err)
			}
		}
	}

	if _, err := readAll(bytes.NewReader(zipped.Bytes()[:zipped.Len()/2]), Options{}); !strings.HasPrefix(fmt.Sprint(err), "line 2:") {
		t.Errorf("cut gzip: got %v, want an error on line 2", err)
	}
}

func TestValuesThatAreNotLines(t *testing.T) {
	const record = `{"topic":"t","partition":0,"offset":1,"key":"k","value":{"b":[1]}}`
	indented := strings.NewReplacer("{", "{\n\t", ",", ",\n\t", ":", ": ", "}", "\n}").Replace
	want := []string{`nil <{"a":"\u00e9 ,"}>`, "nil <null> ambiguous", `t/0@1 <k> <{"b":[1]}>`}
	for name, text := range map[string]string{
		"joined":         `{"a":"\u00e9 ,"}{"a":"\u00e9 ,"}null` + record,
		"spaced":         `{"a":"\u00e9 ,"} {"a":"\u00e9 ,"} null ` + record,
		"indented":       "{\"a\":\"\\u00e9 ,\"}\n{\r\n\"a\": \"\\u00e9 ,\"\r\n}\r\nnull\r\n" + indented(record),
		"array":          `[{"a":"\u00e9 ,"},{"a":"\u00e9 ,"},null,` + record + "]",
		"several arrays": "[]\n[\n{\"a\":\"\\u00e9 ,\"}\n]\n[{\"a\":\"\\u00e9 ,\"}, null,\n" + indented(record) + "\n]\n",
	} {
		for _, in := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got, err := readAll(in, Options{}); err != nil || !cmp.Equal(got, append(want[:1:1], want...)) {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		}
	}
	for text, want := range map[string]string{
		"[\n{\n},\n\n{\"secret\":\n}]": "line 5: malformed",
		"{\r}\r{\r\"secret\":1":        "line 3: cut off",
		"[{},\n{}":                     "line 2: cut off",
	} {
		if _, err := readAll(strings.NewReader(text), Options{}); !strings.HasPrefix(strings.Replace(fmt.Sprint(err), "the JSON is ", "", 1), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
	// The limit is that of a message, not of a line.
	if got, err := readAll(strings.NewReader(strings.Repeat(record, 9000)), Options{MaxSize: 20}); err != nil || len(got) != 9000 {
		t.Errorf("a long line of small records: got %d, %v", len(got), err)
	}
}

// endless is a line that never ends.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestSizeLimit(t *testing.T) {
	opts := Options{MaxSize: 4 * bufferSize}
	for _, c := range []endless{'x', '\\', ' '} {
		if _, err := readAll(c, opts); !errors.Is(err, ErrTooLarge) {
			t.Errorf("an endless line of %q: %v", c, err)
		}
	}
	if _, err := readAll(io.MultiReader(strings.NewReader("[\n{\"a\":\""), endless('x')), opts); !errors.Is(err, ErrTooLarge) {
		t.Errorf("an endless value: %v", err)
	}
	// The limit is the message's, however kcat has escaped it.
	for _, spelling := range []string{`x`, `\"`, `\u0001`} {
		for over, want := range []error{nil, ErrTooLarge} {
			line := place + `"key":null,"payload":"` + strings.Repeat(spelling, opts.MaxSize+over) + `"}`
			if _, err := readAll(strings.NewReader(line), opts); !errors.Is(err, want) {
				t.Errorf("%s, %d over the limit: got %v, want %v", spelling, over, err, want)
			}
		}
	}
}

// FuzzReader checks that only a record can be a tombstone.
func FuzzReader(f *testing.F) {
	f.Add(place + `"headers":["a",null],"key":"\ud83d\ude42","payload":null}`)
	f.Add("Offset:1\ta:{\"b\":1},c:2\tk\tnull\r\n")
	f.Add("[{\n},null]{}{}")
	f.Fuzz(func(t *testing.T, text string) {
		for r := NewReader(strings.NewReader(text), Options{}); ; {
			record, err := r.Next()
			if err != nil {
				return
			}
			if record.Value == nil && r.form != recordForm {
				t.Fatalf("%q was read as a tombstone", r.line)
			}
		}
	})
}

func TestKeyColumnsTellRowsFromRecords(t *testing.T) {
	const record = `{"key":"k","value":{"key":"k"},"offset":3,"timestamp":1}`
	for _, c := range []struct {
		key, lines string
		records    int
	}{
		{"key", `{"key":"k","value":1,"offset":3,"timestamp":1}` + "\n" + record, 0},
		{"key", `{"key":"k","value":{"a":1},"offset":3,"timestamp":1}`, 0},
		{"topic", place + `"timestamp":1}`, 0},
		{"id", place + `"key":"k","value":"v","id":7}`, 0},
		{"id", `{"key":"k","value":{"id":1},"offset":3,"timestamp":1}`, 1},
		{"key", record + "\n" + `{"key":"k","value":null,"offset":4,"timestamp":1}`, 2},
		{"key", place + `"key":"k","payload":null}`, 1},
	} {
		got, err := readAll(strings.NewReader(c.lines), Options{Key: []string{c.key}})
		if records := strings.Count(fmt.Sprint(got), "@"); err != nil || records != c.records {
			t.Errorf("%s by %s: got %s, %v; want %d records", c.lines, c.key, got, err, c.records)
		}
	}
}
