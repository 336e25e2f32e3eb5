// Restore starts a table from somebody else's snapshot, and reads the log from
// before it. A naive consumer brings a deleted row back on the way. The library
// does not, and it loses no later change.
//
//	go run ./examples/restore
//
// It exits with status 1 if the library's table is wrong after any event.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/version"
)

// A change sets a customer's city, or deletes the customer if that is empty.
// Its version is its place in the log, from 1.
type change struct{ name, city string }

var log = []change{
	{"Ana", "Lisbon"},
	{"Ben", "Leeds"},
	{"Cem", "Izmir"},
	{"Ben", "York"},
	{"Ana", "Porto"},
	{"Ben", ""},
	// The snapshot is taken here.
	{"Dia", "Pune"},
	{"Cem", ""},
	{"Ana", "Faro"},
}

const snapshotAt = 6

// A table holds each customer's city.
type table map[string]string

func (t table) String() string {
	var rows []string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		rows = append(rows, name+":"+t[name])
	}
	return strings.Join(rows, " ")
}

func (t table) apply(c change) {
	if c.city == "" {
		delete(t, c.name)
	} else {
		t[c.name] = c.city
	}
}

// source returns the source's table after its first n changes.
func source(n int) table {
	t := table{}
	for _, c := range log[:n] {
		t.apply(c)
	}
	return t
}

func main() {
	flag.Usage = func() {
		fmt.Fprintln(flag.CommandLine.Output(), "usage: restore\n\nShows a table that starts from a snapshot and reads the log from before it.")
	}
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(context.Background(), os.Stdout, snapshotAt); err != nil {
		fmt.Fprintln(os.Stderr, "restore:", err)
		os.Exit(1)
	}
}

var errWrong = errors.New("the library's table was wrong")

// run plays the story. The library is told that the snapshot ends at stated.
func run(ctx context.Context, w io.Writer, stated int64) error {
	snapshot := source(snapshotAt)
	fmt.Fprintf(w, "A snapshot holds the rows after change %d, and no trace of deletes: %v\n", snapshotAt, snapshot)
	fmt.Fprint(w, "Two consumers start from it, and read the log from its beginning.\n\n")

	naive, loaded := maps.Clone(snapshot), memory.New[string, string]()
	if err := load(ctx, loaded, snapshot, version.Int(stated)); err != nil {
		return err
	}
	applier := cdc.NewApplier(loaded)
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "CHANGE\tNAIVE TABLE\t\tLIBRARY\tITS TABLE")
	var naiveFaults, faults int
	for i, c := range log {
		e := cdc.Event[string, string]{Op: cdc.Upsert, Key: c.name, Version: version.Int(int64(i + 1)), Data: c.city}
		if c.city == "" {
			e.Op = cdc.Delete
		}
		naive.apply(c)
		outcomes, err := applier.Apply(ctx, e)
		if err != nil {
			return err
		}
		got, err := read(ctx, loaded)
		if err != nil {
			return err
		}
		want := source(max(i+1, snapshotAt))
		fmt.Fprintf(columns, "%d %v %s %s\t%v\t%s\t%v\t%s\n", i+1, e.Op, c.name, c.city,
			naive, judge(naive, want, &naiveFaults), outcomes[0], strings.TrimSpace(got.String()+" "+judge(got, want, &faults)))
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	fmt.Fprintf(w, "\nThe naive table was wrong after %d of %d changes, and the library's after %d.\n", naiveFaults, len(log), faults)
	if faults > 0 {
		return errWrong
	}
	return nil
}

func load(ctx context.Context, s store.Store[string, string], snapshot table, at version.Version) error {
	_, err := maintain.New(s).Load(ctx, func(yield func(store.Record[string, string], error) bool) {
		for name, city := range snapshot {
			if !yield(store.Record[string, string]{Key: name, Value: city}, nil) {
				return
			}
		}
	}, maintain.LoadOptions{Version: at})
	return err
}

func read(ctx context.Context, s store.Store[string, string]) (table, error) {
	t := table{}
	for r, err := range cdc.Rows(ctx, s) {
		if err != nil {
			return nil, err
		}
		t[r.Key] = r.Value
	}
	return t, nil
}

// judge says what is wrong with got, if anything, and counts it.
func judge(got, want table, faults *int) string {
	if maps.Equal(got, want) {
		return ""
	}
	*faults++
	for _, name := range slices.Sorted(maps.Keys(got)) {
		if _, ok := want[name]; !ok {
			return "<- " + name + " is resurrected"
		}
	}
	return "<- out of date"
}
