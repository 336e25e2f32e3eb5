package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math/big"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"
)

// The SQL baselines have no version guard: the last change to arrive wins. They
// are given Go values, use prepared statements, and commit once a batch. A note
// of NULL stands for one that is unchanged.

const onConflict = ` ON CONFLICT (id) DO UPDATE SET account = excluded.account, active = excluded.active, name = excluded.name,
	note = coalesce(excluded.note, orders.note), amount = excluded.amount, updated = excluded.updated, score = excluded.score`

const (
	upsertOne = "INSERT INTO orders (" + columnNames + ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8)" + onConflict
	deleteOne = "DELETE FROM orders WHERE id = $1"
	upsertSet = "INSERT INTO orders (" + columnNames + `) SELECT unnest($1::bigint[]), unnest($2::integer[]), unnest($3::boolean[]),
		unnest($4::text[]), unnest($5::text[]), unnest($6::numeric[]), unnest($7::timestamp[]), unnest($8::float8[])` + onConflict
	deleteSet = "DELETE FROM orders WHERE id = ANY($1)"
)

// withPgx writes through pgx itself: with binary parameters, in one round trip
// and one transaction.
func withPgx(write func(context.Context, *pgx.Conn, []change) error) func(context.Context, database) (prepareFunc, error) {
	return func(_ context.Context, d database) (prepareFunc, error) {
		return func(batch []change) func(context.Context) error {
			return func(ctx context.Context) error {
				conn, err := d.Conn(ctx)
				if err != nil {
					return err
				}
				defer conn.Close()
				return conn.Raw(func(driver any) error { return write(ctx, driver.(*stdlib.Conn).Conn(), batch) })
			}
		}, nil
	}
}

// writeCopy takes only new keys.
func writeCopy(ctx context.Context, conn *pgx.Conn, batch []change) error {
	rows := pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) { return batch[i].pgValues(), nil })
	_, err := conn.CopyFrom(ctx, pgx.Identifier{tableName}, strings.Split(columnNames, ", "), rows)
	return err
}

// writePipelined has a statement for each change, as JDBC sinks do.
func writePipelined(ctx context.Context, conn *pgx.Conn, batch []change) error {
	var statements pgx.Batch
	for i := range batch {
		if c := &batch[i]; c.op == remove {
			statements.Queue(deleteOne, c.ID)
		} else {
			statements.Queue(upsertOne, c.pgValues()...)
		}
	}
	return conn.SendBatch(ctx, &statements).Close()
}

// writeSet folds the batch by key, sorts it, and has two statements in all.
func writeSet(ctx context.Context, conn *pgx.Conn, batch []change) error {
	net := netChanges(batch)
	n := len(net)
	var gone []int64
	ids, accounts, actives, names := make([]int64, 0, n), make([]int32, 0, n), make([]bool, 0, n), make([]string, 0, n)
	notes, amounts := make(pgtype.FlatArray[pgtype.Text], 0, n), make(pgtype.FlatArray[pgtype.Numeric], 0, n)
	updates, scores := make(pgtype.FlatArray[pgtype.Timestamp], 0, n), make([]float64, 0, n)
	for _, c := range net {
		if c.op == remove {
			gone = append(gone, c.ID)
			continue
		}
		ids, accounts, actives, names = append(ids, c.ID), append(accounts, c.Account), append(actives, c.Active), append(names, c.Name)
		notes, amounts = append(notes, c.pgNote()), append(amounts, c.pgAmount())
		updates, scores = append(updates, pgtype.Timestamp{Time: c.updated(), Valid: true}), append(scores, c.Score)
	}
	var statements pgx.Batch
	statements.Queue(deleteSet, gone)
	statements.Queue(upsertSet, ids, accounts, actives, names, notes, amounts, updates, scores)
	return conn.SendBatch(ctx, &statements).Close()
}

// netChanges returns one change for each key, in the order of the keys.
func netChanges(batch []change) []*change {
	net, places := make([]*change, 0, len(batch)), make(map[int64]int, len(batch))
	for i := range batch {
		c := &batch[i]
		place, seen := places[c.ID]
		if !seen {
			places[c.ID], net = len(net), append(net, c)
			continue
		}
		if last := net[place]; c.op == patch && last.op != patch {
			c = &change{op: update, row: c.row}
			c.Note = last.Note
		}
		net[place] = c
	}
	slices.SortFunc(net, func(a, b *change) int { return cmp.Compare(a.ID, b.ID) })
	return net
}

func (c *change) pgValues() []any {
	return []any{c.ID, c.Account, c.Active, c.Name, c.pgNote(), c.pgAmount(), c.updated(), c.Score}
}

func (c *change) pgNote() pgtype.Text { return pgtype.Text{String: c.Note, Valid: c.op != patch} }

func (c *change) pgAmount() pgtype.Numeric {
	return pgtype.Numeric{Int: big.NewInt(c.Cents), Exp: -2, Valid: true}
}

// openPrepared runs a prepared statement for each change.
func openPrepared(ctx context.Context, d database) (prepareFunc, error) {
	upserts, upsertErr := d.PrepareContext(ctx, "INSERT INTO orders ("+columnNames+") VALUES (?, ?, ?, ?, ?, ?, ?, ?)"+onConflict)
	deletes, deleteErr := d.PrepareContext(ctx, "DELETE FROM orders WHERE id = ?")
	return func(batch []change) func(context.Context) error {
		return func(ctx context.Context) error {
			tx, err := d.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer tx.Rollback()
			// Without a context, since the driver starts a goroutine to watch one.
			upserts, deletes := tx.Stmt(upserts), tx.Stmt(deletes)
			for i := range batch {
				if c := &batch[i]; c.op == remove {
					_, err = deletes.Exec(c.ID)
				} else {
					_, err = upserts.Exec(c.sqlValues()...)
				}
				if err != nil {
					return err
				}
			}
			return tx.Commit()
		}
	}, errors.Join(upsertErr, deleteErr)
}

func (c *change) sqlValues() []any {
	note := sql.NullString{String: c.Note, Valid: c.op != patch}
	return []any{c.ID, c.Account, c.Active, c.Name, note, float64(c.Cents) / 100, c.updated().Format(timestampLayout), c.Score}
}

// openMultiRow is writeSet for MySQL. The driver puts the values into the text.
func openMultiRow(_ context.Context, d database) (prepareFunc, error) {
	const onDuplicate = ` ON DUPLICATE KEY UPDATE account = VALUES(account), active = VALUES(active), name = VALUES(name),
		note = coalesce(VALUES(note), note), amount = VALUES(amount), updated = VALUES(updated), score = VALUES(score)`
	list := func(item string, n int) string { return strings.Repeat(","+item, n)[1:] }
	return func(batch []change) func(context.Context) error {
		return func(ctx context.Context) error {
			var gone, values []any
			for _, c := range netChanges(batch) {
				if c.op == remove {
					gone = append(gone, c.ID)
				} else {
					values = append(values, c.sqlValues()...)
				}
			}
			tx, err := d.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer tx.Rollback()
			if len(gone) > 0 {
				_, err = tx.Exec("DELETE FROM orders WHERE id IN ("+list("?", len(gone))+")", gone...)
			}
			if err == nil && len(values) > 0 {
				_, err = tx.Exec("INSERT INTO orders ("+columnNames+") VALUES "+list("(?,?,?,?,?,?,?,?)", len(values)/8)+onDuplicate, values...)
			}
			if err != nil {
				return err
			}
			return tx.Commit()
		}
	}, nil
}
