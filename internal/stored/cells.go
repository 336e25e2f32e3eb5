package stored

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/structrow"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// ErrValueSkipped asks for an update to be run again with all values loaded.
var ErrValueSkipped = errors.New("the row's value is needed but was not loaded")

// Base is a key's newest upsert or delete. It is zero if there was none.
type Base struct {
	Version version.Version `json:"version,omitzero"`
	Deleted bool            `json:"deleted,omitempty"`
}

// Shape is a key's newest event that accounted for every column: an upsert, a
// delete or an exhaustive patch.
type Shape struct {
	Version version.Version `json:"version,omitzero"`
	// Known is false if that event was a delete, or there was none: then nobody
	// knows which columns the row has.
	Known bool `json:"known,omitempty"`
	// Unavailable names the columns that the row has but that event lacked.
	Unavailable []string `json:"unavailable,omitempty"`
}

// Cells is a key's state, column by column.
type Cells struct {
	Base  Base  `json:"base,omitzero"`
	Shape Shape `json:"shape,omitzero"`
	// Versions says when each column was last set or removed. Those at
	// Shape.Version, usually nearly all, are left out.
	Versions map[string]version.Version `json:"versions,omitempty"`
	// Row is stored here only while it is incomplete.
	Row structrow.Row `json:"row,omitempty"`
}

// Version returns the version at which a column was last set or removed.
func (c *Cells) Version(column string) version.Version {
	if v, ok := c.Versions[column]; ok {
		return v
	}
	return c.Shape.Version
}

// Set notes that a column got a value at version v, or was removed. The Shape
// must not change after it.
func (c *Cells) Set(column string, v version.Version, value json.RawMessage, has bool) {
	if has {
		c.Row[column] = value
	}
	if v != c.Shape.Version {
		if c.Versions == nil {
			c.Versions = map[string]version.Version{}
		}
		c.Versions[column] = v
	}
}

// Columns yields those that have a value or a version.
func (c *Cells) Columns(yield func(string) bool) {
	for column := range c.Row {
		if !yield(column) {
			return
		}
	}
	for column := range c.Versions {
		if _, has := c.Row[column]; !has && !yield(column) {
			return
		}
	}
}

// Missing returns the columns that the row is known to have but that have not
// arrived.
func (c *Cells) Missing() []string {
	return slices.DeleteFunc(slices.Clone(c.Shape.Unavailable), func(column string) bool {
		_, ok := c.Row[column]
		return ok
	})
}

// Whole reports whether all of the row's columns are known, and have arrived.
func (c *Cells) Whole() bool {
	return c.Shape.Known && !slices.ContainsFunc(c.Shape.Unavailable, func(column string) bool {
		_, ok := c.Row[column]
		return !ok
	})
}

// ReadCells returns the cells of r. It leaves Row empty if r is live.
func ReadCells[K comparable, V any](r *store.Record[K, V]) (Cells, error) {
	if !HasCells(r.Extra) {
		return Cells{
			Base:  Base{Version: r.Version, Deleted: r.State == store.Deleted},
			Shape: Shape{Version: r.Version, Known: r.State == store.Live},
		}, nil
	}
	var c Cells
	x, err := ParseExtra(r.Extra)
	if err == nil {
		err = unmarshal(x.Cells, &c)
	}
	return c, err
}

// ReadBase returns the base of r.
func ReadBase[K comparable, V any](r *store.Record[K, V]) (Base, error) {
	if !HasCells(r.Extra) {
		return Base{Version: r.Version, Deleted: r.State == store.Deleted}, nil
	}
	c, err := ReadCells(r)
	return c.Base, err
}

// OpenCells returns the cells of s with their Row, which must not be modified.
func OpenCells[K comparable, V any](s *store.Slot[K, V], codec structrow.Codec[V]) (Cells, error) {
	if s.Skipped {
		return Cells{}, ErrValueSkipped
	}
	c, err := ReadCells(&s.Record)
	if err == nil && s.State == store.Live {
		c.Row, err = codec.Split(s.Value)
	}
	return c, err
}

