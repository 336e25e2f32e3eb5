package decode

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/value"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/store/schema"
)

// A wary decoder has each column's kind by its name in lower case.
type wary struct {
	rows  cdc.Decoder[cdc.Row]
	kinds map[string]schema.Kind
}

var sqlKinds = map[string]schema.Kind{
	"numeric": schema.Decimal, "decimal": schema.Decimal, "money": schema.Decimal,
	"real": schema.Float, "double": schema.Float, "float": schema.Float, "float4": schema.Float, "float8": schema.Float,
	"timestamp": schema.Timestamp, "timestamptz": schema.Timestamp, "datetime": schema.Timestamp, "datetime2": schema.Timestamp,
	"date": schema.Date, "time": schema.Time, "timetz": schema.Time, "interval": schema.Time,
}

// Wary returns a decoder that refuses a value without a schema which a column of
// one of the SQL types could read in two ways. A typed store would too, but it
// trusts a string of digits, and by then the message can no longer be set aside.
func Wary(rows cdc.Decoder[cdc.Row], sqlTypes map[string]string) cdc.Decoder[cdc.Row] {
	d := wary{rows, map[string]schema.Kind{}}
	for column, sqlType := range sqlTypes {
		if kind, ok := sqlKinds[strings.ToLower(sqlType[:strings.IndexAny(sqlType+" ", " ([")])]; ok {
			d.kinds[strings.ToLower(column)] = kind
		}
	}
	if len(d.kinds) == 0 {
		return rows
	}
	return d
}

func (d wary) Decode(ctx context.Context, dst []cdc.Change[cdc.Row], m cdc.Message) ([]cdc.Change[cdc.Row], error) {
	out, err := d.rows.Decode(ctx, dst, m)
	for i := len(dst); i < len(out); i++ {
		c := &out[i]
		if c.Schema == nil || !c.Schema.Encoded {
			continue
		}
		fault := d.check(c.Schema, c.Data)
		if fault == nil && (c.Data == nil || slices.ContainsFunc(c.Schema.Key, d.doubts)) {
			key, _ := rowkey.Columns(c.Key)
			fault = d.check(c.Schema, key)
		}
		if fault != nil {
			return dst, Invalid(c.Key, fault)
		}
	}
	return out, err
}

func (d wary) doubts(column string) bool { return d.kinds[strings.ToLower(column)] != "" }

func (d wary) check(source *schema.Table, row cdc.Row) error {
	for name, raw := range row {
		if kind := d.kinds[strings.ToLower(name)]; kind != "" && unclear(kind, raw) {
			if col := source.Column(name); col == nil || col.Type.Kind == schema.Untyped {
				return &cdc.Error{Code: "unclear-value", Column: name, Options: []string{"Types"}, Err: value.UnclearError(name, kind)}
			}
		}
	}
	return nil
}

func unclear(kind schema.Kind, raw json.RawMessage) bool {
	var items []json.RawMessage
	if raw[0] == '[' && json.Unmarshal(raw, &items) == nil {
		return slices.ContainsFunc(items, func(item json.RawMessage) bool { return unclear(kind, item) })
	}
	return value.Unclear(kind, raw)
}
