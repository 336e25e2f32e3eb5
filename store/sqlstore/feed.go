package sqlstore

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/internal/budget"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// The feed table queues the keys of changed rows, once for each listener. It
// holds no values: a listener is given a key's row as it is by then. Writers only
// add to it and listeners remove just what they read, so neither waits for the other.
//
// Who listens is saved in marks, which no caller sees. Only a transaction that is
// alone changes the first two, so every writer queues from the same moment on.
const (
	ownMarks = "sqlstore/"
	// subscribersMark is a JSON object of their names, each with whether the rows
	// from before its time have been queued.
	subscribersMark = ownMarks + "subscribers"
	// outboxMark exists if the table has an Outbox. It is "1" if a program without
	// the function has queued keys for it, and else "0".
	outboxMark = ownMarks + "outbox"
	// revisionMark, with a subscriber's name, counts the pages that it was given.
	revisionMark = ownMarks + "revision/"

	outboxName = "outbox"
)

// listeners are those who must hear of every change.
type listeners struct {
	subscribers map[string]bool
	outbox      string
}

// read takes one of their two marks.
func (l *listeners) read(mark string, value []byte) error {
	if mark == outboxMark {
		l.outbox = string(value)
	} else if json.Unmarshal(value, &l.subscribers) != nil {
		return errDamaged
	}
	return nil
}

// findListeners sets t.listeners, which loading any marks does too.
func (t *txn) findListeners(ctx context.Context) (err error) {
	if t.listeners == nil {
		_, err = t.loadMarks(ctx, nil)
	}
	return err
}

// saveListeners is for a transaction that is alone.
func (t *txn) saveListeners(ctx context.Context) error {
	marks := map[string]string{}
	if len(t.listeners.subscribers) > 0 {
		text, _ := json.Marshal(t.listeners.subscribers) // strings always can be
		marks[subscribersMark] = string(text)
	}
	if t.listeners.outbox != "" {
		marks[outboxMark] = t.listeners.outbox
	}
	m, err := t.loadMarks(ctx, []string{outboxMark, subscribersMark})
	if err != nil {
		return err
	}
	m.become(marks)
	return t.save(ctx, &plan{marks: m})
}

// missesOutbox reports whether the table has an outbox that this program cannot call.
func (t *txn) missesOutbox() bool { return t.listeners.outbox != "" && t.engine.outbox == nil }

func (t *txn) mustFlagOutbox() bool { return t.missesOutbox() && t.listeners.outbox != "1" }

// owesOutbox reports whether another program has queued keys for this one's outbox.
func (t *txn) owesOutbox() bool { return t.listeners.outbox == "1" && t.engine.outbox != nil }

// planFeed tells the listeners of those ops that changed what the table shows.
func (t *txn) planFeed(ops []*op) sqldb.Statement {
	var names []string
	for name := range t.listeners.subscribers {
		names = append(names, name)
	}
	if t.missesOutbox() {
		names = append(names, outboxName)
	}
	var changed []*entry
	if len(names) > 0 || t.engine.outbox != nil {
		for _, o := range ops {
			if o.changesRow() {
				changed = append(changed, o.entry)
			}
		}
	}
	if t.engine.outbox != nil {
		t.changed = append(t.changed, changed...)
	}
	return t.enqueue(changed, names...)
}

// enqueue plans to add entries to the queues of the named listeners.
func (t *txn) enqueue(entries []*entry, names ...string) sqldb.Statement {
	s := sqldb.Statement{Verb: sqldb.Insert, Table: t.feed, Write: sqldb.Write{Set: t.feed.Columns[2:]}}
	// The time only makes a queue fair. Nothing relies on its order.
	batch := binary.BigEndian.AppendUint64(nil, uint64(time.Now().UnixNano()))
	batch = append(batch, make([]byte, 8)...)
	rand.Read(batch[8:])
	for _, name := range names {
		for i, e := range entries {
			place := binary.BigEndian.AppendUint32(slices.Clip(batch), uint32(i))
			s.Rows = append(s.Rows, []sqldb.Value{sqldb.String(name), {Text: place}, e.name[0], e.name[1]})
		}
	}
	return s
}

// queued returns the first n rows of a listener's queue, and their keys' records.
func (t *txn) queued(ctx context.Context, name string, n int) (rows [][]sqldb.Value, entries []*entry, err error) {
	if rows, err = t.page(ctx, t.feed, t.feed.Columns[2:], sqldb.Range{Equal: []sqldb.Value{sqldb.String(name)}, Limit: n}); err != nil {
		return nil, nil, err
	}
	keys := make([][]sqldb.Value, len(rows))
	for i, row := range rows {
		keys[i] = row[2:]
	}
	if entries, err = t.namedEntries(keys); err != nil {
		return nil, nil, err
	}
	sortEntries(entries)
	entries = slices.CompactFunc(entries, func(a, b *entry) bool { return a.id == b.id })
	err = t.load(ctx, entries)
	for _, e := range entries {
		// The table has never taken this row, so its delete would queue nothing.
		if e.state == store.Live && !e.shown {
			e.state, e.row = store.Incomplete, nil
		}
	}
	return rows, entries, err
}

// outboxDDL saves that the table has an Outbox, unless that is saved.
func (t *tables) outboxDDL(ctx context.Context, c *sqldb.Conn, isNew bool) ([]string, error) {
	saved := "name = " + c.Dialect.BytesLiteral(outboxMark)
	if !isNew {
		if n, err := c.Count(ctx, t.marks, saved, 1, sqldb.NoLock); n > 0 || err != nil {
			return nil, err
		}
	}
	return []string{
		t.feed.Create(c.Dialect),
		fmt.Sprintf("INSERT INTO %[1]s (name, value) SELECT %[2]s, %[3]s FROM (SELECT 1 AS one) one WHERE NOT EXISTS (SELECT 1 FROM %[1]s WHERE %[4]s)",
			t.marks.SQL, c.Dialect.BytesLiteral(outboxMark), c.Dialect.BytesLiteral("0"), saved),
		"UPDATE " + t.meta.SQL + " SET turn = turn + 1 WHERE id = 1",
	}, nil
}

// payOutbox gives the outbox the keys that other programs have queued for it.
func (e *engine) payOutbox(ctx context.Context) (err error) {
	var pace budget.Pace
	for more := true; more && err == nil; {
		_, err = pace.Step(ctx, sqldb.PageSize, func(ctx context.Context, n int) error {
			return e.update(ctx, alone, func(t *txn) error {
				if err := t.findListeners(ctx); err != nil {
					return err
				}
				rows, entries, err := t.queued(ctx, outboxName, n)
				if err == nil {
					t.changed = append(t.changed, entries...)
					err = t.Delete(ctx, t.feed, rows)
				}
				if more = len(rows) == n; err != nil || more || !t.owesOutbox() {
					return err
				}
				t.listeners.outbox = "0"
				return t.saveListeners(budget.With(ctx, false))
			})
		})
	}
	return err
}
