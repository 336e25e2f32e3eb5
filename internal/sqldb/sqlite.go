package sqldb

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type sqlite struct{}

// Quote avoids double quotes, in which an unknown name is taken for a string.
func (sqlite) Quote(name string) string { return quoteWith("`", name) }

func (sqlite) OwnType(t OwnType) string {
	return [...]string{"TEXT", "BLOB", "TEXT", "BLOB", "INTEGER", "BOOLEAN"}[t]
}

func (sqlite) TypeFor(value []byte) string {
	return typeFor(value, "TEXT", "BOOLEAN", "NUMERIC", "NUMERIC")
}

func (sqlite) TableOptions() string { return " WITHOUT ROWID" }

func (sqlite) enter(context.Context, *Conn) error { return nil }
func (sqlite) txOptions(Mode) *sql.TxOptions      { return nil }
func (sqlite) lockTable(*Table) string            { return "" }
func (sqlite) lockClause(Lock) string             { return "" }

func (sqlite) Guards() Guards { return GuardsAll }

func (sqlite) checkNow(ctx context.Context, c *Conn, t *Table) error {
	if !t.deferred {
		return nil
	}
	const query = `SELECT 1 FROM pragma_foreign_keys k, pragma_foreign_key_check c WHERE k.foreign_keys AND ? COLLATE NOCASE IN (c."table", c.parent) LIMIT 1`
	return c.Query(ctx, query, []any{t.Name}, func([]Value) error { return refusal(byForeign, "deferred", "") })
}

func (sqlite) classify(err error) (*Error, bool) {
	var extended int
	if e, ok := errors.AsType[interface {
		error
		Code() int
	}](err); ok {
		extended = e.Code()
	} else if f, ok := field(err, "ExtendedCode"); ok && f.CanInt() {
		extended = int(f.Int())
	} else {
		return nil, false
	}
	const busy, locked, tooBig, constraint, mismatch = 5, 6, 18, 19, 20
	code := fmt.Sprint("code ", extended)
	switch extended & 0xff {
	case busy, locked:
		return verbatim(Conflict, err), true
	case constraint:
		cause := map[int]string{1: byCheck, 3: byForeign, 5: byNotNull, 6: byUnique, 7: byTrigger, 8: byUnique, 10: byUnique}[extended>>8]
		if strings.Contains(err.Error(), "FOREIGN KEY") { // RESTRICT has a trigger's code
			cause = byForeign
		}
		return refusal(cmp.Or(cause, byType), code, err.Error()), true
	case tooBig, mismatch:
		return refusal(byType, code, ""), true
	}
	return verbatim(Permanent, err), true
}

// read hides the declared type, by which drivers would parse times.
func (sqlite) read(col *Column) string { return "+t." + col.sql }

func (sqlite) param(*Column, int) string { return "?" }

func (sqlite) arg(col *Column, v Value) any {
	switch {
	case v.IsNull():
		return nil
	case col.Kind == Bytes:
		return v.Text
	case col.Kind == Int, col.Kind == Bool, col.Kind == Float64, col.Kind == Decimal && special(v.Text) == nil,
		col.Kind == Untyped && v.Form != Quoted, col.Kind == Text && col.viaFloat && allDigits(v.Text[:min(1, len(v.Text))]):
		return sqliteNumber(v.Text)
	case col.Kind == Timestamp && v.Form == Marked && !col.isKey:
		return v.Str() + "Z"
	}
	return v.Str()
}

// sqliteNumber returns text as an integer or a float, if it is one.
func sqliteNumber(text []byte) any {
	if isPlainInt(text) {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return n
		}
	}
	if isPlainFraction(bytes.TrimRight(text, "0")) {
		f, _ := strconv.ParseFloat(string(text), 64) // plainly no integer
		return f
	}
	n, _, err := parseNumber(text)
	if err != nil && special(text) == nil {
		return string(text)
	}
	if whole, err2 := strconv.ParseInt(string(n.plain(0)), 10, 64); err == nil && err2 == nil {
		return whole
	}
	f, _ := strconv.ParseFloat(string(text), 64)
	return f
}

func (sqlite) after(cols []*Column, bind func(int) string) (condition, order string) {
	return afterTuple(cols, bind)
}

// sqliteParams is small, because drivers bind n parameters in n² steps.
const sqliteParams = 100

func (d sqlite) selectRows(ctx context.Context, c *Conn, t *Table, cols []*Column, keys [][]Value, _ Lock, each func(int, []Value) error) error {
	n := max(1, sqliteParams/len(t.Key))
	tuples := make([]string, min(n, len(keys)))
	for i := range tuples {
		tuples[i] = "(" + strconv.Itoa(i) + strings.Repeat(", ?", len(t.Key)) + ")"
	}
	head := "SELECT u.column1" + reads(d, cols) + " FROM (VALUES "
	tail := ") u CROSS JOIN " + t.SQL + " t ON " + joinEach(t.Key, " AND ", func(i int, col *Column) string { return fmt.Sprintf("t.%s = u.column%d", col.sql, i+2) })
	var args []any
	for start, chunk := range chunks(keys, n, chunkSize) {
		args = appendArgs(args[:0], d, t.Key, chunk...)
		if err := c.query(ctx, head+strings.Join(tuples[:len(chunk)], ", ")+tail, len(chunk) == n, args, numbered(start, each)); err != nil {
			return err
		}
	}
	return nil
}

// OR ABORT overrides a table's ON CONFLICT REPLACE, which would delete another row.
func (sqlite) insertRows(ctx context.Context, c *Conn, t *Table, cols []*Column, rows [][]Value) error {
	return insertValues(ctx, c, t, "INSERT OR ABORT INTO "+t.SQL, "", cols, rows, sqliteParams)
}

