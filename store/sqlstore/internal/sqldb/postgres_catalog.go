package sqldb

import (
	"context"
	"encoding/json"
	"math"
)

// Each column is followed down through domains to its base type, and through
// one array to that of its elements. A row is the column, or else its elements.
const postgresColumns = `
WITH RECURSIVE step(attnum, type, typmod, element) AS (
  SELECT attnum, atttypid, atttypmod, false FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT s.attnum, CASE y.typtype WHEN 'd' THEN y.typbasetype ELSE y.typelem END, greatest(s.typmod, y.typtypmod), s.element OR y.typtype <> 'd'
  FROM step s JOIN pg_type y ON y.oid = s.type WHERE y.typtype = 'd' OR (y.typcategory = 'A' AND NOT s.element)
)
SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), y.typname::text, format_type(s.type, -1), s.typmod::bigint, s.element,
  y.typcategory::text, a.attnotnull, a.atthasdef, a.attgenerated <> '', a.attidentity::text,
  coalesce((SELECT NOT collisdeterministic FROM pg_collation WHERE oid = a.attcollation), false),
  (SELECT json_agg(enumlabel)::text FROM pg_enum WHERE enumtypid = y.oid)
FROM step s JOIN pg_type y ON y.oid = s.type AND y.typtype <> 'd' JOIN pg_attribute a ON a.attrelid = to_regclass($1) AND a.attnum = s.attnum
ORDER BY s.attnum, s.element`

// The columns that an index's expressions use are listed as parts too.
const postgresIndexes = `
SELECT x.indexrelid::regclass::text, coalesce(a.attname::text, ''), x.indisprimary, x.indisvalid AND x.indimmediate AND x.indpred IS NULL AND x.indexprs IS NULL
FROM pg_index x CROSS JOIN LATERAL (
  SELECT attnum::int, n FROM unnest(x.indkey::int2[]) WITH ORDINALITY k(attnum, n) WHERE n <= x.indnkeyatts
  UNION ALL
  SELECT refobjsubid, 100 FROM pg_depend WHERE x.indexprs IS NOT NULL AND classid = 'pg_class'::regclass AND objid = x.indexrelid AND refobjid = x.indrelid
) k LEFT JOIN pg_attribute a ON a.attrelid = x.indrelid AND a.attnum = k.attnum
WHERE x.indrelid = to_regclass($1) AND x.indisunique ORDER BY x.indexrelid, k.n`

// A partition has constraints of its own, and copies of the table's.
const postgresConstraints = postgresTree + `
SELECT conname::text, conrelid::regclass::text, conrelid IN (TABLE tree), original AND confdeltype IN ('c', 'n', 'd'), condeferred,
  original AND confupdtype IN ('c', 'n', 'd') AND NOT (SELECT indisprimary FROM pg_index WHERE indexrelid = conindid)
FROM pg_constraint, coalesce(conparentid = 0 OR to_regclass($1) IN (conrelid, confrelid)) original WHERE conrelid IN (TABLE tree) OR confrelid IN (TABLE tree)
UNION
SELECT relname::text, '', true, false, false, false FROM pg_class JOIN pg_index ON indexrelid = oid JOIN tree ON indrelid = id
ORDER BY 1`

