package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
)

// A Pool lends the connections of a database, and gives each call a deadline.
// A call that misses it fails as [Unavailable], and the next gets twice as long:
// a dead connection is soon replaced, and slow work still gets through.
//
// The server gives the client as long between two statements, so a process
// that freezes does not keep its locks.
type Pool struct {
	DB *sql.DB
	// Patience is the first deadline. Zero means 30 seconds.
	Patience time.Duration

	dialect  atomic.Pointer[Dialect]
	extended atomic.Pointer[extension]
}

// An extension is a deadline longer than the first, and when it lapses.
type extension struct {
	patience time.Duration
	until    time.Time
}

func (p *Pool) patience() time.Duration {
	if e := p.extended.Load(); e != nil && time.Now().Before(e.until) {
		return e.patience
	}
	return cmp.Or(p.Patience, 30*time.Second)
}

// missed notes that patience was not enough.
func (p *Pool) missed(patience time.Duration) {
	if patience >= p.patience() {
		p.extended.Store(&extension{2 * patience, time.Now().Add(20 * patience)})
	}
}

// Dialect asks the database what it is, once. It asks within tx, unless that is nil.
func (p *Pool) Dialect(ctx context.Context, tx *sql.Tx) (d Dialect, err error) {
	if d := p.dialect.Load(); d != nil {
		return *d, nil
	}
	detect := func(c *Conn) (err error) {
		d, err = c.detect(ctx)
		return err
	}
	if tx != nil {
		err = detect(&Conn{to: tx})
	} else {
		err = p.borrow(ctx, nil, func(c *Conn, _ *sql.Conn) error { return detect(c) })
	}
	if err == nil {
		p.dialect.Store(&d)
	}
	return d, err
}

func (c *Conn) detect(ctx context.Context) (Dialect, error) {
	var name string
	// This order, because a failed statement ends a PostgreSQL transaction.
	err := c.Query(ctx, "SELECT version()", nil, func(row []Value) error { name = row[0].Str(); return nil })
	switch {
	case err == nil && strings.HasPrefix(name, "PostgreSQL"):
		return postgres{}, nil
	case err == nil && name != "" && '0' <= name[0] && name[0] <= '9':
		return mysql{mariaDB: strings.Contains(name, "MariaDB")}, nil
	case err == nil:
		return nil, errors.New("the database is none of PostgreSQL, MySQL, MariaDB and SQLite")
	case strings.Contains(err.Error(), "no such function"):
		return sqlite{}, nil
	}
	return nil, err
}

// Exec runs a statement outside any transaction.
func (p *Pool) Exec(ctx context.Context, statement string) error {
	d, err := p.Dialect(ctx, nil)
	if err != nil {
		return err
	}
	return p.borrow(ctx, d, func(c *Conn, _ *sql.Conn) error { return c.Exec(ctx, statement) })
}

// Run calls f in a new transaction, and commits it if f succeeds.
func (p *Pool) Run(ctx context.Context, mode Mode, f func(*Conn) error) error {
	d, err := p.Dialect(ctx, nil)
	if err != nil {
		return err
	}
	return p.borrow(ctx, d, func(c *Conn, conn *sql.Conn) error {
		c.setMode(mode)
		if _, ok := d.(postgres); ok && mode&Private != 0 {
			return c.runPrivate(ctx, conn, f)
		}
		late, end := lingering(ctx)
		defer end()
		defer func() {
			c.to = conn
			c.spoiled = c.spoiled || late.Err() != nil || c.reset != "" && c.Exec(late, c.reset) != nil
		}()
		if err := d.beforeBegin(ctx, c); err != nil {
			return err
		}
		err := c.callWithin(ctx, c.greeting, "BEGIN", func(ctx context.Context) (err error) {
			defer context.AfterFunc(ctx, end)() // the transaction outlives this deadline
			c.Tx, err = conn.BeginTx(late, d.txOptions(c.mode))
			return err
		})
		if err != nil {
			return err
		}
		c.to = c.Tx
		committing := false
		defer func() {
			if !committing && c.finish(late, "ROLLBACK", c.Tx.Rollback) != nil {
				c.spoiled = true
			}
		}()
		if err := cmp.Or(c.session(ctx, f), ctx.Err()); err != nil || c.discard {
			return err
		}
		committing = true
		if err := c.finish(late, "COMMIT", c.Tx.Commit); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		return nil
	})
}