func (sqlite) updateRows(ctx context.Context, c *Conn, t *Table, w Write, rows [][]Value) (bool, error) {
	n, err := updateEach(ctx, c, "UPDATE OR ABORT "+t.SQL, t, w, rows)
	return n == len(rows), err
}

func (sqlite) deleteRows(ctx context.Context, c *Conn, t *Table, keys [][]Value) error {
	return deleteEach(ctx, c, t, keys)
}

func (d sqlite) describe(ctx context.Context, c *Conn, t *Table) (err error) {
	schema := cmp.Or(t.Schema, "main")
	tables := d.Quote(schema) + ".sqlite_master"
	ask := func(query string, each func(r []Value)) {
		if err == nil {
			err = c.Query(ctx, query, []any{t.Name, schema}, func(r []Value) error { each(r); return nil })
		}
	}
	strict := false
	ask("SELECT sql, ?2 FROM "+tables+" WHERE type = 'table' AND name = ?1 COLLATE NOCASE", func(r []Value) {
		strict = sqliteStrict.Match(r[0].Text)
		for _, match := range sqliteConstraint.FindAllStringSubmatch(r[0].Str(), -1) {
			t.addConstraint(match[1])
		}
	})
	ask(`SELECT name, type, "notnull", dflt_value, hidden FROM pragma_table_xinfo(?, ?) ORDER BY cid`, func(r []Value) {
		col := &Column{Name: r[0].Str(), Type: r[1].Str(), NotNull: r[2].Bool(), HasDefault: !r[3].IsNull(), Generated: r[4].Int() > 1}
		col.fallback = "(" + cmp.Or(r[3].Str(), "NULL") + ")"
		col.setSQLiteType(strict)
		t.Columns = append(t.Columns, col)
	})
	if len(t.Columns) == 0 {
		return err
	}
	ask("SELECT name FROM pragma_table_info(?, ?) WHERE pk > 0 ORDER BY pk", func(r []Value) { t.addIndexPart("primary key", r[0].Str(), true, true) })
	ask(`SELECT l.name, x.name, l.partial, x.coll FROM pragma_index_list(?1, ?2) l, pragma_index_xinfo(l.name, ?2) x
WHERE l."unique" AND x."key" ORDER BY l.name, x.seqno`, func(r []Value) {
		t.addConstraint(r[0].Str())
		if x := t.addIndexPart(r[0].Str(), r[1].Str(), false, !r[2].Bool()); !strings.EqualFold(r[3].Str(), "BINARY") {
			x.Merges = fmt.Sprintf("column %q has the collation %s; make the table again without it", r[1].Str(), r[3].Str())
		}
	})
	ask(`SELECT DISTINCT m.name, f."table", f.on_delete, m.sql LIKE '%DEFERRED%', f.on_update,
  f."to" COLLATE NOCASE NOT IN (SELECT name FROM pragma_table_info(f."table", ?2) WHERE pk > 0)
FROM `+tables+` m, pragma_foreign_key_list(m.name, ?2) f
WHERE m.type = 'table' AND ?1 COLLATE NOCASE IN (m.name, f."table")`, func(r []Value) {
		onUpdate := cascades(r[4].Str()) && r[5].Bool()
		if t.deferred = t.deferred || r[3].Bool(); cascades(r[2].Str()) || onUpdate {
			t.Cascades = append(t.Cascades, Cascade{Name: "to " + r[1].Str(), Child: r[0].Str(), Own: strings.EqualFold(r[0].Str(), t.Name), OnUpdate: onUpdate})
		}
	})
	return err
}

// No pragma lists the names of check constraints.
var sqliteConstraint = regexp.MustCompile(`(?i)\bCONSTRAINT\s+\W?(\w+)`)

var sqliteStrict = regexp.MustCompile(`(?i)\)[^)]*\bSTRICT\b[^)]*$`)

var sqliteScale = regexp.MustCompile(`\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)`)

// setSQLiteType goes by the rules of affinity, in their order, and by the usual
// names among the types whose affinity is numeric.
func (c *Column) setSQLiteType(strict bool) {
	declared := strings.ToUpper(c.Type)
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(declared, word) })
	}
	switch {
	case has("INT") && !has("INTERVAL", "POINT"):
		c.Kind, c.min, c.max = Int, math.MinInt64, math.MaxInt64
	case has("CHAR", "CLOB", "TEXT"):
		c.Kind = Text
	case has("BLOB", "BYTEA", "BINARY"):
		c.Kind = Bytes
	case declared == "" || declared == "ANY" && strict: // elsewhere ANY is numeric
		c.Kind = Untyped
	case has("REAL", "FLOA", "DOUB"): //nolint:misspell // SQLite looks for these four letters
		c.Kind, c.viaFloat = Float64, true
	case has("BOOL"):
		c.Kind = Bool
	case has("DEC", "NUMERIC"):
		c.Kind, c.viaFloat = Decimal, true
		if m := sqliteScale.FindStringSubmatch(declared); m != nil {
			c.scaled, c.precision, c.scale = true, int(String(m[1]).Int()), int(String(m[2]).Int())
		}
	case has("DATETIME", "TIMESTAMP"):
		c.Kind = Timestamp
	case has("DATE"):
		c.Kind = Date
	case declared == "TIME":
		c.Kind = Time
	case has("UUID"):
		c.Kind = UUID
	default:
		c.Kind, c.viaFloat = Text, true
	}
}