func (postgres) describe(ctx context.Context, c *Conn, t *Table) error {
	args := []any{t.SQL}
	err := c.Query(ctx, postgresColumns, args, func(r []Value) error {
		col := &Column{Name: r[0].Str(), Type: r[1].Str(), cast: r[3].Str(), noNUL: true}
		col.setPostgresType(r[2].Str(), r[6].Str(), int(r[4].Int()))
		if labels := r[12]; !labels.IsNull() {
			if err := json.Unmarshal(labels.Text, &col.labels); err != nil {
				return err
			}
		}
		if r[5].Bool() {
			if col.Kind == Array {
				col.Kind = Other
			}
			array := t.Columns[len(t.Columns)-1]
			if array.element = col; r[2].Str() == "money" { // whose own text depends on the locale
				array.cast = "numeric[]"
			}
			return nil
		}
		identity := r[10].Str()
		col.NotNull, col.HasDefault, col.Generated, col.Fixed = r[7].Bool(), r[8].Bool() || identity != "", r[9].Bool(), identity == "a"
		if r[11].Bool() {
			col.Merges = `its collation is not deterministic; give it COLLATE "C"`
		}
		t.Columns = append(t.Columns, col)
		return nil
	})
	if err != nil || len(t.Columns) == 0 {
		return err
	}
	err = c.Query(ctx, postgresIndexes, args, func(r []Value) error {
		t.addIndexPart(r[0].Str(), r[1].Str(), r[2].Bool(), r[3].Bool())
		return nil
	})
	if err != nil {
		return err
	}
	return c.Query(ctx, postgresConstraints, args, func(r []Value) error {
		t.addConstraint(r[0].Str())
		if t.deferred = t.deferred || r[4].Bool(); r[3].Bool() || r[5].Bool() {
			t.Cascades = append(t.Cascades, Cascade{Name: r[0].Str(), Child: r[1].Str(), Own: r[2].Bool(), OnUpdate: r[5].Bool()})
		}
		return nil
	})
}

// setPostgresType reads the limits of a type from its modifier, which is -1 if
// there is none.
func (c *Column) setPostgresType(name, category string, modifier int) {
	const header = 4 // added to the modifiers of strings and decimals
	switch name {
	case "bool":
		c.Kind = Bool
	case "int2":
		c.Kind, c.min, c.max = Int, math.MinInt16, math.MaxInt16
	case "int4":
		c.Kind, c.min, c.max = Int, math.MinInt32, math.MaxInt32
	case "int8":
		c.Kind, c.min, c.max = Int, math.MinInt64, math.MaxInt64
	case "numeric":
		c.Kind, c.scaled = Decimal, modifier >= header
		c.precision, c.scale = (modifier-header)>>16, ((modifier-header)&0x7ff^1024)-1024 // the scale has 11 bits and a sign
	case "money":
		c.Kind, c.cast, c.scaled, c.precision, c.scale, c.finite = Decimal, "numeric", true, 19, 2, true
	case "float4":
		c.Kind = Float32
	case "float8":
		c.Kind = Float64
	case "text", "varchar", "bpchar":
		c.length = max(0, modifier-header)
		c.padded = name == "bpchar" && c.length > 0
		if name == "bpchar" && c.length == 0 {
			c.Merges = "its type ignores trailing blanks; make it text"
		}
	case "citext":
		c.named, c.Merges = true, "citext ignores case; make it text"
	case "name", "char": // both cut a longer value without a word
		c.named, c.Kind, c.octets = true, Other, map[string]int{"name": 63, "char": 1}[name]
	case "oid":
		c.Kind, c.max = Int, math.MaxUint32
	case "hstore":
		c.named, c.Kind = true, Hstore
	case "geometry", "geography":
		c.named, c.Kind, c.spatial = true, Geometry, postGIS
	case "point":
		c.Kind, c.spatial = Geometry, postgresPoint
	case "bytea":
		c.Kind = Bytes
	case "uuid":
		c.Kind = UUID
	case "json", "jsonb":
		c.Kind = JSON
	case "bit", "varbit":
		c.Kind, c.length, c.padded = Bits, max(0, modifier), name == "bit"
	case "date", "time", "timetz", "timestamp", "timestamptz", "interval":
		c.Kind = map[string]Kind{"date": Date, "time": Time, "timetz": ZonedTime, "timestamp": Timestamp, "timestamptz": Zoned, "interval": Interval}[name]
		c.scaled, c.scale = true, min(modifier&0xffff, 6)
		if c.Kind == Interval {
			c.lacks = ^intervalFields(modifier >> 16)
		}
	default:
		c.named, c.Kind = true, Other
		if kind, ok := map[string]Kind{"A": Array, "E": Text}[category]; ok {
			c.Kind = kind
		}
	}
}

