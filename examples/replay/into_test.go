package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cdcapply/cdcapply/internal/testing/slow"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

func createAccounts(t *testing.T, db *testdb.DB) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), "CREATE TABLE accounts (id BIGINT PRIMARY KEY, email VARCHAR(40) NOT NULL UNIQUE, balance BIGINT NOT NULL)")
	if err != nil {
		t.Fatal(err)
	}
}

func account(id int, email string, balance int) string {
	return fmt.Sprintf(`{"balance":%d,"email":%q,"id":%d}`, balance, email, id)
}

// selectAccounts reads the table as any other program would.
func selectAccounts(t *testing.T, db *testdb.DB) string {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), "SELECT id, email, balance FROM accounts")
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	var table strings.Builder
	for rows.Next() {
		var id, balance int
		var email string
		if err := rows.Scan(&id, &email, &balance); err != nil {
			t.Fatal(err)
		}
		fmt.Fprintln(&table, account(id, email, balance))
	}
	if err := rows.Err(); err != nil {
		t.Fatal(err)
	}
	return table.String()
}

func TestIntoTypedTable(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		into := func(lines ...string) result { return replayLines(t, lines, "-db", db.URL, "-into", "accounts") }
		into().wantExit(t, exitFailure, "accounts")
		createAccounts(t, db)

		first, second := account(1, "secret", 1), account(2, "secret", 2)
		into(console(1, first), console(2, second)).wantExit(t, exitFailure, "stdin: line ", "parked")
		first = account(1, "free", 1)
		into(console(1, first)).wantRows(t, first, second)
		sameTable(t, selectAccounts(t, db), first+"\n"+second, nil)

		into(console(3, `{"id":3,"email":"c","balance":3,"fax":"secret"}`)).wantExit(t, exitFailure, "fax", "-ignore")
	})
}

// history returns a stream without tombstones, and the table that it leaves.
func history(changes, keys int) (lines []string, table string) {
	random := rand.New(rand.NewPCG(1, 2))
	rows := map[int]string{}
	for offset := range changes {
		id := random.IntN(keys)
		op, row := "u", account(id, fmt.Sprint("mail", id), offset)
		if rows[id] == "" {
			op = "c"
		}
		if rows[id] = row + "\n"; op == "u" && random.IntN(4) == 0 {
			op = "d"
			delete(rows, id)
		}
		lines = append(lines, kcat("accounts", offset, id, envelope("accounts", op, 100+offset, row)))
	}
	for _, row := range rows {
		table += row
	}
	return lines, table
}

// Four processes race from the setting up of the ledger on. Each is killed and
// started again a few times, with more time to live each time, until one ends.
func TestKilledProcessesLeaveTheSourceTable(t *testing.T) {
	changes := slow.Size(4500, 12_000) // at least three batches
	lines, want := history(changes, changes/8)
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		createAccounts(t, db)
		var kills atomic.Int32
		var processes sync.WaitGroup
		done := make(chan struct{})
		finish := sync.OnceFunc(func() { close(done) })
		for seed := range uint64(4) {
			file := tempFile(t, "stream", shuffled(seed, lines)...)
			random := rand.New(rand.NewPCG(seed, 1))
			processes.Go(func() {
				for span := 50 * time.Millisecond; ; span *= 2 {
					killed, err := runFor(span/2+time.Duration(random.Int64N(int64(span))), done, "-db", db.URL, "-into", "accounts", file)
					if err != nil {
						t.Error(err)
					}
					if !killed {
						finish()
					}
					select {
					case <-done:
						return
					default:
						kills.Add(1)
					}
				}
			})
		}
		processes.Wait()
		if t.Logf("%d kills", kills.Load()); kills.Load() == 0 {
			t.Error("no process was killed before one had finished")
		}
		sameTable(t, selectAccounts(t, db), want, nil)
	})
}

// runFor runs the program, and sends it SIGKILL when its time is up or stop is closed.
func runFor(life time.Duration, stop <-chan struct{}, args ...string) (killed bool, err error) {
	cmd := exec.Command(os.Args[0], args...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1"), &stderr
	if err := cmd.Start(); err != nil {
		return false, err
	}
	var exit error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		exit = cmd.Wait()
	}()
	select {
	case <-ended:
		if exit != nil {
			return false, fmt.Errorf("%w: %s", exit, stderr.String())
		}
		return false, nil
	case <-time.After(life):
	case <-stop:
	}
	_ = cmd.Process.Kill() // it may just have ended
	<-ended
	return true, nil
}
