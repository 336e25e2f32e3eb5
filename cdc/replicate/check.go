package replicate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/cdc/formats"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// CheckOptions name what [Replicator.Check] may read beside what the Config names.
type CheckOptions struct {
	_ [0]func() // not comparable, so that it can gain a field of any type

	// Source is the database that the changes come from. It is optional.
	Source *sql.DB
}

// A CheckReport is what [Replicator.Check] found.
type CheckReport struct {
	_ struct{}

	// Tables maps each topic that holds rows to the table that it would feed.
	Tables map[string]string
	// Problems would stop a run, or make a table wrong. Each names its cure.
	Problems []error
}

// Check looks for what would go wrong in a run, and changes nothing. It reads
// the oldest and the newest messages of each topic, not those in between. The
// error says that the target or the brokers could not be asked at all.
func (r *Replicator) Check(ctx context.Context, opts CheckOptions) (CheckReport, error) {
	u, err := r.newRun(ctx)
	if err != nil {
		return CheckReport{}, err
	}
	u.options.Logger, u.options.names = slog.New(slog.DiscardHandler), newNames(u.options.Mapping)
	c := &check{run: u, CheckOptions: opts, CheckReport: CheckReport{Tables: map[string]string{}}, families: map[string][]string{}, warned: map[string]bool{}}
	client, err := kgo.NewClient(r.clientOptions()...)
	if err != nil {
		return CheckReport{}, err
	}
	defer client.Close()
	c.admin = kadm.NewClient(client)

	asking, cancel := context.WithTimeout(ctx, askFor)
	defer cancel()
	all, err := c.admin.ListTopics(asking)
	if err != nil {
		return CheckReport{}, fmt.Errorf("listing the topics: %w", err)
	}
	topics := slices.DeleteFunc(all.Names(), func(topic string) bool { return !u.follows(topic) })
	for _, topic := range slices.Sorted(maps.Keys(r.config.Routes)) {
		if !all.Has(topic) {
			c.add(fmt.Errorf("topic %q does not exist, or may not be described; check its name and the rights", topic))
		}
	}
	if len(topics) == 0 && u.pattern != nil {
		c.add(fmt.Errorf("no topic's whole name matches %s; check the pattern, and that the connector runs", r.config.Pattern))
	}
	if letters := u.options.DeadLetters.Topic; letters != "" {
		d, err := kafka.NewDeadLetters(client, letters, "any")
		if err == nil {
			err = d.Check(asking)
		}
		c.add(err)
	}
	if r.config.Transactions.Topic != "" {
		c.add(c.transactions(ctx, all))
	}
	for _, topic := range topics {
		c.add(c.topic(ctx, topic))
	}
	for _, name := range u.options.names.unseenOf(slices.Collect(maps.Keys(u.options.Mask))) {
		c.add(&cdc.Error{Code: "no-such-column", Column: name, Options: []string{"Mask"},
			Err: fmt.Errorf("no topic's newest row has a column %q to mask; check its spelling, and that TABLE in TABLE.COLUMN is the target's name", name)})
	}
	for _, root := range slices.Sorted(maps.Keys(c.families)) {
		if members := union(c.families[root]); len(members) > 1 && slices.Contains(members, root) {
			c.add(fmt.Errorf("the source's table %q and its partitions all have topics (%q), and only one side gets its changes; "+
				"set publish.via.partition.root=true, and leave the partitions out of the connector's tables and of the pattern", root, members))
		}
	}
	if r.config.Connect != "" {
		c.add(checkConnect(ctx, r.config.Connect, slices.Collect(maps.Keys(c.Tables)))...)
	}
	return c.CheckReport, context.Cause(ctx)
}

const (
	askFor = 30 * time.Second
	// shortRetention would not outlast a weekend on which the sinks are down.
	shortRetention = 72 * time.Hour
)

type check struct {
	*run
	CheckOptions
	CheckReport
	admin    *kadm.Client
	families map[string][]string // the source's tables, by the partitioned one that they are part of
	warned   map[string]bool
}

func (c *check) add(problems ...error) {
	for _, p := range problems {
		if p != nil && !slices.ContainsFunc(c.Problems, func(known error) bool { return known.Error() == p.Error() }) {
			c.Problems = append(c.Problems, p)
		}
	}
}

