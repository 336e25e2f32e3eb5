package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"

	"github.com/cdcapply/cdcapply/cdc/replicate"
)

// checkFlags are those of the run that is to be checked, and what else to read.
type checkFlags struct {
	runFlags
	source string
}

func (f *checkFlags) register(fs *flag.FlagSet) {
	f.runFlags.register(fs)
	fs.StringVar(&f.source, "source", "", "check the source database too, given as a `URL`; write env:NAME to take it from that variable")
}

func checkCommand(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var f checkFlags
	fs := newFlagSet("check", "[the flags of run] [-source URL] [-connect URL]", stderr)
	f.register(fs)
	f.untilCaughtUp = true // so that it gives up on a database that is down
	if err := f.parse(fs, args); err != nil {
		return err
	}
	db, err := f.database.openToRead()
	if err != nil {
		return err
	}
	defer db.Close()
	var opts replicate.CheckOptions
	if f.source != "" {
		if opts.Source, err = openSource(f.source); err != nil {
			return err
		}
		defer opts.Source.Close()
	}
	r, err := replicate.New(db, f.config(f.logger(stderr)))
	if err != nil {
		return usageError(err.Error())
	}
	report, err := r.Check(ctx, opts)
	for _, problem := range report.Problems {
		fmt.Fprintf(stdout, "%v%s\n", problem, hint(problem))
	}
	if err != nil {
		return err
	}
	found := fmt.Sprintf("%s in the run of %s", count(len(report.Problems), "problem"), count(len(report.Tables), "topic"))
	if len(report.Problems) > 0 {
		return errors.New(found)
	}
	fmt.Fprintln(stderr, found)
	return nil
}
