package stream_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/version"
)

var errDown = errors.New("down")

func newStream(t *testing.T, c config) *stream.Stream {
	c.Decoder = decoder{}
	s, err := stream.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantState(t *testing.T, s rowStore, next int64, want table) {
	t.Helper()
	positions, err := newStream(t, config{Store: s}).Positions(t.Context())
	got, _ := read(t.Context(), s)
	if err != nil || len(positions) != 1 || positions[0].Next != next || !cmp.Equal(want, got) {
		t.Errorf("got %v at %v, %v; want %v at %d", got, positions, err, want, next)
	}
}

func withBadMessage() []cdc.Message {
	messages := inLog(write("A", 1), write("B", 2), write("C", 3))
	messages[1].Key, messages[1].Value = []byte("B"), []byte("{")
	return messages
}

func TestBadMessageStopsAfterThoseBeforeIt(t *testing.T) {
	s := memory.New[string, map[string]int]()
	results, err := newStream(t, config{Store: s}).Apply(t.Context(), withBadMessage()...)
	if len(results) != 1 || !errors.Is(err, cdc.ErrInvalidEvent) || err.Error() != `topic "t", partition 0, offset 1: malformed` {
		t.Errorf("got %v, %v", results, err)
	}
	wantState(t, s, 1, table{"A": write("A", 1).Row})
}

type letters struct {
	kept  []cdc.DeadLetter
	onPut func() error
}

func (l *letters) Put(_ context.Context, letter cdc.DeadLetter) error {
	err := l.onPut()
	if err == nil {
		l.kept = append(l.kept, letter)
	}
	return err
}

func (l *letters) Erase(context.Context, string) error { l.kept = nil; return nil }

func TestDeadLetterIsSafeBeforeThePositionMoves(t *testing.T) {
	s, l := memory.New[string, map[string]int](), &letters{onPut: func() error { return errDown }}
	st := newStream(t, config{Store: s, DeadLetters: l})
	batch := st.Decode(t.Context(), withBadMessage()...)
	if _, err := batch.Apply(t.Context()); !errors.Is(err, errDown) {
		t.Fatal(err)
	}
	wantState(t, s, 1, table{"A": write("A", 1).Row})

	l.onPut = func() error { return nil }
	if _, err := batch.Apply(t.Context()); err != nil || len(l.kept) != 1 || l.kept[0].Key != "B" {
		t.Fatalf("got %v, %v", l.kept, err)
	}
	if _, err := st.Reapply(t.Context(), l.kept[0].Message); !errors.Is(err, cdc.ErrInvalidEvent) || len(l.kept) != 1 {
		t.Errorf("a letter that is still bad: %v", err)
	}
	if _, err := st.Reapply(t.Context(), message(0, 1, write("B", 2))); err != nil {
		t.Fatal(err)
	}
	wantState(t, s, 3, table{"A": write("A", 1).Row, "B": write("B", 2).Row, "C": write("C", 3).Row})
	if diff := cmp.Diff(cdc.Counts{cdc.Applied: 3, cdc.DeadLettered: 1}, st.Counts()); diff != "" {
		t.Error(diff)
	}
}

func TestLetterOfAKeyErasedMeanwhileIsTakenBack(t *testing.T) {
	s := memory.New[string, map[string]int]()
	l := &letters{onPut: func() error {
		return s.Update(t.Context(), store.Query[string]{Keys: []string{"B"}}, func(b *store.Batch[string, map[string]int]) error {
			b.Slots[0].State, b.Slots[0].Version, b.Slots[0].Change = store.Erased, version.Start(0), store.Changed
			return nil
		})
	}}
	got, err := feed(t.Context(), config{Store: s, DeadLetters: l}, 3, withBadMessage())
	if !cmp.Equal(got, []string{"applied", "erased", "applied"}) || len(l.kept) > 0 {
		t.Errorf("got %v, %v, and letters %v", got, err, l.kept)
	}
}

// failing fails its nth update.
type failing struct {
	rowStore
	n int
}

func (f *failing) Update(ctx context.Context, q store.Query[string], decide func(*store.Batch[string, map[string]int]) error) error {
	if f.n--; f.n == 0 {
		return errDown
	}
	return f.rowStore.Update(ctx, q, decide)
}

func TestResumeAfterACrashAroundATruncate(t *testing.T) {
	messages := inLog(write("A", 1), truncate(2), write("B", 3))
	for n := 2; n <= 4; n++ {
		s := memory.New[string, map[string]int]()
		if _, err := feed(t.Context(), config{Store: &failing{s, n}}, 3, messages); !errors.Is(err, errDown) {
			t.Fatalf("update %d: %v", n, err)
		}
		positions, err := newStream(t, config{Store: s}).Positions(t.Context())
		if err == nil {
			_, err = feed(t.Context(), config{Store: s}, 3, messages[positions[0].Next:])
		}
		if err != nil {
			t.Fatal(err)
		}
		wantState(t, s, 3, table{"B": write("B", 3).Row})
	}
}

func TestPositionNeverGoesBack(t *testing.T) {
	st := newStream(t, config{Store: memory.New[string, map[string]int]()})
	for _, step := range []struct {
		offset, next     int64
		checkpoint, want string
	}{{-1, 0, "a", "a"}, {7, 8, "b", "b"}, {3, 8, "c", "b"}, {7, 8, "d", "d"}} {
		_, err := st.Apply(t.Context(), cdc.Message{Topic: "t", Offset: step.offset, Control: true, Checkpoint: step.checkpoint})
		got, _ := st.Positions(t.Context())
		if err != nil || got[0] != (stream.Position{Topic: "t", Next: step.next, Checkpoint: step.want}) {
			t.Errorf("after offset %d: %v, %v", step.offset, got, err)
		}
	}
}

func TestStoreThatLosesCommitsStopsTheStream(t *testing.T) {
	messages := inLog(write("A", 1), write("B", 2), write("C", 3))
	primary, replica := memory.New[string, map[string]int](), memory.New[string, map[string]int]()
	s := &failing{rowStore: primary}
	st := newStream(t, config{Store: s})
	_, err := st.Apply(t.Context(), messages[:2]...)
	if err == nil {
		_, err = feed(t.Context(), config{Store: replica}, 1, messages[:1])
	}
	if err != nil {
		t.Fatal(err)
	}
	s.rowStore = replica
	for _, m := range []cdc.Message{messages[2], {Topic: "t", Offset: 1, Control: true}} {
		if _, err := st.Apply(t.Context(), m); err == nil || !strings.Contains(err.Error(), "lost writes") {
			t.Errorf("going on at offset %d: %v", m.Offset, err)
		}
	}
	if _, err := st.Apply(t.Context(), messages[1:]...); err != nil {
		t.Errorf("resuming at the position: %v", err)
	}
	wantState(t, replica, 3, table{"A": write("A", 1).Row, "B": write("B", 2).Row, "C": write("C", 3).Row})
}

func TestNewRefusesBadSettings(t *testing.T) {
	s := memory.New[string, map[string]int]()
	for _, c := range []config{{Store: s}, {Decoder: decoder{}}, {Store: s, Decoder: decoder{}, Order: 9}, {Store: s, Decoder: decoder{}, ClockSkew: -1}} {
		if _, err := stream.New(c); err == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
}
