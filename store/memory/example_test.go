package memory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/version"
)

func Example() {
	ctx := context.Background()
	names := memory.New[int, string]()

	_, err := cdc.NewApplier(names).Apply(ctx,
		cdc.Event[int, string]{Op: cdc.Upsert, Key: 1, Version: version.Int(2), Data: "Ada"},
		cdc.Event[int, string]{Op: cdc.Upsert, Key: 1, Version: version.Int(1), Data: "an older name"},
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cdc.Get(ctx, names, 1))
	// Output: Ada true <nil>
}
