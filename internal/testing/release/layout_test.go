package release_test

import (
	"slices"
	"strings"
	"testing"
)

// floors is the architecture, from the bottom up. A package is on the floor of
// the longest name that its path starts with, and may import its own floor and
// those below.
var floors = [][]string{
	{"internal/budget", "internal/jsonscan", "internal/retry", "internal/tally"}, // plumbing, which knows nothing of changes
	{"store", "version", "tombstone"},
	{"internal/blind", "internal/stored", "internal/value", "internal/structrow"},
	{"cdc", "store/memory"},
	{"store/sqlstore"},
	{"internal/wire"},
	{"cdc/debezium", "cdc/avro", "cdc/compacted", "cdc/internal/dbz", "cdc/internal/decode"},
	{"cdc/formats"},
	{"cdc/kafka", "cdc/maintain", "cdc/stream", "cdc/cdctest"},
	{"cdc/replicate", "cdc/cache"},
	{"examples", "internal/app"},
	{"internal/testing"},
}

func floorOf(path string) (floor int) {
	floor, longest := -1, 0
	for i, names := range floors {
		for _, name := range names {
			if strings.HasPrefix(path+"/", name+"/") && len(name) > longest {
				floor, longest = i, len(name)
			}
		}
	}
	return floor
}

func TestLayout(t *testing.T) {
	wire, formats, transports, programs := floorOf("internal/wire"), floorOf("cdc/formats"), floorOf("cdc/stream"), floorOf("examples")
	for line := range strings.Lines(run(t, root, nil, "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		paths := strings.Fields(line)
		paths = slices.DeleteFunc(paths, func(path string) bool { return !strings.HasPrefix(path, module+"/") })
		from := strings.TrimPrefix(paths[0], module+"/")
		floor := floorOf(from)
		if floor < 0 {
			t.Errorf("%s is on no floor; add it to floors and to docs/architecture.md", from)
		}
		for _, to := range paths[1:] {
			to = strings.TrimPrefix(to, module+"/")
			switch other := floorOf(to); {
			case other > floor:
				t.Errorf("%s imports %s, which is above it", from, to)
			case floor == transports && other >= wire && other <= formats:
				t.Errorf("%s imports the decoder %s", from, to)
			case floor == programs && other > 0 && other < programs && strings.Contains("/"+to, "/internal/"):
				t.Errorf("%s imports %s, which a user's program could not", from, to)
			}
		}
	}
}
