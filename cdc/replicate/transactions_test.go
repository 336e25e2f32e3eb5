package replicate_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

const (
	boundaries = "app.transaction"
	gtidOrigin = "165aed6e-007f-11f2-9979-02fc00000001"
)

// A bank is a source whose tables are named public.NAME, and the copy of it.
type bank struct {
	*testing.T
	db       *testdb.DB
	cluster  *kfake.Cluster
	producer *kgo.Client
	mysql    bool
	commits  int
	waiting  atomic.Pointer[kafka.Waiting]
}

func newBank(t *testing.T, db *testdb.DB) *bank {
	b := &bank{T: t, db: db}
	var err error
	b.cluster, err = kfake.NewCluster(kfake.NumBrokers(1))
	b.must(err)
	t.Cleanup(b.cluster.Close)
	b.producer, err = kgo.NewClient(kgo.SeedBrokers(b.cluster.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond))
	b.must(err)
	t.Cleanup(b.producer.Close)
	b.must(b.cluster.CreateTopic(boundaries, 1, nil))
	b.must(b.cluster.CreateTopic("app.public.accounts", 2, nil))
	b.must(b.cluster.CreateTopic("app.public.entries", 2, nil))
	b.exec("CREATE TABLE accounts (id integer PRIMARY KEY, account integer, amount integer)")
	b.exec("CREATE TABLE entries (id integer PRIMARY KEY, account integer, amount integer, FOREIGN KEY (account) REFERENCES accounts (id))")
	return b
}

func (b *bank) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bank) exec(statement string) {
	b.Helper()
	_, err := b.db.Exec(statement)
	b.must(err)
}

// A row with id 0 is a truncate. More names a further column.
type row struct {
	table               string
	id, account, amount int
	more                string
}

// record is step n of the transaction under way, or a row of the snapshot if that is not "".
func (b *bank) record(r row, n int, snapshot string) *kgo.Record {
	op, id, key := "c", fmt.Sprintf("%d:%d", b.commits, n), fmt.Appendf(nil, `{"id":%d}`, r.id)
	source := fmt.Sprintf(`"connector":"postgresql","db":"bank","schema":"public","sequence":"[\"%d\",\"%d\"]"`, max(b.commits-1, 0)*10000, b.commits*10000+n)
	if b.mysql {
		id = fmt.Sprint(gtidOrigin, ":", b.commits)
		source = fmt.Sprintf(`"connector":"mysql","db":"public","gtid":%q,"file":"binlog.1","pos":%d,"row":%d`, id, b.commits+1, n)
	}
	fields, after, transaction := "", fmt.Sprintf(`"id":%d,"account":%d,"amount":%d`, r.id, r.account, r.amount), fmt.Sprintf(`{"id":%q}`, id)
	if r.more != "" {
		fields, after = fmt.Sprintf(`,{"field":%q,"type":"int32","optional":true}`, r.more), after+fmt.Sprintf(`,%q:1`, r.more)
	}
	switch after = "{" + after + "}"; {
	case snapshot != "":
		op, transaction, source = "r", "null", source+fmt.Sprintf(`,"snapshot":%q`, snapshot)
	case r.id == 0:
		op, transaction, key, after = "t", "null", nil, "null"
	}
	return &kgo.Record{Topic: "app.public." + r.table, Partition: int32(r.id % 2), Key: key, Value: fmt.Appendf(nil,
		`{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","optional":true,"fields":[{"field":"id","type":"int32"},`+
			`{"field":"account","type":"int32","optional":true},{"field":"amount","type":"int32","optional":true}%s]}]},`+
			`"payload":{"op":%q,"before":null,"after":%s,"source":{%s,"table":%q,"ts_ms":%d},"transaction":%s}}`,
		fields, op, after, source, r.table, 1_700_000_000_000+b.commits, transaction)}
}

