// Dirtyread shows what a consumer's isolation level does to a table. It sends 15
// messages in transactions, commits 9 and aborts 6, and reads them twice.
//
//	go run ./examples/dirtyread [-out DIR] [-seed N] [-brokers HOST:PORT]
//
// Without -brokers it runs a broker in its own process.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	fs := flag.NewFlagSet("dirtyread", flag.ContinueOnError)
	fs.SetOutput(stderr)
	brokers := fs.String("brokers", "", "use the cluster at `HOST:PORT`, where a topic is made and removed again")
	out := fs.String("out", "", "write sent.csv, read_uncommitted.csv and read_committed.csv to this `folder`")
	seed := fs.Uint64("seed", 1, "picks the names, and the messages that are aborted")
	switch err := fs.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case fs.NArg() > 0:
		fmt.Fprintln(stderr, "dirtyread takes flags only; run it with -h")
		return 2
	}
	if err := show(ctx, *brokers, *out, *seed, stdout); err != nil {
		fmt.Fprintln(stderr, "dirtyread:", err)
		return 1
	}
	return 0
}

func show(ctx context.Context, brokers, out string, seed uint64, stdout io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	addresses := strings.Split(brokers, ",")
	if brokers == "" {
		cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
		if err != nil {
			return err
		}
		defer cluster.Close()
		addresses = cluster.ListenAddrs()
	}
	r, err := experiment(ctx, addresses, plan(seed))
	if err != nil {
		return err
	}
	r.print(stdout)
	if out != "" {
		if err := r.writeCSVs(out); err != nil {
			return err
		}
	}
	return r.check()
}
