// Package property runs the project's property tests with a fixed seed, so
// that a run fails only because the code changed.
package property

import (
	"flag"
	"os"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/cdcapply/cdcapply/internal/testing/slow"
)

// Check tries prop the given number of times with CDCAPPLY_SLOW, and otherwise a
// quarter as often. To explore further, set RAPID_SEED (0 picks one at random)
// and RAPID_CHECKS. It sets rapid's flags, so it is not for parallel tests.
func Check(t *testing.T, checks int, prop func(*rapid.T)) {
	t.Helper()
	onCommandLine := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { onCommandLine[f.Name] = true })
	for _, setting := range [][3]string{
		{"RAPID_SEED", "rapid.seed", "1"},
		{"RAPID_CHECKS", "rapid.checks", strconv.Itoa(slow.Size((checks+3)/4, checks))},
		{"RAPID_NOFAILFILE", "rapid.nofailfile", "true"},
	} {
		if os.Getenv(setting[0]) == "" && !onCommandLine[setting[1]] {
			if err := flag.Lookup(setting[1]).Value.Set(setting[2]); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, prop)
}
