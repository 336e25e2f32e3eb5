package kafka

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/kafka/internal/assemble"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/retry"
)

// newReader starts to read from where the tables are. If ctx is a transaction's,
// that has written nothing yet.
func (l *leader) newReader(ctx context.Context) (*reader, error) {
	defer l.keepUp()()
	if err := l.tables.awaitOpen(ctx); err != nil {
		return nil, err
	}
	r := &reader{
		leader: l, wanted: make(chan struct{}), loads: make(chan *load, 1), unsettled: make(chan struct{}, 1),
		topics: l.tables.topics(), found: map[place]cdc.Message{},
	}
	r.pump = newPump(&member{Config: l.Config, catchUp: l.catchUp, longWait: l.longWait, admin: l.admin, tables: l.tables})
	r.pump.pump = r.pump
	r.pump.done, r.pump.stop = context.WithCancelCause(l.done)
	r.done = r.pump.done
	state, s, err := r.recall(ctx)
	if l.complete = state.Complete; err == nil && !l.complete {
		err = l.renew(ctx, new(standing))
	}
	if err == nil {
		err = r.start(s)
	}
	if err != nil {
		r.close()
		return nil, err
	}
	l.Logger.Info("reading transactions", "topics", len(r.topics), "complete", state.Complete, "after", state.Position)
	return r, nil
}

func (ts *tables) awaitOpen(ctx context.Context) (err error) {
	for err == nil && ts.opening() {
		err = retry.Sleep(ctx, 50*time.Millisecond)
	}
	return err
}

// opening says that a topic's table is still being looked for.
func (ts *tables) opening() bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, why := range ts.unread {
		if why.opening {
			return true
		}
	}
	return false
}

// recall makes the lanes and the gate. It returns the state that the gate begins
// in, which is not complete if the tables may be anywhere else than it was saved.
func (r *reader) recall(ctx context.Context) (state assemble.State, s survey, _ error) {
	record, err := r.read(ctx)
	if err != nil {
		return state, nil, err
	}
	saved, newest := map[partitionID]savedPosition{}, map[string]map[int32]int64{}
	for _, topic := range r.topics {
		t := r.tables.of(topic)
		if t.inside.Transactor() == nil {
			return state, nil, fmt.Errorf("the store of topic %q cannot share a transaction with others; use an SQL store", topic)
		}
		positions, err := t.Positions(ctx)
		if err == nil {
			newest[topic], err = t.inside.Newest(ctx, topic)
		}
		if err != nil {
			return state, nil, fmt.Errorf("reading the saved offsets of topic %q: %w", topic, err)
		}
		for _, p := range positions {
			saved[partitionID{p.Topic, p.Partition}] = savedPosition{p.Next, p.Checkpoint}
		}
	}
	if s, err = r.surveyWith(r.done, slices.Clone(r.topics)); err != nil {
		return state, nil, err
	}

	state = record.State
	var starts []assemble.Start
	var resynced, streamed bool
	for _, id := range r.parentsFirst(s) {
		part, err := r.hold(id, saved[id], s[id], r.tables.of(id.topic))
		if err != nil {
			return state, nil, err
		}
		start := assemble.Start{Next: part.next}
		if offset, ok := newest[id.topic][id.number]; offset < 0 {
			resynced = true
		} else if ok {
			streamed = true
			start.Highest, err = r.sample(part, offset, offset+1)
			if start.Highest == nil { // retention has removed it
				start.Highest = new(assemble.Record)
			}
		}
		if err != nil {
			return state, nil, err
		}
		// Decoding a first row can save settings, which must not wait for a transaction's locks.
		first, err := r.sample(part, part.next, part.log.stable)
		if err != nil {
			return state, nil, err
		}
		if saved[id].next == 0 && first != nil && first.Order <= record.Order {
			state = assemble.State{} // a table that is new here, but not at the source
		}
		r.positions += saved[id].digest(id)
		starts, r.lanes = append(starts, start), append(r.lanes, &lane{partition: part, saved: saved[id], searched: part.next})
		r.pump.enqueue(part, part.stamp())
	}
	if r.positions != record.Positions {
		state = assemble.State{}
	}
	if resynced && !streamed && !state.Complete {
		return state, nil, stop("later-snapshot", "", errors.New("the tables have been resynced, and nothing says where their new snapshot belongs among the transactions; "+
			"run without Transactions until it is swept and one change has followed it"), "Transactions")
	}

	id := partitionID{r.topic, 0}
	from := savedPosition{state.Next, state.Checkpoint}
	if from.next == 0 {
		from.next = s[id].start // the first END covers all before it
	}
	r.boundaries, err = r.hold(id, from, s[id], &table{topic: id.topic, done: r.done})
	r.gate = assemble.New(state, starts, r.follows)
	if err == nil {
		r.gate.AddBoundary(assemble.Boundary{Offset: from.next - 1, Checkpoint: from.checkpoint})
		err = r.checkOneConnector()
	}
	return state, s, err
}

