package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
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
	err := m.ask(ctx, fmt.Sprintf("the leader epoch of %v", id), func(ctx context.Context) error {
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

// lastHole returns the end of the last gap before or among the records that
// compaction made, or 0. Later gaps hold aborted records. Earlier ones need no
// look: compaction works from the log's start, and removes aborted records too.
func (m *member) lastHole(ctx context.Context, p *partition, records []*kgo.Record) (int64, error) {
	for i := len(records) - 1; i >= 0 && p.log.compacted; i-- {
		from, to := p.next, records[i].Offset
		if i > 0 {
			from = records[i-1].Offset + 1
		}
		if hole, err := m.isHole(ctx, p, from, to); hole || err != nil {
			return to, err
		}
	}
	return 0, nil
}

// isHole says whether compaction has removed any record from from up to to. It
// reads uncommitted, so that it sees aborted records.
func (m *member) isHole(ctx context.Context, p *partition, from, to int64) (hole bool, _ error) {
	if from == to || !p.log.compacted {
		return false, nil
	}
	log, stale := p.log, false
	err := m.ask(ctx, fmt.Sprintf("offsets %d to %d of %v", from, to-1, p.id), func(ctx context.Context) error {
		if stale { // the leader or the log's start may have moved
			s, err := takeSurvey(ctx, m.admin, p.id.topic)
			if err != nil {
				return err
			}
			log = s[p.id]
		}
		stale = true
		for hole = from < log.start; !hole && from < to; {
			records, _, err := peek(ctx, m.admin, p.id, log, from, false)
			if errors.Is(err, kerr.OffsetOutOfRange) {
				records, err = nil, nil
			}
			if err != nil {
				return err
			}
			hole = len(records) == 0
			for i := 0; i < len(records) && !hole && from < to; i++ {
				hole, from = records[i].Offset != from, from+1
			}
		}
		return nil
	})
	return hole, err
}

// checkHole judges the offsets from p.next up to to, which compaction removed.
// They are harmless unless a tombstone can have been written and removed there.
// So a long pause alone is no loss.
func (m *member) checkHole(p *partition, to int64) error {
	if p.next < p.log.start {
		m.Logger.Warn("the log starts beyond the saved offset; that is harmless if compaction did it, but resync if the topic was purged",
			"topic", p.id.topic, "partition", p.id.number, "offset", p.next, "start", p.log.start)
	}
	if len(p.Open) > 0 {
		p.Open, p.text = nil, "" // their markers may have been there
	}
	if behind, keep := p.behind(time.Now()); !p.fresh && behind > keep {
		return p.id.missedDeletes(p.next, to, time.Duration(behind)*time.Millisecond, time.Duration(keep)*time.Millisecond)
	}
	return nil
}
