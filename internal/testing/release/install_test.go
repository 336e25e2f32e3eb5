package release_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

const tag = "v0.1.0"

// sources returns the module's files by their path from its root.
func sources(t *testing.T) map[string]string {
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == ".git" && d.IsDir() {
			return fs.SkipDir
		}
		if err == nil && d.Type().IsRegular() && d.Name() != ".git" {
			files[path] = read(t, filepath.Join(root, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// fromGit makes the module's import path lead to a local repository.
func fromGit(t *testing.T) (env []string, proxy string) {
	repo := t.TempDir()
	for path, content := range sources(t) {
		write(t, filepath.Join(repo, path), content)
	}
	for _, args := range []string{"init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm test", "tag " + tag} {
		run(t, repo, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, append([]string{"git"}, strings.Fields(args)...)...)
	}
	return []string{
		"GONOPROXY=" + module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repo + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}, ""
}

// fromZip serves the module as a proxy would.
func fromZip(t *testing.T) (env []string, proxy string) {
	files := sources(t)
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for path, content := range files {
		f, err := w.Create(module + "@" + tag + "/" + path)
		if err == nil {
			_, err = io.WriteString(f, content)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, content := range map[string]string{
		"list": tag, tag + ".info": fmt.Sprintf(`{"Version":%q}`, tag), tag + ".mod": files["go.mod"], tag + ".zip": archive.String(),
	} {
		write(t, filepath.Join(dir, module, "@v", name), content)
	}
	return []string{"GONOPROXY=none"}, "file://" + dir + ","
}

func TestInstallFromOutside(t *testing.T) {
	slow(t)
	// Dependencies come from this machine's module cache, so nothing is fetched.
	run(t, root, nil, "go", "mod", "download")
	dependencies := "file://" + filepath.Join(strings.TrimSpace(run(t, root, nil, "go", "env", "GOMODCACHE")), "cache", "download")
	program, output := readmeExample(t)

	for name, source := range map[string]func(*testing.T) ([]string, string){"git": fromGit, "zip": fromZip} {
		t.Run(name, func(t *testing.T) {
			env, proxy := source(t)
			dir, bin := t.TempDir(), t.TempDir()
			// -trimpath lets the second build reuse what the first compiled.
			env = append(env, "GOPROXY="+proxy+dependencies, "GOSUMDB=off", "GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOBIN="+bin, "GOWORK=off")

			write(t, filepath.Join(dir, "main.go"), program)
			run(t, dir, env, "go", "mod", "init", "example.invalid/user")
			run(t, dir, env, "go", "get", module+"@"+tag)
			if got := run(t, dir, env, "go", "run", "-mod=mod", "."); got != output {
				t.Errorf("the README's example printed %q, want %q", got, output)
			}

			if name == "git" {
				runExamples(t, dir, env)
			}

			run(t, bin, env, "go", "install", module+"/examples/...@"+tag)
			if got := run(t, bin, nil, filepath.Join(bin, "replay")); !strings.HasPrefix(got, "{") {
				t.Errorf("replay printed %q, want rows", got)
			}
			if got := run(t, bin, nil, filepath.Join(bin, "sink"), "version"); !strings.Contains(got, tag) {
				t.Errorf("sink version printed %q, want %s", got, tag)
			}
			run(t, bin, nil, filepath.Join(bin, "restore"))
			run(t, bin, nil, filepath.Join(bin, "dirtyread"), "-h")
			run(t, bin, nil, filepath.Join(bin, "cdccheck"), "-h")
		})
	}
}

// pgxExampleDatabase stands in for the server that the examples of pgxtx get
// from this module's own rig.
const pgxExampleDatabase = `package pgxtx_test

import (
	"context"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"
)

func newPool(ctx context.Context, ddl string) *pgxpool.Pool {
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	_, err = pool.Exec(ctx, "DROP SCHEMA public CASCADE; CREATE SCHEMA public; "+ddl)
	check(err)
	return pool
}
`

// runExamples copies the examples of the common jobs into the module in dir,
// where they have only the public packages, and checks their output there.
func runExamples(t *testing.T, dir string, env []string) {
	for _, pkg := range []string{"cdc/cache", "cdc/stream", "store/memory", "store/sqlstore", "store/sqlstore/pgxtx"} {
		files, _ := filepath.Glob(filepath.Join(root, pkg, "example*_test.go"))
		for _, file := range files {
			write(t, filepath.Join(dir, pkg, filepath.Base(file)), read(t, file))
		}
	}
	write(t, filepath.Join(dir, "store/sqlstore/pgxtx/database_test.go"), pgxExampleDatabase)
	out := run(t, dir, append(env, "DATABASE_URL="+testdb.Postgres(t).URL), "go", "test", "-mod=mod", "-vet=off", "-v", "./cdc/...", "./store/...")
	for _, job := range []string{"ExampleConfig_transform", "ExampleStore_CatchUp", "ExampleJoin", "Example_pool", "Example_fieldTypes"} {
		if !strings.Contains(out, "--- PASS: "+job) {
			t.Errorf("%s did not run:\n%s", job, out)
		}
	}
}
