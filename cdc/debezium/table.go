package debezium

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
	"github.com/cdcapply/cdcapply/store/schema"
)

// mostTables keeps a stream of ever new schemas from filling the memory.
const mostTables = 256

// tables makes all readers of a decoder share one description of each table.
type tables struct {
	mu    sync.RWMutex
	known map[origin]*schema.Table
}

// An origin is all that a description depends on.
type origin struct {
	row, key *connect.Schema
	hasRow   bool
	names    string // of the table and of its key's columns
}

func (ts *tables) get(o origin, describe func() *schema.Table) *schema.Table {
	ts.mu.RLock()
	t := ts.known[o]
	ts.mu.RUnlock()
	if t != nil {
		return t
	}
	t = describe()
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, other := range ts.known { // such as that of before, for after
		if reflect.DeepEqual(t, other) {
			t = other
			break
		}
	}
	if ts.known == nil || len(ts.known) >= mostTables {
		ts.known = map[origin]*schema.Table{}
	}
	ts.known[o] = t
	return t
}

// A description is the one that a reader gave last, which as a rule is the next.
type description struct {
	origin
	table *schema.Table
	text  []byte
}

// describe returns the table of the message being read, given the image of its
// row and that image's schema. Either may be missing.
func (r *reader) describe(image jsonscan.Node, row *connect.Schema) *schema.Table {
	last := &r.described
	last.text = append(last.text[:0], r.table...)
	for name := range r.keyMembers {
		last.text = append(append(last.text, 0), name...)
	}
	o := origin{row, r.keySchema, image.Kind() == jsonscan.Object, last.names}
	if string(last.text) != o.names {
		o.names = string(last.text)
	}
	if last.table == nil || o != last.origin {
		last.origin, last.table = o, r.tables.get(o, func() *schema.Table { return r.newTable(o) })
	}
	return last.table
}

// keyMembers yields the members of the message's key that are in the table's.
func (r *reader) keyMembers(yield func(name []byte) bool) {
	for name := range r.keyObject.Members() {
		dropped := r.key.From == rowkey.Respelt && !strings.Contains(r.key.Text, string(jsonscan.AppendQuoted(nil, name))+":")
		if !r.rowKeyed && !dropped && !yield(name) {
			return
		}
	}
}

func (r *reader) newTable(o origin) *schema.Table {
	r.warnOfSchema(o.row)
	database, namespace, name := r.source.Names()
	t := &schema.Table{Database: string(database), Namespace: string(namespace), Name: string(name)}
	for name := range r.keyMembers {
		t.Key = append(t.Key, string(name))
	}
	ownKey := t.Key != nil
	if !ownKey {
		t.Key = r.Key
	}
	if o.row == nil && !o.hasRow { // such as a tombstone
		t.Columns, t.Encoded = o.key.Columns(r.types), o.key == nil
		return t
	}
	t.Columns = slices.DeleteFunc(o.row.Columns(r.types), func(c schema.Column) bool {
		return (r.flat && r.isAdded([]byte(c.Name))) || (slices.Contains(r.Ignore, c.Name) && !slices.Contains(t.Key, c.Name))
	})
	t.Whole, t.Encoded = o.row != nil && len(t.Columns) > 0, o.row == nil
	if ownKey && o.key == nil { // the key is as it was sent, whatever the row's schema says
		for _, name := range t.Key {
			if c := t.Column(name); c != nil && o.row.Field(name).Converts() && r.types[name] == nil {
				c.Type, t.Encoded = schema.Type{}, true
			}
		}
	}
	return t
}
