package pipeline_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/internal/testing/testdb/child"
)

// Each account's balance is the sum of its entries, and the accounts and the
// vaults together hold nothing.
var bankTables = map[string]string{
	"accounts": "id bigint PRIMARY KEY, amount bigint NOT NULL",
	"vaults":   "id bigint PRIMARY KEY, amount bigint NOT NULL",
	"entries":  "id bigint PRIMARY KEY, amount bigint NOT NULL, account bigint NOT NULL, FOREIGN KEY (account) REFERENCES accounts (id)",
}

const (
	tellers = 3
	// Each teller has accounts of its own, so that none waits for another.
	accountsEach = 20
	bankSums     = "SELECT (SELECT coalesce(sum(amount), 0) FROM accounts), (SELECT coalesce(sum(amount), 0) FROM entries), (SELECT coalesce(-sum(amount), 0) FROM vaults)"
)

// TestRealTransactions moves money between three tables while sinks, Connect and
// the broker are killed. Readers of the copies must never see the sums differ.
func TestRealTransactions(t *testing.T) {
	realTest(t)
	for _, plugin := range []pipeline.Plugin{pipeline.PostgresSource, pipeline.MySQLSource} {
		t.Run(string(plugin), func(t *testing.T) {
			t.Parallel()
			newBank(t, plugin).storm(t)
		})
	}
}

// A bank is a rig with other tables and another workload.
type bank struct {
	*rig
	changes, keyChanges, rollbacks atomic.Int64
	ids                            atomic.Int64
}

func newBank(t *testing.T, plugin pipeline.Plugin) *bank {
	b := &bank{rig: newRig(t, plugin, "bank")}
	b.ids.Store(tellers * accountsEach)
	if b.kind == dburl.MySQL {
		admin, _, err := dburl.Open(b.source.AdminURL)
		must(t, err)
		defer admin.Close()
		var mode string
		must(t, admin.QueryRow("SELECT @@gtid_mode").Scan(&mode))
		for _, setting := range []string{"enforce_gtid_consistency = ON", "gtid_mode = OFF_PERMISSIVE", "gtid_mode = ON_PERMISSIVE", "gtid_mode = ON"} {
			if mode != "ON" { // which newer servers begin with
				_, err := admin.Exec("SET GLOBAL " + setting)
				must(t, err)
			}
		}
	}
	createBank(t, b.source)
	for id := range tellers * accountsEach {
		run(t, b.source, fmt.Sprintf("INSERT INTO accounts VALUES (%d, 0)", id), fmt.Sprintf("INSERT INTO vaults VALUES (%d, 0)", id))
	}
	must(t, b.cluster.CreateTopic(t.Context(), "bank.transaction", 1, nil))
	for table := range bankTables {
		must(t, b.cluster.CreateTopic(t.Context(), "bank."+pipeline.Qualified(b.source, table), partitions, nil))
	}
	return b
}

func createBank(t *testing.T, db *testdb.DB) {
	for _, table := range []string{"accounts", "vaults", "entries"} {
		run(t, db, fmt.Sprintf("CREATE TABLE %s (%s)", table, bankTables[table]))
	}
}

// A teller makes transactions on its own accounts.
type teller struct {
	*bank
	*rand.Rand
	accounts, vaults []int64
}

