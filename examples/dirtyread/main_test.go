package main

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kfake"
)

func dirtyread(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if status := run(t.Context(), args, &stdout, &stderr); status != 0 {
		t.Fatalf("exit status %d: %s", status, &stderr)
	}
	return stdout.String()
}

func TestOutput(t *testing.T) {
	want, err := os.ReadFile("testdata/output.txt")
	if err != nil {
		t.Fatal(err)
	}
	cluster := kfake.MustCluster()
	defer cluster.Close()
	for _, args := range [][]string{nil, {"-brokers", strings.Join(cluster.ListenAddrs(), ",")}} {
		if diff := cmp.Diff(string(want), dirtyread(t, args...)); diff != "" {
			t.Errorf("with %q (-want +got):\n%s", args, diff)
		}
	}
}

func TestCSVs(t *testing.T) {
	for seed := range uint64(4) {
		dir := filepath.Join(t.TempDir(), "new")
		dirtyread(t, "-out", dir, "-seed", strconv.FormatUint(seed, 10))
		for file, total := range map[string]int{"sent.csv": 15, "read_uncommitted.csv": 15, "read_committed.csv": 9} {
			text, err := os.ReadFile(filepath.Join(dir, file))
			if err != nil {
				t.Fatal(err)
			}
			records, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
			if err != nil || len(records) != 6 || !slices.Equal(records[0], []string{"name", "count"}) {
				t.Fatalf("seed %d, %s: %v\n%s", seed, file, err, text)
			}
			want := map[string]int{}
			for _, m := range plan(seed) {
				if m.commit || file != "read_committed.csv" {
					want[m.name]++
					total--
				}
			}
			for _, record := range records[1:] {
				if record[1] != strconv.Itoa(want[record[0]]) || total != 0 {
					t.Errorf("seed %d, %s: got %v, want %v with a total off by 0, not %d", seed, file, record, want, total)
				}
			}
		}
	}
}

func TestStrayArgument(t *testing.T) {
	var output strings.Builder
	if status := run(t.Context(), []string{"out"}, &output, &output); status != 2 {
		t.Errorf("exit status %d: %s", status, &output)
	}
}
