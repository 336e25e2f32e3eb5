package release_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// wantPage checks that a page has the generated text, or with -update writes it.
func wantPage(t *testing.T, page, text string) {
	t.Helper()
	if *update {
		write(t, page, text)
	}
	if diff := cmp.Diff(read(t, page), text); diff != "" {
		t.Errorf("%s is stale; run CDCAPPLY_SLOW=1 go test ./internal/testing/release -run TestManual -update\n%s", page, diff)
	}
}

// functionLink matches [`pkg.Name`](../dir/file.go#L1-L9). A title after the
// address, such as "if err", narrows the link to the statement that starts so.
var functionLink = regexp.MustCompile("\\[`([\\w.]+)`\\]\\(([^)#]+\\.go)(#L\\d+-L\\d+)?( \"[^\"]+\")?\\)")

func TestManualPointsToTheRightLines(t *testing.T) {
	slow(t) // so that moving a line does not fail the quick tests
	const fewLines = 30
	page := root + "/docs/review.md"
	wantPage(t, page, functionLink.ReplaceAllStringFunc(read(t, page), func(link string) string {
		m := functionLink.FindStringSubmatch(link)
		name, dir, title := m[1], filepath.Dir(m[2]), m[4]
		file, from, to := locate(t, filepath.Join(root, "docs", dir), name[strings.LastIndex(name, ".")+1:], filepath.Base(m[2]), strings.Trim(title, ` "`))
		switch {
		case file == "":
			t.Errorf("%s leads to no code", link)
			return link
		case strings.HasSuffix(file, "_test.go"):
			return fmt.Sprintf("[`%s`](%s/%s)", name, dir, file)
		case to-from >= fewLines:
			t.Errorf("%s spans over %d lines; narrow it with a title", link, fewLines)
		}
		return fmt.Sprintf("[`%s`](%s/%s#L%d-L%d%s)", name, dir, file, from, to, title)
	}))
}

// locate finds a function of the package in dir, looking first in the file
// where it was last. It returns the function's lines, or, given a start, those of
// its first statement that starts so. The file is "" if there is none.
func locate(t *testing.T, dir, function, last, start string) (file string, from, to int) {
	paths, _ := filepath.Glob(dir + "/*.go")
	if i := slices.Index(paths, filepath.Join(dir, last)); i > 0 {
		paths[0], paths[i] = paths[i], paths[0]
	}
	for _, path := range paths {
		source := parse(t, path)
		for _, d := range source.Decls {
			if f, ok := d.(*ast.FuncDecl); !ok || f.Name.Name != function {
				continue
			}
			for n := range ast.Preorder(d) {
				_, statement := n.(ast.Stmt)
				if start == "" || statement && strings.HasPrefix(source.text[n.Pos()-source.FileStart:], start) {
					return filepath.Base(path), source.lines.Position(n.Pos()).Line, source.lines.Position(n.End()).Line
				}
			}
		}
	}
	return "", 0, 0
}

type goFile struct {
	*ast.File
	text  string
	lines *token.FileSet
}

func parse(t *testing.T, path string) goFile {
	f := goFile{text: read(t, path), lines: token.NewFileSet()}
	var err error
	if f.File, err = parser.ParseFile(f.lines, path, f.text, parser.SkipObjectResolution); err != nil {
		t.Fatal(err)
	}
	return f
}

// stopCodes returns the texts that the library puts into a field, a variable, a
// constant or a parameter whose name starts with "code".
func stopCodes(t *testing.T) map[string]bool {
	var nodes []ast.Node
	for path := range sources(t) {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") && !strings.HasPrefix(path, "internal/testing/") {
			nodes = slices.AppendSeq(nodes, ast.Preorder(parse(t, filepath.Join(root, path)).File))
		}
	}
	isCode := func(e ast.Expr) bool {
		name, ok := e.(*ast.Ident)
		return ok && strings.HasPrefix(strings.ToLower(name.Name), "code")
	}
	parameter := map[string][]int{} // where functions of a name take a code
	declare := func(name string, f *ast.FuncType) {
		var names []ast.Expr
		for _, field := range f.Params.List {
			for _, n := range field.Names {
				names = append(names, n)
			}
		}
		if i := slices.IndexFunc(names, isCode); i >= 0 {
			parameter[name] = append(parameter[name], i)
		}
	}
	codes, shape := map[string]bool{}, regexp.MustCompile(`^"[a-z]+(-[a-z]+)*"$`)
	add := func(e ast.Expr) {
		if text, ok := e.(*ast.BasicLit); ok && shape.MatchString(text.Value) {
			code, _ := strconv.Unquote(text.Value)
			codes[code] = true
		}
	}
	for _, n := range nodes {
		switch n := n.(type) {
		case *ast.FuncDecl:
			declare(n.Name.Name, n.Type)
		case *ast.KeyValueExpr:
			if isCode(n.Key) {
				add(n.Value)
			}
		case *ast.ValueSpec:
			for i, value := range n.Values {
				if isCode(n.Names[i]) {
					add(value)
				}
			}
		case *ast.AssignStmt:
			for i, value := range n.Rhs {
				if f, ok := value.(*ast.FuncLit); ok {
					declare(lastName(n.Lhs[i]), f.Type)
				} else if isCode(n.Lhs[i]) {
					add(value)
				}
			}
		}
	}
	for _, n := range nodes {
		if call, ok := n.(*ast.CallExpr); ok {
			for _, i := range parameter[lastName(call.Fun)] {
				if i < len(call.Args) {
					add(call.Args[i])
				}
			}
		}
	}
	return codes
}

// lastName returns b of the expressions b and a.b, and otherwise "".
func lastName(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	}
	return ""
}

func TestManualListsEveryStop(t *testing.T) {
	codes, listed := stopCodes(t), map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]*)").FindAllStringSubmatch(read(t, root+"/docs/stops.md"), -1) {
		for _, code := range regexp.MustCompile("[a-z-]+").FindAllString(row[1], -1) {
			listed[code] = true
		}
	}
	if diff := cmp.Diff(codes, listed); diff != "" {
		t.Errorf("docs/stops.md and the library have different codes (-library +page):\n%s", diff)
	}
}