// postgresTree is a table with all its partitions.
const postgresTree = `WITH RECURSIVE tree(id) AS (SELECT to_regclass($1)::oid UNION SELECT inhrelid FROM pg_inherits, tree WHERE inhparent = id) `

const postgresTables = ` FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p') AND relpersistence <> 't'`

func (postgres) catalog() *catalog { return &postgresCatalog }

var postgresCatalog = catalog{
	args:        func(t *Table) []any { return []any{t.SQL} },
	tables:      "SELECT nspname::text, relname::text" + postgresTables + " AND has_schema_privilege(n.oid, 'USAGE')",
	named:       "SELECT nspname::text" + postgresTables + " AND relname = $1::text::name",
	schemaNamed: "SELECT 1 FROM pg_namespace WHERE nspname = $1::text::name",
	schemaOf:    "SELECT coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)), current_schema())::text",
	volatile: postgresTree + `SELECT format(CASE relpersistence
  WHEN 'u' THEN 'table %1$s is UNLOGGED, so a crash or a failover empties it; run ALTER TABLE %1$s SET LOGGED, and repair it if that has happened'
  ELSE 'table %s is temporary, so other connections lack it; use an ordinary table' END, oid::regclass)
FROM pg_class JOIN tree ON oid = id WHERE relpersistence <> 'p' AND relkind = 'r'`,
	// Whoever sees every row also notices a write that a policy skips.
	policed: `SELECT 1 WHERE row_security_active(to_regclass($1))`,
	hides: `SELECT 1 WHERE NOT (
  SELECT coalesce(bool_or(polpermissive AND open) AND bool_and(polpermissive OR open), false)
  FROM pg_policy, coalesce(pg_get_expr(polqual, polrelid) = 'true', NOT polpermissive) open
  WHERE polrelid = to_regclass($1) AND polcmd IN ('*', 'r')
  AND EXISTS (SELECT FROM unnest(polroles) r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END))`,
	triggers: postgresTree + `SELECT 1 FROM pg_trigger JOIN tree ON tgrelid = id WHERE NOT tgisinternal AND tgenabled <> 'D'
UNION SELECT 1 FROM pg_rewrite WHERE ev_class = to_regclass($1)`,
	denied: `SELECT name FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) name
WHERE NOT CASE name WHEN 'DELETE' THEN has_table_privilege(to_regclass($1), name) ELSE has_any_column_privilege(to_regclass($1), name) END`,
	identity: "SELECT CASE relreplident WHEN 'd' THEN 'default' WHEN 'n' THEN 'nothing' WHEN 'f' THEN 'full' ELSE 'index' END FROM pg_class WHERE oid = to_regclass($1)",
	// A column owns its sequence, or its default names one.
	sequences: `SELECT attname::text, seqrelid::regclass::text, CASE WHEN seqincrement < 0 THEN 'down' END FROM (
  SELECT refobjsubid, objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = to_regclass($1) AND classid = refclassid
  UNION
  SELECT adnum, refobjid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid AND refclassid = 'pg_class'::regclass WHERE adrelid = to_regclass($1)
) uses(number, id) JOIN pg_sequence ON seqrelid = id JOIN pg_attribute ON attrelid = to_regclass($1) AND attnum = number ORDER BY attnum`,
	advance: func(sequence string, down bool, last int64) (string, []any) {
		behind := map[bool]string{false: "<", true: ">"}[down]
		return "SELECT setval($1::text::regclass, $2::bigint) FROM " + sequence + " WHERE (last_value, is_called::int) <> ($2::bigint, 1) AND last_value " + behind + "= $2::bigint", []any{sequence, last}
	},
}