// commit sends a transaction's boundaries, and returns its rows for the caller to send.
func (b *bank) commit(rows ...row) (records []*kgo.Record) {
	b.commits++
	counts, listed := map[string]int{}, []string{}
	for i, r := range rows {
		records, counts[r.table] = append(records, b.record(r, i, "")), counts[r.table]+1
	}
	for table, n := range counts {
		listed = append(listed, fmt.Sprintf(`{"data_collection":"public.%s","event_count":%d}`, table, n))
	}
	id := fmt.Sprintf("%d:%d", b.commits, b.commits*10000)
	if b.mysql {
		id = fmt.Sprint(gtidOrigin, ":", b.commits)
	}
	b.send(&kgo.Record{Topic: boundaries, Value: fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[]},"payload":{"status":"BEGIN","id":%q,"event_count":null,"data_collections":null}}`, id)},
		&kgo.Record{Topic: boundaries, Value: fmt.Appendf(nil, `{"status":"END","id":%q,"event_count":%d,"data_collections":[%s],"ts_ms":%d}`,
			id, len(rows), strings.Join(listed, ","), 1_700_000_000_000+b.commits)})
	return records
}

// open commits an account with so many entries of 1, children first.
func (b *bank) open(account, entries int) []*kgo.Record {
	var rows []row
	for i := range entries {
		rows = append(rows, row{table: "entries", id: account*10000 + i, account: account, amount: 1})
	}
	return b.commit(append(rows, row{table: "accounts", id: account, amount: entries})...)
}

func (b *bank) send(records ...*kgo.Record) {
	b.Helper()
	b.must(b.producer.ProduceSync(b.Context(), records...).FirstErr())
}

func (b *bank) replicator(changes ...func(*replicate.Config)) (*replicate.Replicator, error) {
	c := replicate.Config{
		Kafka: kafka.Config{
			Brokers: b.cluster.ListenAddrs(), Group: "bank", CheckInterval: 30 * time.Millisecond, BatchSize: 50,
			Logger: slog.New(slog.NewTextHandler(b.Output(), nil)), Hooks: kafka.Hooks{Waiting: func(w kafka.Waiting) { b.waiting.Store(&w) }},
		},
		Pattern: `app\..*`, Options: replicate.Options{Create: true},
		Transactions: replicate.Transactions{Topic: boundaries, Wait: 100 * time.Millisecond, Lease: time.Second},
	}
	for _, change := range changes {
		change(&c)
	}
	return replicate.New(b.db.DB, c)
}

func keyByKey(c *replicate.Config) { c.Transactions = replicate.Transactions{} }

func (b *bank) catchUp(changes ...func(*replicate.Config)) error {
	r, err := b.replicator(changes...)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	return r.CatchUp(ctx)
}

func (b *bank) start(changes ...func(*replicate.Config)) (stop func()) {
	r, err := b.replicator(changes...)
	b.must(err)
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.Run(ctx); err != nil {
			b.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	b.Cleanup(stop)
	return stop
}

func (b *bank) await(what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) || b.Failed() {
			b.Fatalf("gave up waiting for %s; the transaction: %+v", what, b.waiting.Load())
		}
	}
}

// total returns the sum of the accounts, which that of the entries must always equal.
func (b *bank) total() (accounts int) {
	b.Helper()
	var entries int
	b.must(b.db.QueryRow("SELECT (SELECT coalesce(sum(amount), 0) FROM accounts), (SELECT coalesce(sum(amount), 0) FROM entries)").Scan(&accounts, &entries))
	if accounts != entries {
		b.Fatalf("a reader sees %d in the accounts and %d in the entries", accounts, entries)
	}
	return accounts
}

func (b *bank) awaitTotal(want int) {
	b.Helper()
	b.await(fmt.Sprint("a total of ", want), func() bool { return b.total() == want })
}

func (b *bank) awaitLack(transaction, table string, rows int) {
	b.Helper()
	b.await(fmt.Sprint(transaction, " to lack ", rows, " of ", table), func() bool {
		w := b.waiting.Load()
		return w != nil && w.Transaction == transaction && w.Rows[table] == rows
	})
}

func (b *bank) wantStatus(want string) {
	b.Helper()
	var complete, dated bool
	var position sql.NullString
	b.must(b.db.QueryRow("SELECT complete, source_position, source_time IS NOT NULL FROM cdc_transactions WHERE topic = 'app.transaction'").Scan(&complete, &position, &dated))
	if got := fmt.Sprintf("%t %s %t", complete, position.String, dated); got != want {
		b.Fatalf("the status is %q, want %q", got, want)
	}
}

func (b *bank) wantStop(err error, code string, words ...string) {
	b.Helper()
	for _, word := range words {
		if cdc.CodeOf(err) != code || !strings.Contains(err.Error(), word) {
			b.Fatalf("got %v, want the stop %s with %q", err, code, word)
		}
	}
}

func TestReadersSeeOnlyWholeTransactions(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		b := newBank(t, db)
		for i := range 120 {
			b.send(b.record(row{table: "entries", id: i + 1, account: 1, amount: 1}, 0, "true"))
		}
		stop := b.start()
		b.awaitLack("snapshot", "", 0)
		b.wantStatus("false  false")
		b.send(b.record(row{table: "accounts", id: 1, amount: 120}, 0, "last"))
		b.awaitTotal(120)
		b.wantStatus("true snapshot true")

		// A later transaction that is whole waits for an earlier one that is not.
		slow := b.open(2, 3)
		b.send(slow[:3]...)
		b.send(slow[:2]...)
		b.awaitLack("1", "public.accounts", 1)
		later := b.commit(row{table: "entries", id: 500, account: 1, amount: 5}, row{table: "entries", id: 501, account: 1, amount: -5})
		b.send(later...)
		b.awaitTotal(120)
		b.send(slow[3])
		b.awaitTotal(123)

		// One that is too large to hold is read again after a restart, for a new
		// column, and for a new table.
		rows := []row{{table: "notes", id: 1}}
		for i := range 300 {
			rows = append(rows, row{table: "entries", id: 1000 + i, account: 3, amount: 1, more: map[bool]string{true: "extra"}[i > 200]})
		}
		large := b.commit(append(rows, row{table: "accounts", id: 3, amount: 300})...)
		b.send(large[1:]...)
		b.awaitLack("3", "public.notes", 1)
		stop()
		b.start()
		b.must(b.cluster.CreateTopic("app.public.notes", 2, nil))
		b.awaitTotal(123)
		b.send(large[0])
		b.awaitTotal(423)
		b.wantStatus("true 0/7530 true")
		if names, err := replicate.List(t.Context(), db.DB); err != nil || len(names) != 3 {
			t.Fatalf("the tables are %q, %v", names, err)
		}
	})
}

func TestAStandbyTakesOverFromAFrozenLeader(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		b := newBank(t, db)
		var freeze sync.Mutex
		var first, second atomic.Int64
		counting := func(rows *atomic.Int64, then func()) func(*replicate.Config) {
			return func(c *replicate.Config) {
				c.Kafka.Hooks.Applied = func(_ []cdc.Message, results []stream.Result, _ time.Duration) { rows.Add(int64(len(results))); then() }
			}
		}
		b.send(b.open(1, 1)...)
		b.start(counting(&first, func() { freeze.Lock(); defer freeze.Unlock() }))
		b.awaitTotal(1)
		b.await("the first to report", func() bool { return first.Load() == 2 })
		freeze.Lock()
		b.send(b.open(2, 1)...)
		b.awaitTotal(2)
		stop := b.start(counting(&second, func() {}))
		b.send(b.open(3, 1)...)
		b.awaitTotal(3)
		freeze.Unlock() // it wakes with that transaction in hand
		b.send(b.open(4, 1)...)
		b.awaitTotal(4)
		stop()
		b.send(b.open(5, 1)...)
		b.awaitTotal(5)
		b.await("each row to be applied once", func() bool { return first.Load() == 6 && second.Load() == 4 })
	})
}

func TestARowThatNeverComesStopsUntilItsCure(t *testing.T) {
	b := newBank(t, testdb.SQLite(t))
	b.send(b.open(1, 2)...)
	b.must(b.catchUp(keyByKey))
	b.send(b.open(2, 2)...)
	b.must(b.catchUp())
	b.wantStatus("true 0/4E20 true")

	b.send(b.open(3, 2)...)
	b.send(b.open(4, 2)[1:]...)
	b.send(b.open(5, 2)...)
	b.wantStop(b.catchUp(), "missing-rows", "transaction 4", `1 of its 2 rows of table "public.entries"`, "sink repair")
	b.awaitTotal(6)

	b.must(b.catchUp(keyByKey))
	b.exec("INSERT INTO entries VALUES (40000, 4, 1)")
	b.send(b.open(6, 2)...)
	b.must(b.catchUp())
	b.awaitTotal(12)
}

func TestACatchUpWaitsForTablesThatAreSlowToOpen(t *testing.T) {
	t.Parallel()
	b := newBank(t, testdb.Postgres(t))
	b.send(b.open(1, 2)...)
	b.must(b.catchUp())
	b.send(b.open(2, 2)...)
	lock, err := b.db.Begin()
	b.must(err)
	_, err = lock.Exec("LOCK TABLE accounts, entries")
	b.must(err)
	time.AfterFunc(3*time.Second, func() { lock.Rollback() })
	b.must(b.catchUp())
	if got := b.total(); got != 4 {
		t.Errorf("the accounts hold %d, want 4", got)
	}
}

func TestTruncatesOfMySQL(t *testing.T) {
	b := newBank(t, testdb.SQLite(t))
	b.mysql = true
	b.must(b.cluster.CreateTopic("app.public.notes", 2, nil))
	truncate := func() *kgo.Record { b.commits++; return b.record(row{table: "notes"}, 0, "") }
	notes := func(want string) {
		var ids sql.NullString
		b.must(b.catchUp())
		if b.must(b.db.QueryRow("SELECT group_concat(id) FROM notes").Scan(&ids)); ids.String != want {
			t.Fatalf("the notes are %q, want %q", ids.String, want)
		}
	}
	b.send(b.commit(row{table: "notes", id: 1})...)
	notes("1")

	// Sent again, it lies behind a row of a transaction that has yet to end.
	late := truncate()
	b.send(b.commit(row{table: "notes", id: 3})...)
	b.commits++
	b.send(b.record(row{table: "notes", id: 4}, 0, ""), late)
	notes("3")

	b.commits--
	b.commit(row{table: "notes", id: 4})
	b.commits++ // such as an ALTER TABLE
	b.send(truncate())
	notes("")
	b.wantStatus("true " + gtidOrigin + ":6 true")
}

func TestConnectSaysWhenAllIsSent(t *testing.T) {
	t.Run("postgres", func(t *testing.T) { askConnect(t, false, "1", `{"lsn_commit":10000}`) })
	t.Run("mysql", func(t *testing.T) {
		askConnect(t, true, gtidOrigin+":8", `{"gtids":"00000000-0000-0000-0000-000000000000:1-3,\n`+gtidOrigin+`:1-8"}`)
	})
}

func askConnect(t *testing.T, mysql bool, id, past string) {
	b := newBank(t, testdb.SQLite(t))
	if b.mysql = mysql; mysql {
		b.commits = 7
	}
	var metadata, offset atomic.Value
	connect := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/connectors/bank/offsets" {
			fmt.Fprintf(w, `{"offsets":[{"partition":{"server":"app"},"offset":%s}]}`, offset.Load())
		} else {
			fmt.Fprintf(w, `{"bank":{"info":{"config":{"topic.prefix":"app","provide.transaction.metadata":%q}}}}`, metadata.Load())
		}
	}))
	defer connect.Close()
	asking := func(c *replicate.Config) { c.Connect, c.Transactions.Wait = connect.URL, time.Millisecond }
	metadata.Store("false")
	b.wantStop(b.catchUp(asking), "no-transactions", "provide.transaction.metadata=true")

	metadata.Store("true")
	offset.Store(`{"snapshot":"INITIAL","snapshot_completed":false}`)
	b.send(b.record(row{table: "accounts", id: 1, amount: 1}, 0, "last"))
	stop := b.start(asking)
	b.awaitLack("snapshot", "", 0)
	b.send(b.record(row{table: "entries", id: 1, account: 1, amount: 1}, 0, "true"))
	offset.Store(`{"snapshot":"INITIAL","snapshot_completed":true}`)
	b.awaitTotal(1)
	b.send(b.open(2, 2)[1:]...)
	b.awaitLack(id, "public.entries", 1)
	stop()
	offset.Store(past)
	b.wantStop(b.catchUp(asking), "missing-rows", "transaction "+id)
}

func TestWhatCannotBeKeptWholeIsRefused(t *testing.T) {
	edited := func(r *kgo.Record, from, to string) *kgo.Record {
		r.Value = []byte(strings.ReplaceAll(string(r.Value), from, to))
		return r
	}
	for _, c := range []struct {
		code, setting string
		cause         func(*bank, *replicate.Config)
	}{
		{"no-transactions", "provide.transaction.metadata=true", func(_ *bank, c *replicate.Config) { c.Transactions.Topic = "app.none" }},
		{"no-transactions", "provide.transaction.metadata=true", func(b *bank, _ *replicate.Config) {
			b.send(edited(b.record(row{table: "accounts", id: 1}, 0, ""), `"transaction"`, `"other"`))
		}},
		{"no-transactions", "check that it is the connector's", func(b *bank, c *replicate.Config) {
			b.send(b.open(1, 1)...)
			c.Transactions.Topic, c.Pattern = "app.empty", `app\.public\..*`
			b.must(b.cluster.CreateTopic("app.empty", 1, nil))
		}},
		{"later-snapshot", "run without Transactions", func(b *bank, _ *replicate.Config) {
			b.send(b.open(1, 1)...)
			b.commits = 5
			b.send(b.record(row{table: "accounts", id: 1}, 0, "last"))
		}},
		{"other-origin", "failover", func(b *bank, _ *replicate.Config) {
			b.mysql = true
			b.send(b.open(1, 1)...)
			b.send(&kgo.Record{Topic: boundaries, Value: []byte(`{"status":"END","id":"0-0-0-0-0:9","event_count":0}`)})
		}},
		{"commit-order-restarted", "failover", func(b *bank, _ *replicate.Config) {
			rows := b.open(1, 1)
			b.send(rows...)
			b.must(b.catchUp())
			b.send(edited(rows[1], "1700000000001", "1800000000000"))
		}},
		{"no-commit-order", "partitions=1", func(b *bank, c *replicate.Config) {
			c.Transactions.Topic = "app.two"
			b.must(b.cluster.CreateTopic("app.two", 2, nil))
		}},
		{"no-commit-order", "gtid_mode=ON", func(b *bank, _ *replicate.Config) {
			b.mysql = true
			b.send(edited(b.record(row{table: "accounts", id: 1}, 0, ""), gtidOrigin+":0", "file=binlog.1,pos=4"))
		}},
		{"compacted-transactions", "cleanup.policy=delete", func(b *bank, c *replicate.Config) {
			c.Routes = map[string]string{"compact": "accounts"}
			b.must(b.cluster.CreateTopic("compact", 1, map[string]string{"cleanup.policy": "compact"}))
		}},
		{"two-connectors", "a run of its own", func(b *bank, c *replicate.Config) {
			b.send(b.open(1, 1)...)
			c.Routes = map[string]string{"other.public.notes": "notes"}
			b.must(b.cluster.CreateTopic("other.public.notes", 2, nil))
			r := b.record(row{table: "notes", id: 1}, 0, "")
			r.Topic = "other.public.notes"
			b.send(r)
		}},
		{"not-with-transactions", "dead letters", func(_ *bank, c *replicate.Config) { c.Options.DeadLetters.Table = true }},
		{"not-with-transactions", "source order", func(_ *bank, c *replicate.Config) { c.Options.Order = stream.Log }},
	} {
		t.Run(c.setting, func(t *testing.T) {
			t.Parallel()
			b := newBank(t, testdb.SQLite(t))
			b.wantStop(b.catchUp(func(config *replicate.Config) { c.cause(b, config) }), c.code, c.setting)
		})
	}
}

func TestMain(m *testing.M) { testdb.Main(m) }

func TestALargeSnapshotOfManyTablesIsReadOnce(t *testing.T) {
	b := newBank(t, testdb.SQLite(t))
	var records []*kgo.Record
	for _, table := range []string{"a", "b", "c", "d"} {
		b.must(b.cluster.CreateTopic("app.public."+table, 2, nil))
		b.exec("CREATE TABLE " + table + " (id integer PRIMARY KEY, account integer, amount integer)")
		for id := range 100 {
			records = append(records, b.record(row{table: table, id: id + 1}, 0, "true"))
		}
	}
	b.send(append(records, b.record(row{table: "accounts", id: 1}, 0, "last"))...)
	var rows atomic.Int64
	b.must(b.catchUp(func(c *replicate.Config) {
		c.Kafka.Hooks.Applied = func(_ []cdc.Message, results []stream.Result, _ time.Duration) { rows.Add(int64(len(results))) }
	}))
	if rows.Load() != 401 {
		t.Fatalf("%d rows were written, of 401", rows.Load())
	}
}

func TestAFirstRowDoesNotWaitForALargeTransaction(t *testing.T) {
	t.Parallel()
	b := newBank(t, testdb.SQLite(t))
	b.must(b.cluster.CreateTopic("app.public.notes", 2, nil))
	b.exec("CREATE TABLE notes (id integer PRIMARY KEY, account integer, amount integer)")
	large := b.open(1, 300)
	b.send(large[:300]...)
	b.start(func(c *replicate.Config) { c.Routes = map[string]string{"app.public.notes": "notes"} })
	b.awaitLack("1", "public.accounts", 1)
	b.send(b.record(row{table: "notes", id: 1}, 0, "incremental"))
	time.Sleep(200 * time.Millisecond) // so that it is fetched alone
	b.send(large[300])
	b.awaitTotal(300)
}
