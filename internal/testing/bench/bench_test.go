package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/internal/testing/slow"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

// TestSmoke runs each comparison at a tiny scale, where the times mean nothing
// but the tables are checked all the same.
func TestSmoke(t *testing.T) {
	if os.Getenv("CDCAPPLY_PIPELINE") == "" {
		slow.Only(t, "runs every comparison")
	}
	for _, c := range []struct {
		only, scale string
		figures     int
		kafka       bool
	}{
		{"memory,decode,replay,sqlite", "0.005", 8 + 2 + 1 + 4, false},
		{"mysql", "0.005", 1, false},
		{"postgres,round-trips,snapshot,growth", "0.005", 18 + 2 + 2 + 11, false},
		{"kafka,wrong,tables,backlog,latency,transactions", "0.2", 1 + 10 + 1 + 3 + 3 + 2, true},
	} {
		t.Run(c.only, func(t *testing.T) {
			if c.kafka && os.Getenv("CDCAPPLY_PIPELINE") == "" {
				t.Skip("runs Kafka and Connect; set CDCAPPLY_PIPELINE=1")
			}
			var out bytes.Buffer
			testdb.Require(t, run(t.Context(), []string{"-json", "-only", c.only, "-scale", c.scale}, &out, io.Discard))
			names := map[string]bool{}
			for line := range bytes.Lines(out.Bytes()) {
				var f figure
				if err := json.Unmarshal(line, &f); err != nil || f.Name == "" {
					t.Errorf("%s is no figure (%v)", line, err)
				}
				names[f.Name] = true
			}
			if len(names) != c.figures {
				t.Errorf("got %d figures, want %d:\n%s", len(names), c.figures, &out)
			}
		})
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{"-only oracle": "unknown comparison", "-scale 0": "-scale must", "memory": "with -only"} {
		if err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}

func TestWorkloadIsAsStated(t *testing.T) {
	w := generate(shape{keys: 20_000, events: 5000, rounds: 9, patches: true})
	live, shares := map[int64]bool{}, map[op]float64{}
	for i, c := range slices.Concat(w.fill, w.changes) {
		if live[c.ID] == (c.op == insert) {
			t.Fatalf("change %d has op %d, and its key's being live is %t", i, c.op, live[c.ID])
		}
		live[c.ID] = c.op != remove
	}
	for _, c := range w.changes {
		shares[c.op] += 1 / float64(len(w.changes))
	}
	for op, want := range map[op]float64{insert: 0.25, update: 0.55, patch: 0.1, remove: 0.1} {
		if math.Abs(shares[op]-want) > 0.01 {
			t.Errorf("op %d has a share of %.3f, want %.2f", op, shares[op], want)
		}
	}
}

// A lossy sink drops the changes of one kind.
type lossy struct {
	sink
	drops op
}

func (l lossy) prepare(batch []change) func(context.Context) error {
	return l.sink.prepare(slices.DeleteFunc(slices.Clone(batch), func(c change) bool { return c.op == l.drops }))
}

func TestWrongTableFailsTheRace(t *testing.T) {
	w := generate(shape{keys: 200, events: 100, rounds: 2, batch: 10, patches: true})
	for _, drops := range []op{insert, update, patch, remove} {
		err := race(t.Context(), &contender{name: "lossy", work: w, sink: lossy{bareMap[int64, row]{typed, table{}}, drops}})
		if err == nil || !strings.Contains(err.Error(), "wrong rows") {
			t.Errorf("without op %d: got %v, want wrong rows", drops, err)
		}
	}
}
