package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// An engine is the part of a store that knows no K or V.
type engine struct {
	*settings
	db    *sql.DB
	tx    *sql.Tx // the caller's, if joined
	cache *cache
	// outbox is nil, or reports the entries whose rows a transaction changed.
	outbox func(context.Context, *txn, []*entry) error
}

// A cache is shared by a store and its joined copies.
type cache struct {
	pool    sqldb.Pool
	schema  atomic.Pointer[schema]
	checked atomic.Bool // checkVersions has passed
	// nextRetry is when a large parked set is next worth a try.
	nextRetry atomic.Pointer[time.Time]
	luck      luck
	// meetsOutbox says that a Transact of this store has used another store that has an
	// outbox. Later transactions then do without the pipeline, instead of running twice.
	meetsOutbox atomic.Bool
}

// wrap names the table in an error that is not the caller's own.
func (e *engine) wrap(err error) error {
	if caller, ok := errors.AsType[callerError](err); ok {
		return caller.error
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("table %q: %w", e.table, err)
	stop := stopOf(err)
	if stop.Code == "" {
		return err
	}
	stop.Table, stop.Err = e.table, err
	return &stop
}

// stopOf returns the code and the cure of an error, if it has them.
func stopOf(err error) cdc.Error {
	if stop, ok := errors.AsType[*cdc.Error](err); ok {
		return *stop
	}
	for cause, stop := range stops {
		if errors.Is(err, cause) {
			return stop
		}
	}
	return cdc.Error{}
}

func (e *engine) dialect(ctx context.Context) (sqldb.Dialect, error) {
	return e.cache.pool.Dialect(ctx, e.tx)
}

// connect calls f once, in the caller's transaction or in a new one.
func (e *engine) connect(ctx context.Context, mode sqldb.Mode, f func(*sqldb.Conn) error) error {
	d, err := e.dialect(ctx)
	switch {
	case err != nil:
		return err
	case e.tx != nil:
		return sqldb.Join(ctx, e.tx, d, mode, f)
	}
	return e.cache.pool.Run(ctx, mode, f)
}

// inspect reads the catalog, of a store that need not be set up.
func (e *engine) inspect(ctx context.Context, f func(*sqldb.Conn) error) error {
	if x := e.enclosing(ctx); x != nil {
		return f(x.conn)
	}
	return e.persist(ctx, func() error { return e.connect(ctx, sqldb.Latest, f) })
}

// describe reads the schema into the cache.
func (e *engine) describe(ctx context.Context, c *sqldb.Conn) (*schema, error) {
	sc, err := e.readSchema(ctx, c)
	if err == nil && sc.table != nil {
		sc.links, err = c.Links(ctx, sc.table)
		if sc.role != 0 {
			sc.links.Parents, sc.links.Children = nil, nil
		}
	}
	if err != nil {
		sc = nil
	}
	e.cache.schema.Store(sc)
	return sc, err
}

// transact calls f in the context's transaction, or else in one of its own.
// Rows that the transaction holds back are not in the table yet.
func (e *engine) transact(ctx context.Context, a access, f func(*txn) error) error {
	return e.own(ctx, &owner{engine: e, access: a}, f)
}

// own is transact, with the owner that a transaction of its own is to have.
func (e *engine) own(ctx context.Context, o *owner, f func(*txn) error) error {
	if x := e.enclosing(ctx); x != nil {
		return x.call(ctx, e, f)
	}
	return o.run(ctx, func(x *transaction) error { return x.call(ctx, e, f) })
}

// view calls f in a transaction that only reads.
func (e *engine) view(ctx context.Context, f func(*txn) error) error {
	return e.update(ctx, reading, f)
}

// update calls f with tables that show all that its transaction has saved.
func (e *engine) update(ctx context.Context, a access, f func(*txn) error) error {
	return e.transact(ctx, a, func(t *txn) error {
		if err := t.x.flush(ctx); err != nil {
			return err
		}
		t.x.wrote = t.x.wrote || a != reading
		return f(t)
	})
}
