package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
)

// partitions lets the JDBC sink run two tasks.
const partitions = 2

// A topic holds changes as Debezium writes them: with schemas, and with a
// tombstone after each delete. It can be spread over several, one for each table.
type topic struct {
	names    []string
	producer *kgo.Client
	events   int                 // written so far
	counts   [][partitions]int32 // of the events in each
}

func (s *servers) newTopic(ctx context.Context, tables int) (t *topic, err error) {
	if s.cluster == nil {
		options := pipeline.Options{FullSpeed: true}
		if s.withConnect {
			options.Plugins = []pipeline.Plugin{pipeline.JDBCSink}
		}
		if s.cluster, err = pipeline.Start(ctx, options); err != nil {
			return nil, err
		}
		s.running.add(s.cluster.Stop)
	}
	t = &topic{names: numbered(s.newName()+".public."+tableName, tables), counts: make([][partitions]int32, tables)}
	t.producer, err = kgo.NewClient(kgo.SeedBrokers(s.cluster.Brokers), kgo.DefaultProduceTopic(t.names[0]), kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	if err != nil {
		return nil, err
	}
	s.clients.add(func() error { t.producer.Close(); return nil })
	for _, name := range t.names {
		if err := s.cluster.CreateTopic(ctx, name, partitions, nil); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (c *change) records() []*kgo.Record {
	key, value := c.envelope(true)
	partition := int32(uint64(c.ID) % partitions)
	records := []*kgo.Record{{Partition: partition, Key: key, Value: value}}
	if c.op == remove {
		records = append(records, &kgo.Record{Partition: partition, Key: key})
	}
	return records
}

// write appends a log, with a progress row after every 250 or so events of a partition.
func (t *topic) write(ctx context.Context, log []change) error {
	for batch := range slices.Chunk(log, 250*partitions*len(t.names)) {
		var records []*kgo.Record
		add := func(c *change, table int) (partition int32) {
			for _, r := range c.records() {
				r.Topic, partition, records = t.names[table], r.Partition, append(records, r)
			}
			return partition
		}
		for i := range batch {
			table := int(batch[i].ID) / partitions % len(t.names)
			t.counts[table][add(&batch[i], table)]++
		}
		t.events += len(batch)
		for table, counts := range t.counts {
			for partition, count := range counts {
				add(progressRow(partition, count), table)
			}
		}
		if err := t.producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

// progressRow says how many events came before it on a partition. So the
// progress of every sink is read in the same way: from what it has committed.
func progressRow(partition int, events int32) *change {
	return &change{op: update, lsn: uint64(events) + 1, row: row{ID: int64(partition - partitions), Account: events}}
}

// progress returns how many events of a topic the table has.
func (d database) progress(ctx context.Context) (events int, err error) {
	// By key, since a scan would slow the sink down whatever the planner thinks.
	// Without parameters, so that it is planned once.
	var lookups []string
	for partition := range partitions {
		lookups = append(lookups, d.union(fmt.Sprintf("SELECT account FROM %%s WHERE id = %d", progressRow(partition, 0).ID)))
	}
	err = d.QueryRowContext(ctx, "SELECT coalesce(sum(account), 0) FROM ("+strings.Join(lookups, " UNION ALL ")+") progress").Scan(&events)
	return events, err
}
