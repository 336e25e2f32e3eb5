package pipeline_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
)

// unsafeCombinations are those in which no consumer can know the right table.
func (r *rig) unsafeCombinations(t *testing.T) {
	t.Run("truncate in log order", func(t *testing.T) {
		r.newLane(t, "unsafe1", "debezium", "log", envelopeScratch).stops(t, "truncate", "source order")
	})
	t.Run("compacted topic in source order", func(t *testing.T) {
		l := r.newLane(t, "unsafe2", "debezium", "source", envelopePrices)
		l.catchUp(t)
		r.compactAwayDelete(t, envelopePrices, -fenceRows)
		l.stops(t, "compact", "log order")
	})
	t.Run("no position in source order", func(t *testing.T) {
		r.newLane(t, "unsafe3", "debezium-flat", "source", rewriteNotes).stops(t, "position")
	})
	t.Run("retention passed the offset", func(t *testing.T) {
		l := r.newLane(t, "unsafe4", "debezium-flat", "log", flatPrices)
		l.catchUp(t)
		r.fence(t, flatPrices)
		r.expire(t, flatPrices)
		l.stops(t, "retention")
	})
	t.Run("more partitions in log order", func(t *testing.T) {
		l := r.newLane(t, "unsafe5", "debezium-flat", "log", rewriteNotes)
		l.catchUp(t)
		grown, err := r.cluster.Admin.CreatePartitions(t.Context(), 1, r.topic(rewriteNotes))
		must(t, errors.Join(err, grown.Error()))
		// A new producer sees the new partition at once.
		must(t, r.cluster.RestartConnect(t.Context()))
		run(t, r.source, "UPDATE notes SET n = 1 WHERE id < 0")
		r.fence(t, feeds...)
		l.stops(t, "partition")
	})
}

// failover moves a connector to another server, whose log positions are lower.
// Source order must stop. Log order must go on.
func (r *rig) failover(t *testing.T) {
	f := envelopeWide
	bySource, byLog := r.newLane(t, "moved1", "debezium", "source", f), r.newLane(t, "moved2", "debezium", "log", f)
	for _, l := range []*lane{bySource, byLog} {
		run(t, l.db, addColumn)
		l.catchUp(t)
	}

	must(t, r.cluster.RemoveConnector(t.Context(), f.connector))
	r.source = r.newSource(t, r.source.Name)
	r.createShop(t)
	const id = -fenceRows // of the first fence, so long since written
	run(t, r.source, addColumn, fmt.Sprintf("INSERT INTO wide (id, n) VALUES (%d, 0)", id))
	r.connect(t, f.connector, pipeline.Config{"snapshot.mode": "no_data"})
	before := r.endOffsets(t, f)
	must(t, pipeline.Await(t.Context(), "the connector to stream", func() (bool, error) {
		return r.endOffsets(t, f) > before, pipeline.Exec(t.Context(), r.source, "UPDATE wide SET n = n + 1, title = 'moved'")
	}))

	bySource.stops(t, "failover", "resync")
	byLog.catchUp(t)
	var title string
	must(t, byLog.db.QueryRow(fmt.Sprint("SELECT title FROM wide WHERE id = ", id)).Scan(&title))
	if title != "moved" {
		t.Errorf("in log order the title is %q, want the new server's", title)
	}
}

// compactAwayDelete deletes a row, and waits until only its tombstone is left.
func (r *rig) compactAwayDelete(t *testing.T, f feed, id int) {
	t.Helper()
	run(t, r.source, fmt.Sprintf("DELETE FROM %s WHERE id = %d", f.table.name, id))
	key := fmt.Appendf(nil, `"payload":{"id":%d}`, id)
	must(t, pipeline.Await(t.Context(), "compaction of a delete", func() (bool, error) {
		r.fence(t, f) // new records close the segment, which can then be compacted
		onlyTombstone := true
		err := r.cluster.Read(t.Context(), r.topic(f), func(m *kgo.Record) {
			onlyTombstone = onlyTombstone && (m.Value == nil || !bytes.Contains(m.Key, key))
		})
		return onlyTombstone, err
	}))
}

// expire removes every record of a feed's topic, as retention would in time.
func (r *rig) expire(t *testing.T, f feed) {
	t.Helper()
	ctx, admin := t.Context(), r.cluster.Admin
	altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Op: kadm.AppendConfig, Name: "cleanup.policy", Value: new("delete")}}, r.topic(f))
	must(t, err)
	must(t, altered[0].Err)
	ends, err := admin.ListEndOffsets(ctx, r.topic(f))
	must(t, err)
	must(t, pipeline.Await(ctx, "the records to be deleted", func() (bool, error) {
		deleted, err := admin.DeleteRecords(ctx, ends.Offsets())
		return deleted.Error() == nil, err // the new policy takes a moment
	}))
}
