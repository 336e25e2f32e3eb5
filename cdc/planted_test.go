package cdc_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/internal/testing/slow"
)

// TestLawsCanFail plants a bug for each law, through the compiler's overlay,
// and expects that law's test to catch it.
func TestLawsCanFail(t *testing.T) {
	slow.Only(t, "builds the package once for each bug")
	// Without the databases, each build takes a fraction of the time.
	const memoryOnly = `package cdc_test; import "testing"; func onDatabases(*testing.T, storeLaw) {}`
	for _, bug := range []struct{ law, file, right, wrong string }{
		{"AnyOrder", "rule.go", "next.Set(name, old.Version(name),", "next.Set(name, next.Shape.Version,"},
		{"AnyRepeats", "rule.go", "v == e.version && e.op == Delete", "v == e.version"},
		{"AnyBatches", "tx.go", "tx.floors.Truncated = e.Version\n", "defer func(old stored.Floors) { tx.floors = old }(tx.floors)\ntx.floors.Truncated = e.Version\n"},
		{"AnyWriters", "tx.go", "if tx.floors.Truncated.IsZero() {", "if s.State == store.Absent || tx.floors.Truncated.IsZero() {"},
		{"CrashThenReplay", "tx.go", "tx.truncates = true", "tx.truncates = tx.truncates || age > 0"},
		{"NoResurrection", "slot.go", "event.Version, store.Deleted, none)", "event.Version, store.Absent, none)"},
		{"NewerCreateLives", "rule.go", "case older && base.Deleted && !deletes:", "case base.Deleted && !deletes:"},
		{"DeleteWinsTies", "rule.go", "&& base.Deleted == deletes:", ":"},
	} {
		t.Run(bug.law, func(t *testing.T) {
			source, err := os.ReadFile(bug.file)
			if err != nil || strings.Count(string(source), bug.right) != 1 {
				t.Fatalf("%s does not hold %q once (%v); plant the bug anew", bug.file, bug.right, err)
			}
			dir := t.TempDir()
			planted, databases, overlay := filepath.Join(dir, bug.file), filepath.Join(dir, "databases_test.go"), filepath.Join(dir, "overlay.json")
			replace, _ := json.Marshal(map[string]map[string]string{"Replace": {bug.file: planted, "databases_test.go": databases}})
			for name, content := range map[string]string{planted: strings.Replace(string(source), bug.right, bug.wrong, 1), databases: memoryOnly, overlay: string(replace)} {
				if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", "^TestLaw"+bug.law+"$", ".", "-rapid.shrinktime=0s").CombinedOutput()
			if !strings.Contains(string(out), "--- FAIL: TestLaw"+bug.law) {
				t.Errorf("the law did not catch the bug:\n%s", out)
			}
		})
	}
}
