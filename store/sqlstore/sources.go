package sqlstore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// sources says where in the table the source's columns go.
type sources struct {
	// places has an element for each name in meta.sources: the index among the
	// schema's data columns, or one of the constants below.
	places []int
	// names has the same elements, each as it is called since any rename.
	names []string
	// fed says of each data column whether it is a source's.
	fed []bool
	// keyPart is each data column's index in the key, or -1.
	keyPart []int
}

const (
	placeMissing = -1 - iota
	placeIgnored
)

var null = json.RawMessage("null")

func (t *txn) place(name string) int {
	col := t.table.Column(t.newName(name))
	if i := slices.Index(t.data, col); i >= 0 {
		return i
	}
	if slices.Contains(t.engine.ignore, name) || (col != nil && !slices.Contains(t.own, col)) {
		return placeIgnored
	}
	return placeMissing
}

func (t *txn) sourceColumns() *sources {
	if t.sources == nil {
		t.sources = &sources{fed: make([]bool, len(t.data))}
		for _, name := range t.meta.sources {
			place := t.place(name)
			t.sources.names = append(t.sources.names, t.newName(name))
			if t.sources.places = append(t.sources.places, place); place >= 0 {
				t.sources.fed[place] = true
			}
		}
		for _, col := range t.data {
			t.sources.keyPart = append(t.sources.keyPart, slices.Index(t.table.Key, col))
		}
	}
	return t.sources
}

// decodeRow returns the columns that the entry's row was saved with. An ignored
// one is null, since a patch that leaves it out needs to find it there.
func (t *txn) decodeRow(e *entry) (row cdc.Row, err error) {
	src := t.sourceColumns()
	row = make(cdc.Row, len(t.data))
	if e.forms == nil {
		for i, col := range t.data {
			name := col.Name
			if j := slices.Index(src.places, i); j >= 0 {
				name = t.meta.sources[j]
			}
			if row[name], err = col.Decode(e.values[i], sqldb.Natural); err != nil {
				return nil, err
			}
		}
		for _, name := range t.engine.ignore {
			row[name] = null
		}
		return row, nil
	}
	for i, name := range src.names {
		switch form, present := e.forms.get(i); {
		case present && src.places[i] == placeMissing && !t.fresh:
			return nil, errStale
		case !present || src.places[i] == placeMissing:
		case src.places[i] == placeIgnored:
			row[name] = null
		default:
			if row[name], err = t.data[src.places[i]].Decode(e.values[src.places[i]], form); err != nil {
				return nil, err
			}
		}
	}
	// A row from before the source added a column has its default, there as here.
	for i, name := range t.current {
		if name != "" && !e.values[i].IsNull() && row[name] == nil {
			if row[name], err = t.data[i].Decode(e.values[i], sqldb.Natural); err != nil {
				return nil, err
			}
		}
	}
	return row, nil
}

// inherits reports whether a column of an adopted row came through a patch
// unchanged. That does not show that the source has it.
func (e *entry) inherits(name string) bool {
	old, ok := e.inherited[name]
	return ok && bytes.Equal(old, e.row[name])
}

// learnColumns notes the source columns that entries are the first to have,
// and fails if the table lacks any of theirs. A shared transaction leaves that
// to one that is alone, as soon as encodeRow meets such a column.
func (t *txn) learnColumns(entries []*entry) error {
	src, unseen := t.sourceColumns(), map[string][]byte{}
	for _, e := range entries {
		if e.change != store.Changed || e.state != store.Live {
			continue
		}
		known := 0
		for i, name := range t.meta.sources {
			if _, ok := e.row[name]; ok && src.places[i] != placeMissing {
				known++
			}
		}
		if known == len(e.row) {
			continue
		}
		for name, value := range e.row {
			i := slices.Index(t.meta.sources, name)
			if sample, ok := unseen[name]; (i < 0 || src.places[i] == placeMissing) && !e.inherits(name) && (!ok || bytes.Equal(sample, null)) {
				unseen[name] = value
			}
		}
	}
	if len(unseen) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(unseen))
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return t.place(name) != placeMissing })
	for _, name := range missing {
		if t.table.Column(name) != nil {
			return fmt.Errorf("the source has a column %q, which layout in-row needs for itself; ignore it (Ignore), or use layout clean", name)
		}
	}
	if len(missing) > 0 {
		return &unknownColumns{names: missing, samples: unseen}
	}
	t.meta.sources, t.sources = append(t.meta.sources, names...), nil
	return nil
}

// encodeRow puts the values of the entry's row into values, by data column,
// and marks in given those that it has. It returns the row's forms.
func (t *txn) encodeRow(e *entry, values []sqldb.Value, given []bool) (forms, error) {
	if e.unchanged() {
		if err := t.judgeParked(e); err != nil {
			return nil, err
		}
	}
	src := t.sourceColumns()
	f, known := newForms(len(src.places)), 0
	for i, name := range t.meta.sources {
		raw, ok := e.row[name]
		if !ok {
			continue
		}
		known++
		place := src.places[i]
		switch {
		case place == placeIgnored:
			f.set(i, sqldb.Bare)
			continue
		case place == placeMissing: // once alone, only of a parked row: learnColumns has seen all others
			return nil, sqldb.NewRefusal(fmt.Sprintf("the table no longer has column %q", name))
		case given[place]:
			return nil, fmt.Errorf("%w: column %q and another differ only in case, and the table has one column for both; ignore one", cdc.ErrInvalidEvent, name)
		}
		var err error
		if col := t.data[place]; src.keyPart[place] < 0 {
			values[place], err = col.Encode(raw)
		} else if values[place], err = col.EncodeKey(raw); err != nil || !values[place].Same(e.key[src.keyPart[place]]) {
			return nil, fmt.Errorf("%w: column %q of a row is not the same as in its key; key the events by the table's key", cdc.ErrInvalidEvent, name)
		}
		if err != nil {
			return nil, err
		}
		f.set(i, values[place].Form)
		given[place] = true
	}
	if known == len(e.row) {
		return f, nil
	}
	if !t.alone || e.bound != nil {
		for name := range e.row {
			if !slices.Contains(t.meta.sources, name) && !e.inherits(name) {
				return nil, errAlone
			}
		}
	}
	return nil, nil // it still has inherited columns, and so stays an adopted row
}
