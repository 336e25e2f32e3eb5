package kafka_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/compacted"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store/memory"
)

func Example() {
	ctx := context.Background()
	cluster := clusterWith("users",
		kgo.KeyStringRecord("1", `{"name":"Ada"}`),
		kgo.KeyStringRecord("2", `{"name":"Grace"}`),
		&kgo.Record{Key: []byte("1")}, // a tombstone
	)
	defer cluster.Close()

	type user struct {
		Name string `json:"name"`
	}
	table := memory.New[string, user]()
	decoder, err := compacted.New(compacted.Config[user]{})
	if err != nil {
		log.Fatal(err)
	}
	users, err := stream.New(stream.Config[user]{Store: table, Decoder: decoder})
	if err != nil {
		log.Fatal(err)
	}
	consumer, err := kafka.New(kafka.Config{
		Brokers: cluster.ListenAddrs(),
		Group:   "users-copy",
		Topics:  map[string]*stream.Stream{"users": users},
		Logger:  slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := consumer.CatchUp(ctx); err != nil { // or Run, to go on for ever
		log.Fatal(err)
	}

	fmt.Println(users.Counts())
	for row, err := range cdc.Rows(ctx, table) {
		fmt.Println(row.Key, row.Value.Name, err)
	}
	// Output:
	// 2 applied, 1 deleted
	// 2 Grace <nil>
}

// clusterWith starts a broker in this process, with one topic.
func clusterWith(topic string, records ...*kgo.Record) *kfake.Cluster {
	cluster := kfake.MustCluster(kfake.SeedTopics(1, topic))
	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic(topic))
	if err != nil {
		log.Fatal(err)
	}
	defer producer.Close()
	if err := producer.ProduceSync(context.Background(), records...).FirstErr(); err != nil {
		log.Fatal(err)
	}
	return cluster
}
