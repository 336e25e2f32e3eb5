package replicate_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

func TestTransactionsAreRefusedAfterAResyncUntilAChangeFollows(t *testing.T) {
	t.Parallel()
	b := newBank(t, testdb.SQLite(t))
	b.send(b.open(1, 1)...)
	b.must(b.catchUp())
	for name, ends := range map[string][2]int64{"accounts": {0, 1}, "entries": {1, 0}} {
		table, err := replicate.Find(t.Context(), b.db.DB, name, replicate.Options{})
		b.must(err)
		topic := "app.public." + name
		_, err = maintain.New(table.Store).Resync(t.Context(), maintain.ResyncOptions{
			Offsets: []maintain.Offset{{Topic: topic, Next: ends[0]}, {Topic: topic, Partition: 1, Next: ends[1]}},
		})
		b.must(err)
	}
	b.wantStop(b.catchUp(), "later-snapshot", "have been resynced")

	b.send(b.record(row{table: "accounts", id: 1, amount: 1}, 0, "first"), b.record(row{table: "entries", id: 10000, account: 1, amount: 1}, 0, "last"))
	b.must(b.catchUp(keyByKey))
	b.wantStop(b.catchUp(), "later-snapshot", "one change has followed")

	b.send(b.open(2, 2)...)
	b.must(b.catchUp(keyByKey))
	b.send(b.open(3, 4)...)
	b.must(b.catchUp())
	b.awaitTotal(7)
}

// A topic that holds only a delete cannot make its table. That one transaction
// went on without it must not make the next do so too.
func TestATableWithNoRowYetIsWaitedForAgain(t *testing.T) {
	t.Parallel()
	b := newBank(t, testdb.SQLite(t))
	b.send(b.open(1, 1)...)
	b.must(b.catchUp())

	b.must(b.cluster.CreateTopic("app.public.notes", 2, nil))
	b.commits++
	deleted := b.record(row{table: "notes", id: 1}, 0, "")
	deleted.Value = bytes.Replace(deleted.Value, []byte(`"op":"c","before":null,"after":`), []byte(`"op":"d","after":null,"before":`), 1)
	longAgo := time.Now().Add(-2 * time.Hour)
	b.send(deleted,
		&kgo.Record{Topic: boundaries, Timestamp: longAgo, Value: []byte(`{"status":"BEGIN","id":"2:20000"}`)},
		&kgo.Record{Topic: boundaries, Timestamp: longAgo, Value: []byte(`{"status":"END","id":"2:20000","event_count":1,"data_collections":[{"data_collection":"public.notes","event_count":1}]}`)})
	stop := b.start(func(c *replicate.Config) { c.Transactions.Wait = time.Hour })
	b.send(b.open(2, 1)...)
	b.awaitTotal(2)

	rows := b.commit(row{table: "notes", id: 2}, row{table: "accounts", id: 3, amount: 1}, row{table: "entries", id: 3, account: 3, amount: 1})
	b.send(rows[1:]...)
	b.await("transaction 4 to wait with all but its note", func() bool {
		if b.total() != 2 {
			t.Fatal("it was committed without its note")
		}
		w := b.waiting.Load()
		return w != nil && w.Transaction == "4" && len(w.Rows) == 0 && strings.Contains(w.For, "in doubt")
	})
	stop()
	b.send(rows[0])
	b.start()
	b.awaitTotal(3)
	var notes int
	if b.must(b.db.QueryRow("SELECT count(*) FROM notes").Scan(&notes)); notes != 1 {
		t.Errorf("there are %d notes, want 1", notes)
	}
}

func TestTheLeaseIsRenewedWhileTablesAreSlowToOpen(t *testing.T) {
	t.Parallel()
	b := newBank(t, testdb.Postgres(t))
	b.send(b.open(1, 1)...)
	b.must(b.catchUp())
	b.send(b.open(2, 1)...)
	lock, err := b.db.Begin()
	b.must(err)
	defer lock.Rollback()
	_, err = lock.Exec("LOCK TABLE accounts, entries")
	b.must(err)

	beat := func() (n int) {
		b.must(b.db.QueryRow(`SELECT max(substring(encode(value, 'escape') FROM '"beat":(\d+)')) FROM cdc_transactions_cdc_marks`).Scan(&n))
		return n
	}
	before := beat()
	b.start(func(c *replicate.Config) { c.Transactions.Lease = 100 * time.Millisecond })
	b.await("the lease to be renewed", func() bool { return beat() > before+5 })
	b.must(lock.Rollback())
	b.awaitTotal(2)
}
