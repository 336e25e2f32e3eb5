package release_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// readmeCode returns the README's library example, and the output that its last
// comment promises.
func readmeCode(t *testing.T) (code, output string) {
	block := regexp.MustCompile("(?s)```go\n(.*?// Output: ([^\n]*\n))```").FindStringSubmatch(read(t, root+"/README.md"))
	if block == nil {
		t.Fatal("the README has no Go example that ends with its output")
	}
	return block[1], block[2]
}

// readmeExample is readmeCode as a whole program.
func readmeExample(t *testing.T) (program, output string) {
	code, output := readmeCode(t)
	imports := `"context"; "fmt"; "log"`
	for _, p := range []string{"cdc", "store/memory", "version"} {
		imports += `; "` + module + "/" + p + `"`
	}
	return "package main\nimport (" + imports + ")\nfunc main() {\n" + code + "}\n", output
}

func TestReadmeShowsTheExample(t *testing.T) {
	unindent := strings.NewReplacer("\t", "").Replace
	if code, _ := readmeCode(t); !strings.Contains(unindent(read(t, root+"/cdc/example_test.go")), unindent(code)) {
		t.Errorf("package cdc has no Example with the README's code:\n%s", code)
	}
}

func TestLinks(t *testing.T) {
	pages, _ := filepath.Glob(root + "/docs/*.md")
	readme := read(t, root+"/README.md")
	for _, page := range pages {
		if !strings.Contains(readme, "(docs/"+filepath.Base(page)+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
	for _, page := range append(pages, root+"/README.md") {
		for _, link := range pageLink.FindAllStringSubmatch(read(t, page), -1) {
			target, heading := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link[1], err)
			} else if heading != "" && strings.HasSuffix(target, ".md") && !slices.Contains(anchors(read(t, target)), heading) {
				t.Errorf("%s links to %s#%s, which is no heading", page, link[1], heading)
			}
		}
	}
	for path, text := range sources(t) {
		if !strings.HasSuffix(path, ".go") {
			continue
		}
		for _, page := range regexp.MustCompile(`\bdocs/[a-z]+\.md`).FindAllString(text, -1) {
			if !slices.Contains(pages, filepath.Join(root, page)) {
				t.Errorf("%s cites %s, which does not exist", path, page)
			}
		}
	}
}

// pageLink matches a link within the repository: its path and its anchor.
var pageLink = regexp.MustCompile(`\]\(([\w./-]*[./][\w./-]+|)(?:#([\w-]+))?(?: "[^"]*")?\)`)

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}
