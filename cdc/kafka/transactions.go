package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store"
)

// Transactions are the settings for applying source transactions whole, so that
// every commit shows a state that the source had. docs/transactions.md has what
// that takes of the connector. Topic, Decode and Store are required. Package
// replicate fills them in for Debezium.
//
// The consumer then joins no group. One process reads all partitions, and any
// other with the same Store stands by. All streams must be in source order, and
// their stores must share transactions with Store. Any table's stop ends the run.
type Transactions struct {
	_ struct{}

	// Topic is the connector's transaction topic, and Decode reads it.
	Topic  string
	Decode func(context.Context, cdc.Message) (cdc.Boundary, error)
	// Store keeps which process leads, and how far it is. For readers it gets a row
	// with the key topic, and the columns complete, source_position and source_time.
	Store store.Store[string, cdc.Row]

	// Saved returns the Order up to which the connector has saved its offset, for
	// the boundaries of an origin: 0 until its snapshot is over, and then at least 1.
	// It tells when a transaction whose count is in doubt has been sent whole.
	Saved func(ctx context.Context, origin string) (uint64, error)
	// Wait stands in for Saved: all of a transaction is taken to be in Kafka this
	// long after its END was sent. Zero means 30 seconds.
	Wait time.Duration
	// Lease is how long a standby lets the leader be silent. Zero means 10 seconds.
	Lease time.Duration
}

// Waiting says what the next source transaction lacks.
type Waiting struct {
	_ struct{}

	// Transaction is the source's id, or "snapshot". It is empty if none waits.
	Transaction string
	// For says in words what it waits for, and Since from when.
	For   string
	Since time.Time
	// Rows counts those that have yet to come, by source table.
	Rows map[string]int
}

// prepareTransactions checks c.Transactions, and fills in its defaults.
func (c *Config) prepareTransactions() error {
	t := *c.Transactions
	_, shares := t.Store.(store.Transactor)
	switch {
	case t.Topic == "" || t.Decode == nil || !shares:
		return errors.New("whole transactions need a Topic, a Decode and a Store that is a store.Transactor")
	case t.Wait < 0 || t.Lease < 0:
		return errors.New("the Wait and Lease of Transactions cannot be negative")
	case c.Topics[t.Topic] != nil:
		return fmt.Errorf("topic %q cannot hold both the transactions and a table", t.Topic)
	case c.ResumeFromGroup || c.KeepGoing:
		return errors.New("whole transactions save all tables and offsets together; leave out ResumeFromGroup and KeepGoing")
	}
	t.Wait, t.Lease = cmp.Or(t.Wait, 30*time.Second), cmp.Or(t.Lease, 10*time.Second)
	if match := c.Match; match != nil {
		c.Match = func(topic string) bool { return topic != t.Topic && match(topic) }
	}
	c.Transactions = &t
	return nil
}

// A leader is a member that applies whole transactions, while it holds the lease.
// It writes, and its reader fetches and decodes meanwhile:
//
//	poll ──▶ reader (checks, decodes, gate) ──▶ leader (one SQL transaction at a time)
//	           ▲
//	  watch, and settle for barriers
//
// After any failure the reader is dropped, and a new one starts from what is saved.
type leader struct {
	*member
	lease
	reader    *reader
	complete  bool // the tables show a state of the source
	rehearsed map[*table]bool
	// targets are what CatchUp must reach.
	targets survey
}

// errReshaped ends a reader whose topics or partitions are no longer all.
var errReshaped = errors.New("there are new topics or partitions")

// applyTransactions takes the place of start, and returns when the run is over.
func (m *member) applyTransactions() error {
	l := &leader{member: m, lease: newLease(m.Transactions), rehearsed: map[*table]bool{}}
	if err := checkVersions(m.admin); err != nil {
		return err
	}
	_, err := l.surveyWith(m.done, slices.Collect(maps.Keys(m.Topics)))
	if err != nil {
		return err
	}
	defer l.resign(m.done)
	defer l.dropReader()
	for opened := false; err == nil || errors.Is(err, errFenced); opened = true {
		if err = l.standBy(); err == nil && !opened {
			err = l.openTables()
		}
		for err == nil || errors.Is(err, errReshaped) {
			err = m.retry(m.done, "a write of source transactions", storeMayRecover, l.step)
		}
	}
	return err
}

func (l *leader) openTables() error {
	defer l.keepUp()()
	l.openNamed()
	found, err := l.discover(l.done)
	if err != nil || !l.catchUp {
		return err
	}
	if len(found)+len(l.Topics) == 0 {
		return stop("no-matching-topic", "", errors.New("no topic matches; check the pattern, and that the Kafka user may read the topics"), "Match")
	}
	if err := l.tables.awaitOpen(l.done); err != nil { // or a slow one would have no target
		return err
	}
	l.targets, err = l.surveyWith(l.done, l.tables.topics())
	return err
}

