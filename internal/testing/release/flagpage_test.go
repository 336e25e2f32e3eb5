package release_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const flagPageHead = `# Commands and flags

<!-- Generated from the programs' -h by TestManualListsTheFlags. Do not edit. -->

A flag that several commands share is described under the first. ` + "`sink COMMAND -h`" + ` lists all that a command takes.
`

var (
	// sinkCommand matches a line of sink's help: a command and its purpose.
	sinkCommand = regexp.MustCompile(`(?m)^  ([a-z][a-z-]+)  +(.*)`)
	// flagHelp matches what package flag prints: a flag with its argument, and its meaning.
	flagHelp = regexp.MustCompile(`(?m)^  (-[a-z].*)\n +\t(.*)`)
	// plainText keeps Markdown from reading a flag's help as markup.
	plainText = strings.NewReplacer("*", `\*`, "__", `\_\_`, "<", `\<`, "$", `\$`)
)

func TestManualListsTheFlags(t *testing.T) {
	slow(t)
	bin := t.TempDir()
	run(t, root, nil, "go", "build", "-o", bin, "./examples/...")
	help := func(command string) string {
		words := strings.Fields(command)
		out, err := exec.CommandContext(t.Context(), filepath.Join(bin, words[0]), append(words[1:], "-h")...).CombinedOutput()
		if len(out) == 0 {
			t.Fatalf("%s -h printed nothing: %v", command, err)
		}
		return string(out)
	}

	page, described := flagPageHead, map[string]bool{}
	section := func(command, purpose string) {
		list := ""
		for _, f := range flagHelp.FindAllStringSubmatch(help(command), -1) {
			if !described[f[0]] {
				described[f[0]] = true
				list += fmt.Sprintf("- `%s`: %s\n", f[1], plainText.Replace(f[2]))
			}
		}
		page += fmt.Sprintf("\n## %s\n\n%s.\n", command, strings.ToUpper(purpose[:1])+purpose[1:])
		if list != "" {
			page += "\n" + list
		}
	}
	for _, c := range sinkCommand.FindAllStringSubmatch(help("sink"), -1) {
		section("sink "+c[1], c[2])
	}
	section("replay", "[Replay a dump](replay.md)")
	section("cdccheck", "[Test a consumer in any language](testkit.md#any-language)")
	section("dirtyread", "[Show what aborted records do](review.md#15-applies-records-of-aborted-transactions)")
	wantPage(t, root+"/docs/flags.md", page)
}
