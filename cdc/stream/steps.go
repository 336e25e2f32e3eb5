package stream

import (
	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/version"
)

// repeatsStep reports whether c, at version v, is a re-send that its key has
// moved past within one transaction. Otherwise it notes c's step in seen.
//
// Steps cannot be part of a version. When a statement shifts keys by one, a key
// is deleted and then made again at a lower step. After that nothing proves a
// repeat, and the offset alone orders the key's changes until its next upsert.
func repeatsStep[V any](held, v version.Version, c *cdc.Change[V], seen *stored.Seen) bool {
	switch {
	case !held.Less(v):
		return false // the rule knows it for a repeat, or merges what a patch lacked
	case held.WithTie(0) != v.WithTie(0):
		seen.Upserted, seen.Deleted = 0, 0
	}
	switch {
	case c.Step == 0:
	case c.Step < seen.Upserted:
		return true
	case c.Op == cdc.Delete:
		seen.Deleted = c.Step
	case c.Step == seen.Upserted:
		return seen.Deleted > c.Step
	case c.Step <= seen.Deleted:
		seen.Upserted = 0
	default:
		seen.Upserted = c.Step
	}
	return false
}
