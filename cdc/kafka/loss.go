package kafka

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// checkResume returns where to read on from, if the log still continues at the
// position. The log must have been surveyed after the position was read.
func (m *member) checkResume(ctx context.Context, id partitionID, at position, log logState) (position, error) {
	switch {
	case anotherTopic(at.TopicID, log.topicID):
		return at, id.recreated()
	case at.next > log.end:
		return at, id.truncated(at.next)
	case at.unread() && log.start > 0:
		if !m.AcceptMissingStart {
			return at, id.missingStart(log.start)
		}
		at.next = log.start
	case log.expiredPast(at.next):
		return at, id.expired(at.next, log.start)
	case at.LeaderEpoch != noEpoch && at.LeaderEpoch != log.leaderEpoch:
		return at, m.checkEpoch(ctx, id, at, log)
	}
	return at, nil
}

func anotherTopic(saved string, id [16]byte) bool {
	now := idText(id)
	return saved != "" && now != "" && saved != now
}

// expiredPast says that retention removed records from next on. Some brokers
// also move the start when they compact, which is a gap like any other.
func (log logState) expiredPast(next int64) bool {
	return next < log.start && (log.expires || !log.compacted)
}

// checkEpoch finds a log that was cut back and has since grown past the
// position, so that its offsets stand for other records.
func (m *member) checkEpoch(ctx context.Context, id partitionID, at position, log logState) error {
	var answer kadm.OffsetForLeaderEpoch
	err := m.retry(ctx, brokerMayRecover, func() error {
		answers, err := kadm.NewClient(m.admin).OffsetForLeaderEpoch(ctx, kadm.OffsetForLeaderEpochRequest{id.topic: {id.number: at.LeaderEpoch}})
		var ok bool
		if answer, ok = answers[id.topic][id.number]; !ok {
			return cmp.Or[error](err, kerr.LeaderNotAvailable)
		}
		return answer.Err
	})
	switch {
	case err != nil:
		return fmt.Errorf("%v: checking the leader epoch: %w", id, err)
	case answer.EndOffset < 0 && at.LeaderEpoch > log.leaderEpoch, answer.EndOffset >= 0 && answer.EndOffset < at.next:
		return id.truncated(at.next)
	case answer.LeaderEpoch >= 0 && answer.LeaderEpoch < at.LeaderEpoch && !log.compacted:
		// The log has no record of that epoch, and the answer is about an earlier
		// one. Compaction alone can do that too.
		return id.truncated(at.next)
	}
	return nil
}

// checkGap judges the unseen offsets from p.next up to to. They are harmless
// unless a tombstone can have been written and removed there. So a long pause
// alone is no loss, and nor is an aborted transaction.
func (m *member) checkGap(ctx context.Context, p *partition, to int64) error {
	if p.next < p.log.start {
		m.Logger.Warn("the log starts beyond the position; that is harmless if compaction did it, but resync if the topic was purged",
			"topic", p.id.topic, "partition", p.id.number, "offset", p.next, "start", p.log.start)
	}
	if !p.log.compacted || p.fresh {
		return nil
	}
	behind, keep := p.behind(time.Now())
	if behind <= keep {
		return nil
	}
	var whole bool
	err := m.retry(ctx, brokerMayRecover, func() (err error) {
		whole, err = m.stillHolds(ctx, p.id, p.next, to)
		return err
	})
	if err != nil || whole {
		return err
	}
	return p.id.missedDeletes(p.next, to, time.Duration(behind)*time.Millisecond, time.Duration(keep)*time.Millisecond)
}

// stillHolds says whether every offset from from up to to has its record.
func (m *member) stillHolds(ctx context.Context, id partitionID, from, to int64) (bool, error) {
	s, err := takeSurvey(ctx, m.admin, id.topic)
	if err != nil || from < s[id].start {
		return false, err
	}
	for from < to {
		records, _, err := peek(ctx, m.admin, id, s[id], from, false)
		if err != nil || len(records) == 0 {
			return false, err
		}
		for _, r := range records {
			if r.Offset != from {
				return from >= to, nil
			}
			from++
		}
	}
	return true, nil
}
