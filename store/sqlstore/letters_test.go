package sqlstore_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

var _ stream.DeadLetters = (*sqlstore.DeadLetters)(nil)

func TestDeadLetters(t *testing.T) {
	each(t, clean, func(w *world) {
		ctx, letters := w.Context(), w.table("id INT PRIMARY KEY", config{}).DeadLetters()
		want := []cdc.DeadLetter{
			{Message: cdc.Message{Topic: "a", Offset: 9, Key: []byte{}, Value: nil}, Reason: "no key"},
			{Message: cdc.Message{Topic: "a", Offset: 10, Value: []byte{}, Compacted: true, Checkpoint: "c"}, Key: `{"other":1}`},
			{Message: cdc.Message{Topic: "a", Partition: 1, Key: []byte{0, 255}, Value: []byte("\xff{"),
				Headers: []cdc.Header{{Key: "nil"}, {Key: "\xff", Value: []byte{}}}}, Key: `{"id":7}`},
			{Message: cdc.Message{Topic: "ab"}},
		}
		holds := func(want ...cdc.DeadLetter) {
			w.Helper()
			if diff := cmp.Diff(want, collect(w, letters.All(ctx))); diff != "" {
				w.Fatalf("the letters (-want +got):\n%s", diff)
			}
		}
		for _, i := range []int{3, 1, 2, 0, 1, 2} {
			w.must(letters.Put(ctx, want[i]))
		}
		holds(want...)
		w.must(letters.Erase(ctx, "7"))
		w.must(letters.Erase(ctx, `{"other":1}`))
		holds(want[0], want[3])

		again := cdc.DeadLetter{Message: cdc.Message{Topic: "ab", Value: []byte("of a topic that was made anew")}}
		w.must(letters.Put(ctx, again))
		w.must(letters.Remove(ctx, want[0]))
		w.must(letters.Remove(ctx, want[3]))
		holds(again)
	})
}

func TestErasureLeavesNoPayload(t *testing.T) {
	each(t, allLayouts, func(w *world) {
		s := w.table("id INT PRIMARY KEY, name TEXT, n INT", config{History: sqlstore.FullHistory})
		w.apply(s, upsert(1, `{"id":1,"name":"secret","n":1}`))
		w.apply(s, upsert(2, `{"id":1,"name":"secret","n":0.5}`))
		letter := cdc.DeadLetter{Key: `{"id":1}`, Message: cdc.Message{Value: []byte("secret")}}
		w.must(s.DeadLetters().Put(w.Context(), letter))

		w.must(w.erase(open(w, config{}), `{"id":1}`))
		w.apply(s, upsert(3, `{"id":1,"name":"secret"}`))
		w.must(s.DeadLetters().Put(w.Context(), letter))
		for _, table := range []string{"t_cdc_parked", "t_cdc_history", "t_cdc_letters"} {
			w.equal(table, w.rows("SELECT * FROM "+table), []string{})
		}
		for _, line := range w.rows("SELECT * FROM t") {
			w.says(line)
		}
	})
}
