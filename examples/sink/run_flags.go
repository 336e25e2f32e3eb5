package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/internal/app/cli"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
)

type runFlags struct {
	database dbFlags
	brokers  kafkaFlags
	cli.Decoding

	consumer       kafka.Config
	routes         map[string]string // topic to table
	pattern        string
	transactions   replicate.Transactions
	connect        string
	batchBytes     cli.Size
	sessionTimeout time.Duration
	maxParked      uint
	untilCaughtUp  bool
	metricsAddress string
	logLevel       slog.Level
	logJSON        bool
}

func (f *runFlags) register(fs *flag.FlagSet) {
	f.database.register(fs)
	f.brokers.register(fs)
	f.registerTables(fs)
	registerLetters(fs, &f.DeadLetters)
	f.Register(fs)
	f.routes, f.batchBytes = map[string]string{}, 12<<20
	fs.Func("topic", "apply a topic to a table, as `TOPIC=TABLE`; repeat it for more", f.addRoutes)
	fs.Func("topics", "follow every topic whose whole name matches this `regexp`, into the table that its messages name", f.addPattern)
	fs.StringVar(&f.consumer.Group, "group", "", "the consumer `group`, one for each target database (default: made from -db, -topic and -topics)")
	fs.StringVar(&f.transactions.Topic, "transactions", "", "apply source transactions whole, by the connector's transaction `topic`, such as app.transaction")
	fs.StringVar(&f.connect, "connect", "", "the `URL` of Connect's REST API, where -transactions asks how far the connector has sent, and sink check reads its settings")
	fs.DurationVar(&f.transactions.Wait, "transaction-wait", 30*time.Second, "without -connect, how long after its END all of a transaction is taken to be in Kafka")
	fs.BoolVar(&f.untilCaughtUp, "until-caught-up", false, "exit once all that the topics held at the start is applied")
	fs.BoolVar(&f.consumer.AcceptMissingStart, "accept-missing-start", false, "begin a topic although retention has removed its first messages")
	fs.IntVar(&f.consumer.BatchSize, "batch-size", 5000, "the most `messages` in one batch")
	fs.Var(&f.batchBytes, "batch-bytes", "the largest `size` of one batch's messages")
	fs.IntVar(&f.consumer.Writers, "writers", 2, "how many `transactions` may write a large batch at once; SQLite takes one")
	fs.DurationVar(&f.sessionTimeout, "session-timeout", 10*time.Second, "how long a killed process keeps its partitions")
	fs.DurationVar(&f.consumer.RetryFor, "retry-for", 0, "give up when Kafka or the database has failed for this long (default: never, or 1m with -until-caught-up)")
	fs.DurationVar(&f.ClockSkew, "clock-skew", 5*time.Second, "how far the source's clock may step before a change counts as out of order")
	fs.StringVar(&f.metricsAddress, "metrics", "", "serve /metrics, /healthz and /readyz on this `HOST:PORT`")
	fs.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	fs.BoolVar(&f.logJSON, "log-json", false, "log JSON lines")
}

func (f *runFlags) registerTables(fs *flag.FlagSet) {
	fs.TextVar(&f.Layout, "layout", f.Layout, "the table's `layout`: clean (versions in a ledger), in-row or json (default: as it was set up, or clean)")
	fs.TextVar(&f.History, "history", f.History, "the `mode` of the history of changes: on, keys (without row data) or off (default: as it was set up, or off)")
	fs.BoolVar(&f.AddColumns, "add-columns", false, "add a column that the table lacks, instead of stopping")
	fs.BoolVar(&f.KeepDeleted, "keep-deleted", false, "in layout in-row, a deleted row keeps its columns")
	fs.BoolVar(&f.AllowCascade, "allow-cascade", false, "allow foreign keys that cascade from the table")
	fs.UintVar(&f.maxParked, "max-parked", 10000, "stop when a table has refused more than this many `rows`")
	fs.BoolVar(&f.Adopt, "adopt", false, "accept a table that already has rows; any change replaces them")
	fs.BoolVar(&f.Create, "create-tables", false, "create missing tables from the messages' schemas, and alter tables when those schemas change")
	fs.BoolVar(&f.ReplicaRole, "replica-role", false, "switch off the target's triggers and foreign-key checks for the sink's connections")
	fs.StringVar(&f.OwnSchema, "own-schema", "", "the `schema` for the side tables (default: beside each table)")
	fs.Func("rename", "store columns under other names, as `col=name,...`", pairs(&f.Rename, "customers.mail=email"))
	fs.Func("mask", "hide the values of columns, as `col=mask,...`; the mask is null or hash", pairs(&f.Mask, "customers.ssn=null,email=hash"))
	registerMaskKey(fs, &f.MaskKey)
	fs.BoolVar(&f.Remap, "remap", false, "replace each table's saved -key, -ignore, -type, -placeholder, -prefix, -source-table, -rename, -mask and -round with those given")
}

