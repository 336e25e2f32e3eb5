package sqlstore

import (
	"context"
	"errors"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/budget"
	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// A txn is one table's part in a transaction.
//
// A shared one reads a snapshot and holds no lock while its caller decides.
// Before it writes, it locks all that it read and makes sure that none of it
// has changed. What does not exist cannot be locked: if the transaction creates
// it, the primary key stands guard, and otherwise this rule does: only a
// transaction that is alone may create a mark, remove anything, park a key, or
// rely on a key's staying absent. It advances the turn in the meta row, which
// every shared writer locks and compares.
type txn struct {
	*sqldb.Conn
	*schema
	planner planner
	engine  *engine
	x       *transaction

	alone bool
	// wroteFirst says that it has written over records which it did not read.
	wroteFirst bool
	// fresh says that the schema was read for this very call.
	fresh bool
	// lock is the one that plain reads take.
	lock    sqldb.Lock
	meta    meta
	sources *sources // made when first needed

	// firstMarks are the owner's, which a shared transaction reads with its meta row.
	firstMarks *markSet
	// reads are those that a shared transaction must lock.
	reads []read
	// held are the ops that wait to be written. heldKeys is made when needed.
	held      []*op
	heldBytes int
	heldKeys  map[string]bool
	// listeners is nil until it is needed.
	listeners *listeners
	// changed are the entries that the outbox has not been told of.
	changed []*entry

	// retry asks for the parked rows to be tried, and redescribe on a fresh schema.
	retry, redescribe bool
	pace              budget.Pace // of the retry
	parkedChanged     bool
	parkedAtFirst     int
	latestReason      string
}

// A read is the rows that a shared transaction found in one query.
type read struct {
	table      *sqldb.Table
	columns    []*sqldb.Column
	keys, rows [][]sqldb.Value
}

var errMixedRoles = &cdc.Error{Code: "mixed-roles", Options: []string{"ReplicaRole"},
	Err: errors.New("of the tables that share a transaction only some have ReplicaRole; set it for all")}

// begin takes the table as far as the transaction's access says, for a store.
func (t *txn) begin(ctx context.Context, e *engine) (err error) {
	first := t.engine == nil
	t.engine, t.schema, t.sources = e, e.cache.schema.Load(), nil
	if t.schema == nil || t.read.Before(t.x.trusted) {
		if err := t.describe(ctx); err != nil {
			return err
		}
	}
	if t.x.access != reading && t.role != t.x.role {
		return errMixedRoles
	}
	t.planner, t.fresh = planners[t.layout], !t.read.Before(t.x.began)
	t.x.trusting = t.x.trusting || !t.fresh
	if t.alone || t.x.tx != nil {
		t.lock = sqldb.Current
	}
	if t.alone {
		if err := t.LockTable(ctx, t.tables.meta); err != nil {
			return err
		}
		if err := t.Exec(ctx, "UPDATE "+t.tables.meta.SQL+" SET turn = turn + 1 WHERE id = 1"); err != nil {
			return err
		}
	}
	if t.x.access == shared {
		if err := t.Ahead(func() (err error) { t.firstMarks, err = t.loadMarks(ctx, t.x.marks); return err }); err != nil {
			return err
		}
	}
	stamp := ""
	if t.table != nil && t.x.access != reading {
		stamp = t.table.Stamp(t.dialect)
	}
	if t.meta, err = readMeta(ctx, t.Conn, t.tables.meta, t.lock, stamp); err != nil {
		return err
	}
	if t.alone && t.meta.format < format {
		if err := t.Exec(ctx, raiseFormat(t.tables.meta)); err != nil {
			return err
		}
	}
	if first {
		t.parkedAtFirst = t.meta.parked
	}
	if err := t.keepUp(ctx); err != nil {
		return err
	}
	if t.engine.cache.checked.Load() {
		return nil
	}
	err = t.checkVersions(ctx)
	t.engine.cache.checked.Store(err == nil)
	return err
}

// keepUp reads the definition again if the meta row shows that it has changed.
// A server rounds what it is sent for a column that was narrowed, without a word.
func (t *txn) keepUp(ctx context.Context) error {
	stamp := t.meta.stamp
	known := t.stamp.Load()
	switch {
	case len(t.meta.sources) <= t.known && (stamp == "" || known != nil && *known == stamp):
		return nil
	case !t.alone && sqldb.InFlux(stamp):
		return errAlone
	}
	err := t.describe(ctx)
	if err == nil && stamp != "" {
		t.stamp.Store(&stamp)
	}
	return err
}

func (t *txn) describe(ctx context.Context) (err error) {
	t.schema, err = t.engine.describe(ctx, t.Conn)
	t.fresh, t.sources = true, nil
	return err
}

// fetch calls each with the rows of those keys that table holds, which are
// each's to keep, and notes them for relock.
func (t *txn) fetch(ctx context.Context, table *sqldb.Table, columns []*sqldb.Column, keys [][]sqldb.Value, each func(i int, row []sqldb.Value) error) error {
	rows := make([][]sqldb.Value, len(keys))
	block := make([]sqldb.Value, 0, len(keys)*len(columns))
	err := t.Select(ctx, table, columns, keys, t.lock, func(i int, row []sqldb.Value) error {
		block = append(block, row...)
		rows[i] = slices.Clip(block[len(block)-len(row):])
		return each(i, rows[i])
	})
	if t.x.access == shared {
		t.reads = append(t.reads, read{table, columns, keys, rows})
	}
	return err
}

// relock plans to lock the rows that a shared transaction read, which fails if any
// has changed. If it is about to write them all, the database may do that by itself.
func (t *txn) relock(lock sqldb.Lock, writesAll bool, reads ...read) (statements []sqldb.Statement) {
	if guards := t.dialect.Guards(); t.alone || guards == sqldb.GuardsAll || guards == sqldb.GuardsWrites && writesAll {
		return nil
	}
	for _, r := range reads {
		s := sqldb.Statement{Verb: sqldb.Hold, Lock: lock, Table: r.table, Write: sqldb.Write{Set: r.columns}}
		for i, row := range r.rows {
			if row != nil {
				s.Rows = append(s.Rows, slices.Concat(r.keys[i][:len(r.table.Key)], row))
			}
		}
		statements = append(statements, s)
	}
	return statements
}

// changes collects writes to a side table.
type changes struct {
	inserts, updates, deletes [][]sqldb.Value
}

// put notes a row that starts with its key.
func (c *changes) put(exists bool, row []sqldb.Value) {
	if exists {
		c.updates = append(c.updates, row)
	} else {
		c.inserts = append(c.inserts, row)
	}
}

func (c *changes) empty() bool { return len(c.inserts)+len(c.updates)+len(c.deletes) == 0 }

// statements saves changes whose rows hold the first width columns of table.
func (c *changes) statements(table *sqldb.Table, width int) []sqldb.Statement {
	w := sqldb.Write{Set: table.Columns[len(table.Key):width]}
	return []sqldb.Statement{
		{Verb: sqldb.Delete, Table: table, Rows: c.deletes},
		{Verb: sqldb.Update, Table: table, Write: w, Rows: c.updates},
		{Verb: sqldb.Insert, Table: table, Write: w, Rows: c.inserts},
	}
}

func (t *txn) write(ctx context.Context, table *sqldb.Table, width int, c *changes) error {
	return t.Apply(ctx, c.statements(table, width)...)
}
