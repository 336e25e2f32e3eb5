package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/kafka/internal/assemble"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

// A reader takes all partitions through a gate, from where the tables were saved.
// It has a pump of its own for the checks of what is fetched, and runs that.
type reader struct {
	*leader
	pump *pump
	done context.Context // ends before the leader's

	topics      []string
	sampled     [][2]string // topics, each with a table that it holds
	renamed     bool        // some topic is not named after its table
	discovering sync.Mutex

	// The leader sends on wanted, and then gets a load.
	wanted    chan struct{}
	loads     chan *load
	unsettled chan struct{}

	// The rest is for run's goroutine alone.
	gate       *assemble.Gate
	lanes      []*lane
	boundaries *partition
	midway     bool   // the last load ended inside a transaction
	positions  uint64 // the digest of the lanes' saved
	found      map[place]cdc.Message
}

// A lane is a partition of a table, with its messages that are in the gate.
type lane struct {
	*partition
	saved    savedPosition // once the loads so far are committed
	pending  []*run
	searched int64 // settle has looked for truncates up to here
}

type place struct {
	lane   int
	offset int64
}

func (r *reader) start(s survey) (err error) {
	m := r.pump.member
	offsets := map[string]map[int32]kgo.Offset{}
	for id, part := range r.pump.held {
		if offsets[id.topic] == nil {
			offsets[id.topic] = map[int32]kgo.Offset{}
		}
		offsets[id.topic][id.number] = kgo.NewOffset().At(part.next).WithEpoch(part.LeaderEpoch)
	}
	options := slices.DeleteFunc(slices.Clone(r.Options), func(o kgo.Opt) bool { _, group := o.(kgo.GroupOpt); return group })
	// A partition that is resumed waits for the fetch under way, and all others for it.
	options = append(options, kgo.FetchMaxWait(100*time.Millisecond), kgo.ConsumePartitions(offsets))
	if err := m.connect(s.leaders(), options); err != nil {
		return err
	}
	r.progress.hold(r.parentsFirst(s))
	for _, task := range []func(context.Context) error{r.poll, r.run, r.watch, r.settle} {
		m.running.Go(func() { m.stop(task(m.done)) })
	}
	return nil
}

func (r *reader) close() {
	m := r.pump.member
	m.stop(nil)
	m.running.Wait()
	if m.client != nil {
		m.hangUp()
		m.client.Close()
	}
}

func (r *reader) poll(ctx context.Context) error {
	return r.pump.pollInto(ctx, func(ctx context.Context, fetches kgo.Fetches) error {
		if err := r.pump.receive(ctx, fetches); err != nil {
			return err
		}
		fetched := map[partitionID][]*kgo.Record{}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			id := partitionID{p.Topic, p.Partition}
			fetched[id] = append(fetched[id], p.Records...)
		})
		return r.feed(fetched)
	})
}

