package release_test

import (
	"archive/tar"
	"errors"
	"io"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

// firstRelease is the commit whose programs and databases must go on working.
const firstRelease = "943deff"

// firstSources returns the files of the first release by their paths.
func firstSources(t *testing.T) map[string]string {
	if exec.CommandContext(t.Context(), "git", "-C", root, "cat-file", "-e", firstRelease+"^{commit}").Run() != nil {
		t.Skip("needs a clone with the project's history")
	}
	files := map[string]string{}
	archive := tar.NewReader(strings.NewReader(run(t, root, nil, "git", "archive", firstRelease)))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testdb.Require(t, err)
		if header.Typeflag == tar.TypeReg {
			content, err := io.ReadAll(archive)
			testdb.Require(t, err)
			files[header.Name] = string(content)
		}
	}
}

// TestFirstReleasesPrograms moves the programs and the external tests of the first
// release into a module of their own, and gives them today's library.
func TestFirstReleasesPrograms(t *testing.T) {
	slow(t)
	t.Parallel()
	const user = "example.invalid/user"
	dir := t.TempDir()
	for name, content := range firstSources(t) {
		top, _, _ := strings.Cut(name, "/")
		isExternalTest := strings.HasSuffix(name, "_test.go") && strings.Contains(content, "package "+path.Base(path.Dir(name))+"_test\n")
		// Two packages gave their tests unexported names, which are no promise.
		usesHooks := slices.Contains([]string{"cdc/cdctest", "cdc/maintain"}, path.Dir(name)) && path.Base(name) != "example_test.go"
		if top == "examples" || top == "internal" || !strings.HasSuffix(name, ".go") || isExternalTest && !usesHooks {
			write(t, filepath.Join(dir, name), strings.ReplaceAll(content, module+"/internal/", user+"/internal/"))
		}
	}
	today, err := filepath.Abs(root)
	testdb.Require(t, err)
	write(t, filepath.Join(dir, "go.sum"), read(t, root+"/go.sum"))
	write(t, filepath.Join(dir, "go.mod"), strings.Replace(read(t, root+"/go.mod"), module, user, 1)+
		"\nrequire "+module+" v0.0.0\nreplace "+module+" => "+today+"\n")

	// -trimpath lets the build cache serve a folder of another name.
	env := []string{"GOFLAGS=-trimpath", "GOWORK=off", "RAPID_CHECKS=5", "CDCAPPLY_SLOW="}
	run(t, dir, env, "go", "vet", "-bools", "./cdc/...", "./store/...", "./examples/...")
	// Running the tests of the stores, of Kafka and of replay would add minutes.
	run(t, dir, env, "go", "test", "-vet=off", "-skip", strings.Join(changedOnPurpose, "|"),
		"./version", "./tombstone", "./cdc", "./cdc/debezium", "./cdc/stream", "./cdc/maintain", "./examples/sink")
}

// changedOnPurpose are the first release's tests that no longer pass.
var changedOnPurpose = []string{
	// Wrong results that were corrected.
	"^TestChecks$/^a_little_skew$", // a change soon after a failover was dropped
	"^TestKeys$/^text$",            // Struct{id=1} was not taken apart
	"^TestSQLTypesRefuseGuesses$",  // the key's columns were ignored if the message had a key
	"^TestPositions$",              // Oracle without a commit_scn had no position
	// It compares all fields of a change, which has gained some.
	"^TestPatchOfAStruct$",
	// They look for the words of an error.
	"^TestResyncCuresLostRecords$/^made_anew$", "^TestRunStopsAndTheNamedFlagCuresIt$/^a_missing_start$",
}
