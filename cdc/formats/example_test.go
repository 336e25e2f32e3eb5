package formats_test

import (
	"context"
	"fmt"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/formats"
)

func ExampleAs() {
	type Customer struct {
		ID   int    `json:"id"`
		Name string `json:"name"`
	}
	rows, err := formats.New(formats.Config{Format: formats.Maxwell, Key: []string{"id"}})
	if err != nil {
		panic(err)
	}
	changes, err := formats.As[Customer](rows, nil).Decode(context.Background(), nil, cdc.Message{
		Value: []byte(`{"database":"shop","table":"customers","type":"insert","ts":1767225600,"data":{"id":7,"name":"Ana"}}`),
	})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%v %s %+v\n", changes[0].Op, changes[0].Key, changes[0].Data)
	// Output: upsert {"id":7} {ID:7 Name:Ana}
}
