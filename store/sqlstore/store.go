package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cdcapply/cdcapply/internal/blind"
	"github.com/cdcapply/cdcapply/internal/budget"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
	"github.com/cdcapply/cdcapply/version"
)

// A Store is a table in an SQL database. It is safe for concurrent use.
//
// K is a string, an integer or a struct of the key's columns. In the typed
// layouts a string is a JSON object of those columns, such as {"id":7}, or the
// text of the only one; all spellings of one row's key are the same key.
type Store[K comparable, V any] struct {
	*engine
	codec codec[V]
}

var _ interface {
	store.Store[string, struct{}]
	store.Snapshotter[string, struct{}]
	store.HeadScanner[string, struct{}]
	store.Parker[string]
	store.Historian[string]
	store.Transactor
} = (*Store[string, struct{}])(nil)

// New returns a store on db, which it never closes. It runs no SQL: see
// [Store.Setup] and [Store.Check].
func New[K comparable, V any](db *sql.DB, c Config[K, V]) (*Store[K, V], error) {
	settings, err := c.settings()
	if err = errors.Join(err, checkKeyType[K]()); err == nil && db == nil {
		err = errors.New("the database is nil")
	}
	if err != nil {
		return nil, fmt.Errorf("sqlstore: %w", err)
	}
	s := &Store[K, V]{engine: &engine{settings: &settings, db: db, cache: &cache{pool: sqldb.Pool{DB: db}}}, codec: newCodec(c.Columns)}
	if c.Outbox != nil {
		s.outbox = func(ctx context.Context, t *txn, changed []*entry) error { return s.notify(ctx, t, changed, c.Outbox) }
	}
	return s, nil
}

// WithTx returns the same store inside tx, which it never commits or rolls
// back. Several stores can join one transaction. The result is for one
// goroutine at a time. Begin tx as READ COMMITTED on PostgreSQL and MariaDB,
// and as IMMEDIATE on SQLite.
//
// From its first Update until tx ends, it has the table to itself. A call that
// fails is not retried, and the database may have ended tx: roll it back. After
// [ErrTransient] a new transaction can succeed.
//
// To commit several stores together without a transaction of your own, use
// [Store.Transact], which retries.
func (s *Store[K, V]) WithTx(tx *sql.Tx) *Store[K, V] {
	joined := *s.engine
	joined.tx = tx
	return &Store[K, V]{engine: &joined, codec: s.codec}
}

// Update implements [store.Store]. A row that the table refuses is parked, and
// Update succeeds.
func (s *Store[K, V]) Update(ctx context.Context, q store.Query[K], decide func(*store.Batch[K, V]) error) error {
	var retry, owes bool
	err := s.own(ctx, &owner{engine: s.engine, access: shared, writesRows: true, marks: q.Marks}, func(t *txn) error {
		p, err := s.plan(ctx, t, q, decide)
		if err != nil {
			return err
		}
		retry, owes = !t.alone && !p.empty() && s.retryIsDue(t.meta.refused), t.owesOutbox()
		return t.save(budget.With(ctx, false), p)
	})
	// The batch is saved, so neither of these can fail it. What they leave undone
	// stays listed, and RetryParked reports the error.
	if err == nil && retry {
		_ = s.transact(ctx, alone, func(t *txn) error { t.retry = true; return nil })
	}
	if err == nil && owes {
		_ = s.payOutbox(ctx)
	}
	return err
}

// plan returns what the caller wants saved.
func (s *Store[K, V]) plan(ctx context.Context, t *txn, q store.Query[K], decide func(*store.Batch[K, V]) error) (*plan, error) {
	if err := t.x.makeRoom(ctx); err != nil {
		return nil, err
	}
	marks, err := t.marksOfUpdate(ctx, q.Marks)
	if err != nil {
		return nil, err
	}
	if offer := blind.To(ctx, s); offer != nil && t.mayWriteFirst(q.SkipValue) {
		offer.Bounds = make([]version.Version, len(q.Keys))
		p, err := s.decide(ctx, t, q, &plan{marks: marks, bounds: offer.Bounds}, decide)
		if offer.Bounds = nil; err == nil {
			return p, nil
		}
		s.cache.luck.note(false) // whatever the cause, it is believed only of the real records
	}
	return s.decide(ctx, t, q, &plan{marks: marks}, decide)
}