// surveyWith surveys some topics and that of the transactions, and refuses those
// that cannot keep transactions whole.
func (m *member) surveyWith(ctx context.Context, topics []string) (survey, error) {
	boundaries := m.Transactions.Topic
	s, err := m.surveyOf(ctx, append(topics, boundaries), nil)
	if err != nil {
		return nil, err
	}
	if _, ok := s[partitionID{boundaries, 0}]; !ok {
		return nil, stop("no-transactions", boundaries, fmt.Errorf("topic %q does not exist; check its name, and set provide.transaction.metadata=true in the connector; "+
			"if the source has yet to commit anything, create the topic with one partition", boundaries), "Transactions")
	}
	if _, several := s[partitionID{boundaries, 1}]; several {
		return nil, stop("no-commit-order", boundaries, fmt.Errorf("topic %q has several partitions, which lose the order of the commits; recreate it with one partition, "+
			"as by a topic.creation group of the connector with partitions=1", boundaries), "Transactions")
	}
	for _, id := range s.ids() {
		if s[id].compacted {
			return nil, stop("compacted-transactions", id.topic, fmt.Errorf("topic %q is compacted, which removes parts of transactions; set its cleanup.policy=delete", id.topic), "Transactions")
		}
	}
	return s, nil
}

func (l *leader) dropReader() {
	if l.reader != nil {
		l.reader.close()
		l.reader = nil
	}
}

// step makes one commit: of transactions or, if none come, of a sign of life.
func (l *leader) step() error {
	next, err := l.next(l.done)
	switch {
	case err == nil && next == nil:
		err = l.renew(l.done, nil)
	case err == nil:
		err = l.commit(next)
	}
	if err != nil {
		l.dropReader()
	}
	return err
}

// next returns nil if it is time for a sign of life.
func (l *leader) next(ctx context.Context) (_ *load, err error) {
	if l.reader == nil {
		if l.reader, err = l.newReader(ctx); err != nil {
			return nil, err
		}
	}
	// A database ends a transaction that is idle for half a minute.
	timer := time.NewTimer(min(l.Transactions.Lease/4, 5*time.Second))
	defer timer.Stop()
	select {
	case l.reader.wanted <- struct{}{}:
		return <-l.reader.loads, nil
	case <-timer.C:
		return nil, nil
	case <-l.reader.done.Done():
		return nil, context.Cause(l.reader.done)
	}
}

// commit writes a load and, if that ends inside a transaction, those that follow.
func (l *leader) commit(last *load) error {
	l.rehearse(last.samples)
	streamed, again := !last.whole, false
	transactor, _ := l.Transactions.Store.(store.Transactor)
	within := transactor.Transact
	if all := l.tables.all(); len(all) > 0 {
		within = all[0].inside.Transact // which tells the streams how it ends
	}
	err := within(l.done, store.TransactOptions{NoParking: true}, func(ctx context.Context) (err error) {
		if again && streamed { // what was written is gone from memory, and must be read anew
			l.dropReader()
			last = nil
		}
		for again = true; last == nil || !last.whole; {
			if err := l.renew(ctx, nil); err != nil {
				return err
			}
			if last != nil {
				if err := last.write(ctx); err != nil {
					return err
				}
				last.report(l.member)
			}
			if last, err = l.next(ctx); err != nil {
				return err
			}
		}
		if err := l.renew(ctx, &last.saves); err != nil {
			return err
		}
		return last.write(ctx)
	})
	if err != nil {
		return err
	}
	if last.report(l.member); !l.complete {
		l.Logger.Info("the tables show a state of the source", "position", last.saves.Position)
	}
	l.complete = true
	return nil
}

var errRehearsed = errors.New("it was only a rehearsal")

// rehearse applies rows, and rolls them back. A store that adapts to the first row
// of a table begins its transaction again, and a snapshot would be read anew for
// each table. Any error is met again in its turn.
func (l *leader) rehearse(samples []stray) {
	for _, s := range samples {
		if !l.rehearsed[s.table] {
			l.rehearsed[s.table] = true
			_ = s.inside.Transact(l.done, store.TransactOptions{}, func(ctx context.Context) error {
				_, err := s.Reapply(ctx, s.message)
				return cmp.Or(err, errRehearsed)
			})
		}
	}
}

// A load is what the gate has cut, ready to be written.
type load struct {
	parts []*part
	early []stray // truncates
	// samples holds a row of each table, unless the load is whole.
	samples []stray
	whole   bool
	saves   standing

	results [][]stream.Result
	took    time.Duration
}

// A stray is a message that is applied out of its turn.
type stray struct {
	*table
	message cdc.Message
}

func (d *load) write(ctx context.Context) (err error) {
	began := time.Now()
	d.results = make([][]stream.Result, len(d.parts))
	for i, p := range d.parts {
		if d.results[i], err = p.batch.Apply(ctx); err != nil {
			return err
		}
	}
	for _, t := range d.early {
		if _, err := t.Reapply(ctx, t.message); err != nil {
			return err
		}
	}
	d.took = time.Since(began)
	return nil
}

func (d *load) report(m *member) {
	for i, p := range d.parts {
		m.applied(p, d.results[i], nil, d.took)
	}
}
