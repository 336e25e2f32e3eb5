package formats

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

// Taken for rows, the changes of a producer that we do not read would be stored,
// deletes and all. There are too many producers to list, so this file looks for
// what they share. It comes in three shapes:
//
//   - An envelope holds an image of the row, beside a word for what happened or
//     a second image. A row can have such columns too, but then it has its key
//     among them, and not inside the image. Without its key, a value that plainly
//     says insert, update or delete is an envelope whatever it calls the image.
//   - A flagged row has a column of the producer's that marks deletes, with a
//     name that no person would choose, or an op beside a position in a log.
//     The column may be a header, or be in the row that an envelope holds.
//   - Wrapped cells hold each value in an object.

// A role is what a member's name suggests. Names are compared by their letters
// alone, in lower case, so that one entry stands for old_record and oldRecord.
type role uint8

const (
	opName       role = iota + 1 // may say what happened
	imageName                    // may hold a row
	sideName                     // may hold the row before or after a change
	positionName                 // is a place in a database's log
	flagName                     // is a producer's flag that only its name gives away
)

var roles = func() map[string]role {
	roles := map[string]role{}
	for r, names := range map[role]string{
		opName: "op oper operation operationtype operationname optype opcode action actiontype type kind event eventname eventtype " +
			"change changetype changeoper changeop modtype cdcop cdcoperation dml dmltype rowkind mutation command method verb iodebeziumop " +
			"recordtype messagetype msgtype",
		imageName: "data record records row rows rowdata payload document doc documentkey keys key primarykey columns columnvalues fields values value " +
			"changes mods item entity object body message tuple",
		sideName: "before after old new previous current oldrecord newrecord oldimage newimage beforeimage afterimage preimage postimage " +
			"olddata newdata beforedata afterdata oldrow newrow oldvalues newvalues oldtuple newtuple beforecolumns aftercolumns fulldocument",
		positionName: "lsn commitlsn scn commitscn gtid binlog binlogfile binlogpos logpos logposition changesequence changeseq " +
			"commitseq sourcetsms",
		flagName: "mzdiff hvrop aenttyp",
	} {
		for name := range strings.FieldsSeq(names) {
			roles[name] = r
		}
	}
	return roles
}()

// letters appends the letters of text in lower case.
func letters(dst, text []byte) []byte {
	for _, c := range text {
		if c |= 0x20; c >= 'a' && c <= 'z' {
			dst = append(dst, c)
		}
	}
	return dst
}

// roleOf also knows an op or a position behind a prefix, as in source_lsn.
func roleOf(name []byte) role {
	for rest, more := name, true; more; _, rest, more = bytes.Cut(rest, []byte("_")) {
		if len(rest) > 32 {
			continue
		}
		word := letters(make([]byte, 0, 32), rest)
		r := roles[string(word)]
		if r != 0 && len(rest) == len(name) || r == positionName || r == opName && bytes.HasPrefix(word, []byte("op")) {
			return r
		}
	}
	return 0
}

// verbOf returns the letters of a short text.
func verbOf(value jsonscan.Node) string {
	if value.Kind() != jsonscan.String || len(value.Raw()) > 64 {
		return ""
	}
	return string(letters(nil, value.Text()))
}

// isVerb reports whether a value can say what happened to a row.
func isVerb(value jsonscan.Node) bool {
	word := verbOf(value)
	return isAny(word, "i c r u d read load") || isStatement(word) ||
		containsAny(word, "insert create update upsert modif replace delete remove snapshot refresh backfill")
}

// isStatement reports whether a word can hardly mean anything but a change of a row.
func isStatement(word string) bool {
	return isAny(word, "insert inserts ins update upd upsert upserts delete deletes deletion del erase")
}

func isAny(word, words string) bool {
	for other := range strings.FieldsSeq(words) {
		if word == other {
			return true
		}
	}
	return false
}

func containsAny(text, words string) bool {
	for word := range strings.FieldsSeq(words) {
		if strings.Contains(text, word) {
			return true
		}
	}
	return false
}

// foreignForm says what shows value to be a change that we do not read, or
// returns "".
func foreignForm(value jsonscan.Node, key rowKey) string {
	var hasOp, hasPosition, nests bool
	for name, member := range value.Members() {
		if isFlag(name, member) {
			return fmt.Sprintf("a row with the change flag %q%s", name, madeBy(value))
		}
		r := roleOf(name)
		hasOp, hasPosition = hasOp || r == opName && isVerb(member), hasPosition || r == positionName
		nests = nests || member.Kind() >= jsonscan.Array || r == sideName || r == imageName
	}
	e := shape{keyOutside: key.isIn(value)}
	if nests {
		e.search(value, key, 0)
	}
	switch {
	case e.isEnvelope(value.Len()), !e.keyOutside && (nests || value.Has("table")) && statesChange(value, e.keyInside):
		return "an envelope" + madeBy(value)
	case hasOp && (hasPosition || value.Has("op_ts") || value.Has("OP_TS") || value.Has("op", "table", "ts_ms")), isAny(string(value.Get("Op").Text()), "I U D"):
		return "a row with an operation among its columns"
	case nests:
		return wrappedCells(value, false)
	}
	return ""
}

