package cdc_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/testing/property"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
)

type rowStore = store.Store[string, cdc.Row]

// A storeLaw gets empty stores from fresh.
type storeLaw = func(t *rapid.T, fresh func() rowStore)

func onEachStore(t *testing.T, law storeLaw) {
	t.Run("memory", func(t *testing.T) {
		property.Check(t, 1000, func(t *rapid.T) {
			law(t, func() rowStore { return memory.New[string, cdc.Row]() })
		})
	})
	onDatabases(t, law)
}
