package main

import (
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/cdcapply/cdcapply/internal/app/cli"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
)

// A usageError is a mistake on the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

func newFlagSet(name, synopsis string, help io.Writer) *flag.FlagSet {
	fs := flag.NewFlagSet(name, flag.ContinueOnError)
	fs.SetOutput(help)
	fs.Usage = func() {
		fmt.Fprintf(fs.Output(), "usage: sink %s %s\n\n", name, synopsis)
		fs.PrintDefaults()
	}
	if synopsis == "" { // the command has no flags
		return fs
	}
	fs.String("config", "", "a `file` of NAME=VALUE lines, for the flags that neither the command line nor $SINK_NAME gives")
	return fs
}

var inDays = regexp.MustCompile(`^invalid value "\d+[dw]"`)

// parse leaves the arguments in fs.Args, wherever they stand among the flags.
func parse(fs *flag.FlagSet, args []string) error {
	help := fs.Output()
	fs.SetOutput(io.Discard)
	rest, err := cli.Parse(fs, args, fill)
	fs.SetOutput(help)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fs.Usage()
		return err
	case err != nil && inDays.MatchString(err.Error()):
		return usageError(dburl.Redact(err.Error()) + "; the longest unit is the hour, so a week is 168h")
	case err != nil:
		return usageError(dburl.Redact(err.Error()))
	}
	return fs.Parse(append([]string{"--"}, rest...))
}

// parseOnlyFlags is parse for a command without arguments. It does not repeat a
// stray one, which could be a URL with a password.
func parseOnlyFlags(fs *flag.FlagSet, args []string) error {
	if err := parse(fs, args); err != nil {
		return err
	}
	if fs.NArg() > 0 {
		return usageError("it takes flags only; each value needs its own flag")
	}
	return nil
}

// dbFlags name the database.
type dbFlags struct{ url string }

func (d *dbFlags) register(fs *flag.FlagSet) {
	fs.StringVar(&d.url, "db", "", "a SQLite file, or a postgres:// or mysql:// `URL`; $SINK_DB keeps a password off the command line")
}

func (d *dbFlags) open() (*sql.DB, dburl.Kind, error) {
	if d.url == "" {
		return nil, 0, usageError("give -db, or set SINK_DB")
	}
	return dburl.Open(d.url)
}

// openToRead makes no SQLite file. One that a run would make reads as empty.
func (d *dbFlags) openToRead() (*sql.DB, error) {
	if d.url == "" {
		return nil, usageError("give -db, or set SINK_DB")
	}
	if mustExist(d.url, "-db") != nil {
		return sql.Open("sqlite", ":memory:")
	}
	db, _, err := dburl.OpenSource(d.url)
	return db, err
}

// registerMaskKey takes the secret from a file or the environment, where other
// users of the machine cannot list it.
func registerMaskKey(fs *flag.FlagSet, key *[]byte) {
	*key = []byte(os.Getenv("SINK_MASK_KEY"))
	fs.Func("mask-key-file", "a `file` that holds the secret of the mask hash, if $SINK_MASK_KEY does not", func(path string) error {
		secret, err := cli.Password(path, "")
		*key = []byte(secret)
		return err
	})
}

// pairs returns the Set of a flag of COLUMN=VALUE,... which adds to m.
func pairs[V ~string](m *map[string]V, example string) func(string) error {
	return func(text string) error {
		if *m == nil {
			*m = map[string]V{}
		}
		for pair := range strings.SplitSeq(text, ",") {
			column, value, _ := strings.Cut(pair, "=")
			column, value = strings.TrimSpace(column), strings.TrimSpace(value)
			if earlier, ok := (*m)[column]; column == "" || value == "" || ok && earlier != V(value) {
				return errors.New("want each column once, as in " + example)
			}
			(*m)[column] = V(value)
		}
		return nil
	}
}
