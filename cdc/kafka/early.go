package kafka

import (
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
)

// A snapshot sends one table after another, so while it runs a child's rows can
// come long before their parents' topic exists. More of them than the store can
// park are no reason to stop: the table is early, and is tried again later.

// isEarly says whether a part was refused for that cause.
func (m *member) isEarly(p *part, err error) bool {
	if cdc.CodeOf(err) != "too-many-parked" || m.Match == nil || m.catchUp || !slices.ContainsFunc(p.pieces, func(piece piece) bool { return piece.snapshot }) {
		return false
	}
	constraints, err := readConstraints(p.done, p.Stream)
	if err != nil || !slices.ContainsFunc(constraints.Parents, func(name string) bool { return name != constraints.Table }) {
		return false
	}
	// A streamed change shows that the snapshot is over, and the parents will not
	// come, unless they are held back too.
	family := m.tables.familyOf(p.table)
	return !slices.ContainsFunc(family, func(t *table) bool { return t.streamed.Load() }) ||
		slices.ContainsFunc(family, func(t *table) bool { return t.early.Load() })
}

// holdBack puts a part's messages back, and leaves its table out for a while.
func (p *pump) holdBack(refused *part) {
	for _, piece := range slices.Backward(refused.pieces) {
		piece.from.runs = slices.Insert(piece.from.runs, 0, piece.run)
		piece.from.weight += piece.weight
	}
	// All come back at one time, so that the merge can put parents first again.
	if !slices.ContainsFunc(p.tables.all(), func(t *table) bool { return t.early.Load() }) {
		time.AfterFunc(5*p.CheckInterval, func() {
			_ = p.call(p.done, func() error { // fails only when the run is over
				for _, t := range p.tables.all() {
					t.early.Store(false)
				}
				return nil
			})
		})
	}
	refused.early.Store(true)
	p.Logger.Warn("still waiting", "for", "the snapshot to send the parents of a table's rows", "topic", refused.topic)
}
