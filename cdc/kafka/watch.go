package kafka

import (
	"context"
	"maps"
	"slices"
	"time"
)

// watch looks for what no poll tells: a topic made anew, new partitions and
// settings, the lag, and a log whose last offsets hold nothing to read.
func (m *member) watch(ctx context.Context) error {
	var partitions int
	for sleep(ctx, m.CheckInterval) == nil {
		s, err := m.survey(ctx, nil)
		if err != nil {
			return err
		}
		var stalled map[partitionID]int64
		err = m.pump.call(ctx, func() (err error) {
			stalled, err = m.pump.observe(s)
			return err
		})
		if err != nil {
			return err
		}
		if len(s) != partitions {
			partitions = len(s)
			if err := m.register(ctx, s); err != nil {
				return err
			}
			m.client.ForceMetadataRefresh()
		}
		for id, next := range stalled {
			if err := m.passUnseen(ctx, id, s[id], next); err != nil {
				return err
			}
		}
		if m.Hooks.Lag != nil {
			m.Hooks.Lag(m.progress.lags(s))
		}
	}
	return nil
}

// observe returns the positions of the partitions that are behind, and got
// nothing since the last survey although the pump is waiting for records.
func (p *pump) observe(s survey) (stalled map[partitionID]int64, err error) {
	stalled = map[partitionID]int64{}
	for id, part := range p.held {
		log, ok := s[id]
		if !ok || log.asked.Before(part.log.asked) {
			continue
		}
		if anotherTopic(part.TopicID, log.topicID) {
			return nil, id.recreated()
		}
		part.observe(log)
		if !p.full() && part.next == part.surveyed {
			if part.next < log.stable {
				stalled[id] = part.next
			} else if part.staleStamp() {
				p.enqueue(part.stamp())
			}
		}
		part.surveyed = part.next
	}
	return stalled, nil
}

// passUnseen moves a position past offsets that no poll will return: aborted
// records whose marker lies behind an open transaction, or emptied batches.
func (m *member) passUnseen(ctx context.Context, id partitionID, log logState, from int64) error {
	if log.expiredPast(from) {
		return nil // the next poll reports it
	}
	to := max(from, log.start)
	for to < log.stable {
		records, next, err := peek(ctx, m.admin, id, log, to, true)
		if err != nil || len(records) > 0 || next == to {
			return nil // the poll's business, or the next survey's
		}
		to = next
	}
	return m.pump.call(ctx, func() error {
		part := m.pump.held[id]
		if part == nil || part.next != from {
			return nil
		}
		if err := m.checkGap(ctx, part, to); err != nil {
			return err
		}
		m.pump.enqueue(part.moveTo(to, noEpoch))
		return nil
	})
}

// awaitTargets ends the run once the saved positions, whoever saved them, have
// reached the stable offsets of the survey.
func (m *member) awaitTargets(ctx context.Context, targets survey) error {
	targets = maps.Clone(targets)
	for len(targets) > 0 {
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
		// While this member is behind, there is no need to ask the store.
		if !m.progress.settled() || slices.ContainsFunc(m.progress.lags(targets), func(l Lag) bool { return l.Offsets > 0 }) {
			continue
		}
		if m.ResumeFromGroup {
			m.commit(ctx)
		}
		saved, err := m.savedPositions(ctx)
		if err != nil {
			return err
		}
		maps.DeleteFunc(targets, func(id partitionID, log logState) bool { return saved[id].next >= log.stable })
	}
	return errCaughtUp
}

func (m *member) commitLoop(ctx context.Context) error {
	for sleep(ctx, min(m.CheckInterval, time.Second)) == nil {
		m.commit(ctx)
	}
	return nil
}

// commit only logs a failure. The rows are safe, and the next commit makes up
// for it.
func (m *member) commit(ctx context.Context) {
	if err := m.progress.commit(ctx, m.client); err != nil && ctx.Err() == nil {
		m.Logger.Warn("could not commit offsets to the group", "error", err)
	}
}
