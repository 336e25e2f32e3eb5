// Package replicate keeps the tables of an SQL database equal to their sources.
// It is the one place where a store, a decoder, dead letters and a stream are put
// together: [Open] does that for one table, and a [Replicator] feeds any number
// of them from Kafka.
//
// The caller must guarantee what packages stream and kafka ask for.
package replicate

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"sync"

	"github.com/cdcapply/cdcapply/cdc/kafka"
)

// Config holds the settings of a [Replicator].
type Config struct {
	_ struct{}

	// Kafka needs Brokers and a Group. Its Topics, Match, Open and Transactions are
	// set for you. Its Logger and RetryFor hold for the tables too.
	Kafka kafka.Config
	// Pattern is a regular expression for the whole names of topics to follow,
	// also those that appear later. Each feeds the table that it has fed before,
	// or else the one that its messages name: with the source's schema on
	// PostgreSQL, and without elsewhere. Two that would share a table are refused,
	// and those that hold no table, such as heartbeats, are left alone.
	//
	// With a Pattern, a table that stops is reported and the others go on; see
	// KeepGoing in [kafka.Config].
	Pattern string
	// Routes maps topics to their tables, each as TABLE or SCHEMA.TABLE. A route
	// wins over Pattern, so it can give one table another name.
	Routes map[string]string

	// Transactions, if it has a Topic, applies each source transaction whole. Any
	// table's stop then ends the run.
	Transactions Transactions
	// Connect is the address of Kafka Connect's REST API, such as http://host:8083.
	// It is optional. Transactions asks there how far the connector has sent, and
	// [Replicator.Check] reads the connector's settings.
	Connect string

	// Options are those of every table.
	Options Options
}

// A Replicator applies topics to the tables of one database.
type Replicator struct {
	db      *sql.DB
	config  Config
	pattern *regexp.Regexp

	mu     sync.Mutex
	tables map[string]*Table // by topic
}

// New returns a replicator on db, which it never closes. It does not connect.
func New(db *sql.DB, c Config) (*Replicator, error) {
	_, toLetters := c.Routes[c.Options.DeadLetters.Topic]
	switch {
	case db == nil:
		return nil, errors.New("a replicator needs a database")
	case len(c.Routes) == 0 && c.Pattern == "":
		return nil, errors.New("a replicator needs a Pattern or Routes")
	case toLetters:
		return nil, errors.New("dead letters need a topic of their own")
	}
	c.Routes = maps.Clone(c.Routes)
	c.Kafka.Logger = cmp.Or(c.Kafka.Logger, c.Options.Logger, slog.Default())
	c.Options.Logger = cmp.Or(c.Options.Logger, c.Kafka.Logger)
	r := &Replicator{db: db, config: c, tables: map[string]*Table{}}
	if c.Pattern != "" {
		if _, err := regexp.Compile(c.Pattern); err != nil {
			return nil, fmt.Errorf("the pattern of the topics: %w", err)
		}
		var err error
		if r.pattern, err = regexp.Compile(`^(?:` + c.Pattern + `)$`); err != nil {
			return nil, fmt.Errorf("the pattern of the topics: %w", err)
		}
	}
	if err := cmp.Or(c.Options.Check(), c.Transactions.check(&c.Options)); err != nil {
		return nil, err
	}
	return r, nil
}

// Run opens the tables and feeds them until ctx is done; see [kafka.Consumer.Run].
// Only one call of Run or CatchUp may be under way.
//
// A second snapshot stops a table. If the topic had it before the table was set
// up, Run resyncs the table there and sweeps, provided that this is sure to delete
// only rows that the source has deleted; see [kafka.OldSnapshot].
func (r *Replicator) Run(ctx context.Context) error {
	err := r.runThroughBacklog(ctx, (*kafka.Consumer).Run)
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return nil
	}
	return err
}

// CatchUp is like Run, but returns once it has applied all that the topics held
// at its start; see [kafka.Consumer.CatchUp].
func (r *Replicator) CatchUp(ctx context.Context) error {
	return r.runThroughBacklog(ctx, (*kafka.Consumer).CatchUp)
}

// Tables returns the tables that have been opened so far, by topic. It can be
// called at any time.
func (r *Replicator) Tables() map[string]*Table {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.tables)
}

// Table returns the table that a topic feeds, or nil if none is open.
func (r *Replicator) Table(topic string) *Table {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tables[topic]
}