// standsAsRow reports whether a flagged row is right as a row, whoever wrote it:
// it has its key, and says only that it is new or not deleted. An update may
// lack columns, or change the key.
func standsAsRow(value jsonscan.Node, key rowKey) (stands bool) {
	for name, member := range value.Members() {
		word, flag := string(letters(nil, name)), isFlag(name, member)
		switch {
		case member.Kind() >= jsonscan.Array:
			return false
		case (flag || roleOf(name) == opName) && isVerb(member):
			if stands = isAny(verbOf(member), "i c r insert create read load snapshot"); !stands {
				return false
			}
		case flag && containsAny(word, "delete tombstone removed"):
			if stands = isAny(string(member.Raw()), `null false 0 "false"`); !stands {
				return false
			}
		case flag && (roles[word] == flagName || containsAny(word, "oper change sign marker")):
			return false
		}
	}
	return stands && key.isIn(value)
}

// statesChange reports whether a member of value says insert, update or delete,
// by its text or by its name. Beside the row that has the key, a mark will do.
func statesChange(value jsonscan.Node, besideRow bool) bool {
	for name, member := range value.Members() {
		word, kind := string(letters(nil, name)), member.Kind()
		switch isOp := roleOf(name) == opName; {
		case (isOp || isAny(word, "tag msg")) && isStatement(verbOf(member)), word == "op" && isVerb(member), isStatement(word) && kind >= jsonscan.Array:
			return true
		case besideRow && kind == jsonscan.Number && (isOp && strings.HasPrefix(word, "op") || word == "diff" || word == "weight"):
			return true
		case besideRow && kind == jsonscan.Bool && strings.Contains(word, "delete"):
			return true
		}
	}
	return false
}

// isFlag reports whether a member is a producer's own, and tells deletes from rows.
func isFlag(name []byte, value jsonscan.Node) bool {
	word := string(letters(make([]byte, 0, 32), name))
	reserved := bytes.HasPrefix(name, []byte("_")) || bytes.ContainsAny(name, "$@")
	switch {
	case roles[word] == flagName, strings.HasPrefix(word, "cdc") && containsAny(word, "delete oper"):
		return true
	case reserved && (containsAny(word, "delete cdc crdb operation changeoper changetype peerdb fivetran airbyte") || isAny(word, "sign tombstone removed rowmarker")):
		return true
	case value.Kind() == jsonscan.String:
		return (containsAny(word, "cdc dml changeoper changemode") || reserved && (strings.HasSuffix(word, "op") || containsAny(word, "action optype rowkind event"))) && isVerb(value)
	case value.Kind() != jsonscan.Object || !reserved && !containsAny(word, "meta header"):
		return false
	}
	// A header has an op. Unless its name is reserved, it also says where from.
	hasOp, hasSource := false, reserved
	for inner, member := range value.Members() {
		r := roleOf(inner)
		hasOp = hasOp || r == opName && isVerb(member)
		hasSource = hasSource || r == positionName || isAny(string(letters(nil, inner)), "table tablename entityname")
	}
	return hasOp && hasSource
}

// A shape is what a value has of an envelope.
type shape struct {
	verb, flag            bool // the flag is in an image
	keyInside, keyOutside bool
	images, sides, empty  int // empty counts the sides that are null
}

// isEnvelope takes the number of the value's own members.
func (e *shape) isEnvelope(members int) bool {
	switch {
	case e.keyOutside && !e.keyInside:
		return false
	case e.verb || e.flag && !e.keyOutside:
		return e.images+e.sides > 0
	case e.sides > 0 && (e.sides+e.empty > 1 || e.keyInside && !e.keyOutside):
		return true
	}
	return members > 0 && e.sides+e.empty >= members
}

func (e *shape) search(object jsonscan.Node, key rowKey, depth int) {
	for name, member := range object.Members() {
		r := roleOf(name)
		isList := member.Kind() == jsonscan.Array && containsAny(string(name), "values columns")
		for first := range member.Elements() {
			member = first
			break
		}
		holdsRow := member.Kind() == jsonscan.Object || bytes.HasPrefix(member.Raw(), []byte(`"{\"`))
		switch {
		case r == opName && isVerb(member):
			e.verb = true
		case r == sideName && member.Kind() == jsonscan.Null:
			e.empty++
		case r == sideName && holdsRow:
			e.sides++
		case r == imageName && (holdsRow || isList):
			e.images++
		}
		if r == sideName || r == imageName {
			e.keyInside = e.keyInside || key.isIn(member)
			for column, cell := range member.Members() {
				e.flag = e.flag || isFlag(column, cell)
			}
		}
		if depth < 3 && r != sideName {
			e.search(member, key, depth+1)
		}
	}
}

