package memory

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/store"
)

var errNoHistory = fmt.Errorf("%w: this store keeps no history; make it with NewWithHistory", errors.ErrUnsupported)

type history[K comparable] struct {
	byKey     map[K][]entry[K]
	truncates []entry[K]
}

type entry[K comparable] struct {
	store.Entry[K]
	saved time.Time
}

// NewWithHistory returns an empty store that also keeps every distinct event,
// so its memory grows with their number.
func NewWithHistory[K comparable, V any]() *Store[K, V] {
	m := New[K, V]()
	m.history = &history[K]{byKey: map[K][]entry[K]{}}
	return m
}

func saveHistory[K comparable, V any](h *history[K], b *store.Batch[K, V]) {
	now := time.Now()
	for _, e := range b.History {
		if e.Op == "truncate" {
			h.truncates = insert(h.truncates, entry[K]{e, now})
		} else {
			h.byKey[e.Key] = insert(h.byKey[e.Key], entry[K]{e, now})
		}
	}
	for _, s := range b.Slots {
		if s.Change == store.Changed && s.State == store.Erased {
			delete(h.byKey, s.Key)
		}
	}
}

// insert keeps entries distinct, and sorted by version.
func insert[K comparable](entries []entry[K], e entry[K]) []entry[K] {
	if i := slices.IndexFunc(entries, func(old entry[K]) bool { return old.ID == e.ID }); i >= 0 {
		if !entries[i].Version.Less(e.Version) {
			return entries
		}
		e.Data, e.saved = entries[i].Data, entries[i].saved
		entries = slices.Delete(entries, i, i+1)
	}
	i := len(entries)
	for i > 0 && e.Version.Less(entries[i-1].Version) {
		i--
	}
	return slices.Insert(entries, i, e)
}

// History implements [store.Historian].
func (m *Store[K, V]) History(ctx context.Context, key K) iter.Seq2[store.Entry[K], error] {
	return m.entries(ctx, func(h *history[K]) []entry[K] { return slices.Clone(h.byKey[key]) })
}

// Truncates implements [store.Historian].
func (m *Store[K, V]) Truncates(ctx context.Context) iter.Seq2[store.Entry[K], error] {
	return m.entries(ctx, func(h *history[K]) []entry[K] { return slices.Clone(h.truncates) })
}

// ScanHistory implements [store.Historian].
func (m *Store[K, V]) ScanHistory(ctx context.Context) iter.Seq2[store.Entry[K], error] {
	return m.entries(ctx, func(h *history[K]) []entry[K] { return slices.Concat(slices.Collect(maps.Values(h.byKey))...) })
}

// entries yields the copy that pick makes under the lock.
func (m *Store[K, V]) entries(ctx context.Context, pick func(*history[K]) []entry[K]) iter.Seq2[store.Entry[K], error] {
	return func(yield func(store.Entry[K], error) bool) {
		if m.history == nil {
			yield(store.Entry[K]{}, errNoHistory)
			return
		}
		m.mu.Lock()
		entries := pick(m.history)
		m.mu.Unlock()
		for _, e := range entries {
			if err := ctx.Err(); !yield(e.Entry, err) || err != nil {
				return
			}
		}
	}
}

// ExpireHistory implements [store.Historian].
func (m *Store[K, V]) ExpireHistory(ctx context.Context, before time.Time) (int, error) {
	if m.history == nil {
		return 0, errNoHistory
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	expired := 0
	for _, entries := range m.history.byKey {
		for i, e := range entries {
			if e.Data != nil && e.saved.Before(before) {
				entries[i].Data = nil
				expired++
			}
		}
	}
	return expired, nil
}
