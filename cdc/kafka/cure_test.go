package kafka_test

import (
	"testing"

	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/maintain"
)

// In each case the table has a=1 and b=1, and the source has since deleted a.
func TestResyncCuresEachLoss(t *testing.T) {
	t.Parallel()
	from := func(next int64) []maintain.Offset { return []maintain.Offset{{Topic: topic, Next: next}} }
	for name, c := range map[string]struct {
		policy string
		lose   func(*rig)
		resync maintain.ResyncOptions
	}{
		"retention": {"delete", func(r *rig) {
			r.produce(0, "a")
			must(r.T, r.cluster.DeleteRecords(topic, 0, 3))
		}, maintain.ResyncOptions{Offsets: from(3)}},
		"truncated": {"delete", func(r *rig) {
			r.edit(5, func(map[string]any) {})
		}, maintain.ResyncOptions{Offsets: from(2), NewTopic: true}},
		"recreated": {"delete", func(r *rig) {
			must(r.T, r.cluster.DeleteTopic(topic))
			must(r.T, r.cluster.CreateTopic(topic, 1, nil))
		}, maintain.ResyncOptions{NewTopic: true}},
		"compacted": {"compact", func(r *rig) {
			r.pauseForTwoDays()
			r.produce(0, "c=0", "c", "a", "b=0")
			r.cluster.Compact()
		}, maintain.ResyncOptions{Offsets: from(3)}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, map[string]string{"cleanup.policy": c.policy})
			r.produce(0, "a=1", "b=1")
			r.catchUp()
			c.lose(r)
			wantError(t, r.tryCatchUp(), kafka.ErrDataLoss)

			table := maintain.New(r.table.Store)
			_, err := table.Resync(t.Context(), c.resync)
			must(t, err)
			r.produceWith(r.newClient(), 0, "b=2")
			r.catchUp()
			_, err = table.Sweep(t.Context(), maintain.SweepOptions[string]{Force: true})
			must(t, err)
			r.wantRows("b=2")
		})
	}
}
