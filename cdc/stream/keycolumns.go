package stream

import (
	"context"
	"fmt"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/store"
)

// A keyChecker is the part of a writer that compares new keys with earlier ones.
type keyChecker struct {
	known       stored.KeyColumns // zero until it has been read
	noted       bool              // known has been changed
	scanner     jsonscan.Scanner
	text, names []byte
}

// check refuses a key with other columns than those before it, as after the
// source's primary key was altered. Each row would get a second key, and its
// delete would miss the first. A topic that names no table may hold keys of any
// kind, so there it only notes whether it does.
func (k *keyChecker) check(marks map[string]string, epoch uint32, key string, ofTable bool) (err error) {
	if k.known.Names == "" {
		if k.known, err = stored.ReadMark[stored.KeyColumns](marks, stored.KeyColumnsMark); err != nil {
			return err
		}
	}
	switch names := k.namesIn(key); {
	case k.known.Names == "" || k.known.Epoch < epoch || k.known.Loose && ofTable:
		k.known = stored.KeyColumns{Epoch: epoch, Names: string(names), Loose: !ofTable}
	case k.known.Epoch > epoch || k.known.Names == string(names) || k.known.Mixed && !ofTable:
		return nil
	case !ofTable:
		k.known.Mixed = true
	default:
		return unsafe("other-key", fmt.Sprintf("this key has the columns %s and earlier ones had %s, so one row can be under two keys", names, k.known.Names),
			"keep the key as it was, or "+cureResnapshot, "Key", "Resync")
	}
	k.noted = true
	return stored.WriteMark(marks, stored.KeyColumnsMark, k.known)
}

func (k *keyChecker) namesIn(key string) []byte {
	k.text, k.names = append(k.text[:0], key...), append(k.names[:0], '[')
	object, _ := k.scanner.Scan(k.text, jsonscan.MaxDepth) // text has no members
	for name := range object.Members() {
		k.names = append(jsonscan.AppendQuoted(k.names, name), ',')
	}
	return jsonscan.Close(k.names, ']')
}

// checkKeying refuses a key that was come by in another way than the epoch's
// earlier ones. It must run before the change gives the epoch a scheme.
func checkKeying[V any](e *stored.Epoch, s *store.Slot[string, V], c *cdc.Change[V]) error {
	if e.Scheme == "" && e.Keys == stored.KeysKept && c.KeyFrom != rowkey.Kept {
		if e.Keys = stored.KeysDerived; c.KeyFrom == rowkey.AsSent {
			e.Keys = stored.KeysAsSent
		}
	}
	var cause string
	switch from := c.KeyFrom; {
	case s == nil:
	case e.Keys != stored.KeysKept && from == rowkey.Kept:
		cause = "a resync has changed how the table's keys are made since this program started; start it again"
	case (e.Keys == stored.KeysKept || e.Keys == stored.KeysAsSent) && (from == rowkey.Respelt || from == rowkey.OfRow):
		cause = "the table is keyed by its messages' keys as they were sent, and this row's key is spelt otherwise or made of the named key columns, " +
			"so one row can be under two keys; name the key as before if that keeps it, or " + cureResnapshot
	case from == rowkey.OfRow:
		e.Keys = stored.KeysFromRow
	case e.Keys == stored.KeysFromRow && from == rowkey.AsSent:
		cause = "the table is keyed by named columns, not by its messages' keys; name those columns again, or " + cureResnapshot
	case e.Keys == stored.KeysFromRow && from == rowkey.Presumed && s.State != store.Deleted:
		cause = "this delete has only its message's key, which in this topic is not the table's key; have the producer key its messages by the table's key, then " + cureResnapshot
	}
	if cause == "" {
		return nil
	}
	return &cdc.Error{Code: "other-keying", Options: []string{"Key"}, Err: fmt.Errorf("%w: %s", ErrUnsafe, cause)}
}

// oldKey is [stored.OldKey], which is read when a decoder first asks. If that
// fails, checkKeying stops at the keys that it would have kept.
func (t *table[V]) oldKey(ctx context.Context) string {
	if key := t.old.Load(); key != nil {
		return *key
	}
	marks, errMarks := t.Store.Marks(ctx)
	key, err := stored.OldKey(ctx, t.Store, marks)
	if errMarks == nil && err == nil {
		t.old.Store(&key)
	}
	return key
}