// transact returns how many rows it changed, and how many of those were keys.
func (l *teller) transact(ctx context.Context, tx *sql.Tx) (rows, keys int64, err error) {
	exec := func(format string, args ...any) (n int64) {
		var result sql.Result
		if err == nil {
			result, err = tx.ExecContext(ctx, fmt.Sprintf(format, args...))
		}
		if err == nil {
			n, err = result.RowsAffected()
		}
		rows += n
		return n
	}
	account, vault, amount := l.accounts[l.IntN(accountsEach)], &l.vaults[l.IntN(accountsEach)], 1+l.Int64N(99)
	switch dice := l.IntN(100); {
	case dice < 10: // the account is emptied
		if err = tx.QueryRowContext(ctx, fmt.Sprintf("SELECT -amount FROM accounts WHERE id = %d", account)).Scan(&amount); err == nil {
			exec("DELETE FROM entries WHERE account = %d", account)
		}
	case dice < 12: // many rows at once
		entries := make([]string, 2*amount)
		for i := range entries {
			entries[i] = fmt.Sprintf("(%d, 1, %d)", l.ids.Add(1), account)
		}
		exec("INSERT INTO entries VALUES %s", strings.Join(entries, ", "))
		amount *= 2
	default:
		exec("INSERT INTO entries VALUES (%d, %d, %d)", l.ids.Add(1), amount, account)
	}
	exec("UPDATE accounts SET amount = amount + %d WHERE id = %d", amount, account)
	exec("UPDATE vaults SET amount = amount - %d WHERE id = %d", amount, *vault)
	if l.IntN(5) == 0 {
		id := l.ids.Add(1)
		keys, *vault = exec("UPDATE vaults SET id = %d WHERE id = %d", id, *vault), id
	}
	if l.IntN(20) == 0 {
		keys += exec("UPDATE entries SET id = -id WHERE account = %d", account)
	}
	return rows, keys, err
}

