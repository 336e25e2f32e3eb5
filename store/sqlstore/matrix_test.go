package sqlstore_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/value"
	"github.com/cdcapply/cdcapply/store/schema"
	"github.com/cdcapply/cdcapply/version"
)

// targets has a column of each kind: its name, and its type on SQLite,
// PostgreSQL and MySQL, where there is one.
var targets = [][4]string{
	{"txt", "TEXT", "text", "TEXT"},
	{"whole", "INTEGER", "bigint", "BIGINT"},
	{"flag", "BOOLEAN", "boolean", ""},
	{"exact", "DECIMAL(14,4)", "numeric(14,4)", "DECIMAL(14,4)"},
	{"approx", "REAL", "float8", "DOUBLE"},
	{"bytes", "BLOB", "bytea", "BLOB"},
	{"bytes16", "", "", "BINARY(16)"},
	{"uid", "UUID", "uuid", ""},
	{"bits", "", "bit(8)", "BIT(8)"},
	{"day", "DATE", "date", "DATE"},
	{"clock", "TIME", "time", "TIME(6)"},
	{"zclock", "", "timetz", ""},
	{"moment", "TIMESTAMP", "timestamp", "DATETIME(6)"},
	{"zmoment", "", "timestamptz", "TIMESTAMP(6) NULL"},
	{"span", "", "interval", ""},
	{"doc", "", "jsonb", "JSON"},
	{"list", "", "bigint[]", ""},
	{"pairs", "", "hstore", ""},
	{"spot", "", "point", "POINT"},
	{"tree", "", "ltree", ""},
	{"search", "", "tsquery", ""},
}

const (
	numbers  = "whole exact approx doc"
	moments  = "moment zmoment"
	clocks   = "clock zclock span"
	pointWKB = `"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAALA","srid":null`
	someUUID = `"3fbe7c1a-5b7d-4e2f-9a6b-fc3d5e7f80ff"`
)

