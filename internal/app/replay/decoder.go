package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/formats"
	"github.com/cdcapply/cdcapply/cdc/replicate"
)

// A speller decodes for a table in memory. It looks in the first row for the
// columns that the flags name, as package replicate does for one in a database.
type speller struct {
	inner, unignoring cdc.Decoder[cdc.Row]
	options           replicate.Options
	hadRow            atomic.Bool
}

func newDecoder(o replicate.Options) (_ cdc.Decoder[cdc.Row], err error) {
	c := formats.Config{
		Format: o.Format, Registry: o.Registry, MaxSize: o.MaxSize, MaxDepth: o.MaxDepth,
		Key: o.Key, Types: o.Types, Placeholder: o.Placeholder, Prefix: o.Prefix, SourceTable: o.SourceTable,
	}
	s := &speller{options: o}
	if s.unignoring, err = formats.New(c); err == nil {
		c.Ignore, c.Warn = o.Ignore, func(warning string) { o.Logger.Warn(warning) }
		s.inner, err = formats.New(c)
	}
	return s, err
}

func (s *speller) Decode(ctx context.Context, dst []cdc.Change[cdc.Row], m cdc.Message) ([]cdc.Change[cdc.Row], error) {
	out, err := s.inner.Decode(ctx, dst, m)
	if err == nil && len(out) > len(dst) && out[len(out)-1].Data != nil && !s.hadRow.Load() {
		if err := s.check(ctx, m); err != nil {
			return dst, err
		}
		s.hadRow.Store(true)
	}
	return out, err
}

func (s *speller) check(ctx context.Context, m cdc.Message) error {
	changes, _ := s.unignoring.Decode(ctx, nil, m)
	if len(changes) == 0 { // so an ignored column is there, and cannot be read
		return nil
	}
	c, o := changes[len(changes)-1], &s.options
	columns := slices.AppendSeq(slices.Clone(c.Unavailable), maps.Keys(c.Data))
	for _, name := range slices.Concat(o.Ignore, o.Round, slices.Sorted(maps.Keys(o.Types))) {
		switch i := slices.IndexFunc(columns, func(column string) bool { return strings.EqualFold(column, name) }); {
		case slices.Contains(columns, name), i >= 0 && slices.Contains(o.Ignore, columns[i]):
		case i >= 0 && slices.Contains(o.Ignore, name):
			return fmt.Errorf("the source spells the ignored column %q as %q; give that to -ignore", name, columns[i])
		default:
			o.Logger.Warn("a setting names a column that the source's first row does not have; check its spelling and case", "column", name)
		}
	}
	return nil
}
