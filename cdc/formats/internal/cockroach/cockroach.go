// Package cockroach reads the wrapped and the enriched envelopes of CockroachDB's
// changefeeds. They have no types.
package cockroach

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/formats/internal/producer"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/internal/value"
	"github.com/cdcapply/cdcapply/version"
)

// Format is the format.
var Format = producer.Format{Recognises: recognises, Read: read}

var scheme, _ = version.NewScheme("crdb") // the name is valid

func recognises(v jsonscan.Node, key []byte) bool {
	if v.Has("op") {
		return producer.Text(v.Get("source"), "origin") == "cockroachdb"
	}
	_, stamped := parseClock(producer.Text(v, "updated") + producer.Text(v, "resolved"))
	keyed := bytes.HasPrefix(key, []byte("[")) || v.Get("key").Kind() == jsonscan.Array
	return (stamped || keyed) && (v.Has("after") || v.Has("resolved")) && producer.HasOnly(v, "after", "before", "key", "topic", "updated", "mvcc_timestamp", "resolved")
}

func read(m *producer.Message) error {
	v, source := m.Value, m.Value.Get("source")
	c := producer.Change{Op: cdc.Upsert, After: producer.Image(v.Get("after"))}
	switch after := v.Get("after").Kind(); {
	case after == jsonscan.Absent && v.Has("resolved"):
		return nil
	case after == jsonscan.Null:
		c.Op, c.Before = cdc.Delete, producer.Image(v.Get("before"))
	case after != jsonscan.Object:
		return errors.New("the value has no after that is a row or null; create the changefeed with envelope=wrapped")
	}
	updated := producer.Text(v, "updated")
	if updated == "" {
		updated = producer.Text(source, "ts_hlc")
	}
	var ok bool
	if c.Position, ok = parseClock(updated); !ok && updated != "" {
		return producer.Malformed("updated is not NANOSECONDS.LOGICAL")
	}
	nanos, _, _ := strings.Cut(updated, ".")
	c.Time = producer.Since1970([]byte(nanos), time.Nanosecond)

	table := producer.Source{Database: producer.Text(source, "database_name"), Namespace: producer.Text(source, "schema_name"), Name: producer.Text(v, "topic")}
	if source.Has("table_name") {
		table.Name = producer.Text(source, "table_name")
	}
	key := m.Key
	if v.Has("key") {
		key = v.Get("key")
	}
	for name := range key.Members() {
		table.Key = append(table.Key, string(name))
	}
	t := m.Table(table)
	if t == nil {
		return nil
	}
	if err := applyKey(&c, key, m.KeyColumns()); err != nil {
		return err
	}
	return t.Emit(c)
}

// applyKey makes sure that a row and its delete get one key, although the delete
// has only the record's: an object, or an array without names.
func applyKey(c *producer.Change, key jsonscan.Node, names []string) error {
	columns := producer.Image(key)
	if key.Kind() == jsonscan.Array && len(names) == 0 {
		c.Key = string(key.AppendCanonical(nil))
		return nil
	}
	if key.Kind() == jsonscan.Array {
		columns = cdc.Row{}
		for element := range key.Elements() {
			if len(columns) == len(names) {
				return mismatch(names)
			}
			columns[names[len(columns)]] = element.AppendCompact(nil)
		}
	}
	for _, name := range names {
		if columns != nil && (columns[name] == nil || c.After != nil && !value.SameJSON(columns[name], c.After[name])) {
			return mismatch(names)
		}
	}
	if c.Op == cdc.Delete && columns != nil {
		c.Before = columns
	} else if c.Op == cdc.Delete && c.Before == nil {
		return errors.New("the delete has no key; dump the messages with their keys, or create the changefeed with key_in_value")
	}
	return nil
}

func mismatch(names []string) error {
	return fmt.Errorf("the message's key does not hold the values of %q; name all columns of the primary key, in its order", names)
}

// parseClock reads a hybrid logical clock.
func parseClock(text string) (version.Version, bool) {
	wall, logical, _ := strings.Cut(text, ".")
	a, okWall := jsonscan.ParseUint([]byte(wall))
	b, okLogical := jsonscan.ParseUint([]byte(logical))
	if !okWall || !okLogical {
		return version.Version{}, false
	}
	return scheme.New(a, b, 0), true
}
