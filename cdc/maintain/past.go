package maintain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// A past is a store's history, as far as it accounts for the table at some
// versions. The history also has events that the table never took.
type past[K comparable] struct {
	store.Historian[K]
	view      *view
	upTo      stored.Floor      // empty for no limit
	truncates []version.Version // those that count, oldest first
	// gap says that the table has had events which the history lacks.
	gap bool
	// start is how far a restore or load stands in for the events.
	start stored.Floor
}

var errGap = refuse("history-incomplete", nil, "the table had rows or changes while its history was off, or adopted rows, so the history lacks events; "+
	"fix the table with Repair, and for a whole history from now on, Restore it into a new table that keeps one")

func (t *Table[K, V]) past(ctx context.Context, upTo stored.Floor) (*past[K], error) {
	historian, ok := t.store.(store.Historian[K])
	if !ok {
		return nil, fmt.Errorf("%w: a %T keeps no history", errors.ErrUnsupported, t.store)
	}
	v, err := t.anyView(ctx)
	if err != nil {
		return nil, err
	}
	p := &past[K]{Historian: historian, view: v, upTo: upTo}
	_, p.gap = v.marks[stored.HistoryGapMark]
	if p.start, err = stored.ReadMark[stored.Floor](v.marks, stored.HistoryStartMark); err != nil {
		return nil, err
	}
	p.start = append(p.start, p.view.floors.Snapshot...)
	for e, err := range historian.Truncates(ctx) {
		if counts, err := p.counts(e, err); err != nil {
			return nil, err
		} else if counts {
			p.truncates = append(p.truncates, e.Version)
		}
	}
	// The last truncate can be older than the history, as in a restored table.
	last := p.view.floors.Truncated
	if !last.IsZero() && p.reaches(last) && !slices.Contains(p.truncates, last) {
		i := 0
		for i < len(p.truncates) && p.truncates[i].Less(last) {
			i++
		}
		p.truncates = slices.Insert(p.truncates, i, last)
	}
	return p, nil
}

// checkWhole refuses a history that cannot account for the whole table.
func (p *past[K]) checkWhole() error {
	if p.gap {
		return errGap
	}
	for _, v := range p.start {
		if v = v.WithTie(0); !p.reaches(v) {
			return refuse("history-incomplete", nil, "the history starts with a restore or load that reaches version %v, and %v was asked for; ask for that version or a later one, in log order for each partition", v, plain(p.upTo))
		}
	}
	return nil
}

func (p *past[K]) reaches(v version.Version) bool { return len(p.upTo) == 0 || p.upTo.Covers(v) }

// counts reports whether an entry, if it could be read, is to be folded.
func (p *past[K]) counts(e store.Entry[K], err error) (bool, error) {
	switch {
	case err != nil:
		return false, err
	case len(p.view.positions) > 0 && e.Version.Epoch() > p.view.epoch():
		return false, nil // a restore has undone that epoch
	case p.reaches(e.Version):
		return !p.isUnderSnapshot(e.Version), nil
	case !slices.ContainsFunc(p.upTo, func(v version.Version) bool { return !v.IsZero() && atOrBelow(v, e.Version) }):
		return false, fmt.Errorf("%w: the history has version %v, and %v was asked for; in log order, give a version for each partition", version.ErrIncomparable, e.Version, plain(p.upTo))
	}
	return false, nil
}

// isUnderSnapshot reports whether the rows given to Load stand in for an event.
// A replay from before them may have brought an upsert and not yet its delete,
// which will never reach the table.
func (p *past[K]) isUnderSnapshot(v version.Version) bool {
	return slices.ContainsFunc(p.view.floors.Snapshot, func(end version.Version) bool {
		loadedRow := v.Scheme() == startScheme || (v.Scheme() != kafkaScheme && samePlace(v, end))
		return !loadedRow && atOrBelow(v, end) && p.reaches(end.WithTie(0))
	})
}
