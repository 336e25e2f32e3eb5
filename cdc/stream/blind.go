package stream

import (
	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// blindBound judges a change that was applied to a slot which the store did not
// load; see package blind. It returns the version below which a stored record
// would have changed neither the checks nor the rule, if there is one.
func (w *writer[V]) blindBound(at place, s *store.Slot[string, V], c *cdc.Change[V], outcome cdc.Outcome) (_ version.Version, ok bool) {
	switch {
	case c.Tombstone && at.epoch.Order != stored.LogOrder:
		return version.Version{}, s.State == store.Deleted // by a change of this batch
	case outcome != cdc.Applied && outcome != cdc.Deleted, len(c.Unavailable) > 0, at.Offset < at.cursor.Next, w.newKeys.noted:
		return version.Version{}, false
	case c.Snapshot: // a key that it has met before may be the sign of a second one
		return version.Version{}, true
	}
	return s.Version.WithTie(0), true // at one position, only the rows tell a re-send
}