// transactions checks the transaction topic, and the connector that writes it.
func (c *check) transactions(ctx context.Context, all kadm.TopicDetails) error {
	topic := c.config.Transactions.Topic
	if c.config.Connect != "" {
		// checkConnect reports an address that does not answer.
		if err := (&offsets{address: c.config.Connect, topic: topic}).find(ctx); cdc.CodeOf(err) != "" {
			c.add(err)
		}
	}
	switch {
	case !all.Has(topic):
		return unfitForTransactions("no-transactions", topic, "does not exist; check its name, and set provide.transaction.metadata=true in the connector")
	case len(all[topic].Partitions) > 1:
		return unfitForTransactions("no-commit-order", topic, "has several partitions, which lose the order of the commits; make it anew with one")
	}
	s, err := takeSample(ctx, c.admin, c.clientOptions(), topic)
	if err != nil {
		return fmt.Errorf("topic %q cannot be read: %w; the user needs the rights Describe and Read", topic, err)
	}
	decode := debezium.Boundaries(c.options.Registry)
	for _, m := range s.newest {
		if _, err := decode(ctx, m); err != nil {
			return unfitForTransactions("no-transactions", topic, fmt.Sprintf("cannot give the transactions, at offset %d: %v", m.Offset, err))
		}
	}
	s.starts = nil // no table has a position in it
	return c.retention(ctx, topic, s, nil)
}

func unfitForTransactions(code, topic, why string) error {
	return &cdc.Error{Code: code, Topic: topic, Options: []string{"Transactions"}, Err: fmt.Errorf("topic %q %s", topic, why)}
}

// topic checks a topic and its table, and returns the problem that ends that.
func (c *check) topic(ctx context.Context, topic string) error {
	s, err := takeSample(ctx, c.admin, c.clientOptions(), topic)
	if err != nil {
		return fmt.Errorf("topic %q cannot be read: %w; the user needs the rights Describe and Read", topic, err)
	}
	l, err := c.trace(ctx, topic, s.oldest)
	switch {
	case errors.Is(err, kafka.ErrNoTable), errors.Is(err, kafka.ErrNotYet) && l.table == "":
		return nil
	case err != nil && !errors.Is(err, kafka.ErrNotYet):
		return err
	}
	for other, table := range c.Tables {
		if table == l.table && l.matched {
			return twoSources(table, topic, other)
		}
	}
	c.Tables[topic] = l.table
	t := newTable(c.db, l, c.optionsOf(l.table))
	marks, err := t.load(ctx)
	if err != nil {
		return err
	}
	c.add(t.shaper.checkSecret(), c.retention(ctx, topic, s, marks))
	if c.Source != nil {
		c.add(c.source(ctx, t))
	}
	if _, err := t.Store.DDL(ctx); cdc.CodeOf(err) == "no-table" && t.options.Create {
		return nil // it is made from the first row, which has yet to come
	} else if err != nil {
		return t.explainMissing(err)
	}
	if t.description, err = t.Store.Describe(ctx); err != nil && cdc.CodeOf(err) != "no-table" { // one that is yet to be made
		return err
	} else if denied := t.description.Denied; len(denied) > 0 {
		c.add(t.fail(fmt.Errorf("the user lacks the rights %s on it; grant them", strings.Join(denied, ", "))))
	}
	if marks != nil && !t.options.Adopt {
		c.add(t.Store.Check(ctx))
	}
	return c.newest(ctx, t, s.newest)
}

// newest checks that a topic's newest messages can be read, and fit the table.
func (c *check) newest(ctx context.Context, t *Table, messages []cdc.Message) error {
	o := t.options
	o.Mapping = t.Mapping
	config := o.decoding()
	config.Warn = func(warning string) {
		if !c.warned[warning] { // a connector's setting shows in all its tables
			c.add(t.fail(&cdc.Error{Code: "lossy-setting", Err: errors.New(warning)}))
		}
		c.warned[warning] = true
	}
	d, err := formats.New(config)
	if err != nil {
		return err
	}
	var last cdc.Change[cdc.Row]
	var lastMessage cdc.Message
	for _, m := range messages {
		changes, err := d.Decode(ctx, nil, m)
		if err != nil {
			return fmt.Errorf("topic %q, partition %d, offset %d: %w", m.Topic, m.Partition, m.Offset, err)
		}
		for _, change := range changes {
			if change.Data != nil && !change.Time.Before(last.Time) {
				last, lastMessage = change, m
			}
		}
	}
	for column := range t.options.Mask {
		if t.Mapping.hides(column, &last) || slices.Contains(slices.Concat(t.saved.Confirmed, t.Mapping.Ignore), column) {
			o.names.found(t.Name, column)
		}
	}
	if last.Data != nil {
		switch whole := c.config.Transactions.Topic != "" && !last.Snapshot; {
		case whole && last.Transaction == nil:
			c.add(unfitForTransactions("no-transactions", t.lead.topic, "has changes that do not name their transaction; "+
				"have the connector send envelopes, with provide.transaction.metadata=true"))
		case whole && last.Transaction.Order == 0:
			c.add(unfitForTransactions("no-commit-order", t.lead.topic, "has changes with neither a sequence of PostgreSQL nor a GTID; on MySQL set gtid_mode=ON"))
		}
		c.add(t.newGuard(false).checkChange(ctx, lastMessage, &last))
	}
	if err := t.shaper.change(&last); err != nil {
		return t.fail(err)
	}
	if last.Schema == nil {
		return nil
	}
	if err := t.Store.Fits(ctx, last.Schema); cdc.CodeOf(err) != "no-table" {
		return err
	}
	return nil
}

