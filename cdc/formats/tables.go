package formats

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/formats/internal/producer"
	"github.com/cdcapply/cdcapply/cdc/internal/dbz"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
)

// only returns the filter for [Config.SourceTable].
func (d *Decoder) only(name string) (producer.Only, error) {
	if name == "" {
		return d.onlyFirstTable, nil
	}
	pattern, err := regexp.Compile(`(^|\.)` + strings.ReplaceAll(regexp.QuoteMeta(name), `\*`, ".*") + "$")
	if err != nil {
		return nil, fmt.Errorf("SourceTable: %w", err)
	}
	return func(_ context.Context, topic, table string) (bool, error) {
		return topic == name || pattern.MatchString(table), nil
	}, nil
}

// onlyFirstTable stops at a topic's second table, whose rows would overwrite
// those of the first. It is no fault of the message, and makes no dead letter.
func (d *Decoder) onlyFirstTable(ctx context.Context, topic, table string) (_ bool, err error) {
	first := d.marks.get(tableMark, topic)
	if first == "" {
		first, err = d.marks.set(ctx, tableMark, topic, table, false)
	}
	if err == nil && first != table {
		err = &cdc.Error{Code: "several-tables", Topic: topic, Options: []string{"SourceTable"},
			Err: fmt.Errorf("the topic has changes of both %q and %q; name the source table to read", first, table)}
	}
	return err == nil, err
}

// Tables returns the names of the source tables that m changes, as
// [cdc.Change.Table] spells them. Use it to find whose message it is when Decode
// has failed or returned nothing. It reads only JSON, and is nil if m names no table.
func Tables(m cdc.Message) (tables []string) {
	found := standard.look(m)
	if found.sign == envelope {
		value, _ := jsonscan.Parse(m.Value) // it has been scanned once
		_, value = connect.Unwrap(value, false)
		var source dbz.Source
		source.Read(value.Get("source"))
		if name := source.AppendTable(nil); len(name) > 0 {
			tables = append(tables, string(name))
		}
	}
	for _, e := range table {
		if e.name == found.format && e.producer != nil {
			d, _ := e.decoder(Config{}, func(_ context.Context, _, name string) (bool, error) {
				tables = append(tables, name)
				return false, nil
			})
			_, _ = d.Decode(context.Background(), nil, m) // whatever it got to will do
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}
