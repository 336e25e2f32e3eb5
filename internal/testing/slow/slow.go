// Package slow tells the quick tests, which run by default, from the full ones,
// which CDCAPPLY_SLOW=1 turns on and CI runs.
package slow

import (
	"os"
	"testing"
)

// On reports whether the full tests are asked for.
func On() bool { return os.Getenv("CDCAPPLY_SLOW") != "" }

// Only skips a test that is too slow for the quick run, and says why.
func Only(t testing.TB, why string) {
	t.Helper()
	if !On() {
		t.Skip(why + "; set CDCAPPLY_SLOW=1")
	}
}

// Size returns quick, or full if the full tests are asked for.
func Size(quick, full int) int {
	if On() {
		return full
	}
	return quick
}