func (f *runFlags) addPattern(pattern string) error {
	if _, err := regexp.Compile(pattern); err != nil {
		return err
	}
	if f.pattern != "" {
		pattern = "(?:" + f.pattern + ")|" + pattern
	}
	f.pattern = pattern
	return nil
}

func (f *runFlags) addRoutes(text string) error {
	for route := range strings.SplitSeq(text, ",") {
		topic, table, _ := strings.Cut(route, "=")
		if topic == "" || table == "" {
			return errors.New("want TOPIC=TABLE")
		}
		if earlier, ok := f.routes[topic]; ok && earlier != table {
			return errors.New("a topic goes to one table; run another sink, in another group, for the second")
		}
		f.routes[topic] = table
	}
	return nil
}

func (f *runFlags) parse(fs *flag.FlagSet, args []string) error {
	if err := parse(fs, args); err != nil {
		return err
	}
	for _, route := range fs.Args() { // as in -topic a=b c=d
		if strings.Contains(route, "://") || f.addRoutes(route) != nil {
			return usageError("an argument belongs to no flag, and is no further TOPIC=TABLE")
		}
	}
	switch {
	case len(f.routes) == 0 && f.pattern == "":
		return usageError("give -topics REGEXP, or -topic TOPIC=TABLE")
	case f.consumer.BatchSize < 1 || f.consumer.Writers < 1:
		return usageError("-batch-size and -writers must be at least 1")
	case f.sessionTimeout < time.Second:
		return usageError("-session-timeout must be at least 1s")
	case f.consumer.RetryFor < 0:
		return usageError("-retry-for cannot be negative")
	case f.transactions.Wait <= 0:
		return usageError("-transaction-wait must be above 0")
	case f.ClockSkew <= 0:
		return usageError("-clock-skew must be above 0")
	}
	f.MaxParked = cmp.Or(int(min(f.maxParked, math.MaxInt32)), -1) // the library takes 0 for its default
	if f.untilCaughtUp && f.consumer.RetryFor == 0 {
		f.consumer.RetryFor = time.Minute
	}
	if f.consumer.Group == "" {
		f.consumer.Group = defaultGroup(f.database.url, f.routes, f.pattern)
	}
	options, err := f.brokers.options()
	f.consumer.Brokers, f.consumer.BatchBytes = f.brokers.addresses(), int(f.batchBytes)
	f.consumer.Options = append(options, kgo.SessionTimeout(f.sessionTimeout), kgo.HeartbeatInterval(min(time.Second, f.sessionTimeout/3)))
	return err
}

func (f *runFlags) config(log *slog.Logger) replicate.Config {
	c := replicate.Config{Kafka: f.consumer, Pattern: f.pattern, Routes: f.routes, Connect: f.connect, Options: f.Options}
	c.Kafka.Logger, c.Transactions = log, f.transactions
	c.Transactions.Lease = f.sessionTimeout
	return c
}

// defaultGroup differs between databases. Sinks that shared a group would split
// the partitions, and each table would get only some.
func defaultGroup(database string, routes map[string]string, pattern string) string {
	database = dburl.Redact(database)
	if !strings.Contains(database, "://") {
		database, _ = filepath.Abs(database)
	}
	if !strings.Contains(database, "://") || strings.Contains(database, "localhost") || strings.Contains(database, "127.0.0.1") {
		host, _ := os.Hostname()
		database += " on " + host
	}
	hash := sha256.Sum256(append(fmt.Append(nil, database, routes), pattern...))
	return fmt.Sprintf("cdcapply-%x", hash[:6])
}

func (f *runFlags) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.logLevel}
	if f.logJSON {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
