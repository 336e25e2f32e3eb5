package cdc_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/property"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
)

type rowStore = store.Store[string, cdc.Row]

// onEachStore checks a law. fresh returns an empty store.
func onEachStore(t *testing.T, law func(t *rapid.T, fresh func() rowStore)) {
	t.Run("memory", func(t *testing.T) {
		property.Check(t, 1000, func(t *rapid.T) {
			law(t, func() rowStore { return memory.New[string, cdc.Row]() })
		})
	})
}