// work commits until done, and rolls one transaction in ten back.
func (l *teller) work(ctx context.Context, done func() bool) error {
	for !done() {
		tx, err := l.source.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if err != nil {
			return err
		}
		vaults := slices.Clone(l.vaults)
		rows, keys, err := l.transact(ctx, tx)
		if err != nil || l.IntN(10) == 0 {
			l.vaults = vaults
			l.rollbacks.Add(1)
			err = errors.Join(err, tx.Rollback())
		} else if err = tx.Commit(); err == nil {
			l.changes.Add(rows)
			l.keyChanges.Add(keys)
		}
		if err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

// A copyOfBank is a lane with a reader that polls it.
type copyOfBank struct {
	*lane
	whole       bool
	reads, torn atomic.Int64
	states      atomic.Int64 // how many different ones the reader has seen
}

func (b *bank) newCopy(t *testing.T, db *testdb.DB, name string, flags ...string) *copyOfBank {
	c := &copyOfBank{lane: b.laneInto(t, db, name, "", ""), whole: len(flags) > 0}
	createBank(t, db)
	c.flags = slices.Concat(c.flags, flags, []string{"-session-timeout", "6s"})
	for table := range bankTables {
		c.flags = append(c.flags, "-topic", "bank."+pipeline.Qualified(b.source, table)+"="+table)
	}
	ctx, stop := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	reader.Go(func() {
		for last := int64(0); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			var accounts, entries, vaults int64
			if err := db.QueryRow(bankSums).Scan(&accounts, &entries, &vaults); err != nil {
				t.Errorf("reading %s: %v", name, err)
				return
			}
			if c.reads.Add(1); accounts != entries || accounts != vaults {
				c.torn.Add(1)
			}
			if accounts != last {
				last = accounts
				c.states.Add(1)
			}
		}
	})
	t.Cleanup(func() { stop(); reader.Wait() })
	return c
}

// leader puts first the process that does not stand by, and returns it.
func (c *copyOfBank) leader() *child.Process {
	if log := c.running[0].Tail(); strings.LastIndex(log, "standing by") > strings.LastIndex(log, "msg=leading") {
		slices.Reverse(c.running)
	}
	return c.running[0]
}

// rowsOfBank returns all rows as text.
func rowsOfBank(db *testdb.DB) (string, error) {
	rows, err := db.Query("SELECT 1, id, amount, 0 FROM accounts UNION ALL SELECT 2, id, amount, 0 FROM vaults UNION ALL SELECT 3, id, amount, account FROM entries ORDER BY 1, 2")
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var text strings.Builder
	for rows.Next() {
		var row [4]int64
		if err := rows.Scan(&row[0], &row[1], &row[2], &row[3]); err != nil {
			return "", err
		}
		fmt.Fprintln(&text, row)
	}
	return text.String(), rows.Err()
}

func (b *bank) storm(t *testing.T) {
	ctx := t.Context()
	target := func(name string) *testdb.DB {
		db, err := b.targets.Create(ctx, name)
		must(t, err)
		t.Cleanup(func() { db.Close() })
		return db
	}
	copies := []*copyOfBank{
		b.newCopy(t, target("asks_connect"), "asks_connect", "-transactions", "bank.transaction", "-connect", b.cluster.ConnectURL, "-batch-size", "100"),
		b.newCopy(t, testdb.SQLite(t), "by_timer", "-transactions", "bank.transaction"),
		b.newCopy(t, target("key_by_key"), "key_by_key"),
	}
	var staff []*teller
	for i := range int64(tellers) {
		l := &teller{bank: b, Rand: rand.New(rand.NewPCG(*seed, uint64(i)))}
		for id := range int64(accountsEach) {
			l.accounts, l.vaults = append(l.accounts, i*accountsEach+id), append(l.vaults, i*accountsEach+id)
		}
		staff = append(staff, l)
	}
	// underLoad disturbs halfway to a goal.
	underLoad := func(goal int64, disturb func()) {
		var working sync.WaitGroup
		defer working.Wait()
		half := (b.changes.Load() + goal) / 2
		for _, l := range staff {
			working.Go(func() {
				if err := l.work(ctx, func() bool { return b.changes.Load() >= goal || t.Failed() }); err != nil {
					t.Error(err)
				}
			})
		}
		for b.changes.Load() < half && !t.Failed() {
			time.Sleep(time.Millisecond)
		}
		disturb()
	}
	equalSource := func() {
		want, err := rowsOfBank(b.source)
		must(t, err)
		for _, c := range copies {
			must(t, pipeline.Await(ctx, c.name+" to equal the source", func() (bool, error) {
				got, err := rowsOfBank(c.db)
				return got == want, errors.Join(err, c.supervise(t))
			}))
		}
	}

	const before = 500 // changes
	underLoad(before, func() {})
	config := b.cluster.Source("bank", b.source, "accounts", "vaults", "entries")
	must(t, b.cluster.AddConnector(ctx, "bank", config.With(pipeline.Config{"provide.transaction.metadata": "true", "producer.override.compression.type": "lz4"})))
	for _, c := range copies {
		c.start(t)
		c.start(t)
	}
	underLoad(2*before, func() {})
	equalSource()

	killSinks := func() {
		for _, c := range copies {
			c.leader()
			c.kill(t)
			c.start(t)
		}
	}
	victims := []func(){
		killSinks, func() { must(t, b.cluster.RestartConnect(ctx)) },
		killSinks, func() { must(t, b.cluster.RestartBroker(ctx)) },
	}
	rounds := *kills + 1
	for round := range rounds {
		// In the last round a leader is frozen, until its standby has caught up.
		disturb := func() { must(t, copies[0].leader().Signal(syscall.SIGSTOP)) }
		if round < *kills {
			disturb = victims[round%len(victims)]
		}
		underLoad(2*before+*changes*int64(round+1)/int64(rounds), disturb)
		// Otherwise the next kill finds the sinks still busy with this one.
		if round%4 == 1 || round == rounds-1 {
			equalSource()
		}
	}
	must(t, copies[0].running[0].Signal(syscall.SIGCONT))
	underLoad(b.changes.Load()+before, func() {})
	equalSource()

	t.Logf("%d changes, %d of keys, %d rollbacks, %d kills", b.changes.Load(), b.keyChanges.Load(), b.rollbacks.Load(), *kills)
	for _, c := range copies {
		c.stop(t)
		t.Logf("%s: the sums differed in %d of %d reads, which saw %d states", c.name, c.torn.Load(), c.reads.Load(), c.states.Load())
		if c.whole == (c.torn.Load() > 0) {
			t.Errorf("%s: the sums must differ without -transactions, and only then", c.name)
		}
	}
}