func (c *check) retention(ctx context.Context, topic string, s sample, marks map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, askFor)
	defer cancel()
	configs, err := c.admin.DescribeTopicConfigs(ctx, topic)
	if err == nil {
		err = configs[0].Err
	}
	if err != nil {
		return fmt.Errorf("the settings of topic %q cannot be read: %w; the user needs the right DescribeConfigs", topic, err)
	}
	settings := map[string]string{}
	for _, config := range configs[0].Configs {
		settings[config.Key] = config.MaybeValue()
	}
	if c.config.Transactions.Topic != "" && strings.Contains(settings["cleanup.policy"], "compact") {
		return unfitForTransactions("compacted-transactions", topic, "is compacted, which removes parts of transactions; set its cleanup.policy=delete")
	}
	if settings["cleanup.policy"] == "compact" {
		return nil // it drops nothing that has not been replaced, for a reader that keeps up
	}
	if ms, _ := strconv.ParseInt(settings["retention.ms"], 10, 64); ms > 0 && ms < shortRetention.Milliseconds() {
		c.add(fmt.Errorf("topic %q keeps messages for %v, and a longer outage would need a resync; raise its retention.ms to 3 days or more", topic, time.Duration(ms)*time.Millisecond))
	}
	for partition, start := range s.starts {
		p, err := stored.ReadMark[stored.Position](marks, stored.Partition{Topic: topic, Number: partition}.Mark())
		switch {
		case err != nil:
			return err
		case p.Next > 0 && p.Next < start:
			return fmt.Errorf("topic %q has lost messages that were not applied; raise its retention.ms, and resync", topic)
		case p.Next == 0 && start > 0 && !c.config.Kafka.AcceptMissingStart:
			return &cdc.Error{Code: "missing-start", Topic: topic, Options: []string{"AcceptMissingStart"},
				Err: fmt.Errorf("the first messages of topic %q are gone; take a new snapshot, or set AcceptMissingStart if the rest holds every row", topic)}
		}
	}
	return nil
}

func (c *check) source(ctx context.Context, t *Table) error {
	if s := t.lead.schema; s != nil && t.saved.Source.Name == "" {
		t.saved.Source = origin{s.Database, s.Namespace, s.Name}
		if len(t.Mapping.Key) == 0 { // Debezium can take a unique index for the key
			t.description.Key = t.Mapping.namesOf(s.Key)
		}
	}
	s, err := t.source(ctx, c.Source, "")
	if err != nil {
		return fmt.Errorf("the source of table %q: %w", t.Name, err)
	}
	identity := s.inner.ReplicaIdentity()
	if identity == "" {
		return nil // the rest is about PostgreSQL
	}
	if _, err := t.Store.Describe(ctx); cdc.CodeOf(err) == "no-table" && len(s.Generated()) > 0 {
		c.add(t.fail(&cdc.Error{Code: "generated-column", Options: []string{"Ignore"},
			Err: fmt.Errorf("PostgreSQL does not stream the source's generated columns %q; make the table yourself, with them generated, or Ignore them", s.Generated())}))
	}
	schema, name := splitName(s.name)
	var root string
	err = c.Source.QueryRowContext(ctx, `SELECT r.relnamespace::regnamespace || '.' || r.relname FROM pg_class r
		WHERE r.oid = coalesce(pg_partition_root(to_regclass(concat_ws('.', quote_ident(nullif($1, '')), quote_ident($2)))), 0)`, schema, name).Scan(&root)
	if err == nil {
		c.families[root] = append(c.families[root], s.name)
	} else if !errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("the source of table %q: %w", t.Name, err)
	}
	if _, noKey := sqlstore.NewReader(ctx, c.Source, schema, name); identity == "nothing" || identity == "default" && noKey != nil {
		return fmt.Errorf("the source's table %q does not log a key with its updates and deletes; give it a primary key and REPLICA IDENTITY DEFAULT, or REPLICA IDENTITY FULL", s.name)
	}
	return nil
}
