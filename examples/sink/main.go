// Sink keeps SQL tables equal to the source of Kafka topics, and looks after them.
//
//	go run ./examples/sink run -brokers HOST:PORT -db FILE_OR_URL -topics 'app\.public\..*' -create-tables
//
// The manuals are docs/sink.md and docs/operations.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/cdcapply/cdcapply/internal/app/cli"
)

// A command returns a usageError for exit status 2, and any other error for 1.
type command struct {
	name, summary string
	run           func(ctx context.Context, args []string, stdout, stderr io.Writer) error
}

var commands = []command{
	{"run", "apply topics to tables", runCommand},
	{"check", "list what would go wrong in a run, and change nothing", checkCommand},
	{"dead-letters", "list the dead letters, or apply them", deadLettersCommand},
	{"status", "show how far the tables have come", statusCommand},
	{"explain", "say what became of one key", explainCommand},
	{"prune", "forget old delete markers", pruneCommand},
	{"resync", "start a new epoch for a new snapshot, or sweep after it", resyncCommand},
	{"erase", "remove a key's data and keep it out", eraseCommand},
	{"verify", "compare the tables with their sources", verifyCommand},
	{"repair", "make the rows that differ as the source has them", repairCommand},
	{"sequences", "move the tables' sequences past their keys, for a cutover", sequencesCommand},
	{"version", "print the program's version", versionCommand},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the program at once
	os.Exit(sink(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// sink runs one command line, and returns the exit status.
func sink(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	stdout, stderr = cli.Safe(stdout), cli.Safe(stderr)
	if len(args) == 0 {
		listCommands(stderr)
		return 2
	}
	if slices.Contains([]string{"help", "-h", "-help", "--help"}, args[0]) {
		listCommands(stdout)
		return 0
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if i < 0 {
		fmt.Fprintln(stderr, "sink: the first argument must be a command")
		listCommands(stderr)
		return 2
	}
	err := commands[i].run(ctx, args[1:], stdout, stderr)
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	for _, line := range explained(err) {
		fmt.Fprintf(stderr, "sink %s: %s\n", args[0], line)
	}
	if _, misused := errors.AsType[usageError](err); misused {
		fmt.Fprintf(stderr, "Run `sink %s -h` for its flags.\n", args[0])
		return 2
	}
	return 1
}

func versionCommand(_ context.Context, args []string, stdout, stderr io.Writer) error {
	if err := parseOnlyFlags(newFlagSet("version", "", stderr), args); err != nil {
		return err
	}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return errors.New("it was built without its version")
	}
	fmt.Fprintln(stdout, "sink", build.Main.Version, build.GoVersion)
	return nil
}

func listCommands(w io.Writer) {
	fmt.Fprint(w, "usage: sink COMMAND [flags]\n\n")
	for _, c := range commands {
		fmt.Fprintf(w, "  %-13s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\nRun `sink COMMAND -h` for its flags.\n")
}
