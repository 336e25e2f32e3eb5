// Bench measures the library against sinks that have no version guard. It
// starts the servers that it needs on loopback, lets the contenders take turns,
// checks the table that each ends with, and prints medians and ratios.
//
//	go run ./internal/testing/bench [-json] [-only NAME,NAME] [-scale 0.1]
//
// docs/performance.md has the method and the current figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

// A comparison is the least that -only can pick.
type comparison struct {
	name string
	run  func(*bench, context.Context) error
}

// comparisons has those that start Java last, since it is never quite idle.
var comparisons = slices.Concat(
	shaped("memory", (*bench).memory, usual, hot, small, patches),
	[]comparison{
		{"decode/no-schema", (*bench).decodeBare},
		{"decode/with-schema", (*bench).decodeWithSchema},
		{"replay", (*bench).replay},
	},
	shaped("sqlite", (*bench).sqlite, usual, hot, small, patches),
	shaped("mysql", (*bench).mysql, usual),
	shaped("postgres", (*bench).postgres, usual, hot, small, patches, distant, stale),
	[]comparison{
		{"round-trips", (*bench).roundTrips},
		{"snapshot", (*bench).snapshot},
		{"growth", (*bench).growth},
		{"kafka", (*bench).kafka},
		{"wrong", (*bench).wrongRows},
		{"tables", (*bench).manyTables},
		{"backlog", (*bench).backlog},
		{"transactions/rate", (*bench).transactionRate},
		{"transactions/memory", (*bench).transactionMemory},
		{"latency", (*bench).latency},
	},
)

// shaped returns a comparison for each shape.
func shaped(name string, run func(*bench, context.Context, shape) error, shapes ...shape) (list []comparison) {
	for _, s := range shapes {
		list = append(list, comparison{name + "/" + s.name, func(b *bench, ctx context.Context) error { return run(b, ctx, b.sized(s)) }})
	}
	return list
}

// A bench is one run.
type bench struct {
	report
	servers
	scale float64
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	b := &bench{report: report{out: stdout, figures: map[string]figure{}}, servers: servers{databases: map[dburl.Kind]*testdb.Server{}}}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.BoolVar(&b.json, "json", false, `print {"name","ratio","goal"}, a line for each figure`)
	flags.Float64Var(&b.scale, "scale", 1, "multiply the numbers of keys and events by this `factor`")
	only := flags.String("only", "", "run only these `comparisons`, or all that begin with a word and a slash: "+allNames())
	profile := flags.String("cpuprofile", "", "write a CPU profile to this `file`; the tag \"contender\" marks what is timed")
	page := flags.String("page", "", "replace the tables in this Markdown `file`, and draw the plot beside it")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; pick comparisons with -only", flags.Arg(0))
	}
	if !(b.scale >= 0.001 && b.scale <= 100) {
		return errors.New("-scale must be from 0.001 to 100")
	}
	picked, err := pick(*only)
	if err != nil {
		return err
	}
	if *page != "" {
		if _, _, err := aroundTables(*page); err != nil {
			return err // now, and not after the run
		}
	}

	if *profile != "" {
		file, createErr := os.Create(*profile)
		if createErr != nil {
			return createErr
		}
		defer func() { pprof.StopCPUProfile(); err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
	}
	err = b.compare(ctx, picked, stderr)
	if *only == "" && !b.json {
		fmt.Fprint(stdout, "\n", b.tables())
	}
	if *page != "" && ctx.Err() == nil {
		err = errors.Join(err, b.writePage(*page))
	}
	return err
}

// compare goes on after a comparison has failed, so that a long run is not lost.
func (b *bench) compare(ctx context.Context, picked []comparison, progress io.Writer) (err error) {
	b.withConnect = slices.ContainsFunc(picked, func(c comparison) bool { return c.name == "kafka" || c.name == "wrong" })
	for _, c := range picked {
		began := time.Now()
		if failure := errors.Join(c.run(b, ctx), b.clients.end()); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", c.name, failure))
		}
		if ctx.Err() != nil {
			break
		}
		fmt.Fprintf(progress, "(%s took %.0f s)\n", c.name, time.Since(began).Seconds())
	}
	return errors.Join(err, b.running.end())
}

func pick(only string) ([]comparison, error) {
	if only == "" {
		return comparisons, nil
	}
	names := strings.Split(only, ",")
	for _, name := range names {
		if !slices.ContainsFunc(comparisons, func(c comparison) bool { return c.is(name) }) {
			return nil, fmt.Errorf("unknown comparison %q; there are %s", name, allNames())
		}
	}
	return slices.DeleteFunc(slices.Clone(comparisons), func(c comparison) bool { return !slices.ContainsFunc(names, c.is) }), nil
}

func (c comparison) is(name string) bool { return strings.HasPrefix(c.name+"/", name+"/") }

func allNames() string {
	var names []string
	for _, c := range comparisons {
		names = append(names, c.name)
	}
	return strings.Join(names, ", ")
}

func (b *bench) scaled(n int) int { return max(1, int(float64(n)*b.scale)) }

func (b *bench) sized(s shape) shape {
	s.keys, s.events = b.scaled(s.keys), b.scaled(s.events)
	return s
}
