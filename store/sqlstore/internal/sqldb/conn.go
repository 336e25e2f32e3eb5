// Package sqldb reads and writes the rows of SQL tables by key, and converts
// between their values and the JSON forms that the library uses everywhere
// else. What differs between databases is in postgres*.go, mysql*.go and
// sqlite*.go. It imports no driver, and its errors hold no row values.
package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/cdcapply/cdcapply/internal/budget"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/pipe"
)

// A Dialect is one family of databases.
type Dialect interface {
	// Quote returns name as an identifier.
	Quote(name string) string
	// OwnType returns the SQL type for a column of the library's own.
	OwnType(OwnType) string
	// TypeFor returns the SQL type for a new column that is to hold value.
	TypeFor(value []byte) string
	// TableOptions ends the CREATE TABLE of one of the library's own tables.
	TableOptions() string
	// BytesLiteral spells constant text, without quotes or backslashes, as a
	// value of type OwnBytes or OwnShort.
	BytesLiteral(text string) string
	// Guards says which races the database notices by itself.
	Guards() Guards

	// describe fills in t, and leaves it without columns if it does not exist.
	describe(ctx context.Context, c *Conn, t *Table) error
	catalog() *catalog
	// beforeBegin makes the settings that a transaction cannot change.
	beforeBegin(ctx context.Context, c *Conn) error
	// enter gives the session the settings that conversions rely on, and
	// arranges for them to be undone.
	enter(ctx context.Context, c *Conn) error
	// linger is the statement that lets the transaction be idle as long as any.
	linger() string
	// txOptions are those of a transaction in the given mode.
	txOptions(Mode) *sql.TxOptions
	// lockTable makes writers of t queue up, where row locks do not.
	lockTable(t *Table) string
	// lockClause ends a SELECT that locks its rows.
	lockClause(Lock) string
	// checkNow reports a violation that would otherwise wait for the commit.
	checkNow(ctx context.Context, c *Conn, t *Table) error
	// classify recognises an error that the database itself sent.
	classify(err error) (e *Error, ok bool)

	// read is the expression that selects a column of the table named t.
	read(*Column) string
	// param is the expression for the nth parameter, and arg is its value.
	param(col *Column, n int) string
	arg(*Column, Value) any
	// after is the condition and the order for rows whose cols come after the
	// values that bind stands for.
	after(cols []*Column, bind func(i int) string) (condition, order string)

	rowWriter
	definer
	linker
}

// A Mode says what a transaction sees.
type Mode uint8

const (
	// Snapshot sees the database as of its first statement.
	Snapshot Mode = iota
	// Latest sees all that was committed before it took its locks, provided
	// that its reads ask for [Current].
	Latest

	// AsReplica can be added to either. It switches off the checks and actions of
	// foreign keys, and on PostgreSQL triggers and rules.
	AsReplica Mode = 1 << 7
	// Private can be added too. It says that nobody needs [Conn.Tx].
	Private Mode = 1 << 6
)

// Guards says what a transaction in mode Snapshot cannot do to a row that has
// changed since its snapshot, without an error of class [Conflict].
type Guards uint8

const (
	// GuardsNothing leaves it to the caller to lock the row and compare.
	GuardsNothing Guards = iota
	// GuardsWrites cannot write or lock the row.
	GuardsWrites
	// GuardsAll cannot write anything.
	GuardsAll
)

// A Conn is a transaction in a session with known settings.
type Conn struct {
	Dialect Dialect
	Tx      *sql.Tx

	// Loaded counts the bytes read, for a context that is [budget.Limited].
	Loaded int

	to    statements    // Tx, or the connection before and after it
	pipe  pipe.Pipeline // in its place, if there is one
	ahead bool
	// stopped is the error of a function that was given rows, and so not the driver's.
	stopped         error
	mode            Mode
	joined, replica bool
	discard         bool
	prepared        map[string]*sql.Stmt
	// undo gives the session its settings back within the transaction, and reset
	// is the statement that does so after it, unless its end does.
	undo  func(context.Context) error
	reset string

	pool *Pool
	// patience is the deadline of a call, and greeting that of the first ones.
	// They are zero for none.
	patience, greeting time.Duration
	answered           time.Time
	// A spoiled connection is not used again. An abandoned one is still in a call.
	spoiled, abandoned bool
}

type statements interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func (c *Conn) setMode(m Mode) { c.mode, c.replica = m&^(AsReplica|Private), m&AsReplica != 0 }

// Join calls f in the caller's transaction, in mode Latest, and with no deadline
// but that of ctx. If f fails, what it wrote is undone, unless the database has
// ended the whole transaction.
func Join(ctx context.Context, tx *sql.Tx, d Dialect, mode Mode, f func(*Conn) error) error {
	c := &Conn{Dialect: d, Tx: tx, to: tx, joined: true}
	c.setMode(Latest | mode&AsReplica)
	return c.savepoint(ctx, "cdc_join", func() error { return c.session(ctx, f) })
}

func (c *Conn) session(ctx context.Context, f func(*Conn) error) (err error) {
	defer func() {
		for _, stmt := range c.prepared {
			stmt.Close()
		}
		if c.undo != nil && c.joined {
			late, release := lingering(ctx)
			defer release()
			if failure := c.undo(late); err == nil {
				err = failure
			}
		}
	}()
	if err := c.Dialect.enter(ctx, c); err != nil {
		return err
	}
	return f(c)
}

// Leave gives the session its own settings back early, for statements that
// are not the library's. No rows may be read or written through c until Enter.
func (c *Conn) Leave(ctx context.Context) error {
	undo := c.undo
	if c.undo = nil; undo == nil {
		return nil
	}
	return undo(ctx)
}

