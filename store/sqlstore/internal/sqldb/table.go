package sqldb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store/schema"
)

// ErrNoTable is the cause when a table does not exist.
var ErrNoTable = errors.New("no such table")

// A Table describes a table.
type Table struct {
	Schema, Name string
	// SQL is the quoted name.
	SQL     string
	Columns []*Column
	// Key is the primary key, unless SetKey chose another.
	Key []*Column
	// Indexes are the unique ones, with the primary key.
	Indexes []Index
	// Cascades are the foreign keys, from or to this table, that delete or
	// change rows when a parent is deleted or changed.
	Cascades []Cascade
	// Triggers says that a write may come out otherwise, and so is read back.
	// See [Conn.FindTriggers].
	Triggers bool

	constraints []string
	own         bool // made by NewTable
	linked      bool // MySQL: it has foreign keys, from it or to it
	policed     bool // row security applies, and can skip a write without a word
	deferred    bool // some constraint is only checked at commit
}

// An Index is a unique index.
type Index struct {
	Name string
	// Columns lacks the parts that are expressions.
	Columns []*Column
	// Whole says that it holds at all times, for all rows, on the plain columns.
	Whole bool
	// Merges says how it takes different values for the same, if it does.
	Merges string
}

// A Cascade is a foreign key with an ON DELETE action, or with an ON UPDATE
// action on other columns than the parent's primary key, which no event changes.
type Cascade struct {
	Name, Child string
	// Own says that the table itself is the child.
	Own      bool
	OnUpdate bool
}

// A Column describes a column. Limits that are zero do not apply.
type Column struct {
	Name string
	// Type is the SQL type, as the database spells it.
	Type string
	Kind Kind

	NotNull, HasDefault bool
	// Generated columns are computed, and cannot be written.
	Generated bool
	// Fixed columns are written by an insert, and never change.
	Fixed bool
	// Touched columns change with every update that does not set them.
	Touched bool
	// Merges says how the column takes different values for the same, if it
	// does, and how to mend that.
	Merges string

	sql      string // the quoted name
	cast     string // PostgreSQL: the type without its limits
	fallback string // the expression of the default
	isKey    bool
	named    bool // PostgreSQL: the type is not built in

	min       int64
	max       uint64
	precision int // of a decimal, in digits
	scale     int // digits after the point, if scaled; also of seconds
	scaled    bool
	length    int // in characters, or in bytes or bits for those kinds
	octets    int
	padded    bool // shorter values are filled up to length
	padSpace  bool // comparisons ignore trailing blanks
	noNUL     bool
	finite    bool // no NaN, no infinity, and years of four digits
	viaFloat  bool // numbers are kept as int64 or float64
	lacks     intervalFields
	labels    []string
	element   *Column
	spatial   spatial

	// from is its type in the source, if known, and round lets it drop digits.
	from  schema.Type
	round bool
}

// Describe reads the definition of a table. An empty schema is the session's.
func (c *Conn) Describe(ctx context.Context, schema, name string) (*Table, error) {
	t := &Table{Schema: schema, Name: name, SQL: qualify(c.Dialect, schema, name)}
	if err := c.Dialect.describe(ctx, c, t); err != nil {
		return nil, fmt.Errorf("reading the definition of table %q: %w", name, err)
	}
	if len(t.Columns) == 0 {
		return nil, &cdc.Error{Code: "no-table", Table: name, Err: fmt.Errorf("%w: %q; check its spelling and case, its schema, and the user's privileges", ErrNoTable, name)}
	}
	for _, col := range t.Columns {
		col.sql, col.isKey = c.Dialect.Quote(col.Name), slices.Contains(t.Key, col)
	}
	return t, nil
}

func qualify(d Dialect, schema, name string) string {
	if schema == "" {
		return d.Quote(name)
	}
	return d.Quote(schema) + "." + d.Quote(name)
}

// Column returns the column of that name, or else the only one that differs
// from it in case alone, or else nil.
func (t *Table) Column(name string) *Column {
	var found *Column
	matches := 0
	for _, col := range t.Columns {
		if col.Name == name {
			return col
		}
		if strings.EqualFold(col.Name, name) {
			found, matches = col, matches+1
		}
	}
	if matches != 1 {
		return nil
	}
	return found
}

// SetKey makes the named columns the key. Without names it keeps the primary
// key. It fails unless the key tells all rows apart.
func (t *Table) SetKey(names []string) error {
	if len(names) > 0 {
		t.Key = nil
	}
	for _, name := range names {
		col := t.Column(name)
		if col == nil || slices.Contains(t.Key, col) {
			return fmt.Errorf("table %q has no column %q for the key, or it is named twice", t.Name, name)
		}
		t.Key = append(t.Key, col)
	}
	if len(t.Key) == 0 {
		return fmt.Errorf("table %q has no primary key; add one, or name the columns of a unique index as the key", t.Name)
	}
	for _, col := range t.Columns {
		col.isKey = slices.Contains(t.Key, col)
	}
	if !slices.ContainsFunc(t.Indexes, func(x Index) bool { return x.Whole && t.IsKey(x.Columns) }) {
		return fmt.Errorf("the key %q of table %q is not unique; add a primary key or a unique index on exactly these columns, neither partial nor deferrable", Names(t.Key), t.Name)
	}
	for _, col := range t.Key {
		if col.Kind >= JSON {
			return fmt.Errorf("key column %q of table %q has type %s, in which one value has many spellings; use text, a number, a time, a UUID or bytes", col.Name, t.Name, col.Type)
		}
	}
	return nil
}

