package debezium_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

// orders returns updates as Debezium 3 writes them for PostgreSQL, of a table
// with 8 typed columns and about 200 bytes a row.
func orders(withSchema bool) []cdc.Message {
	fields := func(specs ...string) string {
		for i, spec := range specs {
			parts := append(strings.SplitN(spec, " ", 3), "")
			specs[i] = fmt.Sprintf(`{"type":%q,"optional":true,%s"field":%q}`, parts[1], parts[2], parts[0])
		}
		return `"fields":[` + strings.Join(specs, ",") + "],"
	}
	row := fields("id int64", "customer string", "email string", "quantity int32", "paid boolean", "note string",
		`total bytes "name":"org.apache.kafka.connect.data.Decimal","version":1,"parameters":{"scale":"2","connect.decimal.precision":"12"},`,
		`placed int64 "name":"io.debezium.time.MicroTimestamp","version":1,`) + `"name":"shop.public.orders.Value",`
	source := fields("version string", "connector string", "name string", "ts_ms int64",
		`snapshot string "name":"io.debezium.data.Enum","version":1,"parameters":{"allowed":"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"},"default":"false",`,
		"db string", "sequence string", "ts_us int64", "ts_ns int64", "schema string", "table string", "txId int64", "lsn int64", "xmin int64")
	envelope := fields("before struct "+row, "after struct "+row, "source struct "+source+`"name":"io.debezium.connector.postgresql.Source",`,
		"transaction struct "+fields("id string", "total_order int64", "data_collection_order int64")+`"name":"event.block","version":1,`,
		"op string", "ts_ms int64", "ts_us int64", "ts_ns int64")

	messages := make([]cdc.Message, 100)
	for i := range messages {
		id, lsn, ms := 10000+i*37, 26392424+i*200, 1735732801000+i
		key := fmt.Sprintf(`{"id":%d}`, id)
		value := fmt.Sprintf(`{"before":null,"after":{"id":%[1]d,"customer":"Customer %[1]d","email":"customer%[1]d@example.com","quantity":3,"paid":true,`+
			`"note":"Leave the parcel with the neighbour at number %[1]d","total":"BM4=","placed":%[3]d123},`+
			`"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop","ts_ms":%[3]d,"snapshot":"false","db":"shop","sequence":"[\"%[2]d\",\"%[2]d\"]",`+
			`"ts_us":%[3]d031,"ts_ns":%[3]d031000,"schema":"public","table":"orders","txId":771,"lsn":%[2]d,"xmin":null},`+
			`"transaction":null,"op":"u","ts_ms":%[3]d,"ts_us":%[3]d217,"ts_ns":%[3]d217403}`, id, lsn, ms)
		if withSchema {
			const wrapper = `{"schema":{"type":"struct",%s"optional":false,"name":"shop.public.orders.%s"},"payload":%s}`
			key, value = fmt.Sprintf(wrapper, fields("id int64"), "Key", key), fmt.Sprintf(wrapper, envelope, "Envelope", value)
		}
		messages[i] = cdc.Message{Offset: int64(i), Key: []byte(key), Value: []byte(value)}
	}
	return messages
}

// race lets two ways of reading messages take turns, and reports how many times
// faster ours is. It goes by the median turn, which a busy machine disturbs least.
func race(b *testing.B, messages []cdc.Message, ours, theirs func(cdc.Message) error) {
	const perTurn = 4 // so that most turns fit in one time slice
	var turns [2][]time.Duration
	for b.Loop() {
		batch := messages[len(turns[0])*perTurn%len(messages):][:perTurn]
		for i, read := range []func(cdc.Message) error{ours, theirs} {
			start := time.Now()
			for _, m := range batch {
				if err := read(m); err != nil {
					b.Fatal(err)
				}
			}
			turns[i] = append(turns[i], time.Since(start))
		}
	}
	median := func(i int) float64 { return float64(slices.Sorted(slices.Values(turns[i]))[len(turns[i])/2]) }
	b.ReportMetric(median(1)/median(0), "times-faster")
	b.ReportMetric(median(0)/perTurn, "ns/op")
}

// BenchmarkDecode compares key and value to an event with the value alone to a
// map by encoding/json.
func BenchmarkDecode(b *testing.B) {
	for _, withSchema := range []bool{false, true} {
		b.Run(fmt.Sprintf("schema=%v", withSchema), func(b *testing.B) {
			d, err := debezium.New(debezium.Config[cdc.Row]{})
			if err != nil {
				b.Fatal(err)
			}
			var changes []cdc.Change[cdc.Row]
			race(b, orders(withSchema), func(m cdc.Message) (err error) {
				changes, err = d.Decode(b.Context(), changes[:0], m)
				return err
			}, func(m cdc.Message) error {
				var v map[string]any
				return json.Unmarshal(m.Value, &v)
			})
		})
	}
}

// BenchmarkScanner is the reason for a scanner of our own. Both it and jsontext
// check the whole message, and find the members of after and source.
func BenchmarkScanner(b *testing.B) {
	var scanner jsonscan.Scanner
	var buffer bytes.Buffer
	var decoder jsontext.Decoder
	var ours, theirs int

	var members func(outermost bool) error
	members = func(outermost bool) error {
		_, err := decoder.ReadToken()
		for err == nil && decoder.PeekKind() != '}' {
			var value jsontext.Value
			if _, err = decoder.ReadValue(); err != nil {
				break
			}
			if outermost && decoder.PeekKind() == '{' {
				err = members(false)
			} else if value, err = decoder.ReadValue(); !outermost {
				theirs += len(value)
			}
		}
		if err == nil {
			_, err = decoder.ReadToken()
		}
		return err
	}
	race(b, orders(false), func(m cdc.Message) error {
		envelope, err := scanner.Scan(m.Value, jsonscan.MaxDepth)
		for _, part := range envelope.Members() {
			for _, value := range part.Members() {
				ours += len(value.Raw())
			}
		}
		return err
	}, func(m cdc.Message) error {
		buffer = *bytes.NewBuffer(m.Value) // which jsontext reads without a copy
		decoder.Reset(&buffer)
		return members(true)
	})
	if ours != theirs {
		b.Fatalf("the scanner found %d bytes of values, and jsontext %d", ours, theirs)
	}
}