// digest is summed over the partitions. One that is unread counts as one that does not exist.
func (p savedPosition) digest(id partitionID) uint64 {
	if p.next == 0 {
		return 0
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%d/%s", id.topic, id.number, p.next, p.checkpoint))
	return binary.BigEndian.Uint64(sum[:])
}

// parentsFirst returns the tables' partitions, table by table.
func (r *reader) parentsFirst(s survey) []partitionID {
	ranks := map[*table]int{}
	for rank, t := range r.tables.all() {
		ranks[t] = rank
	}
	ids := slices.DeleteFunc(s.ids(), func(id partitionID) bool { return id.topic == r.topic })
	slices.SortStableFunc(ids, func(a, b partitionID) int { return ranks[r.tables.of(a.topic)] - ranks[r.tables.of(b.topic)] })
	return ids
}

// hold checks that a partition's log goes on at a position, and has the pump follow it.
func (r *reader) hold(id partitionID, saved savedPosition, log logState, t *table) (_ *partition, err error) {
	at := position{next: saved.next}
	if at.checkpoint, err = parseCheckpoint(saved.checkpoint); err != nil {
		return nil, stop("bad-checkpoint", id.topic, fmt.Errorf("%v: %w", id, err))
	}
	if at, err = r.pump.checkResume(r.done, id, at, log); err != nil {
		return nil, err
	}
	part := newPartition(id, at, log)
	part.table, r.pump.held[id] = t, part
	return part, nil
}

// sample returns the first change that one fetch finds between two offsets, or nil.
func (r *reader) sample(part *partition, from, to int64) (*assemble.Record, error) {
	if from < part.log.start || from >= to {
		return nil, nil
	}
	records, err := r.peekAt(part.id, from)
	for _, record := range records {
		if record.Offset >= to || record.Attrs.IsControl() || record.Value == nil {
			continue
		}
		found, _, err := r.decodeRecord(part.table, record)
		if storeMayRecover(err) {
			return nil, err
		}
		if found.Table != "" {
			r.sampled = append(r.sampled, [2]string{part.id.topic, found.Table})
		}
		if found.Kind != assemble.Empty { // any other fault is met when it is read
			return &found, nil
		}
	}
	return nil, err
}

// peekAt is peek at whichever broker leads the partition.
func (r *reader) peekAt(id partitionID, from int64) (records []*kgo.Record, _ error) {
	err := r.pump.ask(r.done, fmt.Sprintf("offset %d of %v", from, id), func(ctx context.Context) error {
		s, err := findPartitions(ctx, r.admin, []string{id.topic})
		if err == nil {
			records, _, err = peek(ctx, r.admin, id, s[id], from, true)
		}
		return err
	})
	return records, err
}

// decodeRecord reads a record that was not polled.
func (r *reader) decodeRecord(t *table, record *kgo.Record) (assemble.Record, cdc.Message, error) {
	m := cdc.Message{Topic: record.Topic, Partition: record.Partition, Offset: record.Offset}
	fill(&m, record, nil)
	found := assemble.Record{Offset: m.Offset, Sent: record.Timestamp}
	err := describe(&found, t.inside.Decode(r.done, m), 0, &m)
	return found, m, err
}

// describe fills in a record from message i of a batch.
func describe(r *assemble.Record, batch batch, i int, m *cdc.Message) error {
	if err := batch.Err(i); err != nil {
		return err
	}
	if err := r.Describe(batch.Changes(i)); err != nil {
		return &stream.Error{Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Err: err}
	}
	return nil
}

// prefix is that of the connector's topics, with its dot.
func (r *reader) prefix() string {
	return r.topic[:strings.LastIndexByte(r.topic, '.')+1]
}

// topicName spells a table's name as Debezium does in that of its topic.
func topicName(table string) string {
	return strings.Map(func(c rune) rune {
		if c == '.' || c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			return c
		}
		return '_'
	}, table)
}

// checkOneConnector refuses a topic that is named after another connector than the
// rest, and notes whether a transform has renamed any.
func (r *reader) checkOneConnector() error {
	ours := func(topic string) bool { return strings.HasPrefix(topic, r.prefix()) }
	r.renamed = r.prefix() == "" || slices.ContainsFunc(r.topics, func(topic string) bool { return !ours(topic) })
	for _, sample := range r.sampled {
		topic, name := sample[0], topicName(sample[1])
		r.renamed = r.renamed || topic != r.prefix()+name
		if !ours(topic) && strings.HasSuffix(topic, "."+name) && slices.ContainsFunc(r.topics, ours) {
			return stop("two-connectors", topic, fmt.Errorf("topic %q is of another connector than topic %q, so that does not count its rows; give it a run of its own",
				topic, r.topic), "Transactions")
		}
	}
	return nil
}

// follows goes by the name that the table's topic would have.
func (r *reader) follows(table string) assemble.Following {
	topic := r.prefix() + topicName(table)
	switch t, why, met := r.tables.state(topic); {
	case t != nil:
		return assemble.Followed
	case why.notYet && why.size > 0:
		return assemble.NotYet
	case r.renamed:
		return assemble.Perhaps
	case why.notYet || why.opening || !met && r.Match != nil && r.Match(topic):
		return assemble.Followed // its topic or its table is yet to come
	}
	return assemble.Unfollowed
}
