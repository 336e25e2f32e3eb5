package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/internal/app/cli"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
)

// sourceFlags name the database that the changes come from.
type sourceFlags struct {
	url, table string
	db         *sql.DB // during with, if there is a url
}

func (s *sourceFlags) register(j *job) {
	j.StringVar(&s.url, "source", "", "the source database, as a `URL` or SQLite file; write env:NAME to take it from that variable")
	j.StringVar(&s.table, "source-table", "", "the source's `table` (default: the one that the messages name)")
	j.Var((*cli.List)(&j.Key), "key", "the key's `columns` in the source (default: the table's key, or the source's primary key)")
	registerMaskKey(j.FlagSet, &j.MaskKey)
}

func locate(source string) string {
	if variable, ok := strings.CutPrefix(source, "env:"); ok {
		return os.Getenv(variable)
	}
	return source
}

func openSource(source string) (*sql.DB, error) {
	if source = locate(source); source == "" {
		return nil, usageError("give -source, or set the variable that it names")
	}
	if err := mustExist(source, "-source"); err != nil {
		return nil, err
	}
	db, _, err := dburl.OpenSource(source)
	if err != nil {
		return nil, fmt.Errorf("the source: %w", err)
	}
	return db, nil
}

// with opens the source, if one was given, for the time of do.
func (s *sourceFlags) with(j *job, do func() error) (err error) {
	if s.url == "" {
		return do()
	}
	if locate(s.url) == j.database.url && (s.table == "" || slices.Contains(j.names, s.table)) {
		return usageError("-source is the table itself; give the source's database, or -source-table")
	}
	if s.db, err = openSource(s.url); err != nil {
		return err
	}
	defer s.db.Close()
	return do()
}

// of returns nil if no source was given.
func (s *sourceFlags) of(ctx context.Context, t table) (maintain.Reader[string], error) {
	if s.db == nil {
		return nil, nil
	}
	reader, err := t.Source(ctx, s.db, s.table)
	if err != nil {
		return nil, fmt.Errorf("the source (-source, -source-table): %w", err)
	}
	return reader, nil
}

func verifyCommand(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	return compare(ctx, "verify", args, stdout, stderr)
}

func repairCommand(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	return compare(ctx, "repair", args, stdout, stderr)
}

func compare(ctx context.Context, command string, args []string, stdout, stderr io.Writer) error {
	j := newJob(command, "-source URL [-table NAME] [-brokers HOST:PORT]", stderr)
	var source sourceFlags
	source.register(j)
	j.registerLog()
	delay := j.Duration("delay", 0, "the longest that a commit takes to reach Kafka (default: 3s with -brokers, else none)")
	if err := parseOnlyFlags(j.FlagSet, args); err != nil {
		return err
	}
	if source.url == "" || *delay < 0 {
		return usageError("give -source, and no negative -delay")
	}
	if j.brokers.brokers != "" {
		*delay = cmp.Or(*delay, 3*time.Second)
	}
	repairs, repaired, equal := command == "repair", 0, map[string]bool{}
	compareTable := func(t table) error {
		reader, err := source.of(ctx, t)
		if err != nil {
			return err
		}
		check := t.jobs.Verify
		if repairs {
			check = t.jobs.Repair
		}
		found := func(f maintain.Finding[string]) { printFinding(j, t, f, repairs, stdout, stderr) }
		report, err := check(ctx, maintain.VerifyOptions[string]{Source: reader, Delay: *delay, Ends: j.ends(t), Found: found})
		if err != nil {
			return err
		}
		repaired += report.Repaired
		j.println(stderr, t, "%s in the source: %d differ, %d repaired, %d erased, %d busy",
			count(report.Rows, "row"), report.Differences, report.Repaired, report.Erased, report.Busy)
		if err := verdict(report, repairs, j.client != nil); err != nil {
			return err
		}
		equal[t.Name] = true
		return nil
	}
	return source.with(j, func() error {
		return j.open(ctx, func() error {
			// A table can refuse a row for want of a parent that is repaired after it.
			for round := 1; ; round++ {
				repaired = 0
				err := j.visit(ctx, j.names, compareTable)
				j.names = slices.DeleteFunc(j.names, func(name string) bool { return equal[name] })
				if err == nil || repaired == 0 || round > len(equal) {
					return err
				}
			}
		})
	})
}

// printFinding keeps standard output for the keys that differ.
func printFinding(j *job, t table, f maintain.Finding[string], repairs bool, stdout, stderr io.Writer) {
	w, what := stdout, f.Kind.String()
	if len(f.Columns) > 0 {
		what += ": " + strings.Join(f.Columns, ", ")
	}
	switch {
	case f.Kind == maintain.Erased || f.Kind == maintain.Busy:
		w, what = stderr, what+", so not compared"
	case f.Repaired:
		what += "\trepaired"
	case repairs:
		what += "\trefused by the table"
	}
	j.println(w, t, "%s\t%s", oneLine(f.Key), what)
}

func verdict(report maintain.VerifyReport, repairs, waited bool) error {
	var faults []string
	if left := count(report.Differences-report.Repaired, "key"); report.Differences > report.Repaired {
		switch {
		case repairs:
			faults = append(faults, "the table refused the repair of "+left+"; `sink status -parked` says why")
		case waited:
			faults = append(faults, "the table differs from the source in "+left+"; `sink repair` fixes that")
		default:
			faults = append(faults, "the table differs from the source in "+left+"; give -brokers to rule out changes in flight, or run `sink repair`")
		}
	}
	if len(report.Lacking) > 0 {
		faults = append(faults, fmt.Sprintf("the table lacks the source's columns %q; add them and run `sink repair`, or name them in -ignore", report.Lacking))
	}
	if len(report.Generated) > 0 {
		faults = append(faults, fmt.Sprintf("the source computes the columns %q and does not stream them; make them generated in the table too, or name them in -ignore", report.Generated))
	}
	if report.Busy > 0 {
		faults = append(faults, count(report.Busy, "key")+" changed too often to be compared; run it again when the source is quieter, or with a shorter -delay")
	}
	if len(faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(faults, "; also, "))
}