// A rowKey is what is known of a record's key.
type rowKey struct {
	names  []string
	object jsonscan.Node // the values of the names, unless the user gave those
	text   string
}

// keyOf takes the columns that the user named, or else a record's key as an
// object or as text.
func keyOf(named []string, object jsonscan.Node, text string) rowKey {
	if len(named) > 0 {
		return rowKey{names: named}
	}
	k := rowKey{object: object, text: text}
	for name := range object.Members() {
		if k.names = append(k.names, string(name)); len(k.names) == 8 {
			break // these tell enough, and each costs a search
		}
	}
	return k
}

// isIn reports whether an object has the key, and not another row's of the same
// names. Text is also what some producers make of the table's name, so it counts
// only as the value of an id.
func (k rowKey) isIn(object jsonscan.Node) bool {
	if k.text == "" {
		return len(k.names) > 0 && !slices.ContainsFunc(k.names, func(name string) bool {
			own := k.object.Get(name).Text()
			return !object.Has(name) || own != nil && !bytes.Equal(own, object.Get(name).Text())
		})
	}
	for name, member := range object.Members() {
		if (string(member.Raw()) == k.text || string(member.Text()) == k.text) && containsAny(string(letters(nil, name)), "id key") {
			return true
		}
	}
	return false
}

// wrappedCells says how the values of a row are wrapped, or returns "". A JSON
// column can look like a cell, so all columns that hold objects must. If strict
// is set, all that are not NULL must.
func wrappedCells(row jsonscan.Node, strict bool) (form string) {
	for _, cell := range row.Members() {
		if cell.Kind() == jsonscan.Null || !strict && cell.Kind() != jsonscan.Object {
			continue
		}
		this := cellForm(cell)
		if this == "" {
			return ""
		}
		form = this
	}
	return form
}

const avroJSON = "Avro printed as JSON, with each union inside an object"

func cellForm(cell jsonscan.Node) string {
	if cell.Has("value") && cell.Get("set").Kind() == jsonscan.Bool {
		return "a row of wrapped cells, as YugabyteDB and Cassandra write them"
	}
	for name, inner := range cell.Members() {
		switch branch, kind := string(name), inner.Kind(); {
		case cell.Len() > 1:
		case isAny(branch, avroBranches[kind]) && (branch != "long" || !bytes.Contains(inner.Raw(), []byte("."))), // no longitude
			kind == jsonscan.Object && avroRecord.MatchString(branch):
			return avroJSON
		case isAny(branch, dynamoTypes[kind]):
			return "a row of typed cells, as DynamoDB writes them"
		}
		break
	}
	return ""
}

// The names that may wrap each kind of value.
var (
	avroRecord   = regexp.MustCompile(`^(\w+\.)+[A-Z]\w*$`)
	avroBranches = map[jsonscan.Kind]string{
		jsonscan.String: "string bytes", jsonscan.Number: "int long float double", jsonscan.Bool: "boolean", jsonscan.Array: "array", jsonscan.Object: "map",
	}
	dynamoTypes = map[jsonscan.Kind]string{jsonscan.String: "S N B", jsonscan.Bool: "BOOL NULL", jsonscan.Array: "L SS NS BS", jsonscan.Object: "M"}
)

// foreignEnvelope is foreignForm for what has the shape of Debezium's envelope.
func foreignEnvelope(value jsonscan.Node) string {
	if string(value.Get("source").Get("connector").Text()) == "scylla" {
		return "a row of wrapped cells, as ScyllaDB writes them"
	}
	for _, image := range []jsonscan.Node{value.Get("after"), value.Get("before")} {
		for name, row := range image.Members() {
			if bytes.HasSuffix(name, []byte(".Value")) && row.Kind() == jsonscan.Object {
				return avroJSON
			}
		}
		if form := wrappedCells(image, true); form != "" {
			return form
		}
	}
	return wrappedCells(value.Get("source"), false)
}

// signatures only give a form its name: a member's name starts with the first.
var signatures = [][2]string{
	{"_ab_cdc", "Airbyte"}, {"_airbyte", "Airbyte"}, {"_cdc", "the Iceberg connector"}, {"_fivetran", "Fivetran"}, {"_peerdb", "PeerDB"},
	{"_sdc", "Singer"}, {"_metadata", "Datastream"}, {"source_metadata", "Datastream"}, {"_meta", "Estuary"}, {"__crdb__", "CockroachDB"},
	{"cdc$", "ScyllaDB"}, {"header__", "Qlik"}, {"beforeData", "Qlik"}, {"dynamodb", "DynamoDB"}, {"operationType", "MongoDB's change streams"},
	{"old_record", "Supabase"}, {"specversion", "CloudEvents"},
}

func madeBy(value jsonscan.Node) string {
	for name := range value.Members() {
		for _, s := range signatures {
			if bytes.HasPrefix(name, []byte(s[0])) {
				return ", as from " + s[1]
			}
		}
	}
	return ""
}
