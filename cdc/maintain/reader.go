package maintain

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store"
)

// A Reader reads the current rows of a table; [SQLReader] is one. Keys and
// values are spelt as the stream's decoder spells them. A source's Reader must
// not lag behind the stream, as one on a replica can.
//
// It may also have these methods of [SQLReader]: Columns, so that lacking
// columns are reported once, Equal, if one value has several spellings,
// and Generated.
type Reader[K comparable] interface {
	// Rows yields the Key and Value of every row, and ends after an error. The
	// loop's body may call Lookup, and write to the table.
	Rows(ctx context.Context) iter.Seq2[store.Record[K, cdc.Row], error]
	// Lookup returns the rows of those keys that have one.
	Lookup(ctx context.Context, keys []K) (map[K]cdc.Row, error)
}

type columnLister interface{ Columns() []string }

type comparer interface {
	Equal(column string, a, b json.RawMessage) bool
}

// An overlap counts how many of a table's rows the source has.
type overlap struct{ rows, inSource int }

// check keeps the wrong source from being taken as proof that all rows must go.
func (o overlap) check() error {
	const beyondChance = 10
	if o.rows >= beyondChance && o.inSource == 0 {
		return refuse("wrong-source", []string{"Source"}, "the source has none of %d rows of the table; check that it is the right table, and that the keys have the same types", o.rows)
	}
	return nil
}

// storeReader reads a table through its store.
type storeReader[K comparable, V any] struct{ *Table[K, V] }

func (r storeReader[K, V]) Equal(column string, a, b json.RawMessage) bool {
	s, ok := r.store.(interface {
		RoundsAlike(column string, a, b json.RawMessage) bool
	})
	return ok && s.RoundsAlike(column, a, b)
}

// Rows yields only keys, which is all that a check takes from its target. Those
// of incomplete rows are among them, since they can be extra too.
func (r storeReader[K, V]) Rows(ctx context.Context) iter.Seq2[store.Record[K, cdc.Row], error] {
	return func(yield func(store.Record[K, cdc.Row], error) bool) {
		for record, err := range store.ScanHeads(ctx, r.store, false) {
			if !yield(store.Record[K, cdc.Row]{Key: record.Key}, err) {
				return
			}
		}
	}
}

func (r storeReader[K, V]) Lookup(ctx context.Context, keys []K) (rows map[K]cdc.Row, err error) {
	err = r.store.Update(ctx, store.Query[K]{Keys: keys}, func(b *store.Batch[K, V]) (err error) {
		rows = map[K]cdc.Row{}
		for i := 0; i < len(keys) && err == nil; i++ {
			if s := b.Slots[i]; s.State == store.Live {
				rows[keys[i]], err = r.columns.Split(s.Value)
			}
		}
		return err
	})
	return rows, err
}
