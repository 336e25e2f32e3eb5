package pipeline_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

// TestRealPipelineOfADatabase copies a database with one command, into an empty
// one and into one with its own schema, while it is written to and migrated and
// the sinks are killed. No statement is run on a copy.
func TestRealPipelineOfADatabase(t *testing.T) {
	realTest(t)
	r := newLibraryRig(t)
	lanes := []*lane{r.newCopy(t, "empty", "-own-schema", "cdc"), r.newCopy(t, "own")}
	run(t, lanes[1].db, librarySchema)
	for _, l := range lanes {
		l.succeeds(t, append([]string{"check", "-source", r.source.URL, "-connect", r.cluster.ConnectURL}, l.flags...)...)
		l.start(t)
	}

	random, transactions := rand.New(rand.NewPCG(*seed, 0)), 0
	for _, migration := range append(libraryMigrations, "") {
		for range *changes / 30 {
			run(t, r.source, libraryTransaction(random))
			transactions++
			time.Sleep(10 * time.Millisecond)
		}
		if migration == "" {
			break
		}
		run(t, r.source, migration)
		time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
		for _, l := range lanes {
			l.kill(t)
			l.evict(t)
			l.start(t)
		}
	}

	for _, l := range lanes {
		t.Run(l.name, func(t *testing.T) {
			l.awaitEqual(t)
			l.stop(t)
			l.catchUp(t)
			l.succeeds(t, "verify", "-db", l.db.URL, "-source", r.source.URL)
		})
	}
	own := lanes[1]
	own.succeeds(t, "sequences", "-db", own.db.URL)
	for _, transaction := range libraryWork { // the copy can now take the source's place
		run(t, own.db, strings.ReplaceAll(transaction, "#", "7"))
	}
	if len(differingTables(t, r.source, own.db)) == 0 {
		t.Error("the comparison does not see those writes")
	}
	t.Logf("%d transactions, %d migrations, and as many kills of each sink", transactions, len(libraryMigrations))
}

// newLibraryRig returns once the connector has sent its snapshot.
func newLibraryRig(t *testing.T) *rig {
	ctx := t.Context()
	r := newRig(t, pipeline.PostgresSource, "library")
	run(t, r.source, librarySchema, libraryRows)
	config := r.cluster.Source("app", r.source).With(pipeline.WholeDatabase(r.source), pipeline.Config{
		"provide.transaction.metadata": "true",
		"table.include.list":           `(?!public\.visits_).*`, // partitions would be in the snapshot a second time
	})
	must(t, r.cluster.AddConnector(ctx, "app", config))
	must(t, pipeline.Await(ctx, "the snapshot", func() (bool, error) {
		topics, err := r.cluster.Admin.ListTopics(ctx)
		return topics.Has("__debezium-heartbeat.app"), err
	}))
	return r
}

// newCopy makes a lane into an empty database. Its pattern also matches the
// topics of heartbeats and transactions.
func (r *rig) newCopy(t *testing.T, name string, flags ...string) *lane {
	db, err := r.targets.Create(t.Context(), name)
	must(t, err)
	l := &lane{rig: r, name: name, db: db}
	l.flags = append(flags, "-brokers", r.cluster.Brokers, "-db", db.URL, "-group", name, "-topics", `.*app(\..*)?`, "-create-tables")
	t.Cleanup(func() {
		for _, p := range l.running {
			p.End(syscall.SIGKILL)
		}
		db.Close()
	})
	return l
}

// awaitEqual waits until the copy equals the source, which is at rest. It
// compares by itself, and does not rely on the sink's verify.
func (l *lane) awaitEqual(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var differences []string
	err := pipeline.Await(ctx, "the copy to equal its source", func() (bool, error) {
		differences = differingTables(t, l.rig.source, l.db)
		return len(differences) == 0, l.supervise(t)
	})
	if err != nil {
		t.Fatalf("%v:\n%s\n%s", err, strings.Join(differences, "\n"), l.running[0].Tail())
	}
}

// differingTables compares each table of source in the columns that it has.
func differingTables(t *testing.T, source, replica *testdb.DB) (differences []string) {
	t.Helper()
	var tables string
	must(t, source.QueryRow(`SELECT string_agg(oid::regclass::text, ' ') FROM pg_class
		WHERE relkind IN ('r', 'p') AND NOT relispartition AND relnamespace::regnamespace::text IN ('public', 'money')`).Scan(&tables))
	for table := range strings.FieldsSeq(tables) {
		var rows string
		must(t, source.QueryRow(fmt.Sprintf("SELECT jsonb_agg(t)::text FROM %s t", table)).Scan(&rows))
		var n int
		err := replica.QueryRow(fmt.Sprintf(`WITH theirs AS (SELECT jsonb_array_elements($1::text::jsonb) r),
			names AS (SELECT jsonb_object_keys($1::text::jsonb -> 0) k),
			ours AS (SELECT (SELECT jsonb_object_agg(k, to_jsonb(t) -> k) FROM names) r FROM %s t)
			SELECT count(*) FROM ((TABLE theirs EXCEPT ALL TABLE ours) UNION ALL (TABLE ours EXCEPT ALL TABLE theirs)) d`, table), rows).Scan(&n)
		if err != nil || n > 0 {
			differences = append(differences, fmt.Sprintf("%s: %d rows are on one side only (%v)", table, n, err))
		}
	}
	return differences
}
