package maintain

import (
	"context"
	"errors"
	"iter"

	"github.com/cdcapply/cdcapply/store"
)

// parked yields the parked keys, of which a store that cannot park has none.
func (t *Table[K, V]) parked(ctx context.Context) iter.Seq2[store.Parked[K], error] {
	return func(yield func(store.Parked[K], error) bool) {
		parker, ok := t.store.(store.Parker[K])
		if !ok {
			return
		}
		for p, err := range parker.Parked(ctx) {
			if errors.Is(err, errors.ErrUnsupported) || !yield(p, err) {
				return
			}
		}
	}
}

// parkedKeys returns the set of parked keys, whose size a store bounds.
func (t *Table[K, V]) parkedKeys(ctx context.Context) (map[K]bool, error) {
	keys := map[K]bool{}
	for p, err := range t.parked(ctx) {
		if err != nil {
			return nil, err
		}
		keys[p.Key] = true
	}
	return keys, nil
}

// parkedAs says why key is parked. It returns the zero value if it is not.
func (t *Table[K, V]) parkedAs(ctx context.Context, key K) (store.Parked[K], error) {
	for p, err := range t.parked(ctx) {
		if err != nil || p.Key == key {
			return p, err
		}
	}
	return store.Parked[K]{}, nil
}