// sent lists what the connectors for PostgreSQL, MySQL, SQL Server and Oracle
// send: Connect's type, the logical one, its parameters, and a value. Text and
// the targets that follow must hold that exactly, and all others must refuse it.
// Many of the values would parse as something else.
var sent = []struct{ plain, logical, parameters, value, exact string }{
	{"boolean", "", "", `true`, "flag whole doc"},
	{"int8", "", "", `1`, numbers + " flag bits"},
	{"int16", "", "", `101`, numbers + " bits"},
	{"int32", "", "", `20240229`, numbers},
	{"int64", "", "", `9007199254740993`, "whole doc"},
	{"float", "", "", `1.5`, "exact approx doc"},
	{"double", "", "", `1e2`, numbers},
	{"string", "", "", `"deadbeef"`, "tree"},
	{"string", "", "", `"12.50"`, "exact approx doc tree"},
	{"string", "", "", `"007"`, "tree"},
	{"string", "", "", `"secret & | !"`, ""},
	{"string", "", "", `"2024-02-29"`, "day " + moments},
	{"string", "", "", someUUID, "uid bytes16"},
	{"bytes", "", "", `"1234"`, "bytes"},
	{"bytes", "", "", `"J2EnICYgJ2In"`, "bytes search"}, // 'a' & 'b', as include.unknown.datatypes sends it
	{"bytes", "", "", `"P758Glt9Ti+aa/w9Xn+A/w=="`, "bytes bytes16 uid"},
	{"bytes", "org.apache.kafka.connect.data.Decimal", `"scale":"2"`, `"BM4="`, "exact approx doc"},
	{"bytes", "org.apache.kafka.connect.data.Decimal", `"scale":"0"`, `"AJoh1Q=="`, numbers}, // 10101205
	{"struct", "data.VariableScaleDecimal", "", `{"scale":0,"value":"AQ=="}`, numbers + " flag"},
	{"bytes", "data.Bits", `"length":"8"`, `"BQ=="`, "bits whole exact"},
	{"string", "data.Uuid", "", someUUID, "uid bytes bytes16"},
	{"string", "data.Json", "", `"{\"a\":\"3\\\"\",\"b\":null}"`, "doc pairs"},
	{"string", "data.Json", "", `"12"`, "doc"},
	{"string", "data.Xml", "", `"<a/>"`, ""},
	{"string", "data.Enum", "", `"keen"`, "tree"},
	{"string", "data.EnumSet", "", `"a,c"`, ""},
	{"string", "data.Ltree", "", `"a.b"`, "tree"},
	{"string", "data.Tsvector", "", `"'a':1"`, ""},
	{"struct", "data.geometry.Point", "", `{"x":1.5,"y":-2.25,` + pointWKB + `}`, "spot doc"},
	{"struct", "data.geometry.Geometry", "", `{"x":1.5,"y":-2.25,` + pointWKB + `}`, "spot doc"},
	{"struct", "data.geometry.Geography", "", `{"wkb":"AQcAAAAAAAAA","srid":null}`, "doc"},
	{"struct", "data.SparseVector", "", `{"dimensions":3,"vector":[[1,0.5]]}`, "doc"},
	{"array", "data.DoubleVector", "", `[1,2]`, "list doc"},
	{"array", "", "", `[1,null]`, "list doc"},
	{"map", "", "", `{"a":"b"}`, "pairs doc"},
	{"int32", "time.Year", "", `2024`, numbers},
	{"int32", "time.Date", "", `19782`, "day " + moments},
	{"int32", "org.apache.kafka.connect.data.Date", "", `19782`, "day " + moments},
	{"string", "time.IsoDate", "", `"2024-02-29Z"`, "day " + moments},
	{"int32", "time.Time", "", `36000500`, clocks},
	{"int32", "org.apache.kafka.connect.data.Time", "", `36000500`, clocks},
	{"int64", "time.MicroTime", "", `36000000001`, clocks},
	{"int64", "time.NanoTime", "", `36000000001000`, clocks},
	{"string", "time.IsoTime", "", `"10:00:00.5Z"`, clocks},
	{"string", "time.ZonedTime", "", `"08:51:02.7Z"`, "zclock"},
	{"int64", "time.Timestamp", "", `1709200800120`, moments},
	{"int64", "org.apache.kafka.connect.data.Timestamp", "", `1709164800000`, moments + " day"},
	{"int64", "time.MicroTimestamp", "", `1709200800000001`, moments},
	{"int64", "time.NanoTimestamp", "", `1709200800000001000`, moments},
	{"string", "time.IsoTimestamp", "", `"2024-02-29T10:00:00Z"`, moments},
	{"string", "time.ZonedTimestamp", "", `"2024-02-29T12:00:00+02:00"`, moments},
	{"struct", "time.StructuredTimestamp", "", `{"year":2024,"month":2,"day":29,"hour":1,"minute":2,"second":3,"nanos":0}`, moments},
	{"int64", "time.MicroDuration", "", `3600000001`, "span clock"},
	{"int64", "time.NanoDuration", "", `3600000001000`, "span clock"},
	{"string", "time.Interval", "", `"P1Y2M3DT4H5M6.7S"`, "span"},
}

// alike reports whether two values differ at most in how they are written.
func alike(a, b json.RawMessage) bool {
	text := func(raw json.RawMessage) []byte {
		var s string
		if json.Unmarshal(raw, &s) != nil {
			return raw
		}
		return []byte(strings.TrimSuffix(strings.TrimSuffix(s, "Z"), "T00:00:00"))
	}
	return bytes.Equal(text(a), text(b)) || value.SameJSON(text(a), text(b))
}

// refusedColumns returns those that the stops in err name.
func refusedColumns(err error) (names []string) {
	if all, ok := err.(interface{ Unwrap() []error }); ok { // each of the joined errors counts
		for _, err := range all.Unwrap() {
			if stop, ok := errors.AsType[*cdc.Error](err); ok && stop.Code == "wrong-type" {
				names = append(names, stop.Column)
			}
		}
	}
	return names
}

