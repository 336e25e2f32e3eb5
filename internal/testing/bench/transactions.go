package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A transactionalTopic is a topic whose connector provides transaction metadata.
type transactionalTopic struct {
	*topic
	boundaries string
	xid        int
	commit     uint64 // the last one's LSN
	records    []*kgo.Record
}

func (b *bench) publishTransactions(ctx context.Context, w *workload, rows int) (*transactionalTopic, error) {
	plain, err := b.newTopic(ctx, 1)
	if err != nil {
		return nil, err
	}
	prefix, _, _ := strings.Cut(plain.names[0], ".")
	t := &transactionalTopic{topic: plain, boundaries: prefix + ".transaction"}
	err = b.cluster.CreateTopic(ctx, t.boundaries, 1, nil)
	for _, log := range [][]change{w.fill, w.changes} {
		left := len(log)
		for changes := range slices.Chunk(log, rows) {
			if left -= len(changes); err == nil {
				err = t.transact(ctx, changes, left == 0 || t.xid%100 == 0)
			}
		}
	}
	return t, errors.Join(err, t.flush(ctx))
}

// transact appends one transaction, which may end with the progress rows.
func (t *transactionalTopic) transact(ctx context.Context, changes []change, progress bool) error {
	t.xid++
	t.events += len(changes)
	last, rows := changes[len(changes)-1].lsn, 0
	t.boundary(fmt.Sprintf(`"status":"BEGIN","id":"%d:%d","event_count":null,"data_collections":null`, t.xid, changes[0].lsn))
	add := func(c *change) *kgo.Record {
		rows++
		records := c.records()
		r := records[0]
		r.Value = bytes.Replace(r.Value, fmt.Appendf(nil, `[\"%d\",`, c.lsn), fmt.Appendf(nil, `[\"%d\",`, t.commit), 1)
		r.Value = bytes.Replace(r.Value, []byte(`"transaction":null`),
			fmt.Appendf(nil, `"transaction":{"id":"%d:%d","total_order":%d,"data_collection_order":%[3]d}`, t.xid, c.lsn, rows), 1)
		t.records = append(t.records, records...)
		return r
	}
	for i := range changes {
		if t.counts[0][add(&changes[i]).Partition]++; len(t.records) >= 250*partitions {
			if err := t.flush(ctx); err != nil {
				return err
			}
		}
	}
	for partition, count := range t.counts[0] {
		if c := progressRow(partition, count); progress {
			c.lsn = last + 1 + uint64(partition)
			add(c)
		}
	}
	t.commit = last + 1 + partitions
	t.boundary(fmt.Sprintf(`"status":"END","id":"%d:%d","event_count":%d,"data_collections":[{"data_collection":"public.%s","event_count":%[3]d}]`,
		t.xid, t.commit, rows, tableName))
	return nil
}

var boundarySchema = structSchema(false, `"name":"io.debezium.connector.common.TransactionMetadataValue","version":1`,
	field("string", false, "status", ""), field("string", false, "id", ""), field("int64", true, "event_count", ""),
	`{"type":"array","items":`+structSchema(true, `"name":"event.collection","version":1`, field("string", false, "data_collection", ""),
		field("int64", false, "event_count", ""))+`,"optional":true,"field":"data_collections"}`,
	field("int64", false, "ts_ms", ""))

func (t *transactionalTopic) boundary(members string) {
	value := fmt.Appendf(nil, `{"schema":%s,"payload":{%s,"ts_ms":%d}}`, boundarySchema, members, (&change{lsn: t.commit}).time().UnixMilli())
	t.records = append(t.records, &kgo.Record{Topic: t.boundaries, Key: fmt.Appendf(nil, `{"id":"%d"}`, t.xid), Value: value})
}

func (t *transactionalTopic) flush(ctx context.Context) error {
	defer func() { t.records = nil }()
	return t.producer.ProduceSync(ctx, t.records...).FirstErr()
}

// startWhole starts `sink run -transactions`. The short wait only ends the empty snapshot sooner.
func (t *transactionalTopic) startWhole(b *bench, ctx context.Context, _ *topic) (*consumer, error) { //nolint:revive // a startFunc
	return b.startSinkWith(ctx, t.topic, "-transactions", t.boundaries, "-transaction-wait", "1s")
}

// transactionRate compares `sink run` with and without -transactions, on a
// backlog of five-row transactions.
func (b *bench) transactionRate(ctx context.Context) error {
	w := generate(b.topicShape(1))
	t, err := b.publishTransactions(ctx, w, 5)
	if err != nil {
		return err
	}
	return b.raceLaps(ctx, "transactions/sink-run/key-by-key", 0.7, w, lap{t.startWhole, t.topic}, lap{(*bench).startSink, t.topic})
}

// transactionMemory gives `sink run -transactions` one transaction of a million rows.
func (b *bench) transactionMemory(ctx context.Context) error {
	w := generate(b.topicShape(10))
	w.fill, w.changes = nil, slices.Concat(w.fill, w.changes)[:w.events]
	t, err := b.publishTransactions(ctx, w, len(w.changes))
	if err != nil {
		return err
	}
	d, err := b.drain(ctx, t.startWhole, t.topic, w)
	if err == nil {
		b.add("transactions/sink-run/memory", 1, samples{memoryLimit / float64(d.peak)}, "%d MiB", d.peak>>20)
	}
	return err
}
