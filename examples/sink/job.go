package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/internal/app/cli"
)

// A job is what the commands that look after tables share.
type job struct {
	*flag.FlagSet
	cli.Decoding
	database dbFlags
	brokers  kafkaFlags
	names    []string
	topics   cli.List
	progress *cli.Progress

	// Set by open.
	db     *sql.DB
	client *kgo.Client // nil without -brokers
	many   bool        // so a line of output must name its table
}

// A table is one that a job works on.
type table struct {
	*replicate.Table
	jobs *maintain.Table[string, cdc.Row]
}

func newJob(command, synopsis string, stderr io.Writer) *job {
	j := &job{FlagSet: newFlagSet(command, "-db URL "+synopsis, stderr), progress: cli.NewProgress(stderr)}
	j.database.register(j.FlagSet)
	j.Func("table", "a `table` that the sink writes, as TABLE or SCHEMA.TABLE; repeat it for more, or leave it out for all", func(name string) error {
		if name == "" { // an unset variable must not widen a job to every table
			return errors.New("want a table's name")
		}
		if !slices.Contains(j.names, name) {
			j.names = append(j.names, name)
		}
		return nil
	})
	j.Var((*cli.List)(&j.Ignore), "ignore", "`columns` to leave out, beside those that are saved with the table")
	return j
}

// open connects for the time of do, and fills in the names of the tables.
func (j *job) open(ctx context.Context, do func() error) (err error) {
	if err := j.Check(); err != nil {
		return usageError(err.Error())
	}
	j.many = len(j.names) != 1
	j.Visit(func(f *flag.Flag) {
		if j.many && slices.Contains([]string{"topic", "offsets", "source-table"}, f.Name) {
			err = usageError(fmt.Sprintf("-%s is for one table; give -table once", f.Name))
		}
	})
	if err == nil && j.database.url != "" {
		err = mustExist(j.database.url, "-db")
	}
	if err != nil {
		return err
	}
	if j.db, _, err = j.database.open(); err != nil {
		return err
	}
	defer j.db.Close()
	if j.brokers.brokers != "" || j.DeadLetters.Topic != "" {
		options, err := j.brokers.options()
		if err != nil {
			return err
		}
		if j.client, err = kgo.NewClient(append(options, kgo.ProducerLinger(0))...); err != nil {
			return err
		}
		defer j.client.Close()
		j.DeadLetters.Client = j.client
	}
	if len(j.names) == 0 {
		if j.names, err = replicate.List(ctx, j.db); err == nil && len(j.names) == 0 {
			err = errors.New("no table of this database is set up; check -db, or use `sink run`")
		}
		if err != nil {
			return err
		}
	}
	defer j.progress.Clear()
	return do()
}

// visit calls do with each table. One that fails does not keep the others from
// their turn.
func (j *job) visit(ctx context.Context, names []string, do func(table) error) error {
	var failures []error
	for i, name := range names {
		place := ""
		if j.many {
			place = fmt.Sprintf("table %d of %d, %s: ", i+1, len(names), name)
			j.progress.Show("%s", place)
		}
		t, err := replicate.Find(ctx, j.db, name, j.Options)
		if err == nil {
			err = do(table{t, maintain.New(t.Store).WithProgress(func(step string, done int) { j.progress.Show("%s%s: %d", place, step, done) })})
		}
		if err != nil && (!j.many || ctx.Err() != nil) {
			return err
		} else if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

// each calls do with each table that -table names, or with all.
func (j *job) each(ctx context.Context, do func(table) error) error {
	return j.open(ctx, func() error { return j.visit(ctx, j.names, do) })
}

// mustExist keeps a mistyped path from making an empty SQLite file. It does not
// repeat the path, which could be a mistyped URL with a password.
func mustExist(location, flag string) error {
	if !strings.Contains(location, ":") {
		if _, err := os.Stat(location); err != nil {
			return fmt.Errorf("%s is neither a URL nor a file that can be read", flag)
		}
	}
	return nil
}

// println writes a line about a table, past the progress line.
func (j *job) println(w io.Writer, t table, format string, args ...any) {
	j.progress.Clear()
	line := fmt.Sprintf(format, args...)
	if j.many {
		line = oneLine(t.Name) + "\t" + line
	}
	fmt.Fprintln(w, line)
}

// parseKey parses a command line with one table and one argument, which is a key.
func (j *job) parseKey(args []string) (string, error) {
	if err := parse(j.FlagSet, args); err != nil {
		return "", err
	}
	if len(j.names) != 1 {
		return "", usageError("give -table once")
	}
	if j.NArg() != 1 {
		return "", usageError(`give one key, such as '{"id":7}'`)
	}
	key, err := cdc.CanonicalKey([]byte(j.Arg(0)))
	if err != nil {
		return "", usageError(err.Error())
	}
	return key, nil
}

// oneLine quotes a text key that would otherwise break its line, or could be
// taken for one that was quoted.
func oneLine(key string) string {
	if strings.HasPrefix(key, `"`) || strings.ContainsAny(key, "\t\r\n") {
		return strconv.Quote(key)
	}
	return key
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
