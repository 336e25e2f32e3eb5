// Package cache keeps a map in memory equal to the table of a Kafka topic.
//
// It reads the topic from its start each time the program starts, so the topic
// must still hold every row, as a compacted one does. Each process has the whole
// table.
package cache

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/cdcapply/cdcapply/cdc/formats"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store/memory"
)

// Config holds the settings of a [Map]. Topic and Kafka's Brokers are required.
//
// K is the type of the key's only column, or a struct of its columns. V is a
// struct with a field for each column that is not ignored, or a map.
type Config[K comparable, V any] struct {
	_ struct{}

	Topic string
	// Kafka's Group is best left empty: no other process may share it. Its Topics
	// are set for you, and ResumeFromGroup is refused.
	Kafka kafka.Config
	// Format says how to read the messages. Its zero value finds that out.
	Format formats.Config
	// Order is best left as it is, unless a stop asks for [stream.Log], as that at
	// a failover does.
	Order stream.Order
	// TrustSnapshots is your word that the topic's last snapshot holds the whole
	// table, so that rows which it lacks were deleted at the source. It is needed
	// only if the topic has several and cannot show that; see [kafka.OldSnapshot].
	TrustSnapshots bool
	// Transform changes rows or leaves them out; see [stream.Config].
	Transform func(row V) (_ V, keep bool, _ error)
	// OnChange is called after a row has changed, with nil for one that did not or
	// does not exist. Calls come one at a time, and hold the map's updates up but
	// not its readers. Changes of one key that arrive together count as one.
	OnChange func(key K, before, after *V)
}

// A Map holds the rows of one table, which must not be modified. It is safe for
// concurrent use. A row that still lacks columns is not in it.
type Map[K comparable, V any] struct {
	mu   sync.RWMutex
	rows map[K]V

	caughtUp, stopped chan struct{}
	err               error // why it stopped
}

// Start returns an empty map, and fills it in the background until ctx is done.
func Start[K comparable, V any](ctx context.Context, c Config[K, V]) (*Map[K, V], error) {
	if c.Topic == "" || c.Kafka.ResumeFromGroup {
		return nil, errors.New("a cache needs a Topic, and cannot ResumeFromGroup since it starts empty")
	}
	decoder, err := formats.New(c.Format)
	if err != nil {
		return nil, err
	}
	m := &Map[K, V]{rows: map[K]V{}, caughtUp: make(chan struct{}), stopped: make(chan struct{})}
	table := &mirror[K, V]{Store: memory.New[string, V](), to: m, onChange: c.OnChange, incomplete: map[string]time.Time{}}
	s, err := stream.New(stream.Config[V]{Store: table, Decoder: formats.As[V](decoder, nil), Order: c.Order, Transform: c.Transform})
	if err != nil {
		return nil, err
	}
	c.Kafka.Group = cmp.Or(c.Kafka.Group, "cdcapply-cache-"+rand.Text())
	c.Kafka.Topics = map[string]*stream.Stream{c.Topic: s}
	consumer, err := kafka.New(c.Kafka)
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(m.stopped)
		if m.err = catchUp(ctx, consumer, &c, maintain.New(table)); m.err == nil {
			close(m.caughtUp)
			m.err = cmp.Or(consumer.Run(ctx), context.Cause(ctx))
		}
		if ctx.Err() == nil { // nobody may be asking
			cmp.Or(c.Kafka.Logger, slog.Default()).Error("the cache has stopped", "topic", c.Topic, "error", m.err)
		}
	}()
	return m, nil
}

// CaughtUp waits until the map has all that the topic held at its start. If the
// map has stopped, it returns why.
func (m *Map[K, V]) CaughtUp(ctx context.Context) error {
	select {
	case <-m.caughtUp:
	case <-m.stopped:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return m.Err()
}

// Done returns a channel that is closed once the map has stopped, and so no
// longer follows its source.
func (m *Map[K, V]) Done() <-chan struct{} { return m.stopped }

// Err returns why the map has stopped, or nil while it runs.
func (m *Map[K, V]) Err() error {
	select {
	case <-m.stopped:
		return m.err
	default:
		return nil
	}
}

// Get returns the row of key, and whether there is one.
func (m *Map[K, V]) Get(key K) (V, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	row, ok := m.rows[key]
	return row, ok
}

// Rows returns a copy of the map.
func (m *Map[K, V]) Rows() map[K]V {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return maps.Clone(m.rows)
}
