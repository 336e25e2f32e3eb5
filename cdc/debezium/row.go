package debezium

import (
	"errors"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
)

// readRow returns the columns that an image carries, and the names of those
// that it has only a placeholder for. With isNull, those are NULL instead.
func (r *reader) readRow(image jsonscan.Node, schema *connect.Schema, isNull bool) (row cdc.Row, unavailable []string, err error) {
	b, columns := &r.builder, 0
	b.Reset()
	for text, value := range image.Members() {
		if r.flat && r.isAdded(text) {
			continue
		}
		columns++
		name := b.Name(text)
		if slices.Contains(r.Ignore, name) {
			continue
		}
		from := schema
		if r.placeholder.Is(value) {
			if isNull {
				b.Text = append(b.Text, "null"...)
				b.Add(name)
				continue
			}
			if !r.keyObject.Has(name) {
				unavailable = append(unavailable, name)
				continue
			}
			if value = r.keyObject.Get(name); r.keySchema != nil {
				from = r.keySchema
			}
		}
		if t := r.typeOf(from, name); !t.Converts() {
			b.Text = value.AppendCompact(b.Text)
		} else if b.Text, err = t.Append(b.Text, value); err != nil {
			return nil, nil, columnError(name, err)
		}
		b.Add(name)
	}
	if columns == 0 {
		return nil, nil, errors.New("the row has no columns; correct the message or its producer")
	}
	return b.Row(), unavailable, nil
}

func (r *reader) typeOf(schema *connect.Schema, column string) *connect.Schema {
	if len(r.types) == 0 {
		return schema.Field(column)
	}
	return schema.Field(column).Or(r.types[column])
}

func columnError(name string, cause error) error {
	return decode.ColumnErrorf("bad-value", "Types Ignore", name, "column %q: %w; check the type that its schema or the settings give it, or ignore the column", name, cause)
}
