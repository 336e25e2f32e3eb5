package sqlstore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/store"
	neutral "github.com/cdcapply/cdcapply/store/schema"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
	"github.com/cdcapply/cdcapply/version"
)

// A sighting is a schema that a batch has brought, and the table is not ready for.
type sighting struct {
	*fit
	// version is the lowest among the batch's records that have the schema.
	version version.Version
	// overflows and nulls name the columns that have refused a value.
	overflows, nulls map[string]bool
	// brought names those that the table lacks and a row has. A Transform may drop others.
	brought map[string]bool
	// labels holds the statements that add those which enums lack.
	labels map[string]bool
}

// An inspection takes the changed records of a batch with their schemas.
type inspection struct {
	*txn
	last      fitKey
	fit       *fit
	sightings []*sighting
	// fault is the first value that was refused. It stands if nothing is to be altered.
	fault error
}

// before is what an entry held when it was loaded. Those values have been
// through an inspection, or come from the table.
type before struct {
	row   cdc.Row
	extra []byte
}

// inspect judges the values that an event with the given schema has brought.
func (in *inspection) inspect(e *entry, source *neutral.Table, was before) {
	in.dropOldNames(e, was.row)
	if source == nil {
		return
	}
	if key := (fitKey{source, e.state != store.Live && e.state != store.Incomplete}); key != in.last {
		in.last, in.fit = key, in.schema.fit(key)
	}
	if !in.fit.settled {
		in.sighted(e)
	}
	for _, name := range in.fit.lacking {
		if _, raw := valueOf(e.row, name); raw != nil {
			in.sighted(e).brought[name] = true
		}
	}
	if len(in.fit.checks) == 0 {
		return
	}
	row := e.row
	if e.state == store.Incomplete {
		row = cellsOf(e.extra)
	}
	for i := range in.fit.checks {
		c := &in.fit.checks[i]
		name, raw := valueOf(row, c.Name)
		if raw == nil {
			name, raw = valueOf(row, c.col.Name) // if that was renamed
		}
		if part := slices.Index(in.table.Key, c.col); raw == nil && part >= 0 && (e.key == nil || e.key[part].Form != sqldb.Bare) {
			key, _ := rowkey.Columns(e.spelt)
			_, raw = valueOf(key, c.Name)
		}
		if raw == nil {
			continue
		}
		if c.alterable() {
			in.tryValue(e, c, raw)
		}
		if err := c.apply(e, name, raw, was); in.fault == nil {
			in.fault = err
		}
	}
}

// apply judges a value, which the entry's row has under the name, and puts it
// into the form that its column expects.
func (c *check) apply(e *entry, name string, raw json.RawMessage, was before) (err error) {
	if c.judge != nil {
		err = c.judge(raw)
	}
	switch {
	case err == nil && (!c.respell || raw[0] != '"' && raw[0] != '['), was.had(name, raw):
		return nil
	case err != nil:
		return err
	}
	respelt, err := c.col.Respell(raw, c.Type)
	if err != nil || e.row[name] == nil {
		return &cdc.Error{Code: "wrong-type", Column: c.Name, Err: fmt.Errorf(
			"column %q comes as %v here and as another type in other events, and this value cannot be kept in the form of those; "+
				"widen the column, or set up a new table and fill that", c.Name, c.Type)}
	}
	e.row = maps.Clone(e.row) // it may be the event's own
	e.row[name] = respelt
	return nil
}

// tryValue notes a value that the column must be altered for.
func (in *inspection) tryValue(e *entry, c *check, raw json.RawMessage) {
	if _, err := c.col.Encode(raw); err == nil {
		return
	}
	if isNull := bytes.Equal(raw, null); isNull && c.loosens {
		in.sighted(e).nulls[c.Name] = true
	} else if !isNull && c.widens {
		in.sighted(e).overflows[c.Name] = true
	} else if c.enum != nil {
		for _, statement := range c.enum.AddLabels(raw) {
			in.sighted(e).labels[statement] = true
		}
	}
}

func (in *inspection) sighted(e *entry) *sighting {
	i := slices.IndexFunc(in.sightings, func(s *sighting) bool { return s.fit == in.fit })
	if i < 0 {
		i, in.sightings = len(in.sightings), append(in.sightings, &sighting{fit: in.fit, version: e.version, overflows: map[string]bool{}, nulls: map[string]bool{}, labels: map[string]bool{}, brought: map[string]bool{}})
	}
	s := in.sightings[i]
	if e.version.Less(s.version) {
		s.version = e.version
	}
	return s
}

// result returns what keeps the batch from being saved.
func (in *inspection) result() error {
	if len(in.sightings) > 0 {
		return &outgrown{sightings: in.sightings}
	}
	return in.fault
}

// withOldNames returns a row that has its renamed columns under both names, so
// that a patch from before or after the rename finds what it leaves out.
func (t *txn) withOldNames(row cdc.Row) cdc.Row {
	for old := range t.shape.Renamed {
		if name := t.newName(old); (row[name] == nil) != (row[old] == nil) {
			row = maps.Clone(row)
			if row[name] == nil {
				row[name] = row[old]
			}
			row[old] = row[name]
		}
	}
	return row
}

// dropOldNames gives the columns that were renamed their new names.
func (t *txn) dropOldNames(e *entry, loaded cdc.Row) {
	for old := range t.shape.Renamed {
		if raw, ok := e.row[old]; ok && t.newName(old) != old {
			name := t.newName(old)
			e.row = maps.Clone(e.row)
			if delete(e.row, old); e.row[name] == nil || !bytes.Equal(raw, loaded[name]) {
				e.row[name] = raw
			}
		}
	}
}

// judgeParked refuses a parked row whose columns have changed, since it was
// parked, to types that would take it for something else.
func (t *txn) judgeParked(e *entry) error {
	for _, c := range t.fit(fitKey{source: &t.shape.Source}).checks {
		if _, raw := valueOf(e.row, c.col.Name); raw != nil && c.judge != nil {
			if err := c.judge(raw); err != nil {
				return sqldb.NewRefusal(err.Error())
			}
		}
	}
	return nil
}

func (b before) had(name string, raw json.RawMessage) bool {
	return bytes.Equal(b.row[name], raw) || stored.HasCells(b.extra) && bytes.Equal(cellsOf(b.extra)[name], raw)
}

// cellsOf returns the columns of an incomplete row. The rule has read them, so they are sound.
func cellsOf(extra []byte) cdc.Row {
	cells, _ := stored.ReadCells(&store.Record[string, cdc.Row]{State: store.Incomplete, Extra: extra})
	return cells.Row
}

// valueOf finds a column of row, as a table does: exactly, or regardless of case.
func valueOf(row cdc.Row, column string) (string, json.RawMessage) {
	if raw := row[column]; len(raw) > 0 {
		return column, raw
	}
	for name, raw := range row {
		if len(raw) > 0 && strings.EqualFold(name, column) {
			return name, raw
		}
	}
	return "", nil
}