// SaveCells makes c the state of s, which becomes live or incomplete.
func SaveCells[K comparable, V any](s *store.Slot[K, V], c Cells, codec structrow.Codec[V]) error {
	x, err := ParseExtra(s.Extra)
	if err != nil {
		return err
	}
	var value V
	status := store.Incomplete
	if c.Whole() {
		if value, err = codec.Join(c.Row); err != nil {
			return err
		}
		status, c.Row = store.Live, nil
	}
	if x.Cells, err = c.appendJSON(make([]byte, 0, 256)); err != nil {
		return err
	}
	s.State, s.Value, s.Extra = status, value, x.Bytes()
	s.Change, s.OnlyVersion = store.Changed, false
	return nil
}

// appendJSON appends what marshal(c) gives. Every patch comes here, and that
// would take a third of its time.
func (c *Cells) appendJSON(b []byte) ([]byte, error) {
	if len(c.Row) > 0 || c.Base.Deleted || c.Base.Version.IsZero() || !c.Shape.Known { // all rare
		return marshal(*c)
	}
	b = append(append(append(b, `{"base":{"version":"`...), c.Base.Version.String()...), `"},`...)
	b = append(append(append(b, `"shape":{"version":"`...), c.Shape.Version.String()...), `","known":true`...)
	if len(c.Shape.Unavailable) > 0 {
		b = append(b, `,"unavailable":[`...)
		for _, column := range c.Shape.Unavailable {
			b = append(appendName(b, column), ',')
		}
		b = jsonscan.Close(b, ']')
	}
	if b = append(b, '}'); len(c.Versions) > 0 {
		b = append(b, `,"versions":{`...)
		columns := slices.AppendSeq(make([]string, 0, 8), maps.Keys(c.Versions))
		slices.Sort(columns)
		for _, column := range columns {
			b = append(append(append(appendName(b, column), `:"`...), c.Versions[column].String()...), `",`...)
		}
		b = jsonscan.Close(b, '}')
	}
	return append(b, '}'), nil
}

func appendName(b []byte, column string) []byte {
	if quoted := append(append(append(b, '"'), column...), '"'); jsonscan.IsPlainString(quoted[len(b):]) {
		return quoted
	}
	quoted, _ := marshal(column) // any string has JSON
	return append(b, quoted...)
}

// Replace gives s a whole row or a marker, and drops its patches.
func Replace[K comparable, V any](s *store.Slot[K, V], v version.Version, status store.State, value V) error {
	if HasCells(s.Extra) || HasSource(s.Extra) {
		x, err := ParseExtra(s.Extra)
		if err != nil {
			return err
		}
		x.Cells, x.Source = nil, nil
		s.Extra = x.Bytes()
	}
	s.Version, s.State, s.Value = v, status, value
	s.Skipped, s.Change, s.OnlyVersion = false, store.Changed, false
	return nil
}

// Fill sets columns that the upsert at version v lacked, unless something
// newer has set or removed them since. It serves key changes, where the values
// come from the row's old key and so are no event of this one.
func Fill[K comparable, V any](s *store.Slot[K, V], v version.Version, row structrow.Row, codec structrow.Codec[V]) error {
	if s.State != store.Live && s.State != store.Incomplete {
		return nil
	}
	c, err := OpenCells(s, codec)
	if err != nil || c.Base != (Base{Version: v}) {
		return err
	}
	filled := structrow.Row{}
	maps.Copy(filled, c.Row)
	for column, value := range row {
		if c.Version(column) == v {
			filled[column] = value
		}
	}
	c.Row = filled
	return SaveCells(s, c, codec)
}

// Select returns the columns of row that are in only, or all if that is nil,
// and not in except. The result may be row itself.
func Select(row structrow.Row, only, except []string) structrow.Row {
	if only == nil && len(except) == 0 {
		return row
	}
	selected := make(structrow.Row, len(row))
	for name, value := range row {
		if Selects(name, only, except) {
			selected[name] = value
		}
	}
	return selected
}

// Selects reports whether [Select] keeps a column.
func Selects(column string, only, except []string) bool {
	return (only == nil || slices.Contains(only, column)) && !slices.Contains(except, column)
}
