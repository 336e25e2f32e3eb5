package debezium

import (
	"errors"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc/internal/dbz"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/wire/connect"
	"github.com/cdcapply/cdcapply/tombstone"
)

// readFlat reads what ExtractNewRecordState leaves of an envelope. By its mode,
// a delete is a row marked __deleted, the value null, or a tombstone.
func (r *reader) readFlat(kind tombstone.Kind, payload jsonscan.Node, schema *connect.Schema) error {
	if kind == tombstone.Object && r.isNotice(payload) {
		return nil
	}
	if dbz.IsEnvelope(payload) {
		return decode.Errorf("wrong-format", "Format Flat", "the value is a Debezium envelope, not a flattened message; read the messages as envelopes")
	}
	mark := payload.Get(dbz.Deleted)
	rewritten := mark.Kind() != jsonscan.Absent
	letter := r.readAdded(payload, rewritten)
	deleted := kind != tombstone.Object || string(mark.Text()) == "true" || (!rewritten && letter == 'd')

	switch {
	case rewritten && !deleted && string(mark.Text()) != "false":
		return errors.New(`__deleted is neither "true" nor "false"; correct the message or its producer`)
	case letter == 'm' && kind != tombstone.Object:
		return nil // a logical message, which has no row to leave
	case letter == '?' || letter == 't' || letter == 'm':
		return errors.New("unknown op for a flattened message; want c, r, u or d")
	case letter != 0 && deleted != (letter == 'd'):
		return errors.New("the added op and the value disagree on whether this is a delete; correct the message or its producer")
	case !deleted:
		_, err := r.emitWrite(letter, payload, schema)
		return err
	}
	if err := r.settleKey(payload, schema); err != nil {
		return err
	}
	if err := r.checkLogged(payload); err != nil {
		return err
	}
	c, err := r.emitDelete(letter, payload, schema)
	if c != nil {
		// With a position, a tombstone can stand on its own in either order.
		c.Tombstone = kind == tombstone.Tombstone && c.Version.IsZero()
	}
	return err
}

// readAdded reads the added fields and headers, and returns the op or 0.
//
// Fields give a position only in the rewrite modes. In the others a delete has
// no fields, and rows that could be ordered would outrank it for ever.
func (r *reader) readAdded(payload jsonscan.Node, rewritten bool) (letter byte) {
	add := func(name string, text []byte) {
		if name == "op" && text != nil {
			letter = opLetter(text)
		} else {
			r.source.Add(name, text)
		}
	}
	for name, value := range payload.Members() {
		if r.isAdded(name) && string(name) != dbz.Deleted {
			add(string(name[len(r.prefix):]), value.Text())
		}
	}
	if !rewritten {
		r.source.ForgetPosition()
	}
	for _, h := range r.Message.Headers {
		if name, ok := strings.CutPrefix(h.Key, r.prefix); ok && !strings.HasPrefix(h.Key, dbz.HeaderPrefix) {
			add(name, connect.HeaderText(h.Value))
		}
	}
	return letter
}

// isAdded reports whether a member of a flattened record is not a column.
func (r *reader) isAdded(name []byte) bool {
	if len(name) < len(r.prefix) || string(name[:len(r.prefix)]) != r.prefix {
		return string(name) == dbz.Deleted
	}
	return !r.isKeyColumn(string(name))
}

func (r *reader) isKeyColumn(name string) bool {
	return r.keyObject.Has(name) || slices.Contains(r.Key, name)
}

// appendDropped appends the columns that drop.fields.header.name took out of an
// update. They are in a header of the user's naming: the list of unchanged
// columns, which is known by holding those of the key.
func (r *reader) appendDropped(dropped []string, row jsonscan.Node) []string {
	for _, h := range r.Message.Headers {
		if len(h.Value) < len(`["a"]`) || len(h.Value) > r.MaxSize || (h.Value[0] != '[' && h.Value[0] != '{') || dbz.IsAdded(h.Key, r.prefix) {
			continue
		}
		list, _ := jsonscan.Parse(h.Value)
		_, list = connect.Unwrap(list, false)
		names, known := map[string]bool{}, false
		for element := range list.Elements() {
			names[string(element.Text())] = element.Kind() == jsonscan.String
			known = known || r.isKeyColumn(string(element.Text()))
		}
		for name := range row.Members() {
			known = known || names[string(name)]
			delete(names, string(name))
		}
		if !known && !strings.Contains(strings.ToLower(h.Key), "unchanged") {
			continue
		}
		for name, isText := range names {
			if isText && !slices.Contains(r.Ignore, name) {
				dropped = append(dropped, name)
			}
		}
		slices.Sort(dropped)
		dropped = slices.Compact(dropped)
	}
	return dropped
}
