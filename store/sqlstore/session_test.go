package sqlstore_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

func TestTextIgnoresTheSessionsEncoding(t *testing.T) {
	w := postgres(t, sqlstore.Clean)
	w.db.SetMaxOpenConns(1)
	s := w.table("id INT PRIMARY KEY, name TEXT", config{})
	w.exec("SET client_encoding = 'LATIN1'")
	w.apply(s, upsert(1, `{"id":1,"name":"Zoë"}`))
	w.shows("length(name), current_setting('client_encoding')", "t", "3 LATIN1")
	w.holds(s, "1", `{"id":1,"name":"Zoë"}`)
}

func TestMySQLSafeUpdates(t *testing.T) {
	w := mysql(t, sqlstore.Clean)
	w.db.SetMaxOpenConns(1)
	w.exec("SET sql_safe_updates = 1")
	w.table("id INT PRIMARY KEY", config{})
	s := setUp(w, config{History: sqlstore.FullHistory})
	w.apply(s, upsert(1, `{"id":1}`), upsert(2, `{"id":2}`))
	w.apply(s, remove(3, "1"))
	w.must(w.erase(s, "1"))
	w.shows("id", "t", "2")
}

func TestCancelEndsACommitThatHangs(t *testing.T) {
	w := postgres(t, sqlstore.Clean)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := w.table("id INT PRIMARY KEY", config{Outbox: func(ctx context.Context, tx *sql.Tx, _ []store.Record[string, cdc.Row]) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO slow VALUES (1)")
		return err
	}})
	w.exec("CREATE TABLE slow (id INT)",
		"CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(3600); RETURN NULL; END'",
		"CREATE CONSTRAINT TRIGGER hang AFTER INSERT ON slow INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hang()")
	failed := make(chan error)
	go func() {
		_, err := cdc.NewApplier(s).Apply(ctx, upsert(1, `{"id":1}`))
		failed <- err
	}()
	for hangs := false; !hangs; {
		hangs = len(w.rows("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'")) > 0
	}
	cancel()
	w.fails(<-failed, context.Canceled)
}

func TestAddColumnsRefusesANameThatWouldBeCut(t *testing.T) {
	w := postgres(t, sqlstore.Clean)
	s := w.table("id INT PRIMARY KEY", config{AddColumns: true})
	w.fails(w.try(s, upsert(1, `{"id":1,"`+strings.Repeat("n", 64)+`":2}`)), sqlstore.ErrUnknownColumn, "63 bytes")
	w.equal("the columns", w.rows("SELECT column_name FROM information_schema.columns WHERE table_name = 't'"), []string{"id"})
}

func TestOptionsAsText(t *testing.T) {
	w := &world{T: t}
	type options struct {
		Layout  sqlstore.Layout
		History sqlstore.History
	}
	const text = `{"Layout":"in-row","History":"keys"}`
	var got options
	w.must(json.Unmarshal([]byte(text), &got))
	w.equal("the options", got, options{sqlstore.InRow, sqlstore.HistoryWithoutPayloads})
	again, err := json.Marshal(got)
	w.must(err)
	w.equal("their text", string(again), text)
	w.fails(got.History.UnmarshalText([]byte("all")), nil, "on, keys or off")
}
