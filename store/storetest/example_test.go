package storetest_test

import (
	"testing"

	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/store/storetest"
)

func ExampleRun() {
	// In your package this is func TestStore(t *testing.T).
	testStore := func(t *testing.T) {
		storetest.Run(t, func(*testing.T) (first, second store.Store[string, storetest.Row]) {
			s := memory.New[string, storetest.Row]()
			return s, s
		})
	}
	_ = testStore
}
