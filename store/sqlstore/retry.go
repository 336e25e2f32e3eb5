package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// RetryParked implements [store.Parker]. Update does the same by itself after
// it has changed rows. Call this when the cure lay elsewhere, as a parent in
// another table or an ALTER TABLE does, and at the end of the input. It also
// gives the [Config.Outbox] what other programs have changed.
func (s *Store[K, V]) RetryParked(ctx context.Context) error {
	refused, owes := 0, false
	err := s.transact(ctx, reading, func(t *txn) (err error) {
		if refused = t.meta.refused; s.outbox != nil {
			err = t.findListeners(ctx)
			owes = err == nil && t.owesOutbox()
		}
		return err
	})
	if err == nil && owes {
		err = s.payOutbox(ctx)
	}
	if err != nil || refused == 0 {
		return err
	}
	return s.transact(ctx, alone, func(t *txn) error {
		t.retry, t.redescribe = true, true
		return nil
	})
}

// retryIsDue lets a few parked rows be tried after every batch, and many take
// a fifth of the time.
func (e *engine) retryIsDue(refused int) bool {
	next := e.cache.nextRetry.Load()
	return refused > 0 && (refused <= 32 || next == nil || time.Now().After(*next))
}

// retryParked offers the refused rows of all tables again, if one table asks for
// that. It takes a page of each table at a time, and goes over them anew while
// one page may have freed the rows of another.
func (x *transaction) retryParked(ctx context.Context) error {
	if !slices.ContainsFunc(x.tables, func(t *txn) bool { return t.retry }) {
		return nil
	}
	began := time.Now()
	for again := true; again; {
		before, pages := x.refused(), 0
		ranges := map[*txn]*sqldb.Range{} // of the tables that have more
		for _, t := range x.tables {
			if t.meta.refused > 0 {
				ranges[t] = &sqldb.Range{Where: "refused = 1"}
			}
		}
		for ; len(ranges) > 0; pages++ {
			tables := len(ranges)
			err := x.each(func(t *txn) (err error) {
				// A page is as large as may be, since rows that need each other must share one.
				for err == nil && ranges[t] != nil && len(t.held) < max(t.engine.maxParked, maxHeld) && t.heldBytes < 2*maxHeldBytes/tables {
					ranges[t], err = t.holdRefused(ctx, *ranges[t])
				}
				if ranges[t] == nil {
					delete(ranges, t)
				}
				return err
			})
			if err == nil {
				err = x.writeHeld(ctx)
			}
			if err == nil && pages > 0 {
				err = x.each(func(t *txn) error { return t.notify(ctx) })
			}
			if err != nil {
				return err
			}
		}
		again = pages > 1 && x.refused() < before
	}
	for _, t := range x.tables {
		t.retry = false
		t.engine.cache.nextRetry.Store(new(time.Now().Add(4 * time.Since(began))))
	}
	return nil
}

func (x *transaction) refused() (n int) {
	for _, t := range x.tables {
		n += t.meta.refused
	}
	return n
}

// holdRefused plans the ops of the first refused keys in r, and returns the rest of r, if any.
func (t *txn) holdRefused(ctx context.Context, r sqldb.Range) (*sqldb.Range, error) {
	if t.redescribe && !t.fresh {
		if err := t.describe(ctx); err != nil {
			return nil, err
		}
	}
	var rows [][]sqldb.Value
	var entries []*entry
	_, err := t.pace.Step(ctx, sqldb.PageSize, func(ctx context.Context, n int) (err error) {
		r.Limit, t.Loaded = n, 0
		if rows, err = t.page(ctx, t.parked, t.parked.Columns[1:2], r); err != nil {
			return err
		}
		if entries, err = t.namedEntries(rows); err != nil {
			return err
		}
		return t.load(ctx, entries)
	})
	if err == nil && len(rows) < min(t.meta.refused, r.Limit) && r.After == nil { // some were removed by hand
		t.parkedChanged, t.x.wrote = true, true
		err = t.saveMeta(ctx)
	}
	if err == nil {
		err = t.hold(entries, true)
	}
	if err != nil || len(rows) < r.Limit {
		return nil, err
	}
	r.After = rows[len(rows)-1]
	return &r, nil
}

func (t *txn) overLimit() bool { return t.meta.parked > max(t.parkedAtFirst, t.engine.maxParked) }

// checkParked refuses to commit with more parked keys than are allowed.
func (t *txn) checkParked(ctx context.Context) error {
	if t.overLimit() {
		return fmt.Errorf("%w: %d would be, and the limit is %d; the latest because %s; fix the table or the rows (Parked lists them), or raise MaxParked",
			ErrTooManyParked, t.meta.parked, t.engine.maxParked, t.latestReason)
	}
	if t.meta.parked == 0 || !t.x.noParking {
		return nil
	}
	rows, err := t.page(ctx, t.parked, t.parked.Columns[2:3], sqldb.Range{Limit: 1})
	if len(rows) == 0 {
		return err
	}
	return &cdc.Error{Code: "row-parked", Err: errors.New("the transaction cannot be saved whole, since the table does not take a row: " + rows[0][1].Str() +
		"; fix the table, or feed the tables that its foreign keys refer to as well")}
}
