package replicate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/formats"
	"github.com/cdcapply/cdcapply/store/schema"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// A guard stops a table before it stores values that were meant to be hidden,
// but have come under a name that the Mapping does not hide.
type guard struct {
	table *Table
	saves bool

	mu      sync.Mutex
	doubted []string            // ignored columns that the source is not known to have
	beside  map[string][]string // as in saved
	passed  *schema.Table       // the last that listed all of a row's columns
}

func (t *Table) newGuard(saves bool) *guard {
	g := &guard{table: t, saves: saves, beside: overlay(t.saved.BesideMasks, nil)}
	for _, ignored := range t.Mapping.Ignore {
		// The store leaves its own column alone in any case, but a history has the whole row.
		spared := t.description.History == sqlstore.NoHistory && indexFold(slices.Collect(maps.Keys(t.description.SQLTypes)), ignored) >= 0
		if !spared && !slices.Contains(t.saved.Confirmed, ignored) {
			g.doubted = append(g.doubted, ignored)
		}
	}
	return g
}

func (g *guard) idle() bool { return len(g.table.Mapping.Ignore)+len(g.table.Mapping.Mask) == 0 }

func indexFold(columns []string, name string) int {
	return slices.IndexFunc(columns, func(column string) bool { return strings.EqualFold(column, name) })
}

// checkChange checks a change of m that has a row.
func (g *guard) checkChange(ctx context.Context, m cdc.Message, c *cdc.Change[cdc.Row]) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.doubted)+len(g.table.Mapping.Mask) == 0 || c.Schema != nil && c.Schema == g.passed {
		return nil
	}
	whole := c.Op == cdc.Upsert || c.Exhaustive
	err := g.check(ctx, g.table.Mapping.unignored(columnsIn(c)), whole)
	if err == nil && whole && c.Schema != nil && c.Schema.Whole {
		g.passed = c.Schema
	}
	if cdc.CodeOf(err) == "masked-column-gone" {
		// A document can lack a field today and have it tomorrow.
		if f := cmp.Or(g.table.options.Format, formats.Detect(m)); f == formats.MongoDB || f == formats.Plain {
			return nil
		}
	}
	return err
}

// confirm notes columns that the source has, maybe beside one in another case.
func (g *guard) confirm(columns []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.doubted = slices.DeleteFunc(g.doubted, func(column string) bool { return slices.Contains(columns, column) })
}

// check is given the columns of a row that are not ignored, and whether those are all.
func (g *guard) check(ctx context.Context, columns []string, whole bool) error {
	m := &g.table.Mapping
	for _, ignored := range g.doubted {
		if i := indexFold(columns, ignored); i >= 0 {
			return g.table.fail(&cdc.Error{Code: "no-such-column", Column: ignored, Options: []string{"Ignore"},
				Err: fmt.Errorf("the source spells the ignored column %q as %q, which would be stored; ignore it under that name", ignored, columns[i])})
		}
	}
	for masked := range m.Mask {
		beside, wasThere := g.beside[masked]
		isThere := slices.ContainsFunc(columns, func(column string) bool { return m.covers(masked, column) })
		var others []string
		for _, column := range columns {
			if _, known := slices.BinarySearch(beside, column); !known && m.maskOf(column) == "" {
				others = append(others, column)
			}
		}
		switch others = union(others); {
		case isThere && (!wasThere || len(others) > 0):
			if g.saves {
				if err := g.table.save(ctx, saved{BesideMasks: map[string][]string{masked: others}}, false); err != nil {
					return err
				}
			}
			g.beside[masked] = union(beside, others)
		case wasThere && whole && len(others) > 0 && !slices.Contains(m.Ignore, masked):
			return g.table.fail(&cdc.Error{Code: "masked-column-gone", Column: masked, Options: []string{"Rename", "Mask", "Ignore"},
				Err: fmt.Errorf("the source has lost the masked column %q and gained %q, which would be stored unmasked; "+
					"if it was renamed, rename the new column to %q or mask it too; if it was dropped, ignore %[1]q", masked, others, m.nameOf(masked))})
		}
	}
	return nil
}
