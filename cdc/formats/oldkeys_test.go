package formats_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/formats"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/store/memory"
)

// asSent keys changes as the first release did, and leaves its epoch.
type asSent struct{}

func (asSent) Decode(_ context.Context, dst []cdc.Change[cdc.Row], m cdc.Message) ([]cdc.Change[cdc.Row], error) {
	c := cdc.Change[cdc.Row]{KeyFrom: rowkey.Kept}
	c.Op, c.Key, c.Data = cdc.Upsert, string(m.Key), cdc.Row{"v": []byte("0")}
	return append(dst, c), nil
}

func TestTablesOfTheFirstReleaseKeepTheirKeys(t *testing.T) {
	const (
		envelope = `{"op":"u","before":null,"after":{"id":1,"v":1},"source":{}}`
		document = `{"op":"u","before":null,"after":"{\"_id\":1,\"v\":1}","source":{"connector":"mongodb"}}`
		plain    = `{"id":1,"v":1}`
	)
	for _, c := range []struct{ key, value, named string }{
		{`"1"`, envelope, ""}, {"Struct{id=1}", envelope, ""}, {`{"payload":{"id":1}}`, envelope, ""},
		{`{"id":1,"region":2}`, envelope, "id"}, {"user-1", envelope, "id"},
		{`{"id":"1"}`, document, ""}, {`{"id":"1"}`, document, "_id"},
		{`"1"`, plain, "id"}, {`{"uid":7}`, plain, "id"},
	} {
		// The decoder learns of the table from its stream, or when it is opened.
		for _, opened := range []bool{false, true} {
			t.Run(fmt.Sprint(c, opened), func(t *testing.T) {
				table, messages := memory.New[string, cdc.Row](), log(c.key+"\t{}", c.key+"\t"+c.value)
				feed := func(d cdc.Decoder[cdc.Row], m cdc.Message) {
					s, err := stream.New(stream.Config[cdc.Row]{Store: table, Decoder: d})
					if err == nil {
						_, err = s.Apply(t.Context(), m)
					}
					if err != nil {
						t.Fatal(err)
					}
				}
				feed(asSent{}, messages[0])
				config := formats.Config{Key: strings.Fields(c.named)}
				d, err := formats.New(config)
				if opened {
					d, err = formats.Open(t.Context(), table, config)
				}
				if err != nil {
					t.Fatal(err)
				}
				if changes, err := d.Decode(t.Context(), nil, messages[1]); err != nil || (changes[0].Key == c.key) != opened {
					t.Errorf("without a stream: got %+v, %v", changes, err)
				}
				feed(d, messages[1])
				got := map[string]string{}
				for record, err := range table.Scan(t.Context()) {
					if err != nil {
						t.Fatal(err)
					}
					got[record.Key] = string(record.Value["v"])
				}
				if diff := cmp.Diff(map[string]string{c.key: "1"}, got); diff != "" {
					t.Errorf("the table (-want +got):\n%s", diff)
				}
			})
		}
	}
}