func TestEveryTypeIntoEveryColumn(t *testing.T) {
	each(t, clean, func(w *world) {
		columns, names := "id INT PRIMARY KEY", []string(nil)
		for _, target := range targets {
			if sqlType := w.pick(target[1], target[2], target[3]); sqlType != "" {
				columns, names = columns+", "+target[0]+" "+sqlType, append(names, target[0])
			}
		}
		w.exec(w.pick("SELECT 1", "CREATE EXTENSION hstore; CREATE EXTENSION ltree", "SELECT 1"))
		s := w.table(columns, config{})
		for i, x := range sent {
			source, v := w.decodeOne(x.plain, x.logical, x.parameters, x.value)
			table := &schema.Table{Name: "t", Columns: []schema.Column{{Name: "id", Type: schema.Type{Kind: schema.Int}}}}
			for _, name := range names {
				table.Columns = append(table.Columns, schema.Column{Name: name, Type: source})
			}
			exact, refused := strings.Fields("txt "+x.exact), refusedColumns(s.Fits(w.Context(), table))
			var writes, deletes []event
			for j, name := range names {
				e := upsert(int64(2*i+1), fmt.Sprintf(`{"id":%d,%q:%s}`, j, name, v))
				e.Schema = table
				// Text can be anything, so some of it is only refused value by value.
				byValue := source.Kind == schema.Text && (name == "bytes16" || x.value == `"007"` && strings.Contains("whole exact approx", name))
				switch {
				case slices.Contains(refused, name) && !byValue:
				case byValue && !slices.Contains(exact, name):
					w.equal("the code for "+x.value+" into "+name, cdc.CodeOf(w.try(s, e)), "wrong-type")
				case name == "search" && source.Kind == schema.Text && !strings.Contains(x.value, "secret"): // which it would spell in its own way
				default:
					writes, deletes = append(writes, e), append(deletes, remove(int64(2*i+2), fmt.Sprint(j)))
				}
			}
			w.apply(s, writes...)
			rows := map[string]cdc.Row{}
			for _, r := range collect(w, s.Scan(w.Context())) {
				rows[r.Key] = r.Value
			}
			for _, p := range collect(w, s.Parked(w.Context())) {
				w.says(p.Reason)
				delete(rows, p.Key)
			}
			for j, name := range names {
				if got := rows[fmt.Sprintf(`{"id":%d}`, j)][name]; slices.Contains(exact, name) != (got != nil) || got != nil && !alike(got, v) {
					w.Errorf("%s %s %s into %s gives %s; exact are %q", x.plain, x.logical, v, name, got, exact)
				}
			}
			w.apply(s, deletes...)
		}
	})
}

// decodeOne returns what Debezium's decoder makes of a column.
func (w *world) decodeOne(plain, logical, parameters, value string) (schema.Type, json.RawMessage) {
	w.Helper()
	if logical != "" && !strings.HasPrefix(logical, "org.") {
		logical = "io.debezium." + logical
	}
	d, err := debezium.New(debezium.Config[cdc.Row]{Flat: true})
	w.must(err)
	changes, err := d.Decode(w.Context(), nil, cdc.Message{Key: []byte(`{"id":1}`), Value: fmt.Appendf(nil,
		`{"schema":{"type":"struct","fields":[{"field":"v","type":%q,"name":%q,"parameters":{%s},"fields":[],"items":{"type":"int64"}}]},"payload":{"v":%s}}`,
		plain, logical, parameters, value)})
	w.must(err)
	return changes[0].Schema.Column("v").Type, changes[0].Data["v"]
}

// sourceTable makes a whole schema, with the key id, of columns such as
// "price decimal 10 2 ! =1.5": name, kind, size, scale, NOT NULL and default.
// A size of - is none, and a default of ? is volatile.
func sourceTable(columns ...string) *schema.Table {
	t := &schema.Table{Name: "t", Key: []string{"id"}, Whole: true}
	for _, text := range columns {
		text, fallback, hasDefault := strings.Cut(text, " =")
		text, notNull := strings.CutSuffix(text, " !")
		c := schema.Column{NotNull: notNull, Volatile: fallback == "?"}
		n, _ := fmt.Sscan(strings.Replace(text, " -", " 0", 1), &c.Name, &c.Type.Kind, &c.Type.Size, &c.Type.Scale)
		if c.Type.Scaled = n == 4; hasDefault && !c.Volatile {
			c.Default = []byte(fallback)
		}
		if element, ok := strings.CutSuffix(string(c.Type.Kind), "[]"); ok {
			c.Type = schema.Type{Kind: schema.Array, Element: &schema.Type{Kind: schema.Kind(element)}}
		}
		t.Columns = append(t.Columns, c)
	}
	return t
}

func of(source *schema.Table, e event) event {
	e.Schema = source
	return e
}

