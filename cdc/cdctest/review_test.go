package cdctest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cdcapply/cdcapply/cdc/cdctest"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

const docs = "../../docs"

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// section returns the part of docs/review.md whose heading starts with title.
func section(t *testing.T, title string) string {
	t.Helper()
	m := regexp.MustCompile(`(?s)\n#+ ` + regexp.QuoteMeta(title) + `(.*?)(\n#+ |$)`).FindStringSubmatch(read(t, docs, "review.md"))
	if m == nil {
		t.Fatalf("docs/review.md has no section %q", title)
	}
	return m[1]
}

// blocks returns the fenced blocks of one language.
func blocks(markdown, language string) []string {
	var out []string
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(markdown, -1) {
		out = append(out, m[1])
	}
	return out
}

// wantQuoted checks that a page's Go blocks come from source, but for spacing.
func wantQuoted(t *testing.T, markdown, source string) {
	t.Helper()
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	for _, code := range blocks(markdown, "go") {
		if !strings.Contains(squeeze(source), squeeze(code)) {
			t.Errorf("no test runs this code:\n%s", code)
		}
	}
}

func TestReviewGuide(t *testing.T) {
	for i, m := range mistakes {
		t.Run(m.name, func(t *testing.T) {
			text := section(t, fmt.Sprintf("%d. ", i+1))
			wantQuoted(t, text, read(t, "broken_test.go"))
			streams := blocks(text, "text")
			if len(streams) != len(m.consumers) {
				t.Fatalf("%d streams for %d broken consumers", len(streams), len(m.consumers))
			}
			for j, shown := range streams {
				err := cdctest.Play(m.cfg, shown, m.consumers[j])
				law, records, played := cdctest.Verdict(err)
				if !slices.Contains(m.laws, law) {
					t.Fatalf("stream %d: want one of the laws %q, got %v", j+1, m.laws, err)
				}
				if diff := cmp.Diff(shown, played); diff != "" {
					t.Errorf("stream %d is not what was played (-page +played):\n%s", j+1, diff)
				}
				if _, found, shorter := cdctest.Verdict(cdctest.Check(m.cfg, m.consumers[j])); found < records {
					t.Errorf("stream %d is not the shortest:\n%s", j+1, shorter)
				}
				if err := cdctest.Play(cured(m.cfg), shown, right(m.cfg)); err != nil {
					t.Errorf("stream %d, correct consumer: %v", j+1, err)
				}
				if err := cdctest.Play(cured(m.cfg), shown, library(t.Context(), m.cfg, stream.Auto)); err != nil {
					t.Errorf("stream %d, the library: %v", j+1, err)
				}
			}

			links := codeLink.FindAllStringSubmatch(text, -1)
			isTest := func(link []string) bool { return strings.HasSuffix(link[2], "_test.go") }
			if !slices.ContainsFunc(links, isTest) || len(slices.DeleteFunc(links, isTest)) == 0 {
				t.Error("want a link to a function and one to a test")
			}
		})
	}
}

func TestReviewGuideOnSubtleMistakes(t *testing.T) {
	for _, f := range slices.CompactFunc(slices.Clone(subtle), func(a, b faulty) bool { return a.entry == b.entry }) {
		text := section(t, fmt.Sprintf("%d. ", f.entry))
		wantQuoted(t, text, read(t, "thorough_test.go"))
		_, _, found := cdctest.Verdict(cdctest.Check(thorough(f.cfg), f.fresh))
		if !codeLink.MatchString(text) {
			t.Errorf("entry %d has no link to our code", f.entry)
		}
		if !slices.Equal(blocks(text, "text"), []string{found}) {
			t.Errorf("entry %d should show:\n%s", f.entry, found)
		}
	}
}

func TestReviewGuideOnReusedIdentifiers(t *testing.T) {
	cfg := under(cdctest.Events, 0)
	streams := blocks(section(t, "Reused identifiers"), "text")
	if len(streams) != 1 {
		t.Fatalf("want one stream, got %d", len(streams))
	}
	// Here the source is at fault, so even a correct consumer loses the row.
	wantLaw(t, cdctest.Play(cfg, streams[0], right(cfg)), createAgain)
}

// codeLink matches [`pkg.Name`](../dir/file.go. The release tests check where it leads.
var codeLink = regexp.MustCompile("\\[`([^`]+)`\\]\\(([^)]+\\.go)")

func TestKitPageShowsTheExample(t *testing.T) {
	page, example := read(t, docs, "testkit.md"), read(t, "example_test.go")
	wantQuoted(t, page, strings.Replace(example, "fmt.Println(err)", "if err != nil { t.Fatal(err) }", 1)+read(t, "broken_test.go"))
	output := regexp.MustCompile(`(?m)^\t// ?`).ReplaceAllString(example, "")
	for _, shown := range blocks(page, "text") {
		if !strings.Contains(output, shown) {
			t.Errorf("the example does not print this:\n%s", shown)
		}
	}
}
