package replicate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
)

// A Mapping says what the source's rows become in the table. It is saved with
// the table, so that every program and job honours it unasked.
//
// A later Mapping adds to the saved one, and leaving a setting out never undoes
// it. Types, Placeholder and Prefix can be corrected. Another key, another name
// for a column or another mask would leave old and new rows that disagree, and
// need [Options.Remap].
//
// Columns have the source's names. One written as TABLE.COLUMN is for that
// table alone.
type Mapping struct {
	_ struct{}

	// These say how messages become rows, as in [formats.Config].
	Key         []string                 `json:"key,omitempty"`
	Ignore      []string                 `json:"ignore,omitempty"`
	Types       map[string]debezium.Type `json:"types,omitempty"`
	Placeholder string                   `json:"placeholder,omitempty"`
	Prefix      string                   `json:"prefix,omitempty"`
	SourceTable string                   `json:"sourceTable,omitempty"`

	// Rename gives the table's name for a column of the source.
	Rename map[string]string `json:"rename,omitempty"`
	// Mask hides the values of columns, whatever the case of their names. A column
	// of the key cannot be masked. If the source loses a masked column and gains
	// another, the table stops, since that may be the same under a new name.
	Mask map[string]Mask `json:"mask,omitempty"`
	// Round names columns whose values may be rounded to fit the table.
	Round []string `json:"round,omitempty"`
}

// columns returns the columns that m names.
func (m Mapping) columns() []string {
	return union(m.Ignore, m.Round, slices.Collect(maps.Keys(m.Types)), slices.Collect(maps.Keys(m.Rename)), slices.Collect(maps.Keys(m.Mask)))
}

// narrow returns m with the names that column gives, and without those that it
// refuses. A name that it changed is the more specific, and wins.
func (m Mapping) narrow(column func(name string) (string, bool)) Mapping {
	m.Key, m.Ignore, m.Round = narrowList(m.Key, column), narrowList(m.Ignore, column), narrowList(m.Round, column)
	m.Types, m.Rename, m.Mask = narrowMap(m.Types, column), narrowMap(m.Rename, column), narrowMap(m.Mask, column)
	return m
}

func narrowList(names []string, column func(string) (string, bool)) (columns []string) {
	for _, name := range names {
		if c, ok := column(name); ok && !slices.Contains(columns, c) {
			columns = append(columns, c)
		}
	}
	return columns
}

func narrowMap[V any](byName map[string]V, column func(string) (string, bool)) map[string]V {
	byColumn := map[string]V{}
	for name, v := range byName {
		c, ok := column(name)
		if _, taken := byColumn[c]; ok && (c != name || !taken) {
			byColumn[c] = v
		}
	}
	return byColumn
}

// columnOf returns the column that name stands for in a table, whose schema may
// be left out, and whether name says that it is for this table.
func columnOf(table, name string) (column string, qualified bool) {
	if column, ok := strings.CutPrefix(name, table+"."); ok {
		return column, true
	}
	_, bare := splitName(table)
	return strings.CutPrefix(name, bare+".")
}

// forTable returns m with plain names for the columns of one table.
func (m Mapping) forTable(table string) Mapping {
	return m.narrow(func(name string) (string, bool) {
		column, _ := columnOf(table, name)
		return column, true
	})
}

// with returns m and what later adds to it.
func (m Mapping) with(later Mapping) Mapping {
	if len(later.Key) > 0 {
		m.Key = later.Key
	}
	m.Placeholder, m.Prefix = cmp.Or(later.Placeholder, m.Placeholder), cmp.Or(later.Prefix, m.Prefix)
	m.SourceTable = cmp.Or(later.SourceTable, m.SourceTable)
	m.Ignore, m.Round = union(m.Ignore, later.Ignore), union(m.Round, later.Round)
	m.Types, m.Rename, m.Mask = overlay(m.Types, later.Types), overlay(m.Rename, later.Rename), overlay(m.Mask, later.Mask)
	return m
}

// admits refuses what later would change in a table that has rows made by m.
// Its columns are nil if they are not known.
func (m Mapping) admits(later Mapping, columns map[string]string) error {
	if len(m.Key) > 0 && len(later.Key) > 0 && !sameSet(m.Key, later.Key) {
		return remapping("Key", "", fmt.Sprintf("its rows have the key %q, not %q", m.Key, later.Key), "resync")
	}
	for column, name := range later.Rename {
		if was, ok := m.Rename[column]; ok && was != name {
			return remapping("Rename", column, fmt.Sprintf("its rows have the source's column %q as %q, not as %q", column, was, name), "repair")
		}
	}
	for column, mask := range later.Mask {
		name := m.with(later).nameOf(column)
		stored := indexFold(slices.Collect(maps.Keys(columns)), name) >= 0
		if was := m.maskOf(column); was != mask && (stored || columns == nil) {
			return remapping("Mask", column, fmt.Sprintf("its rows have column %q with the mask %s, not %s", column, cmp.Or(was, "none"), mask), "repair")
		}
	}
	return nil
}

func remapping(option, column, cause, job string) error {
	return &cdc.Error{Code: "other-mapping", Column: column, Options: []string{option, "Remap"},
		Err: fmt.Errorf("%s; keep %s as it was, or give all of the table's mapping with Remap, and then %s the table", cause, option, job)}
}

// nameOf returns the table's name for a column of the source.
func (m Mapping) nameOf(column string) string { return cmp.Or(m.Rename[column], column) }

func (m Mapping) namesOf(columns []string) []string {
	return narrowList(columns, func(column string) (string, bool) { return m.nameOf(column), true })
}

// maskOf returns a column's mask: its own, or else the strictest that covers it.
func (m Mapping) maskOf(column string) Mask {
	mask, own := m.Mask[column]
	for masked, other := range m.Mask {
		if !own && mask != MaskNull && m.covers(masked, column) {
			mask = other
		}
	}
	return mask
}

// covers reports whether the mask of one column hides another. Case does not
// count, since a table would store either there. Nor does a new name that leads
// to the masked column, as after the source has renamed that.
func (m Mapping) covers(masked, column string) bool {
	name, renamed := m.Rename[column]
	return strings.EqualFold(masked, column) || renamed && strings.EqualFold(m.nameOf(masked), name)
}

// kept returns the table's names for those columns that are not ignored.
func (m Mapping) kept(columns []string) []string {
	return narrowList(columns, func(column string) (string, bool) { return m.nameOf(column), !slices.Contains(m.Ignore, column) })
}

func (m Mapping) unignored(columns []string) []string {
	return slices.DeleteFunc(columns, func(column string) bool { return slices.Contains(m.Ignore, column) })
}

// unwritten returns the table's columns that are left alone: those that are
// ignored, unless another column is renamed to one.
func (m Mapping) unwritten() []string {
	taken := slices.Collect(maps.Values(m.Rename))
	return narrowList(m.Ignore, func(column string) (string, bool) { return column, !slices.Contains(taken, column) })
}

func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func sameSet(a, b []string) bool { return slices.Equal(union(a), union(b)) }

func overlay[V any](under, over map[string]V) map[string]V {
	both := map[string]V{}
	maps.Copy(both, under)
	maps.Copy(both, over)
	return both
}
