package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/budget"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// A transaction is one attempt of an owner, over any number of tables.
//
// Each table reads, lets the rule decide, and hands back ops. If the transaction
// is alone it holds those back, to write the ops of all tables together, in the
// order that their foreign keys need.
type transaction struct {
	*owner
	conn   *sqldb.Conn
	role   sqldb.Mode
	tables []*txn
	// trusting says that it has used a cached definition.
	trusting bool
	// wrote says that there is something to commit.
	wrote bool
	// finished says that no more rows will be read or written.
	finished bool

	// failure is what ended it, in a call of culprit.
	failure error
	culprit *engine
}

// Ops are held back until they are this many, or their values this large.
const maxHeld, maxHeldBytes = 30_000, 24 << 20

// A transactionKey finds the transaction of a database in a context.
type transactionKey struct{ db *sql.DB }

func (e *engine) enclosing(ctx context.Context) *transaction {
	x, _ := ctx.Value(transactionKey{e.db}).(*transaction)
	return x
}

// Transact implements [store.Transactor], for the stores that were made with the
// same *sql.DB. It has each table to itself from the first use until the end.
//
// Tables can be updated in any order. Their rows are written in that of their
// foreign keys, and before the commit their parked rows are tried together.
// [Store.RetryParked] brings in a table that f does not use otherwise.
func (s *Store[K, V]) Transact(ctx context.Context, o store.TransactOptions, f func(context.Context) error) error {
	if x := s.enclosing(ctx); x != nil {
		x.noParking = x.noParking || o.NoParking
		return f(ctx)
	}
	return (&owner{engine: s.engine, access: alone, writesRows: true, noParking: o.NoParking}).run(ctx, func(x *transaction) error {
		return f(context.WithValue(ctx, transactionKey{s.db}, x))
	})
}

// Constraints implements [store.Transactor]. Its answer can be a minute old.
func (s *Store[K, V]) Constraints(ctx context.Context) (constraints store.Constraints, err error) {
	sc := s.cache.schema.Load()
	if sc == nil {
		err = s.inspect(ctx, func(c *sqldb.Conn) (err error) {
			sc, err = s.describe(ctx, c)
			return err
		})
		if err != nil {
			return constraints, s.wrap(err)
		}
	}
	if sc.table == nil {
		return store.Constraints{Table: sc.ledger.SQL}, nil
	}
	for _, link := range sc.links.Parents {
		constraints.Parents = append(constraints.Parents, link.Other.Name)
	}
	constraints.Table = sc.links.ID
	constraints.Unique = slices.ContainsFunc(sc.table.Indexes, func(x sqldb.Index) bool { return !sc.table.IsKey(x.Columns) })
	return constraints, nil
}

func (x *transaction) attempt(ctx context.Context, f func(*transaction) error) error {
	mode := sqldb.Snapshot
	if x.access == alone {
		mode = sqldb.Latest
	}
	if x.writesRows && x.outbox == nil && !x.cache.meetsOutbox.Load() {
		mode |= sqldb.Private
	}
	x.role = x.knownRole()
	x.fail(x.engine, x.connect(ctx, mode|x.role, func(c *sqldb.Conn) error {
		x.conn = c
		if err := f(x); err != nil {
			x.fail(x.engine, callerError{err})
		}
		if x.failure == nil {
			x.fail(x.engine, x.finish(budget.With(ctx, false)))
		}
		if !x.wrote {
			c.Discard() // so that it disturbs no other writer
		}
		return x.failure
	}))
	return x.failure
}

// fail notes err, if it is the first failure.
func (x *transaction) fail(culprit *engine, err error) {
	if x.failure == nil && err != nil {
		x.failure, x.culprit = err, culprit
	}
}

var errFailed = errors.New("the transaction has failed; Transact will run it again or say why")

// call runs f on the table of e. A failure that the owner may get past is not
// for the caller to act on, so it only learns that the attempt is over.
func (x *transaction) call(ctx context.Context, e *engine, f func(*txn) error) error {
	if x.failure != nil {
		return errFailed
	}
	t, err := x.enter(budget.With(ctx, false), e)
	if err == nil {
		x.conn.Loaded = 0
		err = f(t)
	}
	_, callers := errors.AsType[callerError](err)
	if err == nil || x.failure == nil && (callers || errors.Is(err, budget.ErrExceeded) || t != nil && t.fresh && errors.Is(err, cdc.ErrInvalidEvent)) {
		return e.wrap(err)
	}
	x.fail(e, err)
	return errFailed
}

// table returns the part of e's table in x, or nil.
func (x *transaction) table(e *engine) *txn {
	for _, t := range x.tables {
		if t.engine.schema == e.schema && t.engine.table == e.table {
			return t
		}
	}
	return nil
}

// enter returns the part of e's table in x, which begins at its first use.
func (x *transaction) enter(ctx context.Context, e *engine) (*txn, error) {
	t := x.table(e)
	switch {
	case e.outbox != nil && x.conn.Tx == nil:
		return nil, errNeedsTx
	case t == nil:
		t = &txn{Conn: x.conn, x: x, alone: x.access == alone}
		x.tables = append(x.tables, t)
	case t.engine.cache == e.cache:
		return t, nil
	default: // another store of the same table, whose settings may differ
		if err := x.flush(ctx); err != nil {
			return nil, err
		}
	}
	return t, t.begin(ctx, e)
}

// each calls f for every table, until it fails.
func (x *transaction) each(f func(*txn) error) error {
	for _, t := range x.tables {
		if err := f(t); err != nil {
			x.fail(t.engine, err)
			return err
		}
	}
	return nil
}

// makeRoom flushes if too much is held back.
func (x *transaction) makeRoom(ctx context.Context) error {
	ops, bytes := 0, 0
	for _, t := range x.tables {
		ops, bytes = ops+len(t.held), bytes+t.heldBytes
	}
	if ops < maxHeld && bytes < maxHeldBytes {
		return nil
	}
	return x.flush(ctx)
}

// flush writes what is held back, retries the parked rows if that was asked
// for, and tells the outboxes.
func (x *transaction) flush(ctx context.Context) error {
	ctx = budget.With(ctx, false) // the caller cannot make this any smaller
	defer func() { x.conn.Loaded = 0 }()
	err := x.writeHeld(ctx)
	if err == nil {
		err = x.retryParked(ctx)
	}
	if err == nil {
		err = x.each(func(t *txn) error { return t.notify(ctx) })
	}
	x.fail(x.engine, err)
	return err
}

func (x *transaction) writeHeld(ctx context.Context) error {
	if err := x.writeRows(ctx); err != nil {
		return err
	}
	return x.each(func(t *txn) error {
		ops := t.held
		t.held, t.heldBytes, t.heldKeys = nil, 0, nil
		return t.record(ctx, ops)
	})
}

// finish comes before the commit.
func (x *transaction) finish(ctx context.Context) error {
	for _, t := range x.tables { // rows that are only now refused need no second try
		t.retry = t.retry || t.alone && x.wrote && t.engine.retryIsDue(t.meta.refused)
	}
	if err := x.writeHeld(ctx); err != nil {
		return err
	}
	for _, t := range x.tables {
		t.retry = t.retry || t.overLimit() || x.noParking && t.meta.refused > 0
	}
	if err := x.retryParked(ctx); err != nil {
		return err
	}
	if err := x.each(func(t *txn) error { return t.checkParked(ctx) }); err != nil {
		return err
	}
	x.finished = true
	return x.flush(ctx)
}