// Linger lets a transaction that only reads wait for its caller as long as the
// server allows any to.
func (c *Conn) Linger(ctx context.Context) error {
	if c.patience == 0 {
		return nil
	}
	return c.Exec(ctx, c.Dialect.linger())
}

// Enter undoes Leave.
func (c *Conn) Enter(ctx context.Context) error { return c.Dialect.enter(ctx, c) }

// Discard has a transaction end without a commit, unless it is the caller's.
func (c *Conn) Discard() { c.discard = true }

// Try calls f, and undoes what it wrote to t if it fails or breaks a constraint.
// In the caller's own transaction, deferred constraints stay deferred.
func (c *Conn) Try(ctx context.Context, t *Table, f func() error) error {
	return c.savepoint(ctx, "cdc_try", func() error {
		if err := f(); err != nil || c.joined {
			return err
		}
		return c.Dialect.checkNow(ctx, c, t)
	})
}

// Attempt calls f within Try, and undoes what it wrote if it fails.
func (c *Conn) Attempt(ctx context.Context, f func() error) error {
	return c.savepoint(ctx, "cdc_attempt", f)
}

// Atomically calls f, which may call Try, and undoes what it wrote if it fails.
func (c *Conn) Atomically(ctx context.Context, f func() error) error {
	return c.savepoint(ctx, "cdc_group", f)
}

func (c *Conn) savepoint(ctx context.Context, name string, f func() error) error {
	if err := c.Exec(ctx, "SAVEPOINT "+name); err != nil {
		return err
	}
	err := f()
	ctx, release := lingering(ctx)
	defer release()
	if err != nil {
		if failure := c.Exec(ctx, "ROLLBACK TO SAVEPOINT "+name); failure != nil {
			if ClassOf(err) == Refused { // but the transaction is gone, so it cannot go on
				return failure
			}
			return err
		}
	}
	if failure := c.Exec(ctx, "RELEASE SAVEPOINT "+name); failure != nil {
		return failure
	}
	return err
}

// LockTable makes the writers of t wait their turn in order of arrival.
func (c *Conn) LockTable(ctx context.Context, t *Table) error {
	if statement := c.Dialect.lockTable(t); statement != "" {
		return c.Exec(ctx, statement)
	}
	return nil
}

// Exec runs a statement.
func (c *Conn) Exec(ctx context.Context, statement string, args ...any) error {
	_, err := c.exec(ctx, statement, false, args)
	return err
}

// Query calls each with every row of a query. The slice is reused, but the
// values in it are each's to keep.
func (c *Conn) Query(ctx context.Context, query string, args []any, each func([]Value) error) error {
	return c.query(ctx, query, false, args, each)
}

// exec returns the number of rows affected. A statement that will be run again
// is prepared once for the transaction.
func (c *Conn) exec(ctx context.Context, statement string, again bool, args []any) (int, error) {
	if c.pipe != nil {
		return c.piped(ctx, statement, args, nil)
	}
	var n int64
	err := c.call(ctx, statement, func(ctx context.Context) error {
		var result sql.Result
		stmt, err := c.prepare(ctx, statement, again)
		if stmt != nil {
			result, err = stmt.ExecContext(ctx, args...)
		} else if err == nil {
			result, err = c.to.ExecContext(ctx, statement, args...)
		}
		if err == nil {
			n, err = result.RowsAffected()
		}
		return err
	})
	return int(n), err
}

func (c *Conn) query(ctx context.Context, query string, again bool, args []any, each func([]Value) error) error {
	limited := budget.Limited(ctx)
	take := func(values []Value) {
		if c.stopped != nil {
			return // but the rest is read, since closing would do that without a deadline
		}
		for i := range values {
			c.Loaded += len(values[i].Text) + valueOverhead
		}
		if c.stopped = budget.ErrExceeded; !limited || c.Loaded <= budget.Bytes {
			c.stopped = each(values)
		}
	}
	if c.pipe != nil {
		_, err := c.piped(ctx, query, args, scanning(take))
		return err
	}
	err := c.call(ctx, query, func(ctx context.Context) error {
		var rows *sql.Rows
		stmt, err := c.prepare(ctx, query, again)
		if stmt != nil {
			rows, err = stmt.QueryContext(ctx, args...)
		} else if err == nil {
			rows, err = c.to.QueryContext(ctx, query, args...)
		}
		if err != nil {
			return err
		}
		defer rows.Close()
		names, err := rows.Columns()
		if err != nil {
			return err
		}
		values, targets := make([]Value, len(names)), make([]any, len(names))
		for i := range values {
			targets[i] = &values[i]
		}
		for rows.Next() {
			if err := rows.Scan(targets...); err != nil {
				return err
			}
			take(values)
		}
		return rows.Err()
	})
	return c.orStopped(err)
}

func (c *Conn) orStopped(err error) error {
	err, c.stopped = cmp.Or(err, c.stopped), nil
	return err
}

// valueOverhead makes many short values count too.
const valueOverhead = 8

func (c *Conn) prepare(ctx context.Context, statement string, wanted bool) (stmt *sql.Stmt, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if stmt = c.prepared[statement]; stmt != nil || !wanted {
		return stmt, nil
	}
	if stmt, err = c.Tx.PrepareContext(ctx, statement); err != nil {
		return nil, err
	}
	if c.prepared == nil {
		c.prepared = map[string]*sql.Stmt{}
	}
	c.prepared[statement] = stmt
	return stmt, nil
}

// scrub puts a cancellation first, since drivers report it in many ways.
func (c *Conn) scrub(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if c.Dialect == nil {
		return Scrub(err, postgres{}, mysql{}, sqlite{})
	}
	return Scrub(err, c.Dialect)
}