// A row keeps its meaning wherever it waits, and in a process that never saw its schema.
func TestTypesOutliveTheirEvents(t *testing.T) {
	each(t, typed, func(w *world) {
		source := sourceTable("id bits 8", "flags bits 16", "note text")
		s := w.table("id INT PRIMARY KEY, flags INT, note TEXT, CONSTRAINT short CHECK (note <> 'no')", config{})
		w.apply(s,
			of(source, upsert(1, `{"id":"00000010","flags":"0000000000000101","note":"a"}`)),
			of(source, upsert(1, `{"id":"00000011","flags":"0000000000000110","note":"no"}`)),
			of(source, patch(2, `{"id":"00000100","flags":"0000000000000111"}`, "note")))
		w.shows("id, flags", "t", "2 5")

		other := open(w, config{})
		w.apply(other, patch(3, `{"id":"00000010","note":"b"}`), patch(3, `{"id":"00000011","note":"c"}`), patch(3, `{"id":"00000100","note":"d"}`))
		w.shows("id, flags", "t", "2 5", "3 6", "4 7")
		w.holds(other, `{"id":"00000010"}`, `{"id":"00000010","flags":"0000000000000101","note":"b"}`)

		// The source makes it a number, and a partition that lags still has bits.
		w.apply(other, of(sourceTable("id bits 8", "flags decimal", "note text"), upsert(9, `{"id":"00000010","flags":"101"}`)))
		w.apply(s, of(source, upsert(4, `{"id":"00000011","flags":"0000000000000101"}`)), of(source, remove(4, `"00000100"`)))
		w.shows("id, flags", "t", "2 101", "3 5")
	})
}

func TestUntypedValuesAreNotGuessed(t *testing.T) {
	each(t, clean, func(w *world) {
		encoded := &schema.Table{Name: "t", Encoded: true}
		s := w.table("id DECIMAL(9) PRIMARY KEY, n INT, day DATE, raw "+w.pick("BLOB", "bytea", "BLOB"), config{})
		w.apply(s, of(encoded, upsert(1, `{"id":1,"n":"2024","day":"2024-02-29","raw":""}`)))
		w.exec("ALTER TABLE t ADD COLUMN price DECIMAL(10)")
		for cure, e := range map[string]event{
			"-type price=": upsert(2, `{"id":1,"price":"BNI="}`), "decimal(0)": upsert(2, `{"id":1,"n":"ALxhTg=="}`),
			"-type day=": upsert(2, `{"id":1,"day":19782}`), "binary.handling.mode": upsert(2, `{"id":1,"raw":"deadbeef"}`),
			"-type id=": remove(2, `"BNI="`), "decimal(SCALE)": patch(2, `{"id":2,"price":"BNI="}`, "n"),
		} {
			err := w.try(s, of(encoded, e))
			w.fails(err, cdc.ErrInvalidEvent, cure)
			w.equal("the code", cdc.CodeOf(err), "unclear-value")
		}
		// What comes back from the table is in no doubt.
		w.apply(s, upsert(3, `{"id":1,"n":7,"price":"1234"}`))
		w.apply(s, of(encoded, patch(4, `{"id":1,"n":8}`, "price")))
		w.shows("n, price", "t", "8 1234")

		// This is how decimal.handling.mode=string sends a number.
		w.apply(s, of(encoded, upsert(5, `{"id":1,"n":"2025","price":"5678"}`)))
		w.shows("n, price", "t", "2025 5678")
		w.fails(w.try(s, of(encoded, upsert(6, `{"id":1,"price":"12e3"}`))), cdc.ErrInvalidEvent, "-type price=")

		// Once a column has had plain base64, short values look like hex by chance.
		w.apply(s, of(encoded, upsert(7, `{"id":1,"raw":"AQID"}`)))
		w.apply(s, of(encoded, upsert(8, `{"id":1,"raw":"cafe"}`)))
		w.shows(w.pick("hex(raw)", "upper(encode(raw, 'hex'))", "hex(raw)"), "t", "71A7DE")
		w.fails(w.try(s, of(encoded, upsert(9, `{"id":1,"raw":"0123456789abcdef0123456789abcdef"}`))), cdc.ErrInvalidEvent, "-type raw=")
	})
}

