package maintain

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// A filling is one run of Restore or Load. It flags the table, empties it, puts
// the records, and swaps the flag for the new marks in one last transaction.
type filling[K comparable, V any] struct {
	*Table[K, V]
	marks     map[string]string // to end with
	epoch     uint32            // the newest in marks
	overwrite bool
	foreign   bool // the records are somebody else's rows

	token string
	// start covers the records that were copied.
	start stored.Floor
	// departures left erased keys, so what they set aside must not come back.
	departures []*stored.Departure
}

func (f *filling[K, V]) run(ctx context.Context, records iter.Seq2[store.Record[K, V], error]) (count int, err error) {
	stale, err := f.begin(ctx)
	if err != nil {
		return 0, err
	}
	if stale {
		all := func(*store.Record[K, V], stored.Extra) (bool, error) { return true, nil }
		err := f.scan(ctx, "emptying the table", withMarkers, all, func(ctx context.Context, keys []K) error { return f.write(ctx, keys, nil, f.empty) })
		if err != nil {
			return 0, err
		}
	}
	err = pages(f.Table, "copying records", records, f.valueSize, func(page []store.Record[K, V]) error {
		count += len(page)
		for i := range page {
			f.start = raise(f.start, page[i].Version)
		}
		return f.write(ctx, keysOf(page), nil, func(b *store.Batch[K, V]) error {
			for i, s := range b.Slots {
				if err := f.place(b, s, page[i]); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return 0, err
	}
	return count, f.finish(ctx, stale)
}

// begin flags the table, and reports whether it holds anything that must go.
func (f *filling[K, V]) begin(ctx context.Context) (stale bool, err error) {
	before, err := f.anyView(ctx)
	if err != nil {
		return false, err
	}
	inUse := refuse("table-in-use", []string{"Overwrite"}, "the table is in use; start from an empty one, or have Restore overwrite it")
	if stale = f.overwrite || before.stream.Restoring; !stale {
		if before.epoch() > 0 || slices.ContainsFunc(before.positions, func(p stored.Position) bool { return p.Next > 0 }) {
			return false, inUse
		}
		err := f.scan(ctx, "checking that the table is empty", withMarkers, func(r *store.Record[K, V], x stored.Extra) (bool, error) {
			return r.State != store.Erased && (r.State != store.Deleted || len(x.Lifted) == 0), nil
		}, func(context.Context, []K) error { return inUse })
		if err != nil {
			return false, err
		}
	}
	f.token = rand.Text()
	return stale, f.update(ctx, nil, []string{stored.StreamMark, stored.FloorsMark, stored.RestoreMark}, func(b *store.Batch[K, V]) error {
		now, err := readView(b.Marks)
		switch {
		case err != nil:
			return err
		case !stale && b.Marks[stored.StreamMark] != before.marks[stored.StreamMark]:
			return inUse
		case stale && f.foreign && b.KeepsHistory && b.Marks[stored.FloorsMark] != f.marks[stored.FloorsMark]:
			return refuse("history-of-another-load", nil, "the table's history holds part of a snapshot at another position; load that one again, or start from a new table")
		}
		copyMark(b.Marks, f.marks, stored.FloorsMark)
		now.stream.Restoring = true
		return errors.Join(stored.WriteMark(b.Marks, stored.StreamMark, now.stream), stored.WriteMark(b.Marks, stored.RestoreMark, f.token))
	})
}

func copyMark(to, from map[string]string, name string) {
	delete(to, name)
	if text, ok := from[name]; ok {
		to[name] = text
	}
}

// write runs decide, unless another run has taken the table over.
func (f *filling[K, V]) write(ctx context.Context, keys []K, marks []string, decide func(*store.Batch[K, V]) error) error {
	return f.update(ctx, keys, append(marks, stored.RestoreMark), func(b *store.Batch[K, V]) error {
		token, err := stored.ReadMark[string](b.Marks, stored.RestoreMark)
		if err != nil {
			return err
		}
		if token != f.token {
			return refuse("job-overtaken", nil, "another restore or load of this table has begun; let that one finish")
		}
		return decide(b)
	})
}

// empty removes the records of b, except for what they say of erasures.
func (f *filling[K, V]) empty(b *store.Batch[K, V]) error {
	for _, s := range b.Slots {
		x, err := stored.ParseExtra(s.Extra)
		if err != nil {
			return err
		}
		lifted, err := liftedAt(x)
		switch {
		case err != nil:
			return err
		case lifted.Epoch() > f.epoch || (s.State == store.Erased && s.Version.Epoch() > f.epoch):
			// That epoch is being undone, and no version can stand in for it.
			put(s, erased[K, V](version.Start(f.epoch)))
		case s.State == store.Erased:
		case !lifted.IsZero():
			put(s, store.Record[K, V]{State: store.Deleted, Version: lifted, Extra: stored.Extra{Lifted: x.Lifted}.Bytes()})
		default:
			put(s, store.Record[K, V]{})
		}
	}
	return nil
}

// place saves r in s, as far as the erasures of the key allow.
func (f *filling[K, V]) place(b *store.Batch[K, V], s *store.Slot[K, V], r store.Record[K, V]) error {
	held, err := stored.ParseExtra(s.Extra)
	if err != nil {
		return err
	}
	x, err := stored.ParseExtra(r.Extra)
	if err != nil {
		return err
	}
	wasLifted := s.State == store.Deleted && len(held.Lifted) > 0
	switch {
	case s.State == store.Erased || r.State == store.Erased:
		put(s, erased[K, V](newer(s.Version, r.Version)))
	case wasLifted && !s.Version.Less(r.Version):
	case wasLifted || s.State == store.Absent:
		if wasLifted {
			x.Lifted = held.Lifted
		}
		r.Extra = x.Bytes()
		put(s, r)
		if b.KeepsHistory && !f.overwrite {
			return f.addBaseline(b, s)
		}
		return nil
	default:
		return refuse("key-twice", nil, "the snapshot holds a key twice, or something else writes to the table; fix that and run this again")
	}
	moves, err := stored.ReadMoves(r.Extra)
	f.departures = append(f.departures, moves.Out...)
	return err
}

func (f *filling[K, V]) finish(ctx context.Context, stale bool) error {
	names := slices.Collect(maps.Keys(f.marks))
	if stale {
		old, err := f.store.Marks(ctx)
		if err != nil {
			return err
		}
		names = slices.AppendSeq(names, maps.Keys(old))
	}
	names = append(names, stored.StreamMark)
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return name == stored.RestoreMark || name == stored.HistoryGapMark || name == stored.HistoryStartMark
	})
	return f.write(ctx, destinations[K](f.departures), append(slices.Clip(names), stored.HistoryStartMark), func(b *store.Batch[K, V]) error {
		for _, name := range names {
			copyMark(b.Marks, f.marks, name)
		}
		delete(b.Marks, stored.RestoreMark)
		return errors.Join(f.markStart(b), dropAside(b.Slots, f.departures))
	})
}

// markStart notes from where a restored table's history is whole: above its
// records, and the deletes that left none. A load's floor says that already.
func (f *filling[K, V]) markStart(b *store.Batch[K, V]) error {
	if !b.KeepsHistory || f.overwrite || f.foreign {
		return nil
	}
	floors, err := stored.ReadMark[stored.Floors](f.marks, stored.FloorsMark)
	if err != nil {
		return err
	}
	start := f.start
	for _, v := range append(floors.Horizon, floors.Truncated) {
		if !v.IsZero() {
			start = raise(start, v)
		}
	}
	return stored.WriteMark(b.Marks, stored.HistoryStartMark, start)
}