func (r *reader) run(ctx context.Context) error {
	var asked [2]uint64
	for {
		if err := r.feed(nil); err != nil {
			return err
		}
		stop := r.gate.Run(r.BatchBytes)
		var wanted chan struct{}
		switch {
		case r.gate.Ready(r.BatchBytes):
			wanted = r.wanted
		case stop != nil:
			return stop
		case r.catchUp && r.reached():
			return r.caughtUp()
		}
		// Most rows that a transaction lacks are just about to come.
		if w, _ := r.gate.Waiting(); w.Barrier && (w.Rows == nil || w.Search) && asked != keyOf(w) {
			asked = keyOf(w)
			select {
			case r.unsettled <- struct{}{}:
			default:
			}
		}
		r.regulate()
		select {
		case f := <-r.pump.calls:
			f()
		case <-wanted:
			if r.loads <- r.cut(); r.catchUp && r.reached() { // a busy source never lets it rest
				return r.caughtUp()
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// caughtUp is errCaughtUp, unless rows wait for a topic that has never had a boundary.
func (r *reader) caughtUp() error {
	for _, l := range r.lanes {
		if len(l.pending) > 0 && l.saved.next < r.targets[l.id].stable && r.boundaries.next == 0 {
			return stop("no-transactions", r.topic, fmt.Errorf("topic %q has changes, but topic %q has no transactions; check that it is the connector's", l.id.topic, r.topic), "Transactions")
		}
	}
	return errCaughtUp
}

func (r *reader) reached() bool {
	ends, empty := make([]int64, len(r.lanes)), true
	for i, l := range r.lanes {
		ends[i] = r.targets[l.id].stable
		empty = empty && ends[i] <= l.log.start
	}
	return empty || r.gate.Reached(ends, r.targets[r.boundaries.id].stable)
}

// feed decodes what the pump has queued, and adds it to the gate. The records, if
// they were just fetched, say when it was sent.
func (r *reader) feed(fetched map[partitionID][]*kgo.Record) error {
	for i, l := range r.lanes {
		messages, sent := takeQueue(l.partition, fetched)
		if r.gate.Expect(i, l.end); len(messages) == 0 {
			continue
		}
		batch, records := r.decode(l.table, messages), make([]assemble.Record, len(messages))
		for j := range messages {
			m, record := &messages[j], &records[j]
			record.Offset, record.Sent, record.Weight = m.Offset, sent(m), r.pump.weigh(m)
			if err := describe(record, batch, j, m); err != nil {
				record.Fail(err)
			}
		}
		l.pending = append(l.pending, &run{messages: messages, batch: batch})
		r.gate.Add(i, records...)
	}
	messages, sent := takeQueue(r.boundaries, fetched)
	for i := range messages {
		m := &messages[i]
		b := assemble.Boundary{Offset: m.Offset, Checkpoint: m.Checkpoint, Sent: sent(m)}
		if !m.Control {
			var err error
			if b.Boundary, err = r.Transactions.Decode(r.done, *m); err != nil {
				return &stream.Error{Topic: m.Topic, Offset: m.Offset, Err: err}
			}
		}
		r.gate.AddBoundary(b)
	}
	return nil
}

// decode can save settings with a table's first row, and so wait for the open
// transaction, which waits for it. That one then gives way.
func (r *reader) decode(t *table, messages []cdc.Message) batch {
	if r.midway {
		defer time.AfterFunc(5*time.Second, func() { r.pump.stop(errReshaped) }).Stop()
	}
	return t.inside.Decode(r.leader.done, messages...)
}

// takeQueue empties a partition's queue. Call sent for its messages in order.
func takeQueue(p *partition, fetched map[partitionID][]*kgo.Record) (messages []cdc.Message, sent func(*cdc.Message) time.Time) {
	messages, p.queue, p.weight = p.queue, nil, 0
	records := fetched[p.id]
	return messages, func(m *cdc.Message) time.Time {
		for len(records) > 0 && records[0].Offset < m.Offset {
			records = records[1:]
		}
		if len(records) == 0 {
			return time.Time{}
		}
		return records[0].Timestamp
	}
}

// regulate polls unless a load is ready and the next is at hand. When much is
// queued, the partitions that are ahead pause, so that those behind catch up.
func (r *reader) regulate() {
	boundaries := r.gate.Boundaries() * max(recordOverhead, r.BatchBytes/r.BatchSize/4)
	queued, behind := boundaries, 1
	for i, l := range r.lanes {
		if queued += r.gate.Queued(i); l.next < l.end {
			behind++
		}
	}
	if !r.pump.polling && r.gate.Full(r.BatchBytes) && queued >= r.BatchBytes/2 {
		return
	}
	crowded, share := queued >= r.BatchBytes, r.BatchBytes/(len(r.lanes)+1)
	r.pump.pause(r.boundaries, crowded && boundaries > share)
	for i, l := range r.lanes {
		r.pump.pause(l.partition, crowded && r.gate.Queued(i) > share)
	}
	if !r.pump.polling {
		r.pump.polling = true
		r.pump.room <- allowance{memory: int64(r.BatchBytes / 2), shares: behind}
	}
}

func (r *reader) cut() *load {
	cut := r.gate.Cut()
	d := &load{whole: cut.Whole}
	r.midway = !cut.Whole
	var pieces []piece
	for i, l := range r.lanes {
		for _, pending := range l.pending[:min(len(l.pending), 2)] { // the first may be a stamp alone
			if j := slices.IndexFunc(pending.messages, func(m cdc.Message) bool { return m.Value != nil }); j >= 0 && !cut.Whole {
				d.samples = append(d.samples, stray{l.table, pending.messages[j]})
			}
		}
		pieces = append(pieces, r.take(l, cut.Records[i])...)
		if len(pieces) > 0 && (i+1 == len(r.lanes) || r.lanes[i+1].table != l.table) {
			d.parts, pieces = append(d.parts, newPart(pieces)), nil
		}
	}
	for _, found := range cut.Early {
		d.early = append(d.early, stray{r.lanes[found.Partition].table, r.found[place{found.Partition, found.Offset}]})
	}
	d.saves = standing{cut.State, r.positions}
	return d
}

// take removes the messages of some records from a lane.
func (r *reader) take(l *lane, records []assemble.Record) (pieces []piece) {
	if len(records) == 0 {
		return nil
	}
	r.positions -= l.saved.digest(l.id)
	for len(records) > 0 {
		from := l.pending[0]
		n := min(len(records), len(from.messages))
		taken := piece{run: &run{messages: from.messages[:n], batch: from.batch.Slice(0, n)}, from: l.partition}
		for i := range n {
			switch taken.changed = later(taken.changed, records[i].Time); {
			case records[i].Repeat:
				taken.batch.Skip(i, cdc.Duplicate)
			case records[i].Kind == assemble.Tombstone: // its delete may have been skipped
				taken.batch.Skip(i, cdc.Ignored)
			}
		}
		last := &from.messages[n-1]
		l.saved, pieces, records = savedPosition{last.Offset + 1, last.Checkpoint}, append(pieces, taken), records[n:]
		if from.batch, from.messages = from.batch.Slice(n, len(from.messages)), from.messages[n:]; len(from.messages) == 0 {
			l.pending = slices.Delete(l.pending, 0, 1)
		}
	}
	r.positions += l.saved.digest(l.id)
	return pieces
}

// look surveys the topics, and ends the reader if there are more than it reads.
func (r *reader) look(ctx context.Context) (survey, error) {
	r.discovering.Lock()
	_, err := r.discover(r.leader.done) // a table that is being opened outlives the reader
	r.discovering.Unlock()
	if err != nil {
		return nil, err
	}
	s, err := r.pump.surveyWith(ctx, slices.Clone(r.topics))
	if err == nil && (len(s) != len(r.lanes)+1 || r.tables.opening() || !slices.Equal(r.topics, r.tables.topics())) {
		return nil, errReshaped
	}
	return s, err
}
