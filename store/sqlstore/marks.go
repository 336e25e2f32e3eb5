package sqlstore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// Marks implements [store.Store].
func (s *Store[K, V]) Marks(ctx context.Context) (marks map[string]string, err error) {
	err = s.transact(ctx, reading, func(t *txn) (err error) {
		marks, err = t.allMarks(ctx)
		return err
	})
	return marks, err
}

func (t *txn) allMarks(ctx context.Context) (map[string]string, error) {
	rows, err := t.Page(ctx, t.marks, t.marks.Columns[1:], sqldb.Range{Lock: t.lock})
	marks := make(map[string]string, len(rows))
	for _, row := range rows {
		if name := row[0].Str(); !strings.HasPrefix(name, ownMarks) {
			marks[name] = row[1].Str()
		}
	}
	return marks, err
}

// A markSet is the marks that an Update names.
type markSet struct {
	names  []string // sorted
	loaded map[string]string

	changes
	// kept and changed are the marks that existed, as they were read.
	kept, changed read
}

// marksOfUpdate is loadMarks, unless begin has done that.
func (t *txn) marksOfUpdate(ctx context.Context, names []string) (*markSet, error) {
	if t.firstMarks != nil {
		return t.firstMarks, nil
	}
	return t.loadMarks(ctx, names)
}

func (t *txn) loadMarks(ctx context.Context, names []string) (*markSet, error) {
	m := &markSet{names: slices.Compact(slices.Sorted(slices.Values(names))), loaded: map[string]string{}}
	keys := make([][]sqldb.Value, len(m.names))
	for i, name := range m.names {
		if len(name) > sqldb.MaxName {
			return nil, fmt.Errorf("the name of a mark has %d bytes; use a shorter topic or file name", len(name))
		}
		keys[i] = []sqldb.Value{sqldb.String(name)}
	}
	m.kept = read{table: t.marks, columns: t.marks.Columns[1:]}
	m.changed = m.kept
	if t.listeners == nil { // every writer needs to know them, so they come along
		t.listeners = &listeners{subscribers: map[string]bool{}}
		keys = append(keys, []sqldb.Value{sqldb.String(subscribersMark)}, []sqldb.Value{sqldb.String(outboxMark)})
	}
	return m, t.Select(ctx, t.marks, m.kept.columns, keys, t.lock, func(i int, row []sqldb.Value) error {
		if i >= len(m.names) {
			return t.listeners.read(keys[i][0].Str(), row[0].Text)
		}
		m.loaded[m.names[i]] = row[0].Str()
		return nil
	})
}

// become works out the changes that lead to the given marks.
func (m *markSet) become(marks map[string]string) {
	for _, name := range m.names {
		old, existed := m.loaded[name]
		value, exists := marks[name]
		key, r := []sqldb.Value{sqldb.String(name)}, &m.changed
		switch {
		case exists == existed && value == old:
			r = &m.kept
		case exists:
			m.put(existed, append(key, sqldb.String(value)))
		default:
			m.deletes = append(m.deletes, key)
		}
		if existed {
			r.keys, r.rows = append(r.keys, key), append(r.rows, []sqldb.Value{sqldb.String(old)})
		}
	}
}

// planMarks shares the locks of marks that were only read, so that writers of
// different partitions do not wait for each other.
func (t *txn) planMarks(m *markSet) []sqldb.Statement {
	return slices.Concat(t.relock(sqldb.Share, false, m.kept), t.relock(sqldb.Exclusive, true, m.changed), m.statements(t.marks, len(t.marks.Columns)))
}
