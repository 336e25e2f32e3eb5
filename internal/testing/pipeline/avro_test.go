package pipeline_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
)

var (
	avroWide   = feed{"avro", wide}
	avroFlat   = feed{"avroflat", notes}
	cloudNotes = feed{"cloud", notes}
)

// TestAvroPipeline drives the sink on what Apicurio's Avro converter writes, and
// Debezium's CloudEvents converter, through kills, a change of the schema and an
// outage of the registry.
func TestAvroPipeline(t *testing.T) {
	realTest(t)
	r, registry := newShop(t, pipeline.PostgresSource), newApicurio(t)
	// Apicurio's converter would send the default for a NULL, and has no setting against it.
	run(t, r.source, "ALTER TABLE wide ALTER fallback DROP DEFAULT")
	feeds := []feed{avroWide, avroFlat, cloudNotes}
	r.createTopics(t, feeds...)
	must(t, r.load.commit(t.Context(), 300))
	r.connectAvro(t, registry)

	// With a place for dead letters, a message that is wrongly set aside is a wrong row.
	lanes := []*lane{r.newLane(t, "avro", "", "", avroWide, avroFlat), r.newLane(t, "cloud", "", "", cloudNotes)}
	for _, l := range lanes {
		l.flags = append(l.flags, "-registry", registry.url, "-dead-letters", "table")
		l.start(t)
	}
	check := func() (compared int) {
		fence := r.fence(t, feeds...)
		for _, l := range lanes {
			l.await(t, fence)
			compared += l.equalsSource(t)
		}
		return compared
	}
	check()

	r.underLoad(t, r.load.committed.Load()+600, func() {
		registry.down.Store(true)
		r.killSinks(t, lanes)
	})
	must(t, pipeline.Await(t.Context(), "the sink to ask the registry again", func() (bool, error) {
		return registry.refused.Load() >= 3, lanes[0].supervise(t)
	}))
	registry.down.Store(false)
	r.underLoad(t, r.load.committed.Load()+600, func() {
		run(t, r.source, addColumn)
		r.load.hasAdded.Store(true)
	})
	r.underLoad(t, r.load.committed.Load()+600, func() { must(t, r.cluster.RestartConnect(t.Context())) })
	r.underLoad(t, r.load.committed.Load()+600, func() { r.killSinks(t, lanes) })
	compared := check()
	for _, l := range lanes {
		l.stop(t)
	}
	t.Logf("%d changes, 3 kills, %d rows compared", r.load.committed.Load(), compared)

	hasHeader := func(name string) func(*kgo.Record) bool {
		return func(m *kgo.Record) bool {
			return slices.ContainsFunc(m.Headers, func(h kgo.RecordHeader) bool { return h.Key == name })
		}
	}
	log, err := os.ReadFile(filepath.Join(r.logs, "avro-001.log"))
	must(t, err)
	for what, n := range map[string]int{
		"ids in headers":          r.count(t, avroWide, hasHeader("apicurio.value.globalId")),
		"ids in front":            r.count(t, avroFlat, func(m *kgo.Record) bool { return len(m.Value) > 5 && m.Value[0] == 0 && m.Value[4] != 0 }),
		"key changes":             r.count(t, avroWide, hasHeader("__debezium.oldkey")),
		"unchanged large columns": r.count(t, avroWide, func(m *kgo.Record) bool { return bytes.Contains(m.Value, []byte("__debezium_unavailable_value")) }),
		"CloudEvents":             r.count(t, cloudNotes, func(m *kgo.Record) bool { return bytes.Contains(m.Value, []byte("specversion")) }),
		"warnings of defaults":    bytes.Count(log, []byte("ignore.default.for.nullables")),
	} {
		if t.Logf("%s: %d", what, n); n == 0 {
			t.Errorf("the run had no %s", what)
		}
	}
}

// connectAvro starts the connectors, and waits until their snapshots are saved.
func (r *rig) connectAvro(t *testing.T, registry *apicurio) {
	avro := func(settings ...string) pipeline.Config {
		config := pipeline.Config{"schema.name.adjustment.mode": "avro"}
		for _, part := range []string{"key.converter", "value.converter"} {
			config[part] = "io.apicurio.registry.utils.converter.AvroConverter"
			for _, setting := range append(settings, "url="+registry.url, "auto-register=true") {
				name, value, _ := strings.Cut(setting, "=")
				config[part+".apicurio.registry."+name] = value
			}
		}
		return config
	}
	for _, c := range []struct {
		feed
		config pipeline.Config
	}{
		{avroWide, avro()},
		{avroFlat, avro("headers.enabled=false", "as-confluent=true").With(pipeline.Flattened("rewrite"),
			pipeline.Config{"transforms.flat.add.fields": "op,source.sequence,source.snapshot,source.ts_ms"})},
		{cloudNotes, pipeline.Config{
			"value.converter":                 "io.debezium.converters.CloudEventsConverter",
			"value.converter.serializer.type": "json", "value.converter.data.serializer.type": "json",
		}},
	} {
		must(t, r.cluster.AddConnector(t.Context(), c.connector, r.cluster.Source(c.connector, r.source, c.table.name).With(c.config)))
	}
	for _, f := range []feed{avroWide, avroFlat, cloudNotes} {
		must(t, pipeline.Await(t.Context(), f.connector+" to save a streamed position", func() (bool, error) {
			saved, err := r.cluster.Position(t.Context(), f.connector)
			if strings.Contains(saved, `"offset":`) && !strings.Contains(saved, `"snapshot":`) {
				return true, nil
			}
			return false, errors.Join(err, r.cluster.Failure(t.Context(), f.connector), r.load.commit(t.Context(), 10))
		}))
	}
}
