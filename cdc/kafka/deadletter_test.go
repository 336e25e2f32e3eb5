package kafka_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/kafka"
)

func (r *rig) deadLetters(table string) *kafka.DeadLetters {
	letters, err := kafka.NewDeadLetters(r.newClient(kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil))), "dead", table)
	must(r.T, err)
	return letters
}

func (r *rig) wantLetters(letters *kafka.DeadLetters, want ...cdc.DeadLetter) {
	r.Helper()
	var got []cdc.DeadLetter
	for letter, err := range letters.All(r.Context()) {
		must(r.T, err)
		got = append(got, letter)
	}
	byOffset := cmpopts.SortSlices(func(a, b cdc.DeadLetter) bool { return a.Message.Offset < b.Message.Offset })
	if diff := cmp.Diff(want, got, byOffset); diff != "" {
		r.Fatalf("letters (-want +got):\n%s", diff)
	}
}

func TestDeadLetterIsSafeBeforeThePositionMoves(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	letters := r.deadLetters("t")
	r.stream = r.newStream(r.table, letters)
	r.produce(0, "a=1", "b=bad", "c=1")
	wantError(t, r.tryCatchUp(), nil, `"dead" does not exist`)
	r.wantOffsets("positions", r.positions(), 1)

	must(t, r.cluster.CreateTopic("dead", 1, map[string]string{"cleanup.policy": "compact"}))
	r.catchUp()
	r.wantRows("a=1", "c=1")
	r.wantLetters(letters, cdc.DeadLetter{
		Message: cdc.Message{Topic: topic, Offset: 1, Key: []byte("b"), Value: []byte("bad")},
		Reason:  cdc.ErrInvalidEvent.Error() + ": not text",
	})
}

func TestDeadLettersKeepTheirBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	must(t, r.cluster.CreateTopic("dead", 3, map[string]string{"cleanup.policy": "compact"}))
	all := []cdc.DeadLetter{
		{Message: cdc.Message{Topic: topic, Offset: 0}, Reason: "no key, no value"},
		{Message: cdc.Message{Topic: topic, Offset: 1, Key: []byte{}, Value: []byte{}}, Key: "k"},
		{Message: cdc.Message{Topic: topic, Partition: 2, Offset: 2, Key: []byte{0xff}, Value: []byte{0, 0xfe}, Compacted: true,
			Headers: []cdc.Header{{Key: "none"}, {Key: "empty", Value: []byte{}}, {Key: "h", Value: []byte{0xfd}}}}},
	}
	ours, theirs := r.deadLetters("t"), r.deadLetters("t/2")
	r.wantLetters(ours)
	for _, letter := range append(all, all...) {
		must(t, ours.Put(t.Context(), letter))
	}
	must(t, theirs.Put(t.Context(), all[1]))
	r.wantLetters(ours, all...)

	must(t, ours.Erase(t.Context(), "k"))
	must(t, ours.Remove(t.Context(), all[0]))
	for range 2 {
		r.wantLetters(ours, all[2])
		r.wantLetters(theirs, all[1])
		r.cluster.Compact()
	}
}

func TestDeadLettersNeedAllReplicas(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	_, err := kafka.NewDeadLetters(r.newClient(kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.NoAck())), "dead", "t")
	wantError(t, err, nil, "RequiredAcks")
}

func TestDeadLettersRefuseATopicWithRetention(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"delete", "compact,delete"} {
		r := newRig(t, 1, nil)
		must(t, r.cluster.CreateTopic("dead", 1, map[string]string{"cleanup.policy": policy}))
		r.stream = r.newStream(r.table, r.deadLetters("t"))
		r.produce(0, "a=1", "b=bad")
		wantError(t, r.tryCatchUp(), kafka.ErrUnfitTopic, "cleanup.policy=compact")
		r.wantOffsets("positions", r.positions(), 1)
	}
}

// leaderless fails once, as the topic does while a leader is being elected.
type leaderless struct {
	*kafka.DeadLetters
	failed atomic.Bool
}

func (l *leaderless) Put(ctx context.Context, letter cdc.DeadLetter) error {
	if !l.failed.Swap(true) {
		return fmt.Errorf("listing offsets: %w", kerr.LeaderNotAvailable)
	}
	return l.DeadLetters.Put(ctx, letter)
}

func TestDeadLetterOutlastsAnElection(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	must(t, r.cluster.CreateTopic("dead", 1, map[string]string{"cleanup.policy": "compact"}))
	r.stream = r.newStream(r.table, &leaderless{DeadLetters: r.deadLetters("t")})
	r.produce(0, "a=bad", "b=1")
	r.catchUp()
	r.wantRows("b=1")
}
