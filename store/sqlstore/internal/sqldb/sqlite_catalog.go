package sqldb

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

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
		if word := r[3].Str(); sqliteWord.MatchString(word) && !sqliteConstant.MatchString(word) {
			col.fallback = "'" + word + "'"
		}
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

// After DEFAULT a bare word is a text, unless it is one of the constants.
var (
	sqliteWord     = regexp.MustCompile(`^[\pL_][\pL\d_]*$`)
	sqliteConstant = regexp.MustCompile(`(?i)^(NULL|TRUE|FALSE|CURRENT_(TIME|DATE|TIMESTAMP))$`)
)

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

func (sqlite) catalog() *catalog { return &sqliteCatalog }

var sqliteCatalog = catalog{
	args:     func(t *Table) []any { return []any{t.Name, cmp.Or(t.Schema, "main")} },
	tables:   "SELECT '', name FROM sqlite_master WHERE type = 'table'",
	volatile: "SELECT 'with journal_mode=OFF a transaction cannot be undone; open the database with journal_mode=WAL', ?1 FROM pragma_journal_mode WHERE schema = ?2 AND journal_mode = 'off'",
	triggers: "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE AND ?2 = 'main'",
	blind:    "SELECT ?1 WHERE ?2 <> 'main'",
}
