package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
)

// A position is where a partition resumes. The zero checkpoint format says that
// nothing is known about the log there.
type position struct {
	next int64
	checkpoint
}

func (p position) unread() bool { return p.next == 0 && p.Format == 0 }

// A partition follows the reading of one partition that this member holds. It
// turns records into messages, each with a checkpoint that is true once that
// message is applied.
type partition struct {
	id  partitionID
	log logState
	position
	text string // the checkpoint's, or "" if that has changed

	fresh    bool  // nothing has been read, so no missed delete can matter yet
	fetched  int64 // one more than the last offset that the client delivered
	surveyed int64 // next, at the last survey
	stamped  int64 // CaughtUp, in the last message
	// goals are past ends of the log that have not been reached, oldest first.
	// With them a reader that is always a little behind still counts as caught
	// up a little while ago.
	goals []logState
}

func newPartition(id partitionID, at position, log logState) *partition {
	p := &partition{id: id, log: log, position: at, fetched: at.next, surveyed: -1}
	if p.fresh = at.Format == 0 || at.next == 0; p.fresh {
		p.CaughtUp, p.Keep = log.asked.UnixMilli(), log.keep
	}
	p.Format, p.TopicID = checkpointFormat, idText(log.topicID)
	p.observe(log)
	return p
}

// observe takes in a newer state of the log.
func (p *partition) observe(log logState) {
	p.log = log
	const goalsPerRetention, maxGoals = 64, 1024
	last := len(p.goals) - 1
	if last < 0 || (last < maxGoals && log.asked.Sub(p.goals[last].asked).Milliseconds() > log.keep/goalsPerRetention) {
		p.goals = append(p.goals, log)
	}
	p.passGoals()
}

func (p *partition) passGoals() {
	for len(p.goals) > 0 && p.next >= p.goals[0].stable {
		p.CaughtUp, p.Keep, p.text = p.goals[0].asked.UnixMilli(), p.goals[0].keep, ""
		p.goals = p.goals[1:]
	}
}

// behind returns how long ago the partition was caught up, and how long the
// tombstones written since then are sure to be kept.
func (p *partition) behind(now time.Time) (ms, keep int64) {
	return now.UnixMilli() - p.CaughtUp, min(p.Keep, p.log.keep)
}

// staleStamp says that an idle partition should save its checkpoint again.
func (p *partition) staleStamp() bool {
	return p.CaughtUp-p.stamped > min(p.Keep/16, time.Minute.Milliseconds())
}

// message moves past r. It appends r's headers to a slab, and returns that too.
func (p *partition) message(r *kgo.Record, slab []cdc.Header) (cdc.Message, []cdc.Header) {
	m := p.moveTo(r.Offset+1, r.LeaderEpoch)
	if r.Attrs.IsControl() {
		return m, slab
	}
	m.Control, m.Key, m.Value = false, r.Key, r.Value
	if first := len(slab); len(r.Headers) > 0 {
		for _, h := range r.Headers {
			slab = append(slab, cdc.Header{Key: h.Key, Value: h.Value})
		}
		m.Headers = slab[first:len(slab):len(slab)]
	}
	return m, slab
}

// moveTo returns the control message that saves next as the position.
func (p *partition) moveTo(next int64, leaderEpoch int32) cdc.Message {
	p.next = next
	if leaderEpoch != p.LeaderEpoch {
		p.LeaderEpoch, p.text = leaderEpoch, ""
	}
	if p.passGoals(); p.text == "" {
		p.text, p.stamped = p.encode(), p.CaughtUp
	}
	return cdc.Message{
		Topic: p.id.topic, Partition: p.id.number, Offset: next - 1,
		Control: true, Compacted: p.log.compacted, Checkpoint: p.text,
	}
}

// stamp returns the control message that saves the checkpoint where it stands.
func (p *partition) stamp() cdc.Message { return p.moveTo(p.next, p.LeaderEpoch) }
