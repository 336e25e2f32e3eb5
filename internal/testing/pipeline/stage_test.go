package pipeline_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/internal/testing/testdb/child"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// A stage is Kafka, Connect and a server for the copies. They are slow to start,
// so the tests of one source take turns on one stage, each with its own names
// for connectors, groups and databases. The stages run side by side, and end
// with the process.
type stage struct {
	plugins []pipeline.Plugin
	kind    dburl.Kind

	turn    sync.Mutex
	cluster *pipeline.Cluster
	targets *testdb.Server
	usedBy  map[string]bool
}

var stages = map[pipeline.Plugin]*stage{
	pipeline.PostgresSource: {kind: dburl.Postgres, plugins: []pipeline.Plugin{pipeline.PostgresSource, pipeline.AvroConverter}},
	pipeline.MySQLSource:    {kind: dburl.MySQL, plugins: []pipeline.Plugin{pipeline.MySQLSource}},
	pipeline.MariaDBSource:  {kind: dburl.MySQL, plugins: []pipeline.Plugin{pipeline.MariaDBSource}},
}

// take waits for the stage, and keeps it until the test ends.
func (s *stage) take(t *testing.T) {
	s.turn.Lock()
	t.Cleanup(s.turn.Unlock)
	if s.usedBy[t.Name()] { // under -count
		must(t, s.stop())
	}
	t.Cleanup(func() {
		if t.Failed() || t.Skipped() { // it may have left something dead
			must(t, s.stop())
		} else {
			must(t, s.removeConnectors(context.WithoutCancel(t.Context())))
		}
	})
	if s.cluster == nil {
		must(t, s.start(t.Context()))
	}
	s.usedBy[t.Name()] = true
}

func (s *stage) start(ctx context.Context) (err error) {
	s.usedBy = map[string]bool{}
	var java sync.WaitGroup
	var javaErr error
	java.Go(func() { s.cluster, javaErr = pipeline.Start(ctx, pipeline.Options{Plugins: s.plugins}) })
	if s.plugins[0] == pipeline.MariaDBSource {
		s.targets, err = pipeline.StartMariaDB(ctx, testdb.Options{})
	} else {
		s.targets, err = testdb.Start(ctx, s.kind, testdb.Options{})
	}
	java.Wait()
	return errors.Join(err, javaErr)
}

func (s *stage) stop() (err error) {
	if s.cluster != nil {
		err = s.cluster.Stop()
	}
	if s.targets != nil {
		err = errors.Join(err, s.targets.Stop())
	}
	s.cluster, s.targets, s.usedBy = nil, nil, nil
	return err
}

func (s *stage) removeConnectors(ctx context.Context) error {
	reply, err := s.cluster.Call(ctx, http.MethodGet, "/connectors", nil)
	if err != nil {
		return err
	}
	var names []string
	errs := []error{json.Unmarshal(reply, &names)}
	for _, name := range names {
		_, err := s.cluster.Call(ctx, http.MethodDelete, "/connectors/"+name, nil)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// sinkProgram returns the path of the sink, which it builds once.
var sinkProgram = sync.OnceValues(func() (string, error) {
	dir, _, err := child.TempDir("cdcapply-sink-")
	if err != nil {
		return "", err
	}
	sink := filepath.Join(dir, "sink")
	if out, err := exec.Command("go", "build", "-o", sink, "../../../examples/sink").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the sink: %w\n%s", err, out)
	}
	return sink, nil
})

// realTest skips the test unless the real pipeline is asked for.
func realTest(t *testing.T) {
	if os.Getenv("CDCAPPLY_PIPELINE") != "1" {
		t.Skip("takes minutes and needs Java and Maven; run: CDCAPPLY_PIPELINE=1 go test -v -timeout 30m ./internal/testing/pipeline")
	}
	t.Parallel()
}
