package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store"
)

// A family is tables that foreign keys connect, or one table without any. Its
// changes are written in the source's order, and together.
type family struct {
	tables []*table // parents first, as far as cycles allow
	// bound says that rows can depend on others, by a foreign key or a unique index.
	bound bool
}

func readConstraints(ctx context.Context, s *stream.Stream) (constraints store.Constraints, err error) {
	if t := insideOf(s).Transactor(); t != nil {
		if constraints, err = t.Constraints(ctx); err != nil {
			err = fmt.Errorf("reading the foreign keys: %w", err)
		}
	}
	return constraints, err
}

// relate takes in foreign keys that were read anew.
func (ts *tables) relate(t *table, constraints store.Constraints) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.constraints = constraints
	ts.regroup()
}

// regroup finds the families. The caller holds the mutex.
func (ts *tables) regroup() {
	var all []*table
	named := map[string][]*table{}
	home := map[*table]*family{}
	for _, topic := range slices.Sorted(maps.Keys(ts.byTopic)) {
		if t := ts.byTopic[topic]; home[t] == nil {
			all, named[t.constraints.Table], home[t] = append(all, t), append(named[t.constraints.Table], t), &family{tables: []*table{t}, bound: t.constraints.Unique}
		}
	}
	rank := map[*table]int{}
	var next int
	var visit func(*table)
	visit = func(t *table) {
		if _, seen := rank[t]; seen {
			return
		}
		rank[t] = 0
		for _, name := range t.constraints.Parents {
			for _, parent := range named[name] {
				visit(parent)
				if ours, theirs := home[t], home[parent]; ours != theirs {
					for _, moved := range ours.tables {
						home[moved], theirs.tables = theirs, append(theirs.tables, moved)
					}
				}
				home[t].bound = true
			}
		}
		rank[t], next = next, next+1
	}
	for _, t := range all {
		visit(t)
	}
	ts.families = nil
	for _, t := range all {
		if f := home[t]; f.tables[0] == t {
			ts.families = append(ts.families, family{bound: f.bound, tables: slices.SortedFunc(slices.Values(f.tables), func(a, b *table) int { return rank[a] - rank[b] })})
		}
	}
}

// familyOf returns the table and its relatives.
func (ts *tables) familyOf(t *table) []*table {
	for _, f := range ts.grouped() {
		if slices.Contains(f.tables, t) {
			return f.tables
		}
	}
	return nil
}