// IsKey reports whether cols are the key's columns, in any order.
func (t *Table) IsKey(cols []*Column) bool {
	return len(cols) == len(t.Key) && !slices.ContainsFunc(cols, func(col *Column) bool { return !col.isKey })
}

// Names returns the names of cols.
func Names(cols []*Column) []string {
	names := make([]string, len(cols))
	for i, col := range cols {
		names[i] = col.Name
	}
	return names
}

// addIndexPart notes one part of a unique index. Parts must come in order.
func (t *Table) addIndexPart(index, column string, primary, whole bool) *Index {
	if n := len(t.Indexes); n == 0 || t.Indexes[n-1].Name != index {
		t.Indexes = append(t.Indexes, Index{Name: index, Whole: whole})
	}
	x := &t.Indexes[len(t.Indexes)-1]
	col := t.Column(column)
	if col == nil {
		x.Whole = false
		return x
	}
	x.Columns = append(x.Columns, col)
	if primary {
		t.Key = append(t.Key, col)
	}
	return x
}

func (t *Table) addConstraint(name string) {
	if !slices.Contains(t.constraints, name) {
		t.constraints = append(t.constraints, name)
	}
}

// cascades reports whether an ON DELETE or ON UPDATE rule changes the children.
func cascades(rule string) bool { return rule != "RESTRICT" && rule != "NO ACTION" }

// typeFor picks among a database's types by the look of a JSON value. Text
// serves for NULL, since it can hold whatever comes later.
func typeFor(raw []byte, text, boolean, integer, fraction string) string {
	v, _ := parse(raw)
	_, err := parseNumber(v.Text)
	switch {
	case v.Form == Marked:
		return boolean
	case v.Form == Bare && isPlainInt(v.Text):
		return integer
	case v.Form == Bare && err == nil:
		return fraction
	}
	return text
}

// An OwnType is the type of a column that the library makes for itself.
type OwnType uint8

const (
	// OwnName is text of up to MaxName bytes that compares byte by byte.
	OwnName OwnType = iota
	// OwnShort is up to MaxName bytes.
	OwnShort
	// OwnText is text of any length.
	OwnText
	// OwnBytes is bytes of any length.
	OwnBytes
	// OwnInt is a 64-bit integer.
	OwnInt
	// OwnBool is true or false.
	OwnBool
)

// MaxName is the size of the longest OwnName.
const MaxName = 512

// An OwnColumn is a column of a table of the library's own.
type OwnColumn struct {
	Name     string
	Type     OwnType
	Nullable bool
}

// NewTable describes a table of the library's own, whose key is its first
// keyLen columns. The table need not exist.
func NewTable(d Dialect, schema, name string, keyLen int, columns ...OwnColumn) *Table {
	t := &Table{Schema: schema, Name: name, SQL: qualify(d, schema, name), own: true}
	for i, own := range columns {
		t.Columns = append(t.Columns, &Column{
			Name: own.Name, Type: d.OwnType(own.Type), NotNull: !own.Nullable,
			Kind: [...]Kind{Text, Bytes, Text, Bytes, Int, Bool}[own.Type],
			cast: postgresOwnTypes[own.Type], sql: d.Quote(own.Name), isKey: i < keyLen,
		})
	}
	t.Key = t.Columns[:keyLen:keyLen]
	return t
}

// Create returns the statement that creates a table that NewTable described.
func (t *Table) Create(d Dialect, constraints ...string) string {
	lines := make([]string, len(t.Columns))
	for i, col := range t.Columns {
		if lines[i] = col.sql + " " + col.Type; col.NotNull {
			lines[i] += " NOT NULL"
		}
	}
	lines = append(append(lines, "PRIMARY KEY ("+list(t.Key, quotedName)+")"), constraints...)
	return "CREATE TABLE IF NOT EXISTS " + t.SQL + " (\n  " + strings.Join(lines, ",\n  ") + "\n)" + d.TableOptions()
}

// MaxIdentifier is the size of the longest name that every database keeps whole.
const MaxIdentifier = 63

// AddColumn returns the statement that adds a column to t.
func (t *Table) AddColumn(d Dialect, name, definition string) string {
	return "ALTER TABLE " + t.SQL + " ADD COLUMN " + d.Quote(name) + " " + definition
}

func quotedName(_ int, col *Column) string { return col.sql }

func list(cols []*Column, item func(int, *Column) string) string { return joinEach(cols, ", ", item) }

func joinEach(cols []*Column, separator string, item func(int, *Column) string) string {
	items := make([]string, len(cols))
	for i, col := range cols {
		items[i] = item(i, col)
	}
	return strings.Join(items, separator)
}

func quoteWith(mark, name string) string {
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}
