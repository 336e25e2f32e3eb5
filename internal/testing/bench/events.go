package main

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// A form is a choice of Go types for keys and rows.
type form[K comparable, V any] struct {
	key   func(*row) K
	value func(*change) V
	parse func(V) (row, error)
	// patched returns a patch's value with the large column of the old one.
	patched func(patch, old V) V
}

// decoded is what the library's decoders make.
var decoded = form[string, cdc.Row]{
	key: (*row).key, value: columnsOf, parse: parseColumns,
	patched: func(patch, old cdc.Row) cdc.Row { patch["note"] = old["note"]; return patch },
}

// typed is what a program with its own types would use.
var typed = form[int64, row]{
	key:     func(r *row) int64 { return r.ID },
	value:   func(c *change) row { return c.row },
	parse:   func(r row) (row, error) { return r, nil },
	patched: func(patch, old row) row { patch.Note = old.Note; return patch },
}

func (f form[K, V]) events(batch []change) []cdc.Event[K, V] {
	events := make([]cdc.Event[K, V], len(batch))
	for i := range batch {
		c, e := &batch[i], &events[i]
		e.Op, e.Key, e.Version = cdc.Delete, f.key(&c.row), version.Postgres(c.lsn, version.Streamed, c.lsn)
		if c.op != remove {
			e.Op, e.Data = cdc.Upsert, f.value(c)
		}
		if c.op == read {
			e.Version = version.Postgres(0, version.Snapshot, c.lsn)
		}
		if c.op == patch {
			e.Op, e.Exhaustive, e.Unavailable = cdc.Patch, true, []string{"note"}
		}
	}
	return events
}

func columnsOf(c *change) cdc.Row {
	quote := func(text string) []byte { return []byte(`"` + text + `"`) } // no text needs escapes
	columns := cdc.Row{
		"id": strconv.AppendInt(nil, c.ID, 10), "account": strconv.AppendInt(nil, int64(c.Account), 10),
		"active": strconv.AppendBool(nil, c.Active), "score": strconv.AppendFloat(nil, c.Score, 'f', -1, 64),
		"name": quote(c.Name), "amount": quote(c.amount()), "updated": quote(c.updated().Format(timestampLayout)),
	}
	if c.op != patch {
		columns["note"] = quote(c.Note)
	}
	return columns
}

func parseColumns(columns cdc.Row) (row, error) {
	text := func(name string) string { return strings.Trim(string(columns[name]), `"`) }
	id, idErr := strconv.ParseInt(text("id"), 10, 64)
	account, accountErr := strconv.ParseInt(text("account"), 10, 32)
	active, activeErr := strconv.ParseBool(text("active"))
	amount, amountErr := strconv.ParseFloat(text("amount"), 64)
	updated, updatedErr := time.Parse(timestampLayout, text("updated"))
	score, scoreErr := strconv.ParseFloat(text("score"), 64)
	return row{id, int32(account), active, text("name"), text("note"), cents(amount), updated.UnixMicro(), score},
		errors.Join(idErr, accountErr, activeErr, amountErr, updatedErr, scoreErr)
}

// cents is exact for amounts as small as the workload's.
func cents(amount float64) int64 { return int64(math.Round(amount * 100)) }

// A guarded sink is the library: an applier and a store.
type guarded[K comparable, V any] struct {
	form[K, V]
	store   store.Store[K, V]
	applier *cdc.Applier[K, V]
}

func newGuarded[K comparable, V any](f form[K, V], s store.Store[K, V]) guarded[K, V] {
	return guarded[K, V]{f, s, cdc.NewApplier(s)}
}

func (g guarded[K, V]) prepare(batch []change) func(context.Context) error {
	events := g.events(batch)
	return func(ctx context.Context) error {
		_, err := g.applier.Apply(ctx, events...)
		return err
	}
}

func (g guarded[K, V]) table(ctx context.Context) (table, error) {
	t := table{}
	for record, err := range cdc.Rows(ctx, g.store) {
		if err != nil {
			return nil, err
		}
		r, err := g.parse(record.Value)
		if err != nil {
			return nil, err
		}
		t[r.ID] = r
	}
	return t, nil
}
