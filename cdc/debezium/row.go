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
		c := r.columnAt(columns, text, schema)
		if columns++; c.ignored {
			continue
		}
		name, t := c.name, c.typ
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
				t = r.typeOf(r.keySchema, name)
			}
		}
		if !t.Converts() {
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

// A column is what the settings and a row's schema say of one of its members.
type column struct {
	name     string
	row, typ *connect.Schema
	ignored  bool
}

// columnAt describes member i of a row. As a rule the row before had the same.
func (r *reader) columnAt(i int, name []byte, row *connect.Schema) *column {
	const most = 4096 // rows with ever more members must not fill the memory
	if i %= most; i == len(r.columns) {
		r.columns = append(r.columns, column{})
	}
	c := &r.columns[i]
	if c.name != string(name) || c.row != row || len(name) == 0 {
		c.name, c.row = r.builder.Name(name), row
		c.typ, c.ignored = r.typeOf(row, c.name), slices.Contains(r.Ignore, c.name)
	}
	return c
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
