package sqlstore

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/cdcapply/cdcapply/store/sqlstore/internal/sqldb"
)

// Everything in this file is a stored format. A change needs a higher format,
// and code that goes on reading this one.
//
// Format 2 has the tables of format 1. It adds the feed, ReplicaRole, marks that
// say how rows are to be written, such as masks, and a second form of an Extra.
const format = 2

// tables are the library's own.
type tables struct {
	// meta has one row: how the store was set up, and whose turn it is.
	meta  *sqldb.Table
	marks *sqldb.Table
	// ledger has a record for each key. In layout JSON it is the table itself,
	// and in layout InRow it has only the records that a row cannot stand for.
	ledger *sqldb.Table
	// parked lists the keys that the table does not show as the source has them.
	parked  *sqldb.Table
	history *sqldb.Table
	letters *sqldb.Table
	// feed exists once the table has had a subscriber or an Outbox.
	feed *sqldb.Table
}

// The columns that layout InRow adds, in the order of a ledger's.
var inRowColumns = []sqldb.OwnColumn{
	optional("cdc_version", sqldb.OwnShort), required("is_deleted", sqldb.OwnBool), optional("cdc_forms", sqldb.OwnBytes), optional("cdc_extra", sqldb.OwnBytes),
}

func required(name string, t sqldb.OwnType) sqldb.OwnColumn {
	return sqldb.OwnColumn{Name: name, Type: t}
}

func optional(name string, t sqldb.OwnType) sqldb.OwnColumn {
	return sqldb.OwnColumn{Name: name, Type: t, Nullable: true}
}

func (s *settings) newTables(d sqldb.Dialect, h home, l Layout) tables {
	own := func(suffix string, keyLen int, columns ...sqldb.OwnColumn) *sqldb.Table {
		return sqldb.NewTable(d, h.schema, ownName(h.stem, suffix), keyLen, columns...)
	}
	key, longKey := required("row_key", sqldb.OwnName), optional("long_key", sqldb.OwnBytes)
	ledger := []sqldb.OwnColumn{key, longKey,
		required("version", sqldb.OwnShort), required("state", sqldb.OwnInt), optional("forms", sqldb.OwnBytes), optional("extra", sqldb.OwnBytes)}
	t := tables{
		meta: own("meta", 1, required("id", sqldb.OwnInt),
			required("format", sqldb.OwnInt), required("layout", sqldb.OwnInt), required("history", sqldb.OwnInt), required("turn", sqldb.OwnInt),
			required("parked", sqldb.OwnInt), required("refused", sqldb.OwnInt), required("spilled", sqldb.OwnInt),
			optional("key_columns", sqldb.OwnText), optional("source_columns", sqldb.OwnText),
			required("keep_deleted", sqldb.OwnInt), required("allow_cascade", sqldb.OwnInt)),
		marks:  own("marks", 1, required("name", sqldb.OwnShort), required("value", sqldb.OwnBytes)),
		ledger: own("ledger", 1, ledger...),
		parked: own("parked", 1, key, longKey,
			required("reason", sqldb.OwnText), required("since", sqldb.OwnInt), required("refused", sqldb.OwnInt), optional("data", sqldb.OwnBytes)),
		history: own("history", 2, key, required("entry", sqldb.OwnShort),
			required("version", sqldb.OwnShort), required("saved", sqldb.OwnInt), longKey, required("op", sqldb.OwnText), optional("data", sqldb.OwnBytes)),
		letters: own("letters", 1, required("letter", sqldb.OwnShort), optional("row_key", sqldb.OwnName),
			optional("message_key", sqldb.OwnBytes), optional("message_value", sqldb.OwnBytes), required("details", sqldb.OwnText)),
		feed: own("feed", 2, required("subscriber", sqldb.OwnShort), required("place", sqldb.OwnShort), key, longKey),
	}
	if l == JSON {
		t.ledger = sqldb.NewTable(d, s.schema, s.table, 1, append(ledger, optional("data", sqldb.OwnText))...)
	}
	return t
}

func ownName(stem, suffix string) string { return stem + "_cdc_" + suffix }

// longestStem stays within what PostgreSQL and MySQL allow, with room for the
// names that they derive from a table's.
const longestStem = 44

// stem starts the names of the side tables of a table.
func stem(table string) string {
	if len(table) <= longestStem {
		return table
	}
	return hashedStem(table, table)
}

// distantStem starts their names in another schema, which tables of many share.
func distantStem(schema, table string) string { return hashedStem(table, schema+"\x00"+table) }

func hashedStem(table, identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return fmt.Sprintf("%s_%x", strings.ToValidUTF8(table[:min(len(table), longestStem-9)], ""), sum[:4])
}

// replicaRoleColumn is added to the meta table to save ReplicaRole.
const replicaRoleColumn = "replica_role"

// truncateName is the row_key of a truncate in the history. No key has it.
const truncateName = "#truncate"

// keyName returns the row_key and the long_key of a key. One that an indexed
// text column cannot hold is named by its hash, and kept whole beside that.
func keyName(id string) (name, long sqldb.Value) {
	if len(id) <= sqldb.MaxName && !strings.HasPrefix(id, "#") && strings.IndexByte(id, 0) < 0 && utf8.ValidString(id) {
		return sqldb.String(id), sqldb.Value{}
	}
	return sqldb.Value{Text: fmt.Appendf(nil, "#%x", sha256.Sum256([]byte(id)))}, sqldb.String(id)
}

// keyID undoes keyName.
func keyID(name, long sqldb.Value) string {
	if long.IsNull() {
		return name.Str()
	}
	return long.Str()
}

// forms says, in two bits for each of the store's source columns, in which
// form a row had that column. Zero bits stand for a column that it lacked.
// A nil forms is an adopted row, of whose columns nothing is known.
type forms []byte

func newForms(columns int) forms { return make(forms, columns/4+1) }

func (f forms) set(i int, form sqldb.Form) { f[i/4] |= byte(form) << (i % 4 * 2) }

func (f forms) get(i int) (form sqldb.Form, present bool) {
	if i/4 < len(f) {
		form = sqldb.Form(f[i/4] >> (i % 4 * 2) & 3)
	}
	return form, form != 0
}

// orNull stores what is empty as NULL.
func orNull(b []byte) sqldb.Value {
	if len(b) == 0 {
		return sqldb.Value{}
	}
	return sqldb.Value{Text: b}
}
