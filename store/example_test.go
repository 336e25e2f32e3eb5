package store_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/version"
)

// A store saves what its caller decides, records and marks together.
func Example() {
	ctx := context.Background()
	s := memory.New[string, int]()
	err := s.Update(ctx, store.Query[string]{Keys: []string{"A"}, Marks: []string{"read"}}, func(b *store.Batch[string, int]) error {
		slot := b.Slots[0]
		slot.State, slot.Version, slot.Change = store.Deleted, version.Int(3), store.Changed
		b.Marks["read"] = "up to 3"
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	for r, err := range s.Scan(ctx) {
		fmt.Println(r.Key, r.State, r.Version, err)
	}
	fmt.Println(s.Marks(ctx))
	// Output:
	// A deleted int:3 <nil>
	// map[read:up to 3] <nil>
}
