package sqlstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// meta is the row of the meta table. Only a transaction that is alone changes it.
type meta struct {
	format int64
	layout Layout
	// history is zero if there never was a history table.
	history History
	// turn counts the transactions that were alone.
	turn int64
	// parked counts the parked keys, and refused those of them that are worth
	// another try. spilled is 1 if the ledger of layout InRow holds anything.
	parked, refused, spilled int
	// key is the keySignature that the saved keys were made with, if any.
	key string
	// sources lists every column that a saved row has had, oldest first. All
	// others are the target's own.
	sources []string
	// stamp is not saved; see [sqldb.Table.Stamp].
	stamp string

	keepDeleted, allowCascade bool
	// replicaRole is set by findMeta alone.
	replicaRole bool
}

var metaKey = [][]sqldb.Value{{sqldb.Integer(1)}}

// readMeta returns ErrNotSetUp if the row is missing. It also selects stamp, if
// that is an expression.
func readMeta(ctx context.Context, c *sqldb.Conn, table *sqldb.Table, lock sqldb.Lock, stamp string) (m meta, err error) {
	rows, err := c.Page(ctx, table, table.Columns[1:], sqldb.Range{Equal: metaKey[0], Lock: lock, Also: stamp})
	if err != nil {
		return m, err
	}
	if len(rows) == 0 {
		return m, fmt.Errorf("%w: table %q is empty; call Setup, or run the statements of DDL", ErrNotSetUp, table.Name)
	}
	v := rows[0][1:]
	if err := checkFormat(v[0]); err != nil {
		return m, err
	}
	m = meta{
		format: v[0].Int(), layout: Layout(v[1].Int()), history: History(v[2].Int()), turn: v[3].Int(),
		parked: int(v[4].Int()), refused: int(v[5].Int()), spilled: int(v[6].Int()), key: v[7].Str(),
		keepDeleted: v[9].Bool(), allowCascade: v[10].Bool(),
	}
	if stamp != "" {
		m.stamp = v[len(v)-1].Str()
	}
	if m.layout < JSON || m.layout > InRow || (!v[8].IsNull() && json.Unmarshal(v[8].Text, &m.sources) != nil) {
		return m, fmt.Errorf("table %q is damaged; restore it from a backup", table.Name)
	}
	return m, nil
}

// findMeta is readMeta for a table that may be missing, or of any format.
func findMeta(ctx context.Context, c *sqldb.Conn, table *sqldb.Table) (meta, error) {
	described, err := c.Describe(ctx, table.Schema, table.Name)
	if errors.Is(err, sqldb.ErrNoTable) {
		return meta{}, fmt.Errorf("%w: there is no table %q; check the table's name, then call Setup or run the statements of DDL", ErrNotSetUp, table.Name)
	}
	if err == nil {
		err = c.Query(ctx, "SELECT format FROM "+table.SQL, nil, func(v []sqldb.Value) error { return checkFormat(v[0]) })
	}
	if err != nil {
		return meta{}, err
	}
	m, err := readMeta(ctx, c, table, sqldb.NoLock, "")
	m.replicaRole = described.Column(replicaRoleColumn) != nil
	return m, err
}

func checkFormat(v sqldb.Value) error {
	if v.Int() > format {
		return fmt.Errorf("the side tables have format %d, from a newer release of cdcapply; upgrade this program", v.Int())
	}
	return nil
}

// raiseFormat returns the statement that keeps earlier releases out of a table. It
// must come before, or with, the first write that they would misread. What they
// wrote is read as it is, so nothing else needs to be migrated.
func raiseFormat(meta *sqldb.Table) string {
	return fmt.Sprintf("UPDATE %s SET format = %d, turn = turn + 1 WHERE id = 1 AND format < %[2]d", meta.SQL, format)
}

// saveMeta counts what is parked anew, and saves what a transaction can change.
func (t *txn) saveMeta(ctx context.Context) (err error) {
	count := func(n *int, table *sqldb.Table, condition string, limit int) {
		if err == nil {
			*n, err = t.Count(ctx, table, condition, limit, t.lock)
		}
	}
	const all = 1<<31 - 1
	if t.parkedChanged {
		t.parkedChanged = false
		count(&t.meta.parked, t.parked, "1 = 1", all)
		count(&t.meta.refused, t.parked, "refused = 1", all)
	}
	if t.layout == InRow {
		count(&t.meta.spilled, t.ledger, "1 = 1", 1)
	}
	if err != nil {
		return err
	}
	var sources []byte
	if len(t.meta.sources) > 0 {
		sources, _ = json.Marshal(t.meta.sources) // strings always can be
	}
	row := []sqldb.Value{
		metaKey[0][0], sqldb.Integer(int64(t.meta.parked)), sqldb.Integer(int64(t.meta.refused)), sqldb.Integer(int64(t.meta.spilled)),
		orNull([]byte(t.keySignature)), orNull(sources),
	}
	return t.Update(ctx, t.tables.meta, sqldb.Write{Set: t.tables.meta.Columns[5:10]}, [][]sqldb.Value{row})
}
