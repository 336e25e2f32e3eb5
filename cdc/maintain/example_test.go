package maintain_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/version"
)

type Customer struct {
	City string `json:"city"`
}

type event = cdc.Event[string, Customer]

// A marker blocks a late update. Once it is pruned, the horizon does.
func Example() {
	ctx := context.Background()
	customers := memory.New[string, Customer]()
	applier, table := cdc.NewApplier(customers), maintain.New(customers)
	if _, err := applier.Apply(ctx, event{Op: cdc.Delete, Key: "ben", Version: version.Int(7)}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(table.Explain(ctx, "ben"))

	if _, err := table.Prune(ctx, maintain.PruneOptions{Horizon: version.Int(10)}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(table.Explain(ctx, "ben"))

	_, err := applier.Apply(ctx, event{Op: cdc.Upsert, Key: "ben", Version: version.Int(6), Data: Customer{"York"}})
	fmt.Println(errors.Is(err, cdc.ErrTooOld))
	// Output:
	// deleted at version int:7 <nil>
	// never seen, or deleted at or below the pruning horizon [int:10] <nil>
	// true
}

func ExampleTable_History() {
	ctx := context.Background()
	customers := memory.NewWithHistory[string, Customer]()
	_, err := cdc.NewApplier(customers).Apply(ctx,
		event{Op: cdc.Upsert, Key: "ben", Version: version.Int(1), Data: Customer{"Leeds"}},
		event{Op: cdc.Delete, Key: "ben", Version: version.Int(7)},
		event{Op: cdc.Upsert, Key: "ben", Version: version.Int(4), Data: Customer{"York"}}, // late
	)
	if err != nil {
		log.Fatal(err)
	}
	for r, err := range maintain.New(customers).History(ctx, "ben") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(r.From, "to", r.To, r.State, r.Row)
	}
	// Output:
	// int:1 to int:4 live {Leeds}
	// int:4 to int:7 live {York}
	// int:7 to none deleted {}
}

// After a failover the source's positions start again, and Ben's delete was lost.
func ExampleTable_Resync() {
	ctx := context.Background()
	customers := memory.New[string, Customer]()
	applier, table := cdc.NewApplier(customers), maintain.New(customers)
	_, err := applier.Apply(ctx,
		event{Op: cdc.Upsert, Key: "ana", Version: version.Int(900), Data: Customer{"Leeds"}},
		event{Op: cdc.Upsert, Key: "ben", Version: version.Int(901), Data: Customer{"York"}},
	)
	if err != nil {
		log.Fatal(err)
	}

	epoch, err := table.Resync(ctx, maintain.ResyncOptions{NewTopic: true})
	if err != nil {
		log.Fatal(err)
	}
	// The new snapshot. A stream would add the epoch by itself.
	fmt.Println(applier.Apply(ctx, event{Op: cdc.Upsert, Key: "ana", Version: version.Int(1).WithEpoch(epoch), Data: Customer{"Hull"}}))
	fmt.Println(table.Sweep(ctx, maintain.SweepOptions[string]{Force: true}))
	fmt.Println(cdc.Get(ctx, customers, "ana"))
	fmt.Println(cdc.Get(ctx, customers, "ben"))
	// Output:
	// [applied] <nil>
	// 1 <nil>
	// {Hull} true <nil>
	// {} false <nil>
}
