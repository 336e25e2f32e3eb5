package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

// catchUp is the consumer's CatchUp, but goes on from the topic's last snapshot
// if it has several. Nobody can resync a map, and each start would meet them again.
func catchUp[K comparable, V any](ctx context.Context, consumer *kafka.Consumer, config *Config[K, V], jobs *maintain.Table[string, V]) error {
	c := config.Kafka
	err := consumer.CatchUp(ctx)
	stop, ok := errors.AsType[*stream.Error](err)
	if !ok || cdc.CodeOf(stop) != "second-snapshot" {
		return err
	}
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(c.Brokers...)}, c.Options...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	old, err := kafka.FindOldSnapshot(ctx, client, c.Topics[stop.Topic], stop, time.Now())
	if old == nil {
		return errors.Join(stop, err)
	}
	if !old.Whole && !old.Covers && !config.TrustSnapshots {
		return &cdc.Error{Code: "snapshot-unproven", Topic: stop.Topic, Options: []string{"TrustSnapshots"}, Err: fmt.Errorf(
			"the last snapshot of topic %q may lack rows, and nothing shows whether the source deleted them or a filter left them out; "+
				"set TrustSnapshots if it is whole, or else have the connector send a whole one", stop.Topic)}
	}
	cmp.Or(c.Logger, slog.Default()).Info("going on from the topic's last snapshot, and deleting the rows that it lacks", "topic", stop.Topic)
	if _, err := jobs.Resync(ctx, maintain.ResyncOptions{Offsets: old.Offsets, Order: config.Order}); err != nil {
		return err
	}
	// An incomplete row or a half-done key change may be one that the sweep removes.
	unfinished := consumer.CatchUp(ctx)
	if _, err := jobs.Sweep(ctx, maintain.SweepOptions[string]{Ends: kafka.Ends(client, stop.Topic)}); err != nil {
		return errors.Join(unfinished, fmt.Errorf("deleting the rows that the topic's last snapshot lacks: %w", err))
	}
	if unfinished != nil {
		return consumer.CatchUp(ctx)
	}
	return nil
}
