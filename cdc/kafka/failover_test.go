package kafka_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
)

// A pair is a standby, and a primary that takes its calls until it fails.
type pair struct {
	store.Store[string, row]
	primary store.Store[string, row]
	failed  atomic.Bool
}

func (p *pair) active() store.Store[string, row] {
	if p.failed.Load() {
		return p.Store
	}
	return p.primary
}

func (p *pair) Update(ctx context.Context, q store.Query[string], decide func(*store.Batch[string, row]) error) error {
	return p.active().Update(ctx, q, decide)
}

func (p *pair) Marks(ctx context.Context) (map[string]string, error) { return p.active().Marks(ctx) }

func TestStoreThatLosesACommitStops(t *testing.T) {
	t.Parallel()
	for name, next := range map[string][]string{"at the next record": {"c=1"}, "while idle": nil} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, map[string]string{"delete.retention.ms": "1000"}) // so checkpoints are soon saved again
			r.produce(0, "a=1")
			r.catchUp() // the standby has this much
			db := &pair{Store: r.table, primary: memory.New[string, row]()}
			r.stream = r.newStream(db, nil)
			r.produce(0, "b=1")
			c := r.start(func(c *kafka.Config) { c.Group = "primary" })
			await(t, "the primary", func() bool { return len(r.stream.Counts()) > 0 && r.positions()[0] == 2 })

			db.failed.Store(true)
			r.produce(0, next...)
			wantError(t, c.wait(), nil, "lost writes")
			r.catchUp()
			r.wantRows(append(next, "a=1", "b=1")...)
		})
	}
}
