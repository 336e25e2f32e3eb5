package cache_test

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/cache"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

func start[K comparable](t *testing.T, c cache.Config[K, Customer], records ...string) (*cache.Map[K, Customer], []string, error) {
	cluster := kfake.MustCluster(kfake.SeedTopics(1, "customers"))
	t.Cleanup(cluster.Close)
	for i := 0; i < len(records); i += 2 {
		send(cluster.ListenAddrs(), records[i], records[i+1])
	}
	c.Topic, c.Kafka = "customers", kafka.Config{Brokers: cluster.ListenAddrs(), Logger: slog.New(slog.DiscardHandler)}
	m, err := cache.Start(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { <-m.Done() })
	return m, cluster.ListenAddrs(), m.CaughtUp(t.Context())
}

func TestOnlyRealChangesAreReported(t *testing.T) {
	t.Parallel()
	changes := make(chan string, 10)
	m, brokers, err := start(t, cache.Config[int, Customer]{
		OnChange:  func(key int, before, after *Customer) { changes <- fmt.Sprint(key, before, after) },
		Transform: func(c Customer) (Customer, bool, error) { return c, c.Name != "hidden", nil },
	}, "1", `{"name":"Ana"}`)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct{ key, value, want string }{
		{"1", `{"name":"Ana"}`, "1 <nil> &{0 Ana}"},
		{"1", `{"name":"Bo"}`, "1 &{0 Ana} &{0 Bo}"},
		{"2", `{"name":"Cy"}`, "2 <nil> &{0 Cy}"},
		{"1", `{"name":"hidden"}`, "1 &{0 Bo} <nil>"},
		{"2", ``, "2 &{0 Cy} <nil>"},
	} {
		send(brokers, "9", "") // a key that has no row
		send(brokers, step.key, step.value)
		if got := <-changes; got != step.want {
			t.Errorf("got %s, want %s", got, step.want)
		}
	}
	if rows := m.Rows(); len(rows) > 0 || m.Err() != nil {
		t.Errorf("%v are left (%v)", rows, m.Err())
	}
}

func TestKeys(t *testing.T) {
	t.Parallel()
	type place struct {
		Shop string
		ID   int
	}
	m, _, err := start(t, cache.Config[place, Customer]{}, `{"shop":"eu","id":7}`, `{"name":"Ana"}`)
	if want := (map[place]Customer{{"eu", 7}: {Name: "Ana"}}); err != nil || !maps.Equal(m.Rows(), want) {
		t.Errorf("got %v, %v", m.Rows(), err)
	}
	for _, key := range []string{`{"shop":"eu","id":7}`, `{"id":"a"}`, `{"id":7.5}`, "a"} {
		if _, _, err := start(t, cache.Config[int, Customer]{}, key, `{"name":"Ana"}`); cdc.CodeOf(err) != "key-type" {
			t.Errorf("%s as an int: %v", key, err)
		}
	}
}

func TestARowThatLacksAColumnIsReported(t *testing.T) {
	t.Parallel()
	_, _, err := start(t, cache.Config[int, Customer]{}, `{"id":7}`, `{"op":"u","after":{"id":7,"name":"__debezium_unavailable_value"},"source":{}}`)
	if !errors.Is(err, kafka.ErrParked) {
		t.Errorf("got %v", err)
	}
}

// change returns a message of PostgreSQL's connector.
func change(op string, id, lsn, second int) string {
	return fmt.Sprintf(`{"op":%q,"after":{"id":%d,"name":"at %d"},"source":{"connector":"postgresql","table":"customers","snapshot":"%t","lsn":%[3]d,"sequence":"[null,\"%[3]d\"]","ts_ms":%[5]d000}}`,
		op, id, lsn, op == "r", second)
}

func TestLogOrderGoesThroughAFailover(t *testing.T) {
	t.Parallel()
	records := []string{`{"id":1}`, change("c", 1, 900, 100), `{"id":1}`, change("u", 1, 5, 200)}
	if _, _, err := start(t, cache.Config[int, Customer]{}, records...); cdc.CodeOf(err) != "failover" {
		t.Errorf("in source order: %v", err)
	}
	m, _, err := start(t, cache.Config[int, Customer]{Order: stream.Log}, records...)
	if row, _ := m.Get(1); err != nil || row.Name != "at 5" {
		t.Errorf("in log order: got %v, %v", row, err)
	}
}

func TestAnOldSecondSnapshotReplacesTheRows(t *testing.T) {
	t.Parallel()
	m, _, err := start(t, cache.Config[int, Customer]{},
		`{"id":1}`, change("r", 1, 10, 1), `{"id":2}`, change("r", 2, 10, 1), `{"id":3}`, strings.Replace(change("c", 3, 20, 2), "null", `\"15\"`, 1),
		`{"id":2}`, change("r", 2, 30, 3), `{"id":4}`, change("c", 4, 40, 4))
	if want := (map[int]Customer{2: {2, "at 30"}, 4: {4, "at 40"}}); err != nil || !maps.Equal(m.Rows(), want) {
		t.Errorf("got %v, %v", m.Rows(), err)
	}
}

func TestASnapshotThatMayBeFilteredNeedsTrust(t *testing.T) {
	t.Parallel()
	records := []string{`{"id":1}`, change("r", 1, 10, 1), `{"id":2}`, change("r", 2, 10, 1), `{"id":2}`, change("r", 2, 30, 3), `{"id":4}`, change("c", 4, 40, 4)}
	if m, _, err := start(t, cache.Config[int, Customer]{}, records...); cdc.CodeOf(err) != "snapshot-unproven" {
		t.Errorf("got %v, %v", m.Rows(), err)
	}
	m, _, err := start(t, cache.Config[int, Customer]{TrustSnapshots: true}, records...)
	if want := (map[int]Customer{2: {2, "at 30"}, 4: {4, "at 40"}}); err != nil || !maps.Equal(m.Rows(), want) {
		t.Errorf("with trust: got %v, %v", m.Rows(), err)
	}
}
