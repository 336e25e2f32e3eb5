package replicate

import (
	"context"
	"database/sql"
	"encoding/json"
	"iter"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// Source returns a reader of the table's source in db, for verifying, repairing
// and sweeping. It gives the rows as the table should have them: renamed,
// masked, and without the ignored columns.
//
// An empty name means the table that the messages name. If db has none such, and
// this table was not named after it, the name is this table's own.
func (t *Table) Source(ctx context.Context, db *sql.DB, name string) (maintain.Reader[string], error) {
	s, err := t.source(ctx, db, name)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (t *Table) source(ctx context.Context, db *sql.DB, name string) (*source, error) {
	if err := t.shaper.checkSecret(); err != nil {
		return nil, t.fail(err)
	}
	if origin := t.saved.Source; name == "" && origin.Name != "" {
		dialect, err := sqlstore.DialectOf(ctx, db)
		if err != nil {
			return nil, err
		}
		source, err := t.source(ctx, db, origin.nameIn(dialect))
		if cdc.CodeOf(err) != "no-table" || t.saved.Matched {
			return source, err
		}
	}
	if name == "" {
		name = t.Name
	}
	schema, table := splitName(name)
	// After the source has renamed a column, two of its names can lead to one of
	// the table's. The one that is renamed is the newer.
	back := &shaper{Mapping: Mapping{Rename: map[string]string{}}}
	for column, name := range t.Mapping.Rename {
		back.Rename[name] = column
	}
	key := t.Mapping.Key
	if len(key) == 0 {
		key = back.namesOf(t.description.Key)
	}
	reader, err := sqlstore.NewReader(ctx, db, schema, table, key...)
	if err != nil {
		return nil, err
	}
	if err := t.newGuard(false).check(ctx, t.Mapping.unignored(reader.Columns()), true); err != nil {
		return nil, err
	}
	return &source{name: name, inner: reader, shaper: t.shaper, back: back}, nil
}

// nameIn returns the name of the source's table in a database of a dialect. In
// MySQL, that is in the connection's own database.
func (o origin) nameIn(dialect sqlstore.Dialect) string {
	if dialect == sqlstore.PostgreSQL {
		return joinName(o.Namespace, o.Name)
	}
	return joinName("", o.Name)
}

// A source reads a table through a Mapping.
type source struct {
	name   string
	inner  *sqlstore.Reader
	shaper *shaper
	back   *shaper // from the table's names to the source's
}

func (s *source) record(key string, row cdc.Row) (r store.Record[string, cdc.Row], err error) {
	for _, column := range s.shaper.Ignore {
		delete(row, column)
	}
	if r.Key, r.Value = key, row; s.shaper.idle() {
		return r, nil
	}
	if r.Key, err = s.shaper.key(key); err == nil {
		r.Value, err = s.shaper.row(row)
	}
	return r, err
}

func (s *source) Rows(ctx context.Context) iter.Seq2[store.Record[string, cdc.Row], error] {
	return func(yield func(store.Record[string, cdc.Row], error) bool) {
		for r, err := range s.inner.Rows(ctx) {
			if err == nil {
				r, err = s.record(r.Key, r.Value)
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

func (s *source) Lookup(ctx context.Context, keys []string) (_ map[string]cdc.Row, err error) {
	own := make([]string, len(keys))
	for i, key := range keys {
		if own[i], err = s.back.key(key); err != nil {
			return nil, err
		}
	}
	found, err := s.inner.Lookup(ctx, own)
	rows := make(map[string]cdc.Row, len(found))
	for i, key := range own {
		if row, ok := found[key]; ok && err == nil {
			var r store.Record[string, cdc.Row]
			r, err = s.record(key, row)
			rows[keys[i]] = r.Value
		}
	}
	return rows, err
}

func (s *source) Columns() []string { return s.shaper.kept(s.inner.Columns()) }

// Ignored returns the table's columns that no column of the source may fill.
func (s *source) Ignored() []string {
	kept := s.Columns()
	return slices.DeleteFunc(s.shaper.namesOf(s.shaper.Ignore), func(name string) bool { return slices.Contains(kept, name) })
}

func (s *source) Generated() []string { return s.shaper.kept(s.inner.Generated()) }

func (s *source) Equal(column string, a, b json.RawMessage) bool {
	column = s.back.nameOf(column)
	return s.shaper.maskOf(column) == "" && s.inner.Equal(column, a, b)
}

func (s *source) CanonicalKey(key string) (_ string, err error) {
	if key, err = s.back.key(key); err == nil {
		key, err = s.inner.CanonicalKey(key)
	}
	if err != nil {
		return "", err
	}
	return s.shaper.key(key)
}
