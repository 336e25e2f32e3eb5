package kafka_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/maintain"
)

func TestEndsStopBeforeAnOpenTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, nil)
	r.produce(0, "a=1", "b=1")
	r.produce(1, "c=1")
	end := r.begin("d=1")
	defer end(kgo.TryAbort)

	got, err := kafka.Ends(r.client, topic)(t.Context())
	must(t, err)
	if want := []maintain.Offset{{Topic: topic, Next: 2}, {Topic: topic, Partition: 1, Next: 1}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	_, err = kafka.Ends(r.client, "absent")(t.Context())
	wantError(t, err, nil, `"absent"`)
}
