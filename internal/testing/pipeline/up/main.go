// Command up starts a source database, Debezium, Kafka and an empty target
// database on loopback, prints how to try the sink on them, and removes them
// all on Ctrl-C.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

var shop = []string{
	`CREATE TABLE customers (id bigint PRIMARY KEY, name varchar(100) NOT NULL, balance numeric(12,2), joined date)`,
	`CREATE TABLE products (sku varchar(20) PRIMARY KEY, title varchar(100) NOT NULL, price numeric(8,2) NOT NULL)`,
	`CREATE TABLE orders (id bigint PRIMARY KEY, customer bigint NOT NULL, sku varchar(20) NOT NULL, quantity integer NOT NULL)`,
	`INSERT INTO customers VALUES (1, 'Ana', 12.30, '2024-02-29'), (2, 'Ben', 0, '2025-01-15'), (3, 'Chi', 99.95, NULL)`,
	`INSERT INTO products VALUES ('tea', 'Green tea', 4.50), ('cup', 'Cup', 12)`,
	`INSERT INTO orders VALUES (1, 1, 'tea', 2), (2, 1, 'cup', 1)`,
}

func main() {
	database := flag.String("source", "postgres", "the kind of database: postgres or mysql")
	flag.Parse()
	kind, ok := map[string]dburl.Kind{"postgres": dburl.Postgres, "mysql": dburl.MySQL}[*database]
	if !ok || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, kind); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "up:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, kind dburl.Kind) (err error) {
	fmt.Fprintf(os.Stderr, "Starting %v, Kafka and Debezium. The first run downloads their jars.\n", kind)
	server, err := pipeline.StartSource(ctx, kind)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	source, err := create(ctx, server, "shop", shop...)
	if err != nil {
		return err
	}
	target, err := create(ctx, server, "replica")
	if err != nil {
		return err
	}

	cluster, err := pipeline.Start(ctx, pipeline.Options{Plugins: []pipeline.Plugin{pipeline.SourcePlugin(kind)}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	connector := cluster.Source("demo", source, ".*").With(pipeline.WholeDatabase(source))
	if err := cluster.AddConnector(ctx, "demo", connector); err != nil {
		return err
	}
	// A sink that is started at once should find the whole snapshot. Debezium calls
	// each table's last row "last" or "last_in_data_collection".
	for _, table := range []string{"customers", "products", "orders"} {
		if err := cluster.AwaitText(ctx, "demo."+pipeline.Qualified(source, table), `"snapshot":"last`, 1); err != nil {
			return err
		}
	}

	fmt.Printf(`
SOURCE='%s'
TARGET='%s'
KAFKA=%s
CONNECT=%s

The logs are in %s.

Keep the target equal to the source:

  go run ./examples/sink run -brokers %[3]s -db '%[2]s' -topics 'demo\..*' -create-tables

Change the source as you like, then compare the two:

  go run ./examples/sink verify -db '%[2]s' -source '%[1]s'

Ctrl-C stops everything and removes its data.
`, source.URL, target.URL, cluster.Brokers, cluster.ConnectURL, cluster.LogDir())
	<-ctx.Done()
	return nil
}

// create makes a database and runs statements in it. The result is closed.
func create(ctx context.Context, server *testdb.Server, name string, statements ...string) (*testdb.DB, error) {
	db, err := server.Create(ctx, name)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	return db, pipeline.Exec(ctx, db, statements...)
}
