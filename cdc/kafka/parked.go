package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/store"
)

// settleParked retries while that helps, as one table's rows can free another's.
func (m *member) settleParked(ctx context.Context) error {
	tables := m.tables.all()
	for before := int64(-1); ; {
		var total int64
		var left []string
		tables = slices.DeleteFunc(tables, func(t *table) bool {
			if t.Parker() == nil {
				return true
			}
			rows, reason, err := m.retryParked(ctx, t)
			if m.fail(t.topic, err); rows > 0 {
				total, left = total+rows, append(left, fmt.Sprintf("%d from topic %q (such as: %s)", rows, t.topic, reason))
			}
			return rows == 0
		})
		if total == 0 {
			return nil
		}
		if before >= 0 && total >= before {
			return stop("rows-parked", "", fmt.Errorf("caught up, but %w: %s; fix the cause and run again", ErrParked, strings.Join(left, ", ")))
		}
		before = total
	}
}

// retryParked returns how many rows stay parked, and the reason of one.
func (m *member) retryParked(ctx context.Context, t *table) (rows int64, reason string, err error) {
	err = m.persist(ctx, m.chores, fmt.Sprintf("the parked rows of topic %q", t.topic), func() {}, func() error {
		if err := m.offerParked(ctx, t); err != nil {
			return err
		}
		rows = 0
		for parked, err := range t.Parker().Parked(ctx) {
			if err != nil {
				return err
			}
			rows, reason = rows+1, parked.Reason
		}
		if rows <= t.parked.Load() {
			return nil
		}
		// The cause may be a foreign key that is newer than this run.
		constraints, err := readConstraints(ctx, t.Stream)
		if err == nil {
			m.tables.relate(t, constraints)
		}
		return err
	})
	if err != nil {
		return 0, "", fmt.Errorf("retrying the parked rows of topic %q: %w", t.topic, err)
	}
	switch before := t.parked.Swap(rows); {
	case rows > before:
		m.Logger.Warn("rows are parked", "topic", t.topic, "rows", rows, "reason", reason)
	case rows == 0 && before > 0:
		m.Logger.Info("no rows are parked any more", "topic", t.topic)
	}
	if m.Hooks.Parked != nil {
		m.Hooks.Parked(t.topic, int(rows))
	}
	return rows, reason, nil
}

// offerParked retries a table's rows together with those of its relatives, since
// rows that refer to each other only go in together.
func (m *member) offerParked(ctx context.Context, t *table) error {
	waiting := slices.DeleteFunc(slices.Clone(m.tables.familyOf(t)), func(other *table) bool { return other != t && other.parked.Load() == 0 })
	if len(waiting) < 2 {
		return t.Parker().RetryParked(ctx)
	}
	return t.inside.Transact(ctx, store.TransactOptions{}, func(ctx context.Context) error {
		for _, other := range waiting {
			if err := other.Parker().RetryParked(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}