func TestValuesInAnotherFormThanTheirSchemas(t *testing.T) {
	each(t, clean, func(w *world) {
		source := sourceTable("id int 32", "raw text", "took time")
		s := w.table("id INT PRIMARY KEY, took BIGINT, raw "+w.pick("BLOB", "bytea", "BLOB"), config{})
		for _, raw := range []string{"test", "deadbeef", strings.Repeat("DEADBEEF", 4)} {
			w.fails(w.try(s, of(source, upsert(9, `{"id":1,"raw":"`+raw+`"}`))), nil, "binary.handling.mode")
		}
		// The connector has binary.handling.mode=base64, and the caller's type counts nanoseconds.
		for i, raw := range []string{"3q2+7w==", "", "P758Glt9Ti+aa/w9Xn+A/wECAwQF", "test"} {
			row := fmt.Sprintf(`{"id":1,"raw":%q,"took":1500}`, raw)
			w.apply(s, of(source, upsert(int64(i+1), row)))
			w.holds(s, "1", row)
		}
		w.equal("the code", cdc.CodeOf(w.try(s, of(source, upsert(9, `{"id":1,"took":"10:00:00"}`)))), "wrong-type")

		for name, code := range map[string]string{"bytea": "", "varchar": "wrong-type"} {
			named := sourceTable("id int 32", "raw text")
			named.Columns[1].Type.Source = name
			err := w.try(s, of(named, upsert(10, `{"id":`+fmt.Sprint(len(name))+`,"raw":"test"}`)))
			w.equal("the outcome for "+name, []any{err == nil, cdc.CodeOf(err)}, []any{code == "", code})
		}
	})
}

func TestRound(t *testing.T) {
	each(t, clean, func(w *world) {
		s := w.table("id INT PRIMARY KEY, price DECIMAL(6,2), made "+w.pick("TIMESTAMP", "timestamp", "DATETIME(6)"), config{})
		w.apply(s, upsert(1, `{"id":1,"price":"-1.005","made":"2026-01-01T00:00:00.1234567"}`), upsert(1, `{"id":2,"price":"9.999","made":"9999-12-31T23:59:59.9999999"}`))
		w.says(w.parks(s, "1", "2")[0].Reason, "-round ")
		s = open(w, config{Round: []string{"price", "made"}})
		w.must(s.RetryParked(w.Context()))
		w.holds(s, "1", `{"id":1,"price":"-1.01","made":"2026-01-01T00:00:00.12345`+w.pick("67", "7", "7")+`"}`)
		w.holds(s, "2", `{"id":2,"price":"10.00","made":"9999-12-31T23:59:59.999999`+w.pick("9", "", "")+`"}`)
		w.equal("what counts as equal", []bool{s.RoundsAlike("price", []byte(`"-1.005"`), []byte(`"-1.01"`)), s.RoundsAlike("price", []byte(`"-1.004"`), []byte(`"-1.01"`))}, []bool{true, false})
		w.fails(open(w, config{Round: []string{"id"}}).Check(w.Context()), nil, "merge rows")
	})
}

func TestNarrowedColumnIsNotRounded(t *testing.T) {
	each(t, typed, func(w *world) {
		s := w.table("id INT PRIMARY KEY, price DECIMAL(12,4)", config{})
		for v := range int64(3) {
			w.apply(s, upsert(v+1, `{"id":1,"price":"1.0000"}`))
		}
		w.exec(strings.Split(w.pick("ALTER TABLE t DROP price; ALTER TABLE t ADD price DECIMAL(12,2)", "ALTER TABLE t ALTER price TYPE numeric(12,2)", "ALTER TABLE t MODIFY price DECIMAL(12,2)"), ";")...)
		w.apply(s, event{Op: cdc.Upsert, Key: `{"id":2}`, Version: version.Int(9), Data: row(`{"id":2,"price":"12.3456"}`)})
		w.parks(s, "2")
	})
}

func TestGeometryKeepsItsSRID(t *testing.T) {
	each(t, clean, func(w *world) {
		if w.db.Kind == dburl.Postgres && len(w.rows("SELECT 1 FROM pg_available_extensions WHERE name = 'postgis'")) == 0 {
			w.Skip("PostGIS is not installed")
		}
		if w.db.Kind == dburl.Postgres {
			w.admin("CREATE EXTENSION postgis")
		}
		source := sourceTable("id int", "place geometry")
		source.Columns[1].Type.Source = "geometry"
		s := w.follower(source)
		w.apply(s, // as MySQL's connector sends a point, and as PostgreSQL's does, with the SRID inside
			of(source, upsert(1, `{"id":1,"place":{"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAALA","srid":4326}}`)),
			of(source, upsert(1, `{"id":2,"place":{"wkb":"AQEAACDmEAAAAAAAAAAA+D8AAAAAAAACwA==","srid":4326}}`)))
		w.apply(s, of(source, patch(2, `{"id":1}`, "place")), of(source, patch(2, `{"id":2}`, "place")))
		want := w.pick("4326", "4326 1.5", "4326 -0.75")
		w.shows(w.pick("place ->> 'srid'", "ST_SRID(place), ST_X(place)", "ST_SRID(place), ST_X(place) + ST_Y(place)"), "t", want, want)
	})
}
