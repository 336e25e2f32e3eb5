package release_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

// An upgrade is a topic and the table t, which the sinks of two releases share.
type upgrade struct {
	*testing.T
	db       *testdb.DB
	brokers  string
	producer *kgo.Client
	runs     int
}

func newUpgrade(t *testing.T, db *testdb.DB, layout string) *upgrade {
	cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "shop"))
	t.Cleanup(cluster.Close)
	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("shop"), kgo.ProducerLinger(0))
	testdb.Require(t, err)
	t.Cleanup(producer.Close)
	if layout != "json" {
		_, err = db.Exec("CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, body TEXT)")
		testdb.Require(t, err)
	}
	return &upgrade{T: t, db: db, brokers: cluster.ListenAddrs()[0], producer: producer}
}

// send produces a change of PostgreSQL. Without a body it is a delete.
func (u *upgrade) send(lsn, id int, email, body string) {
	op, after := "u", fmt.Sprintf(`{"id":%d,"email":%q,"body":%q}`, id, email, body)
	if body == "" {
		op, after = "d", "null"
	}
	u.sendRaw(id, fmt.Sprintf(`{"before":null,"after":%s,"op":%q,"source":{"connector":"postgresql","schema":"public","table":"t",`+
		`"ts_ms":1700000000000,"lsn":%d,"sequence":"[\"%[3]d\",\"%[3]d\"]"}}`, after, op, lsn))
}

func (u *upgrade) sendRaw(id int, value string) {
	testdb.Require(u.T, u.producer.ProduceSync(u.Context(), &kgo.Record{Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: []byte(value)}).FirstErr())
}

func (u *upgrade) command(ctx context.Context, sink string, args ...string) *exec.Cmd {
	if args[0] == "run" {
		u.runs++ // in a group of its own, no run waits for one that was killed
		args = append(args, "-brokers", u.brokers, "-topic", "shop=t", "-until-caught-up", "-dead-letters", "table", "-group", fmt.Sprint("g", u.runs))
	} else {
		args = append(args, "-table", "t")
	}
	return exec.CommandContext(ctx, sink, append(args, "-db", u.db.URL)...)
}

// expect runs a command of a sink, which must end with the code and print the words.
func (u *upgrade) expect(code int, words, sink string, args ...string) {
	u.Helper()
	cmd := u.command(u.Context(), sink, args...)
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != code || !strings.Contains(string(out), words) {
		u.Errorf("%s: got %v, want %d and %q in:\n%s", cmd.Args[:2], cmd.ProcessState, code, words, out)
	}
}

// killWhileItUpgrades kills a sink later and later, until it has raised the format.
func (u *upgrade) killWhileItUpgrades(sink string) {
	for life, format := 10*time.Millisecond, 1; format == 1; life += life / 2 {
		ctx, cancel := context.WithTimeout(u.Context(), life)
		out, _ := u.command(ctx, sink, "run").CombinedOutput()
		killed := ctx.Err() != nil
		cancel()
		if testdb.Require(u.T, u.db.QueryRow("SELECT format FROM t_cdc_meta").Scan(&format)); format == 1 && !killed {
			u.Fatalf("a whole run left the format as it was:\n%s", out)
		}
	}
}

// holds checks the table's live rows, each as its id, email and body.
func (u *upgrade) holds(layout string, want ...string) {
	u.Helper()
	query := map[string]string{
		"json":   "SELECT data FROM t WHERE data IS NOT NULL",
		"clean":  "SELECT concat(id, ' ', email, ' ', body) FROM t",
		"in-row": "SELECT concat(id, ' ', email, ' ', body) FROM t WHERE NOT is_deleted",
	}[layout]
	rows, err := u.db.QueryContext(u.Context(), query)
	testdb.Require(u.T, err)
	defer rows.Close()
	var got []string
	for rows.Next() {
		var text string
		testdb.Require(u.T, rows.Scan(&text))
		var row struct {
			ID          int
			Email, Body string
		}
		if json.Unmarshal([]byte(text), &row) == nil {
			text = fmt.Sprintf("%d %s %s", row.ID, row.Email, row.Body)
		}
		got = append(got, text)
	}
	if slices.Sort(got); rows.Err() != nil || !slices.Equal(got, want) {
		u.Errorf("the table holds %q (%v), want %q", got, rows.Err(), want)
	}
}

