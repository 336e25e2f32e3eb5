package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/store/sqlstore/internal/pipe"
)

// Ahead calls f, whose statements need no answer before the next one that follows
// it. On a pipeline they go with that, which then reports their errors too.
func (c *Conn) Ahead(f func() error) error {
	defer func(was bool) { c.ahead = was }(c.ahead)
	c.ahead = true
	return f()
}

// Await returns the first error of the statements that went ahead.
func (c *Conn) Await(ctx context.Context) error {
	if c.pipe == nil {
		return nil
	}
	return c.Exec(ctx, "SELECT")
}

func (c *Conn) piped(ctx context.Context, statement string, args []any, each func(pipe.Row)) (n int, err error) {
	err = c.call(ctx, statement, func(ctx context.Context) error {
		if err = c.pipe.Send(ctx, statement, args, each); err == nil && !c.ahead {
			n, err = c.pipe.Wait(ctx)
		}
		return err
	})
	return n, c.orStopped(err)
}

// scanning gives each the values that [Value.Scan] has from database/sql.
func scanning(each func([]Value)) func(pipe.Row) {
	var values []Value
	return func(row pipe.Row) {
		size := 0
		for _, text := range row.Texts {
			size += len(text)
		}
		room := make([]byte, 0, size)
		values = values[:0]
		for i, text := range row.Texts {
			var v Value
			switch typ := oid(row.Types[i]); {
			case text == nil:
			case typ == boolOID:
				v = Boolean(text[0] == 't')
			case typ == byteaOID:
				b, _ := hex.AppendDecode(room, text[len(`\x`):]) // the session has bytea_output=hex
				v, room = Value{Text: slices.Clip(b), Form: Quoted}, b[len(b):]
			default:
				b := append(room, text...)
				v, room = Value{Text: slices.Clip(b), Form: Quoted}, b[len(b):]
				if typ == int2OID || typ == int4OID || typ == int8OID || typ == oidOID {
					v.Form = Bare
				}
			}
			values = append(values, v)
		}
		each(values)
	}
}

// runPrivate is Run on PostgreSQL for a caller that needs no [sql.Tx]. That saves
// the round trip of its BEGIN, and allows a pipeline.
func (c *Conn) runPrivate(ctx context.Context, conn *sql.Conn, f func(*Conn) error) (err error) {
	late, release := lingering(ctx)
	defer release()
	run := func() error {
		committed := false
		defer func() { c.spoiled = c.spoiled || !committed && c.Exec(late, "ROLLBACK") != nil }()
		if err := cmp.Or(c.session(ctx, f), ctx.Err()); err != nil || c.discard {
			return err
		}
		// After an error that f has passed over, a bare COMMIT would roll back without a word.
		if err := c.execBoth(late, "SELECT", "COMMIT"); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		committed = true
		return nil
	}
	failure := conn.Raw(func(driverConn any) error {
		if c.pipe = pipe.Open(driverConn); c.pipe != nil {
			err = run()
		}
		return nil
	})
	if failure == nil && c.pipe == nil {
		return run()
	}
	return cmp.Or(err, c.scrub(ctx, failure))
}

// beginPrivate begins a transaction, and makes its settings.
func (c *Conn) beginPrivate(ctx context.Context, settings string) error {
	begin := "BEGIN ISOLATION LEVEL " + strings.ToUpper(c.Dialect.txOptions(c.mode).Isolation.String())
	return c.Ahead(func() error { return c.execBoth(ctx, begin, settings) })
}

// execBoth runs two statements in one round trip.
func (c *Conn) execBoth(ctx context.Context, first, second string) error {
	if c.pipe == nil { // without arguments, a driver takes several statements
		return c.Exec(ctx, first+"; "+second)
	}
	return cmp.Or(c.Ahead(func() error { return c.Exec(ctx, first) }), c.Exec(ctx, second))
}
