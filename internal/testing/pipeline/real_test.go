package pipeline_test

import (
	"flag"
	"testing"

	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
)

var (
	changes = flag.Int64("changes", 3000, "how many rows the workload changes in each source")
	kills   = flag.Int("kills", 2, "how many SIGKILLs hit the sinks, Connect and the broker, in turn")
	seed    = flag.Uint64("seed", 1, "the seed of the workload")
	all     = flag.Bool("all", false, "run with every source the parts that depend on Kafka alone")
	keep    = flag.String("keep", "", "a `folder` that gets the logs and topics of a failed run")
)

// TestRealPipeline drives the sink program, as a black box, on what real
// Debezium connectors send through real Kafka. Its parts run in order, and the
// later ones use the topics that the storm filled.
func TestRealPipeline(t *testing.T) {
	realTest(t)
	for _, plugin := range []pipeline.Plugin{pipeline.PostgresSource, pipeline.MySQLSource, pipeline.MariaDBSource} {
		t.Run(string(plugin), func(t *testing.T) {
			t.Parallel()
			r := newShop(t, plugin)
			r.createTopics(t, feeds...)
			if !t.Run("storm", r.storm) {
				return
			}
			if *all || plugin == pipeline.PostgresSource {
				t.Run("aborted transactions", r.abortedTransactions)
				t.Run("late reader of a compacted topic", r.lateReader)
				t.Run("crash between write and offset commit", r.crashBeforeCommit)
				t.Run("unsafe combinations stop", r.unsafeCombinations)
			}
			t.Run("second snapshot", r.secondSnapshot)
			t.Run("verify and repair", r.verifyAndRepair)
			t.Run("failover", r.failover)
		})
	}
}
