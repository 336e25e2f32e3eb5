package kafka

import (
	"cmp"
	"context"
	"hash/maphash"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/version"
)

// An OldSnapshot is a snapshot in a topic's past, from which a new table could go
// on: resync the table at Offsets, let it catch up, and sweep.
//
// That deletes the rows that the snapshot lacks. It is wrong after a blocking
// snapshot with a filter, whose messages look like those of a whole one. So do it
// unasked only if the snapshot is Whole, or Covers all that the table holds.
type OldSnapshot struct {
	_ struct{}

	// Offsets are where it begins, on every partition.
	Offsets []maintain.Offset
	// Whole says that the connector took it as it does its first one: at a start,
	// before it streamed anything. Only PostgreSQL's positions can show that. Like
	// the first, it is then trusted to hold the whole table.
	Whole bool
	// Covers says that it, or a later change, names every row that the earlier
	// messages left. That is found out for up to 2 million rows on a partition.
	Covers bool
}

// FindOldSnapshot serves a stream that has stopped at a second snapshot. If Kafka
// had that message by the given time, it returns the topic's last snapshot of
// that age, and else nil. It reads the whole topic twice. The client stays the
// caller's.
func FindOldSnapshot(ctx context.Context, client *kgo.Client, s *stream.Stream, stop *stream.Error, by time.Time) (*OldSnapshot, error) {
	logs, err := takeSurvey(ctx, client, stop.Topic)
	if err != nil {
		return nil, err
	}
	at := partitionID{stop.Topic, stop.Partition}
	records, _, err := peek(ctx, client, at, logs[at], stop.Offset, true)
	if err != nil || len(records) == 0 || records[0].Timestamp.After(by) {
		return nil, err
	}
	last, err := lastSnapshot(changesIn(ctx, client, s, logs), by)
	if last == nil {
		return nil, err
	}
	old := &OldSnapshot{Covers: true}
	for _, id := range logs.ids() {
		start, err := old.weigh(changesIn(ctx, client, s, survey{id: logs[id]}), last, logs[id].stable)
		if err != nil {
			return nil, err
		}
		old.Offsets = append(old.Offsets, maintain.Offset{Topic: id.topic, Partition: id.number, Next: start})
	}
	old.Whole = last.followsRestart()
	return old, nil
}

// A sighting is a change in the record that holds it.
type sighting struct {
	cdc.Change[struct{}]
	record *kgo.Record
}

func changesIn(ctx context.Context, client *kgo.Client, s *stream.Stream, logs survey) iter.Seq2[sighting, error] {
	return func(yield func(sighting, error) bool) {
		for records, err := range scan(ctx, client, logs) {
			if err != nil {
				yield(sighting{}, err)
				return
			}
			for _, r := range records {
				m := cdc.Message{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Key: r.Key, Value: r.Value}
				for _, h := range r.Headers {
					m.Headers = append(m.Headers, cdc.Header{Key: h.Key, Value: h.Value})
				}
				for c := range insideOf(s).Decode(ctx, m).Changes(0) {
					if !yield(sighting{c, r}, nil) {
						return
					}
				}
			}
		}
	}
}

// A moment orders records of different partitions. One task of the connector
// sends them all in turn, so Kafka's time does that; the source's breaks ties.
type moment struct{ sent, made time.Time }

func (s *sighting) moment() moment { return moment{s.record.Timestamp, s.Time} }

func (m moment) before(n moment) bool {
	return cmp.Or(m.sent.Compare(n.sent), m.made.Compare(n.made)) < 0
}

// A snapshot is the rows that share one source position.
type snapshot struct {
	position version.Version
	began    moment
	starts   map[int32]int64 // of the partitions that have some of its rows
	// previous is the version of the last change before it, and previousAt its moment.
	previous   version.Version
	previousAt moment
}

// lastSnapshot returns the last that began by the given time, or nil.
func lastSnapshot(changes iter.Seq2[sighting, error], by time.Time) (last *snapshot, _ error) {
	snapshots := map[version.Version]*snapshot{}
	for c, err := range changes {
		if err != nil {
			return nil, err
		}
		position := c.Version.WithTie(0)
		if !c.Snapshot || position.IsZero() {
			continue
		}
		s := snapshots[position]
		if s == nil {
			s = &snapshot{position: position, began: c.moment(), starts: map[int32]int64{}}
			snapshots[position] = s
		}
		if _, ok := s.starts[c.record.Partition]; !ok {
			s.starts[c.record.Partition] = c.record.Offset
		}
		if c.moment().before(s.began) {
			s.began = c.moment()
		}
	}
	for _, s := range snapshots {
		if !s.began.sent.After(by) && (last == nil || last.began.before(s.began)) {
			last = s
		}
	}
	return last, nil
}

// includes reports whether c is a row of the snapshot, or follows its beginning.
func (s *snapshot) includes(c *sighting) bool {
	if start, hasRows := s.starts[c.record.Partition]; hasRows {
		return c.record.Offset >= start
	}
	return !c.moment().before(s.began)
}

// followsRestart reports whether the connector knew of a commit just before the
// snapshot, and of none when it took it. Only a new start does that. A blocking
// snapshot keeps the position of the paused stream, with or without a commit.
func (s *snapshot) followsRestart() bool {
	postgres := version.Postgres(0, 0, 0).Scheme()
	return s.previous.Scheme() == postgres && s.position.Scheme() == postgres && s.previous.Parts()[0] != 0 && s.position.Parts()[0] == 0
}

// mostKeys bounds the memory that finding out Covers takes, to about 60 MiB.
const mostKeys = 2_000_000

// weigh notes in o and s what one partition shows, and returns the offset at which s
// begins there. That is end if nothing has followed.
func (o *OldSnapshot) weigh(changes iter.Seq2[sighting, error], s *snapshot, end int64) (start int64, _ error) {
	start = end
	seed, left := maphash.MakeSeed(), map[uint64]struct{}{} // the keys of rows that only earlier messages hold
	for c, err := range changes {
		if err != nil {
			return 0, err
		}
		if start == end && s.includes(&c) {
			start = c.record.Offset
		}
		earlier := start == end
		if earlier && !c.Version.IsZero() && !c.moment().before(s.previousAt) {
			s.previous, s.previousAt = c.Version, c.moment()
		}
		switch key := maphash.String(seed, c.Key); {
		case !o.Covers || c.Op == cdc.Truncate:
		case c.Op == cdc.Delete, !earlier && c.Op == cdc.Upsert && len(c.Unavailable) == 0:
			delete(left, key)
		case earlier:
			left[key] = struct{}{}
			o.Covers = len(left) <= mostKeys
		}
	}
	o.Covers = o.Covers && len(left) == 0
	return start, nil
}
