package debezium_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
)

// An update leaves a large column out, and so becomes a patch.
func Example() {
	type Article struct {
		ID    int64  `json:"id"`
		Title string `json:"title"`
		Body  string `json:"body"`
	}
	decoder, err := debezium.New(debezium.Config[Article]{})
	if err != nil {
		log.Fatal(err)
	}
	changes, err := decoder.Decode(context.Background(), nil, cdc.Message{
		Key: []byte(`{"id": 1}`),
		Value: []byte(`{"op": "u", "before": null,
			"after": {"id": 1, "title": "Final", "body": "__debezium_unavailable_value"},
			"source": {"connector": "postgresql", "db": "shop", "schema": "public", "table": "articles"}}`),
	})
	if err != nil {
		log.Fatal(err)
	}
	c := changes[0]
	fmt.Println(c.Op, c.Table, c.Key)
	fmt.Println("sets", c.Columns, "and keeps", c.Unavailable)
	// Output:
	// patch shop.public.articles {"id":1}
	// sets [id title] and keeps [body]
}

// Without a schema, only the caller knows what "BM4=" and 19782 are.
func ExampleType() {
	type Invoice struct {
		Total string
		Due   time.Time
	}
	decoder, err := debezium.New(debezium.Config[Invoice]{
		Flat:  true,
		Types: map[string]debezium.Type{"total": "decimal(2)", "due": "date"},
	})
	if err != nil {
		log.Fatal(err)
	}
	changes, err := decoder.Decode(context.Background(), nil, cdc.Message{
		Key:   []byte(`{"id":1}`),
		Value: []byte(`{"total":"BM4=","due":19782,"__deleted":"false"}`),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(changes[0].Data.Total, changes[0].Data.Due)
	// Output: 12.30 2024-02-29 00:00:00 +0000 UTC
}
