package decode

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/retype"
	"github.com/cdcapply/cdcapply/internal/structrow"
)

// As returns a decoder that makes a V of each row of d.
func As[V any](d cdc.Decoder[cdc.Row], columns cdc.Columns[V]) cdc.Decoder[V] {
	if columns != nil {
		return &typed[V]{d, columns, structrow.Name[cdc.Row], false}
	}
	if same, ok := d.(cdc.Decoder[V]); ok {
		return same
	}
	return &typed[V]{d, structrow.Default[V]{}, structrow.Name[V], reflect.TypeFor[V]().Kind() == reflect.Map}
}

type typed[V any] struct {
	rows    cdc.Decoder[cdc.Row]
	columns cdc.Columns[V]
	name    func(column string) (string, bool) // what columns.Split calls it
	isMap   bool                               // a V holds no column that it was not given
}

func (d *typed[V]) Decode(ctx context.Context, dst []cdc.Change[V], m cdc.Message) ([]cdc.Change[V], error) {
	changes, err := d.rows.Decode(ctx, nil, m)
	if err != nil {
		return dst, err
	}
	out := dst
	for _, c := range changes {
		out = append(out, retype.Change(&c, *new(V)))
		if c.Data == nil {
			continue
		}
		if err := d.join(&out[len(out)-1].Event, c.Data, c.Unavailable); err != nil {
			return dst, Invalid(c.Key, err)
		}
	}
	return out, nil
}

func (d *typed[V]) join(e *cdc.Event[string, V], row cdc.Row, unavailable []string) (err error) {
	if e.Op == cdc.Patch && !d.isMap {
		if e.Columns, err = d.rename(slices.AppendSeq([]string{}, maps.Keys(row))); err != nil {
			return err
		}
		slices.Sort(e.Columns)
	}
	if e.Unavailable, err = d.rename(unavailable); err != nil {
		return err
	}
	e.Data, err = d.columns.Join(row)
	return err
}

func (d *typed[V]) rename(names []string) ([]string, error) {
	for i, column := range names {
		var ok bool
		if names[i], ok = d.name(column); !ok {
			return nil, ColumnErrorf("unknown-column", "Ignore", column, "column %q has no field in %T; add one, or ignore the column", column, *new(V))
		}
	}
	return names, nil
}