// decide loads the keys of q, unless p has bounds for them, and fills in p.
func (s *Store[K, V]) decide(ctx context.Context, t *txn, q store.Query[K], p *plan, decide func(*store.Batch[K, V]) error) (_ *plan, err error) {
	entries, slots := make([]entry, 0, len(q.Keys)), make([]store.Slot[K, V], 0, len(q.Keys)) // neither may move
	b := store.Batch[K, V]{Slots: make([]*store.Slot[K, V], len(q.Keys)), Marks: maps.Clone(p.marks.loaded), KeepsHistory: t.meta.history.kept()}
	index := make(map[string]int, len(q.Keys))
	// A key that does not fit is decided on as absent, and then fails the batch,
	// unless its event's schema shows how to make it fit.
	var misfit error
	for i, key := range q.Keys {
		e, err := s.entryOf(t, key)
		if err != nil {
			e.id, misfit = "\x00"+e.spelt, cmp.Or(misfit, err)
		}
		j, seen := index[e.id]
		if !seen {
			j, index[e.id], e.skip = len(entries), len(entries), true
			if p.bounds != nil {
				e.bound = &p.bounds[i]
			}
			entries, slots = append(entries, e), append(slots, store.Slot[K, V]{Record: store.Record[K, V]{Key: key}})
			if err == nil {
				p.entries = append(p.entries, &entries[j])
			}
		}
		entries[j].skip = entries[j].skip && q.SkipValue != nil && q.SkipValue[i]
		b.Slots[i] = &slots[j]
	}
	sortEntries(p.entries)
	if t.holdsAny(p.entries) {
		if err := t.x.flush(ctx); err != nil {
			return nil, err
		}
	}
	if p.bounds == nil {
		if err := t.load(ctx, p.entries); err != nil {
			return nil, err
		}
	}
	for i := range slots {
		e, slot := &entries[i], &slots[i]
		slot.Version, slot.State, slot.Extra, slot.Skipped = e.version, e.state, e.extra, e.skip && e.state == store.Live
		if slot.Value, err = s.codec.get(t, e, true); err != nil {
			return nil, err
		}
	}
	if err := decide(&b); err != nil {
		return nil, callerError{err}
	}
	if p.bounds != nil && slices.ContainsFunc(slots, func(s store.Slot[K, V]) bool { return s.Change != store.Changed }) {
		return nil, blind.ErrMustRead // only a write checks what was assumed
	}
	in := inspection{txn: t}
	for i := range slots {
		e, was := &entries[i], before{entries[i].row, entries[i].extra}
		if err := s.take(t, e, &slots[i]); err != nil {
			return nil, err
		}
		if t.table != nil && e.change == store.Changed {
			in.inspect(e, slots[i].Schema, was)
		}
	}
	if err := cmp.Or(in.result(), misfit); err != nil {
		return nil, err
	}
	p.marks.become(b.Marks)
	p.history, err = s.planHistory(ctx, t, b.History)
	return p, err
}

// take copies into an entry what was decided for its slot.
func (s *Store[K, V]) take(t *txn, e *entry, slot *store.Slot[K, V]) error {
	switch {
	case slot.Change == store.Changed:
		e.onlyVersion = slot.OnlyVersion && e.parked == nil && (e.onlyVersion || e.change != store.Changed)
		e.change, e.version, e.state, e.extra = store.Changed, slot.Version, slot.State, slot.Extra
		if e.row, e.data, e.skip = nil, nil, false; e.state == store.Live {
			return s.codec.put(t, e, slot.Value)
		}
	case slot.Change == store.ExtraChanged && e.state != store.Absent:
		e.change, e.extra = store.ExtraChanged, slot.Extra
	}
	return nil
}

func (s *Store[K, V]) records(t *txn, entries []*entry) (records []store.Record[K, V], err error) {
	records = make([]store.Record[K, V], len(entries))
	for i, e := range entries {
		r := &records[i]
		r.Version, r.State, r.Extra = e.version, e.state, e.extra
		if r.Key, err = s.keyOfEntry(t, e); err != nil {
			return nil, err
		}
		if r.Value, err = s.codec.get(t, e, false); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// notify calls the outbox, with the session's own settings.
func (s *Store[K, V]) notify(ctx context.Context, t *txn, changed []*entry, outbox func(context.Context, *sql.Tx, []store.Record[K, V]) error) error {
	records, err := s.records(t, changed)
	if err == nil {
		err = t.Leave(ctx)
	}
	if err != nil {
		return err
	}
	if err = outbox(ctx, t.Tx, records); err == nil {
		if t.x.finished {
			return nil
		}
		return t.Enter(ctx)
	}
	// Its statements can meet a deadlock or a lost connection, as the store's can.
	if failure := sqldb.Scrub(err, t.dialect); sqldb.ClassOf(failure) >= sqldb.Conflict {
		return failure
	}
	return callerError{fmt.Errorf("the outbox of table %q: %w", s.table, err)}
}
