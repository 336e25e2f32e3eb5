package cdc_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/version"
)

type Customer struct{ Name, Notes string }

// A late update does not bring a deleted customer back.
func Example() {
	type Customer struct{ Name string }

	ctx := context.Background()
	customers := memory.New[int, Customer]()
	outcomes, err := cdc.NewApplier(customers).Apply(ctx, []cdc.Event[int, Customer]{
		{Op: cdc.Upsert, Key: 7, Version: version.Int(1), Data: Customer{"Ana"}},
		{Op: cdc.Delete, Key: 7, Version: version.Int(3)},
		{Op: cdc.Upsert, Key: 7, Version: version.Int(2), Data: Customer{"Ana B."}}, // arrives late
	}...)
	if err != nil {
		log.Fatal(err)
	}
	_, exists, err := cdc.Get(ctx, customers, 7)
	fmt.Println(outcomes, exists, err)
	// Output: [applied deleted blocked] false <nil>
}

// A patch that overtakes its row waits for it.
func Example_patch() {
	ctx := context.Background()
	customers := memory.New[int, Customer]()
	outcomes, err := cdc.NewApplier(customers).Apply(ctx, []cdc.Event[int, Customer]{
		{Op: cdc.Patch, Key: 7, Version: version.Int(2), Data: Customer{Name: "new"}, Columns: []string{"Name"}},
		{Op: cdc.Upsert, Key: 7, Version: version.Int(1), Data: Customer{Name: "old", Notes: "kept"}},
	}...)
	if err != nil {
		log.Fatal(err)
	}
	customer, _, err := cdc.Get(ctx, customers, 7)
	fmt.Println(outcomes, customer, err)
	// Output: [incomplete applied] {new kept} <nil>
}
