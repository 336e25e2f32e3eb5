package replicate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/cdc/formats"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store/schema"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// Transactions say how source transactions are applied whole; see
// [kafka.Transactions]. The table cdc_transactions tells readers how far that is.
type Transactions struct {
	_ [0]func() // not comparable, so that it can gain a field of any type

	// Topic is the connector's transaction topic. Without one, changes are applied
	// key by key.
	Topic string
	// Wait matters only without [Config.Connect]: all of a transaction is taken to
	// be in Kafka this long after its END was sent. Zero means 30 seconds.
	Wait time.Duration
	// Lease is how long a second process lets the one that writes be silent, before
	// it takes over. Zero means 10 seconds.
	Lease time.Duration
}

const statusTable = "cdc_transactions"

var statusSchema = &schema.Table{Whole: true, Key: []string{"topic"}, Columns: []schema.Column{
	{Name: "topic", Type: schema.Type{Kind: schema.Text, Size: 249}, NotNull: true},
	{Name: "complete", Type: schema.Type{Kind: schema.Bool}, NotNull: true},
	{Name: "source_position", Type: schema.Type{Kind: schema.Text}},
	{Name: "source_time", Type: schema.Type{Kind: schema.Instant, Scale: 3, Scaled: true}},
}}

// check refuses the Options under which a transaction cannot be kept whole.
func (t *Transactions) check(o *Options) error {
	refuse := func(option, why string) error {
		return &cdc.Error{Code: "not-with-transactions", Options: []string{option, "Transactions"}, Err: errors.New("whole transactions " + why)}
	}
	switch {
	case t.Topic == "":
		return nil
	case o.DeadLetters.Table || o.DeadLetters.Topic != "":
		return refuse("DeadLetters", "cannot set a message aside; give dead letters no place")
	case o.Order == stream.Log:
		return refuse("Order", "need source order; leave Order out")
	case o.Format != formats.Auto && o.Format != formats.Debezium:
		return refuse("Format", "need Debezium's envelopes; leave Format out, and have the connector use no ExtractNewRecordState")
	}
	return nil
}

// transactions returns the consumer's settings, or nil if there are to be none.
func (u *run) transactions(ctx context.Context) (*kafka.Transactions, error) {
	t := u.config.Transactions
	if t.Topic == "" {
		return nil, nil
	}
	status, err := sqlstore.New(u.db, sqlstore.Config[string, cdc.Row]{
		Table: statusTable, Layout: sqlstore.Clean, Create: statusSchema, OwnSchema: u.options.OwnSchema, ReplicaRole: u.options.ReplicaRole,
	})
	if err == nil {
		err = u.await(ctx, func() error { return status.Setup(ctx) })
	}
	if err != nil {
		return nil, err
	}
	c := &kafka.Transactions{Topic: t.Topic, Decode: debezium.Boundaries(u.options.Registry), Store: status, Wait: t.Wait, Lease: t.Lease}
	if u.config.Connect == "" {
		return c, nil
	}
	o := &offsets{address: u.config.Connect, topic: t.Topic}
	c.Saved = o.saved
	// Connect may be down, and the tables can go on without it until a count is in doubt.
	if err := o.find(ctx); cdc.CodeOf(err) != "" {
		return nil, err
	} else if err != nil {
		u.options.Logger.Warn("will try again when it is needed", "error", err)
	}
	return c, nil
}

// offsets asks Connect how far the connector that writes a transaction topic is.
type offsets struct {
	address, topic string
	connector      string
}

func (o *offsets) find(ctx context.Context) error {
	connectors, err := listConnectors(ctx, o.address)
	if err != nil {
		return fmt.Errorf("cannot read Connect's REST API: %w; check its address, such as http://host:8083", err)
	}
	refuse := func(format string, args ...any) error {
		return &cdc.Error{Code: "no-transactions", Topic: o.topic, Options: []string{"Transactions", "Connect"}, Err: fmt.Errorf(format, args...)}
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(connectors)), func(name string) bool { return connectors[name].Info.Config["topic.prefix"] == "" })
	if len(names) > 1 { // a single one may have had its topics renamed
		names = slices.DeleteFunc(names, func(name string) bool {
			config := connectors[name].Info.Config
			return o.topic != config["topic.prefix"]+cmp.Or(config["topic.delimiter"], ".")+cmp.Or(config["topic.transaction"], "transaction")
		})
	}
	switch {
	case len(connectors) == 0: // as while a worker starts
		return errors.New("there is no connector at Connect's address; check that it is the right cluster")
	case len(names) != 1:
		return refuse("%d Debezium connectors at Connect's address write topic %q, and one must; check both", len(names), o.topic)
	case !strings.EqualFold(strings.TrimSpace(connectors[names[0]].Info.Config["provide.transaction.metadata"]), "true"):
		return refuse("connector %q does not say which transaction made a change; set provide.transaction.metadata=true", names[0])
	}
	o.connector = names[0]
	return nil
}

// saved is the Saved of [kafka.Transactions].
func (o *offsets) saved(ctx context.Context, origin string) (uint64, error) {
	if o.connector == "" {
		if err := o.find(ctx); err != nil {
			return 0, err
		}
	}
	var answer struct {
		Offsets []struct {
			Offset *savedOffset `json:"offset"`
		} `json:"offsets"`
	}
	if err := askConnect(ctx, o.address, "/connectors/"+url.PathEscape(o.connector)+"/offsets", &answer); err != nil {
		return 0, fmt.Errorf("reading the offsets of connector %q, which takes Connect 3.5: %w", o.connector, err)
	}
	if len(answer.Offsets) != 1 || answer.Offsets[0].Offset == nil {
		return 0, nil
	}
	return answer.Offsets[0].Offset.order(origin), nil
}

// A savedOffset is Debezium's. Connect saves it once Kafka has all records before it.
type savedOffset struct {
	Snapshot  any    `json:"snapshot"` // true, or the kind of snapshot
	Completed bool   `json:"snapshot_completed"`
	Commit    uint64 `json:"lsn_commit"`
	GTIDs     string `json:"gtids"` // those before the transaction under way
}

func (s *savedOffset) order(origin string) uint64 {
	if s.Snapshot != nil && s.Snapshot != false && s.Snapshot != "INCREMENTAL" && !s.Completed {
		return 0
	}
	order := max(s.Commit, 1)
	for set := range strings.SplitSeq(s.GTIDs, ",") {
		set = strings.TrimSpace(set)
		if rest, ok := strings.CutPrefix(set, origin); ok && origin != "" && strings.IndexAny(rest, ":-") == 0 {
			last, _ := strconv.ParseUint(set[strings.LastIndexAny(set, ":-")+1:], 10, 64)
			order = max(order, last)
		}
	}
	return order
}
