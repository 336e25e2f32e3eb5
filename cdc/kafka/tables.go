package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/internal/inside"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/retry"
	"github.com/cdcapply/cdcapply/store"
)

type batch = inside.Batch[stream.Result]

func insideOf(s *stream.Stream) inside.Stream[stream.Result] { return inside.Of[stream.Result](s) }

// A table is a stream that the member feeds.
type table struct {
	*stream.Stream
	inside inside.Stream[stream.Result]
	topic  string // the first of its topics, which names it in messages

	// done ends when the table stops, or the run does.
	done context.Context
	stop context.CancelCauseFunc

	partitions atomic.Pointer[[]partitionID] // of all its topics
	registered int                           // how many of them the stream has been told of; its job's
	writes     atomic.Int64                  // how many batches with changes it has had
	streamed   atomic.Bool                   // it has had a change that is not a snapshot's
	early      atomic.Bool                   // see isEarly
	// What the last looks found:
	parked, halfDone atomic.Int64

	constraints store.Constraints // guarded by the mutex of tables
	workload                      // the pump's
}

// tables says what has become of each topic that the member has met.
type tables struct {
	mu       sync.Mutex
	byTopic  map[string]*table // the topics that are read
	byStream map[*stream.Stream]*table
	unread   map[string]unread
	stops    []error
	families []family
}

// unread is why a topic is not read.
type unread struct {
	opening bool
	// notYet says that it is offered again once the sum of its ends is not size.
	notYet bool
	size   int64
}

func newTables() *tables {
	return &tables{byTopic: map[string]*table{}, byStream: map[*stream.Stream]*table{}, unread: map[string]unread{}}
}

// of returns nil unless the topic is read.
func (ts *tables) of(topic string) *table {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.byTopic[topic]
}

// topics returns those that are read, by name.
func (ts *tables) topics() []string {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return slices.Sorted(maps.Keys(ts.byTopic))
}

// topicsOf returns those that are read into some tables.
func (ts *tables) topicsOf(some ...*table) []string {
	return slices.DeleteFunc(ts.topics(), func(topic string) bool { return !slices.Contains(some, ts.of(topic)) })
}

// grouped returns all running tables. The result is never modified.
func (ts *tables) grouped() []family {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.families
}

func (ts *tables) all() (all []*table) {
	for _, f := range ts.grouped() {
		all = append(all, f.tables...)
	}
	return all
}

// state returns the topic's table, or else why it has none if it has been met.
func (ts *tables) state(topic string) (t *table, why unread, met bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	why, met = ts.unread[topic]
	return ts.byTopic[topic], why, met
}

func (ts *tables) leave(topic string, why unread) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.unread[topic] = why
}

// surveyed tells the tables their partitions.
func (ts *tables) surveyed(s survey) {
	partitions := map[*table][]partitionID{}
	for _, id := range s.ids() {
		if t := ts.of(id.topic); t != nil {
			partitions[t] = append(partitions[t], id)
		}
	}
	for t, ids := range partitions {
		t.partitions.Store(&ids)
	}
}

// stopped returns the errors of all that have stopped.
func (ts *tables) stopped() error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return errors.Join(ts.stops...)
}

// add starts to read a topic into a stream.
func (m *member) add(topic string, s *stream.Stream, constraints store.Constraints) {
	ts := m.tables
	ts.mu.Lock()
	t := ts.byStream[s]
	if t == nil {
		t = &table{Stream: s, inside: insideOf(s), topic: topic, constraints: constraints}
		t.done, t.stop = context.WithCancelCause(m.done)
		ts.byStream[s] = t
		m.running.Go(func() { m.tend(t, m.checkHalfDone) })
		if s.Parker() != nil {
			m.running.Go(func() {
				m.tend(t, func(ctx context.Context, t *table) (rows int64, err error) {
					rows, _, err = m.retryParked(ctx, t)
					return rows, err
				})
			})
		}
	}
	stopped := context.Cause(t.done)
	if stopped == nil {
		ts.byTopic[topic] = t
		delete(ts.unread, topic)
		ts.regroup()
	}
	ts.mu.Unlock()
	if stopped != nil {
		m.fail(topic, stopped)
	}
}

// tend looks for one kind of trouble in a table, for at most a tenth of the time.
// A table in which it finds none is left alone until it is written to, or for an
// hour, since other programs write to it too.
func (m *member) tend(t *table, look func(context.Context, *table) (found int64, err error)) {
	var writes, found int64
	var began time.Time
	for pause := m.CheckInterval; retry.Sleep(t.done, pause) == nil; {
		if now := t.writes.Load(); now != writes || found > 0 || time.Since(began) > time.Hour {
			began = time.Now()
			var err error
			found, err = look(t.done, t)
			m.fail(t.topic, err)
			writes, pause = now, max(m.CheckInterval, min(9*time.Since(began), time.Minute))
		}
	}
}

var errAllStopped = errors.New("all topics have stopped")

// fail stops a topic and the others of its table, or the whole run. It does
// nothing if err is nil.
func (m *member) fail(topic string, err error) {
	if err == nil || m.done.Err() != nil {
		return
	}
	// These are the server's trouble, not the table's, and a restart cures them.
	code := cdc.CodeOf(err)
	if !m.KeepGoing || code == "lost-writes" || (code == codeGaveUp && !m.catchUp) {
		m.stop(err)
		return
	}
	topics, left := m.tables.remove(topic, err)
	for _, topic := range topics {
		m.Logger.Error("stopped a topic; the others go on", "topic", topic, "error", err)
		if m.Hooks.Stopped != nil {
			m.Hooks.Stopped(topic, err)
		}
	}
	if left == 0 && m.Match == nil {
		m.stop(errAllStopped)
	}
}

// remove returns the topics that it stopped, and how many are still read or opened.
func (ts *tables) remove(topic string, err error) (topics []string, left int) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.byTopic[topic]; t != nil {
		t.stop(err)
		for name, other := range ts.byTopic {
			if other == t {
				topics = append(topics, name)
			}
		}
	} else if why, met := ts.unread[topic]; !met || why != (unread{}) {
		topics = []string{topic}
	}
	for _, name := range topics {
		delete(ts.byTopic, name)
		ts.unread[name] = unread{}
	}
	if len(topics) > 0 {
		ts.stops = append(ts.stops, err)
		ts.regroup()
	}
	for _, why := range ts.unread {
		if why.opening {
			left++
		}
	}
	return topics, left + len(ts.byTopic)
}
