package replicate

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cdcapply/cdcapply/cdc"
)

// unconfirmed returns the columns that the Options name, and that neither the
// table has, nor the source is known to have had.
func (t *Table) unconfirmed() []string {
	return slices.DeleteFunc(t.options.columns(), func(column string) bool {
		_, inTable := t.description.SQLTypes[column]
		known := inTable || slices.Contains(t.saved.Confirmed, column)
		if known {
			t.options.names.found(t.Name, column)
		}
		return known
	})
}

// checkSpelling returns the unconfirmed columns that a message has, and reports
// the others. A mask that hides nothing is a stop. The other settings can be
// meant for a column that comes later.
func (t *Table) checkSpelling(ctx context.Context, m cdc.Message) (confirmed []string, _ error) {
	named := t.unconfirmed()
	if len(named) == 0 {
		return nil, nil
	}
	o := t.options
	o.Mapping = t.Mapping
	o.Ignore = nil
	changes, _ := o.peek(ctx, m)
	has := func(column string) bool {
		if len(changes) == 0 { // so an ignored column is there, and cannot be read
			return true
		}
		c := &changes[len(changes)-1]
		return slices.Contains(columnsIn(c), column) || o.Mask[column] != "" && o.hides(column, c)
	}
	for _, column := range named {
		switch {
		case has(column):
			confirmed = append(confirmed, column)
		case t.options.names.isShared(column):
			continue
		case t.options.Mask[column] != "":
			return nil, t.fail(&cdc.Error{Code: "no-such-column", Column: column, Options: []string{"Mask"},
				Err: fmt.Errorf("the source has no column %q to mask; check its spelling", column)})
		default:
			t.options.Logger.Warn("a setting names a column that the source's first row does not have; check its spelling and case", "column", column)
		}
		t.options.names.found(t.Name, column)
	}
	return confirmed, nil
}

// columnsIn returns the source's columns that a change shows, some of them twice.
func columnsIn(c *cdc.Change[cdc.Row]) []string {
	columns := slices.AppendSeq(slices.Clone(c.Unavailable), maps.Keys(c.Data))
	for i := 0; c.Schema != nil && i < len(c.Schema.Columns); i++ {
		columns = append(columns, c.Schema.Columns[i].Name)
	}
	return columns
}

// hides reports whether a mask of this column would hide any of c.
func (m Mapping) hides(masked string, c *cdc.Change[cdc.Row]) bool {
	return slices.ContainsFunc(columnsIn(c), func(column string) bool { return m.covers(masked, column) })
}

// checkHidden refuses a row if a mask or an ignored column that no table has taken
// is meant for it: it names the source's table, or this one in another case. The
// values would be stored as they are.
func (t *Table) checkHidden(c *cdc.Change[cdc.Row]) error {
	n := t.options.names
	if n == nil {
		return nil
	}
	_, bare := splitName(t.Name)
	tables := []string{t.Name, bare}
	if s := c.Schema; s != nil {
		tables = append(tables, s.Name, joinName(s.Namespace, s.Name), joinName(s.Database, s.Name))
	}
	for _, name := range n.unseenOf(slices.AppendSeq(slices.Clone(n.Ignore), maps.Keys(n.Mask))) {
		for _, column := range t.Mapping.unignored(columnsIn(c)) {
			meant := func(table string) bool { return strings.EqualFold(name, table+"."+column) }
			if slices.ContainsFunc(tables, meant) && t.Mapping.maskOf(column) == "" {
				option := "Ignore"
				if n.Mask[name] != "" {
					option = "Mask"
				}
				return t.fail(&cdc.Error{Code: "no-such-column", Column: column, Options: []string{option},
					Err: fmt.Errorf("%q does not spell the target's table, and would hide nothing; write %q", name, t.Name+"."+column)})
			}
		}
	}
	return nil
}

// names keeps track of the columns that a Mapping for many tables names. Any one
// table may lack such a column, but one that none has is misspelt.
type names struct {
	Mapping
	shared []string // those that name no table

	mu     sync.Mutex
	unseen []string
	warned bool
}

func newNames(m Mapping) *names {
	all := m.columns()
	return &names{unseen: all, Mapping: m, shared: slices.DeleteFunc(slices.Clone(all), func(name string) bool { return strings.Contains(name, ".") })}
}

func (n *names) isShared(column string) bool {
	return n != nil && slices.Contains(n.shared, column)
}

func (n *names) found(table, column string) {
	if n == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unseen = slices.DeleteFunc(n.unseen, func(name string) bool {
		c, _ := columnOf(table, name)
		return c == column
	})
}

func (n *names) unseenOf(some []string) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.unseen), func(name string) bool { return !slices.Contains(some, name) })
}

// warn names the columns that no table has shown so far, once.
func (n *names) warn(log *slog.Logger) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.warned {
		return
	}
	for _, name := range n.unseen {
		log.Warn("a setting names a column that no table has shown so far; check its spelling and case", "column", name)
	}
	n.warned = true
}