// borrow calls f with a connection, which it drops if it may be of no more use:
// after a failover it can be read-only, while a new one reaches the new primary.
func (p *Pool) borrow(ctx context.Context, d Dialect, f func(*Conn, *sql.Conn) error) error {
	c := &Conn{Dialect: d, pool: p}
	if _, local := d.(sqlite); !local { // which waits only for locks, and has a timeout for that
		c.patience = p.patience()
		if c.greeting = c.patience; p.DB.Stats().Idle > 0 {
			c.greeting /= 6 // where one idle connection is dead, all may be
		}
	}
	var conn *sql.Conn
	err := c.callWithin(ctx, c.greeting, "the request for a connection", func(ctx context.Context) (err error) {
		conn, err = p.DB.Conn(ctx)
		return err
	})
	if err != nil {
		return err
	}
	release := func() {
		if c.spoiled {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // which closes it
		}
		conn.Close()
	}
	defer func() {
		if c.abandoned {
			go release()
		} else {
			release()
		}
	}()
	c.to = conn
	return f(c, conn)
}

// finish ends the transaction. MySQL's driver does that without a context, so a
// call that does not return is left behind, until the system closes its socket.
func (c *Conn) finish(ctx context.Context, statement string, end func() error) error {
	if c.patience == 0 {
		return c.scrub(ctx, end())
	}
	done := make(chan error, 1)
	go func() { done <- end() }()
	return c.call(ctx, statement, func(ctx context.Context) error {
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			c.abandoned, c.spoiled = true, true
			return ctx.Err()
		}
	})
}

// call makes one call to the database, and scrubs its error.
func (c *Conn) call(ctx context.Context, statement string, do func(context.Context) error) error {
	return c.callWithin(ctx, c.patience, statement, do)
}

func (c *Conn) callWithin(ctx context.Context, patience time.Duration, statement string, do func(context.Context) error) error {
	if patience == 0 {
		return c.scrub(ctx, do(ctx))
	}
	wasIdle := !c.answered.IsZero() && time.Since(c.answered) >= c.patience
	timed, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := c.scrub(ctx, do(timed))
	c.answered = time.Now()
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case timed.Err() != nil:
		c.pool.missed(patience)
		err = &Error{Class: Unavailable, text: fmt.Sprintf("waited %v for the answer to %s: another session holds a lock, or the server is slow or out of reach", patience, gist(statement))}
	case wasIdle && ClassOf(err) == Unavailable:
		c.pool.missed(c.patience)
		err = fmt.Errorf("this process left its transaction idle for over %v, after which the server ends it: %w", c.patience, err)
	}
	c.spoiled = c.spoiled || ClassOf(err) == Unavailable
	return err
}

var verbAndTable = regexp.MustCompile("(?s)^\\W*([A-Z]+)\\b(?:.*? (?:FROM|INTO|TABLE|EXISTS))?? ([\"`]\\S+)")

// gist shortens a statement, which holds no values, to its verb and its table.
func gist(statement string) string {
	if m := verbAndTable.FindStringSubmatch(statement); m != nil {
		return m[1] + " on " + m[2]
	}
	return fmt.Sprintf("%.40s", strings.TrimSpace(statement))
}

// lingering returns a context that ends two seconds after ctx. That is time
// enough to tidy up, and bounds the wait for a server that does not answer.
func lingering(ctx context.Context) (late context.Context, release func()) {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, cancel) })
	return late, func() { stop(); cancel() }
}
