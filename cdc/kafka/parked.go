package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cdcapply/cdcapply/store"
)

// parkedLoop retries parked rows, for at most a tenth of the time.
func (m *member) parkedLoop(ctx context.Context) error {
	last := map[string]int{}
	for pause := m.CheckInterval; sleep(ctx, pause) == nil; {
		began := time.Now()
		for name, p := range m.Parkers {
			rows, reason, err := m.retryParked(ctx, name, p)
			switch {
			case err != nil:
				return err
			case rows > last[name]:
				m.Logger.Warn("rows are parked", "table", name, "rows", rows, "reason", reason)
			case rows == 0 && last[name] > 0:
				m.Logger.Info("no rows are parked any more", "table", name)
			}
			last[name] = rows
		}
		pause = max(m.CheckInterval, min(9*time.Since(began), time.Minute))
	}
	return nil
}

// settleParked retries while that helps, as one table's rows can free another's.
func (m *member) settleParked(ctx context.Context) error {
	for before := -1; ; {
		var total int
		var left []string
		for _, name := range slices.Sorted(maps.Keys(m.Parkers)) {
			rows, reason, err := m.retryParked(ctx, name, m.Parkers[name])
			if err != nil {
				return err
			}
			if total += rows; rows > 0 {
				left = append(left, fmt.Sprintf("%d in %s (such as: %s)", rows, name, reason))
			}
		}
		if total == 0 {
			return nil
		}
		if before >= 0 && total >= before {
			return fmt.Errorf("caught up, but %w: %s; mend the cause and run again", ErrParked, strings.Join(left, ", "))
		}
		before = total
	}
}

// retryParked returns how many rows stay parked, and the reason of one.
func (m *member) retryParked(ctx context.Context, name string, p store.Parker[string]) (rows int, reason string, err error) {
	err = m.retry(ctx, storeMayRecover, func() error {
		if err := p.RetryParked(ctx); err != nil {
			return err
		}
		rows = 0
		for parked, err := range p.Parked(ctx) {
			if err != nil {
				return err
			}
			rows, reason = rows+1, parked.Reason
		}
		return nil
	})
	if err != nil {
		return 0, "", fmt.Errorf("retrying the parked rows of %s: %w", name, err)
	}
	if m.Hooks.Parked != nil {
		m.Hooks.Parked(name, rows)
	}
	return rows, reason, nil
}