// TestUpgrade runs the real sink of the first release, and today's, on one table.
func TestUpgrade(t *testing.T) {
	slow(t)
	t.Parallel()
	dir, bin := t.TempDir(), t.TempDir()
	for name, content := range firstSources(t) {
		write(t, filepath.Join(dir, name), content)
	}
	first, today := filepath.Join(bin, "first"), filepath.Join(bin, "today")
	// -trimpath lets the build cache serve a folder of another name.
	run(t, dir, nil, "go", "build", "-trimpath", "-o", first, "./examples/sink")
	run(t, root, nil, "go", "build", "-o", today, "./examples/sink")
	const unavailable, refusal = "__debezium_unavailable_value", "format 2, from a newer release"

	for _, layout := range []string{"json", "clean", "in-row"} {
		t.Run(layout, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db *testdb.DB) {
				t.Parallel()
				u := newUpgrade(t, db, layout)
				u.send(10, 1, "a", "large")
				u.send(20, 1, "b", unavailable) // a patch
				u.send(30, 2, "c", "x")
				u.send(40, 2, "", "")           // a marker
				u.send(50, 3, "b", "refused")   // parked for its email
				u.send(70, 4, "d", unavailable) // parked as incomplete
				u.sendRaw(6, "{")
				u.expect(1, "parked", first, "run", "-layout", layout, "-history", "on")
				u.expect(0, "shop\t0\t6\t", today, "dead-letters")
				u.expect(0, "shop\t0\t6\t", first, "dead-letters") // reading has upgraded nothing
				u.killWhileItUpgrades(today)

				u.send(30, 2, "c", "x") // sent again
				u.send(60, 4, "old", "late")
				u.send(90, 1, "z", unavailable)
				u.expect(0, "2 applied, 1 blocked", today, "run")
				u.holds(layout, "1 z large", "3 b refused", "4 d late")
				u.expect(0, "1 found", today, "dead-letters")

				u.send(100, 7, "e", "new")
				u.expect(1, refusal, first, "run")
				u.holds(layout, "1 z large", "3 b refused", "4 d late")
			})
		})
	}

	// The first release knows nothing of masks, and would store the secret.
	t.Run("mask", func(t *testing.T) {
		t.Parallel()
		u := newUpgrade(t, testdb.SQLite(t), "clean")
		u.send(10, 1, "a", "secret")
		u.expect(0, "", today, "run", "-mask", "body=null")
		u.send(20, 2, "b", "secret")
		u.expect(1, refusal, first, "run")
		u.expect(0, "", today, "run")
		u.holds("clean", "1 a ", "2 b ")
	})
	// Nor can it find the format's number in another schema.
	t.Run("own schema", func(t *testing.T) {
		t.Parallel()
		u := newUpgrade(t, testdb.Postgres(t), "clean")
		u.send(10, 1, "a", "secret")
		u.expect(0, "", today, "run", "-mask", "body=null", "-own-schema", "cdc")
		u.send(20, 2, "b", "secret")
		u.expect(1, "rows without versions", first, "run")
		u.expect(1, `drop the tables whose names start with "t_cdc_"`, today, "run", "-adopt")
		_, err := u.db.Exec("DROP TABLE t_cdc_meta, t_cdc_marks, t_cdc_ledger, t_cdc_parked, t_cdc_letters")
		testdb.Require(t, err)
		u.expect(0, "", today, "run")
		u.holds("clean", "1 a ", "2 b ")
	})
}
