package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// person returns a change with a schema, whose message's key is not the table's.
func person(offset int64, tag, mail, note string) cdc.Message {
	return cdc.Message{Topic: "people", Offset: offset, Key: []byte(`{"other":1}`), Value: fmt.Appendf(nil,
		`{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","optional":true,"fields":[{"field":"tag","type":"string"},`+
			`{"field":"mail","type":"string"},{"field":"note","type":"string"},{"field":"ssn","type":"string"},{"field":"pin","type":"string"},`+
			`{"field":"born","type":"int32","name":"io.debezium.time.Date"}]}]},`+
			`"payload":{"op":"u","after":{"tag":%q,"mail":%q,"note":%q,"ssn":"secret","pin":"secret","born":1},`+
			`"source":{"connector":"postgresql","schema":"s","table":"people","lsn":%d,"sequence":"[\"%[4]d\",\"%[4]d\"]"}}}`, tag, mail, note, offset+1)}
}

// feedPeople gives the table only what cannot be saved with it, and the Mapping.
func (w *world) feedPeople(m replicate.Mapping, messages ...cdc.Message) *replicate.Table {
	table, err := replicate.Open(w.Context(), w.db.DB, "people", replicate.Options{
		Mapping: m, MaskKey: []byte("sixteen bytes or more"), Logger: slog.New(slog.DiscardHandler),
		Transform: func(row cdc.Row) (cdc.Row, bool, error) { return row, string(row["email"]) != `"hidden"`, nil },
	})
	w.must(err)
	_, err = table.Stream.Apply(w.Context(), messages...)
	w.must(err)
	return table
}

// heard returns the keys that a subscriber and the outbox have yet to be told of.
func (w *world) heard(s *rowStore) (subscriber, outbox []string) {
	w.must(s.CatchUp(w.Context(), "index", func(_ context.Context, changes []sqlstore.Change[string, cdc.Row]) error {
		for _, c := range changes {
			subscriber = append(subscriber, fmt.Sprint(c.Key, " ", c.Revision))
		}
		return nil
	}))
	w.must(setUp(w, config{Table: "people", Outbox: func(_ context.Context, _ *sql.Tx, changes []store.Record[string, cdc.Row]) error {
		for _, c := range changes {
			outbox = append(outbox, c.Key)
		}
		return nil
	}}).RetryParked(w.Context()))
	slices.Sort(subscriber)
	slices.Sort(outbox)
	return subscriber, outbox
}

// recordFeatures leaves what format 2 added: a saved mapping, the source's types,
// a row that a filter left out, and keys that wait for a subscriber and an outbox.
func (w *world) recordFeatures() {
	w.exec("CREATE TABLE people (tag TEXT PRIMARY KEY, email TEXT, note TEXT, ssn TEXT, born DATE)")
	table := w.feedPeople(replicate.Mapping{
		Key: []string{"tag"}, Ignore: []string{"pin"}, Rename: map[string]string{"mail": "email"}, Mask: map[string]replicate.Mask{"ssn": replicate.MaskHash},
	}, person(0, "a", "a@x", "first"), person(1, "b", "hidden", "large"))
	w.heard(table.Store)
	w.feedPeople(replicate.Mapping{}, person(2, "c", "c@x", "queued"))
	w.must(os.RemoveAll(recorded("features.db")))
	w.exec("VACUUM INTO '" + recorded("features.db") + "'")
}

func TestRecordedFeaturesGoOn(t *testing.T) {
	if *record {
		sqlite(t, 0).recordFeatures()
	}
	w := &world{T: t}
	w.restoreFile("format2", "features.db")
	table := w.feedPeople(replicate.Mapping{}, person(2, "c", "c@x", "applied before"), person(3, "b", "b@x", unavailable))
	w.shows("tag, email, note, born || ''", "people", "a a@x first 1970-01-02", "b b@x large 1970-01-02", "c c@x queued 1970-01-02")
	w.equal("the hashes, old and new", w.rows("SELECT count(DISTINCT ssn), min(length(ssn)) FROM people"), []string{"1 64"})
	subscriber, outbox := w.heard(table.Store)
	w.equal("what the subscriber hears", subscriber, []string{`{"tag":"b"} 2`, `{"tag":"c"} 2`})
	w.equal("what the outbox hears", outbox, []string{`{"tag":"b"}`, `{"tag":"c"}`})
}
