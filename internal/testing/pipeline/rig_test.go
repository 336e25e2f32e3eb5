package pipeline_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

const partitions = 3

// A feed is one table as one connector sends it: a topic.
type feed struct {
	connector string
	table     table
}

var (
	envelopeWide    = feed{"envelope", wide}
	envelopeScratch = feed{"envelope", scratch}
	envelopePrices  = feed{"envelope", prices}
	schemalessNotes = feed{"schemaless", notes}
	flatWide        = feed{"flat", wide}
	flatPrices      = feed{"flat", prices}
	rewriteNotes    = feed{"rewrite", notes}

	connectors = []string{"envelope", "schemaless", "flat", "rewrite"}
	feeds      = []feed{envelopeWide, envelopeScratch, envelopePrices, schemalessNotes, flatWide, flatPrices, rewriteNotes}
)

// compacted are the settings of the topics of prices, which the broker compacts
// while the test runs.
var compacted = map[string]string{"cleanup.policy": "compact", "segment.ms": "3000", "min.cleanable.dirty.ratio": "0.01"}

// A rig is one source with everything downstream of it.
type rig struct {
	plugin  pipeline.Plugin
	kind    dburl.Kind
	sink    string // the program
	logs    string
	cluster *pipeline.Cluster
	source  *testdb.DB
	targets *testdb.Server
	load    *workload
	feeds   []feed // whose topics it has made
	fences  int
}

// newRig takes the plugin's stage, and starts a source with an empty database.
func newRig(t *testing.T, plugin pipeline.Plugin, database string) *rig {
	sink, err := sinkProgram()
	must(t, err)
	s := stages[plugin]
	s.take(t)
	r := &rig{plugin: plugin, kind: s.kind, sink: sink, logs: t.TempDir(), cluster: s.cluster, targets: s.targets}
	r.source = r.newSource(t, database)
	t.Cleanup(func() {
		if t.Failed() && *keep != "" {
			must(t, r.save(filepath.Join(*keep, t.Name())))
		}
	})
	return r
}

// newShop is a rig with the empty tables that the workload changes.
func newShop(t *testing.T, plugin pipeline.Plugin) *rig {
	r := newRig(t, plugin, "shop")
	r.createShop(t)
	r.load = newWorkload(r.source, *seed)
	return r
}

func (r *rig) createShop(t *testing.T) {
	run(t, r.source, append(schema(r.kind, tables...), pipeline.CreateSignals)...)
}

func (r *rig) createTopics(t *testing.T, feeds ...feed) {
	for _, f := range feeds {
		var settings map[string]string
		if f.table.name == prices.name {
			settings = compacted
		}
		must(t, r.cluster.CreateTopic(t.Context(), r.topic(f), partitions, settings))
	}
	r.feeds = append(r.feeds, feeds...)
}

// newSource starts a server, and makes an empty database on it.
func (r *rig) newSource(t *testing.T, database string) *testdb.DB {
	var server *testdb.Server
	var err error
	if r.plugin == pipeline.MariaDBSource {
		server, err = pipeline.StartMariaDB(t.Context(), pipeline.SourceOptions(r.kind))
	} else {
		server, err = pipeline.StartSource(t.Context(), r.kind)
	}
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	db, err := server.Create(t.Context(), database)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func (r *rig) topic(f feed) string {
	return f.connector + "." + pipeline.Qualified(r.source, f.table.name)
}

// connect starts a connector.
func (r *rig) connect(t *testing.T, name string, more ...pipeline.Config) {
	t.Helper()
	config := pipeline.Config{"producer.override.compression.type": "lz4"}
	var tables []string
	for _, f := range feeds {
		if f.connector == name {
			tables = append(tables, f.table.name)
		}
	}
	switch name {
	case "envelope":
		tables = append(tables, "signals")
		config = config.With(pipeline.Signalled(r.source), pipeline.Config{"incremental.snapshot.chunk.size": "100"})
	case "schemaless":
		config = config.With(pipeline.Schemaless())
	case "flat":
		position := map[dburl.Kind]string{dburl.Postgres: "source.sequence", dburl.MySQL: "file,pos,row"}[r.kind]
		config = config.With(pipeline.Flattened("tombstone"), pipeline.Config{"transforms.flat.add.headers": "op,source.snapshot,source.ts_ms," + position})
	case "rewrite":
		// A bare lsn is no position, but tells a key change from its own re-send.
		fields := map[dburl.Kind]string{dburl.Postgres: "op,lsn", dburl.MySQL: "op"}[r.kind]
		config = config.With(pipeline.Flattened("rewrite"), pipeline.Schemaless(), pipeline.Config{"transforms.flat.add.fields": fields})
	}
	must(t, r.cluster.AddConnector(t.Context(), name, r.cluster.Source(name, r.source, tables...).With(config).With(more...)))
}

// fenceRows is enough rows for each partition to get one.
const fenceRows = 40

// writeFence adds rows with a new title to each table. Whoever has them all has
// every earlier change too.
func (r *rig) writeFence(t *testing.T) (title string) {
	t.Helper()
	r.fences++
	title = fmt.Sprintf("fence %d.", r.fences)
	rows := make([]string, fenceRows)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, '%s')", -r.fences*fenceRows-i, title)
	}
	for _, table := range tables {
		run(t, r.source, fmt.Sprintf("INSERT INTO %s (id, title) VALUES %s", table.name, strings.Join(rows, ", ")))
	}
	return title
}

// fence waits until every change so far is on the topics of some feeds.
func (r *rig) fence(t *testing.T, feeds ...feed) (title string) {
	t.Helper()
	title = r.writeFence(t)
	for _, f := range feeds {
		must(t, r.cluster.AwaitText(t.Context(), r.topic(f), title, partitions))
	}
	return title
}

// save copies out the logs, and the topics as `kcat -J` would print them.
func (r *rig) save(dir string) error {
	errs := []error{os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(r.logs))}
	for _, name := range []string{"broker.log", "connect.log"} {
		text, err := os.ReadFile(filepath.Join(r.cluster.LogDir(), name))
		errs = append(errs, err, os.WriteFile(filepath.Join(dir, name), text, 0o644))
	}
	for _, f := range r.feeds {
		errs = append(errs, r.saveTopic(dir, r.topic(f)))
	}
	return errors.Join(errs...)
}

func (r *rig) saveTopic(dir, topic string) error {
	file, err := os.Create(filepath.Join(dir, topic+".jsonl"))
	if err != nil {
		return err
	}
	text := func(b []byte) *string {
		if b == nil {
			return nil
		}
		return new(string(b))
	}
	var writeErr error
	err = r.cluster.Read(context.Background(), topic, func(m *kgo.Record) {
		var headers []*string
		for _, h := range m.Headers {
			headers = append(headers, &h.Key, text(h.Value))
		}
		writeErr = cmp.Or(writeErr, json.NewEncoder(file).Encode(map[string]any{
			"topic": topic, "partition": m.Partition, "offset": m.Offset, "headers": headers, "key": text(m.Key), "payload": text(m.Value),
		}))
	})
	return errors.Join(err, writeErr, file.Close())
}

func must(t *testing.T, err error) {
	t.Helper()
	testdb.Require(t, err)
}

func run(t *testing.T, db *testdb.DB, statements ...string) {
	t.Helper()
	must(t, pipeline.Exec(t.Context(), db, statements...))
}
