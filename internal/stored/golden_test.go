package stored

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cdcapply/cdcapply/internal/structrow"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// These tests pin what users have stored. Add to them, but never edit a form.

func TestExtraForm(t *testing.T) {
	x := Extra{
		Seen:  Seen{Valid: true, Epoch: 1, Partition: 2, Offset: 300, Delete: true, Time: 5},
		Cells: []byte("c"), Moves: []byte("mm"), Lifted: []byte("l"),
	}
	stepped := x
	stepped.Seen.Upserted, stepped.Seen.Deleted, stepped.Source = 7, 8, []byte("s")
	const seen = "\x00\x00\x00\x01\x00\x00\x00\x02" + "\x00\x00\x00\x00\x00\x05" + "\x00\x00\x00\x00\x00\x00\x01\x2c"
	for _, c := range []struct {
		x       Extra
		form    string
		written bool
	}{
		{x, "\x01\x1f\x01\x02\xac\x02\x05\x01c\x02mm\x01l", false},
		{Extra{Cells: []byte("c")}, "\x01\x04\x01c", true},
		{x, "\x02\x1e" + seen + "\x01c\x02mm\x01l", true},
		{stepped, "\x02\x3f" + seen + "\x07\x08\x01c\x02mm\x01l\x01s", true},
	} {
		got, err := ParseExtra([]byte(c.form))
		if c.written && string(c.x.Bytes()) != c.form || err != nil || !cmp.Equal(c.x, got) {
			t.Errorf("written %q, read %+v, %v", c.x.Bytes(), got, err)
		}
		for cut := 1; cut < len(c.form); cut++ {
			if _, err := ParseExtra([]byte(c.form[:cut])); err == nil {
				t.Errorf("the first %d bytes of %q were accepted", cut, c.form)
			}
		}
	}
}

func pin[T any](t *testing.T, value T, form string) {
	t.Helper()
	written, err := marshal(value)
	if err != nil || string(written) != form {
		t.Errorf("%T is written\n%s, %v; want\n%s", value, written, err, form)
	}
	marks := map[string]string{"m": "1" + form}
	got, err := ReadMark[T](marks, "m")
	if diff := cmp.Diff(value, got); err != nil || diff != "" {
		t.Errorf("%T is read otherwise: %v\n%s", value, err, diff)
	}
	if err := WriteMark(marks, "m", value); err != nil || marks["m"] != "1"+form {
		t.Errorf("as a mark, %T is %s, %v", value, marks["m"], err)
	}
}

func TestJSONForms(t *testing.T) {
	v, w := version.Int(1), version.Int(2)
	row := structrow.Row{"a": json.RawMessage("1.50")}
	p := Partition{Topic: "t", Number: 3}
	pin(t, Cells{Base: Base{v, true}, Shape: Shape{w, true, []string{"b"}}, Versions: map[string]version.Version{"b": v}, Row: row},
		`{"base":{"version":"int:1","deleted":true},"shape":{"version":"int:2","known":true,"unavailable":["b"]},"versions":{"b":"int:1"},"row":{"a":1.50}}`)
	pin(t, Moves{
		In:  []*Arrival{{ID: "i", Handed: true, Upserts: []version.Version{w}, Needs: []string{"a"}, Aside: map[string]Cell{"a": {v, row["a"]}}}},
		Out: []*Departure{{ID: "o", To: "k", Base: v, Deleted: w, Waits: true}},
	}, `{"in":[{"id":"i","handed":true,"upserts":["int:2"],"needs":["a"],"aside":{"a":{"version":"int:1","value":1.50}}}],"out":[{"id":"o","to":"k","base":"int:1","deleted":"int:2","waits":true}]}`)
	pin(t, Payload{Row: row, Unavailable: []string{"b"}, Exhaustive: true}, `{"row":{"a":1.50},"unavailable":["b"],"exhaustive":true}`)
	pin(t, Floors{Truncated: v, Snapshot: Floor{w}, Horizon: Floor{v}}, `{"truncated":"int:1","snapshot":["int:2"],"horizon":["int:1"]}`)
	pin(t, Stream{Restoring: true, Epochs: []Epoch{{
		Starts: map[string]int64{p.Mark(): 9}, Replaces: true, Order: LogOrder, Scheme: "kafka", Topic: "t", Table: "s", SeveralTables: true,
		Partitions: []Partition{p}, Snapshot: v, TruncatedAt: 4,
	}}}, `{"epochs":[{"starts":{"position/t/3":9},"replaces":true,"order":"log","scheme":"kafka","topic":"t","table":"s","severalTables":true,"partitions":[{"topic":"t","partition":3}],"snapshot":"int:1","truncatedAt":4}],"restoring":true}`)
	pin(t, Position{Partition: p, Epoch: 1, Next: 2, Checkpoint: "c", Gap: 1, Streamed: true, Highest: v, Time: 5},
		`{"topic":"t","partition":3,"epoch":1,"next":2,"checkpoint":"c","gap":1,"streamed":true,"highest":"int:1","time":5}`)
	pin(t, Resync{Unswept: true, LogEpoch: 2, Rewound: true}, `{"unswept":true,"logEpoch":2,"rewound":true}`)
	pin(t, []Sample{{Time: 5, Applied: Floor{v}}}, `[{"time":5,"applied":["int:1"]}]`)
}

func TestMarkNames(t *testing.T) {
	got := []string{FloorsMark, StreamMark, ResyncMark, SamplesMark, RestoreMark, HistoryGapMark, HistoryStartMark}
	want := []string{"floors", "stream", "maintain/resync", "maintain/samples", "maintain/restore", "history/gap", "history/start"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestHistoryID(t *testing.T) {
	var b store.Batch[string, int]
	for _, tie := range []uint64{1, 2} {
		if err := AddHistory(&b, &store.Slot[string, int]{}, "upsert", version.Int(1).WithTie(tie), &Payload{Row: structrow.Row{}}); err != nil {
			t.Fatal(err)
		}
	}
	const form = "\x60\xb5\x6e\x7b\x0b\xe9\x20\x26\xe5\x64\x57\x97\x40\x2f\xb9\x12"
	for _, e := range b.History {
		if !bytes.Equal(e.ID[:], []byte(form)) {
			t.Errorf("the ID at %v is %+q", e.Version, e.ID[:])
		}
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	_, extraErr := ParseExtra([]byte{3, 0})
	_, markErr := ReadMark[Floors](map[string]string{FloorsMark: "2{}"}, FloorsMark)
	for _, err := range []error{extraErr, markErr} {
		if err == nil || !strings.Contains(err.Error(), "newer release") {
			t.Errorf("got %v", err)
		}
	}
}

func TestCellsAreWrittenAsEncodingJSONDoes(t *testing.T) {
	v, w := version.Int(1), version.Postgres(1, version.Streamed, 2).WithTie(3).WithEpoch(4)
	for _, base := range []Base{{}, {v, false}, {v, true}} {
		for _, shape := range []Shape{{}, {w, false, nil}, {w, true, []string{}}, {w, true, []string{"b", "<é\u2028\"\xff"}}} {
			for _, versions := range []map[string]version.Version{nil, {"b": v, "a": {}, "\n": w}} {
				for _, row := range []map[string]json.RawMessage{nil, {"a": []byte("[ 1 ]")}} {
					c := Cells{base, shape, versions, row}
					want, _ := marshal(c)
					if got, err := c.appendJSON(nil); err != nil || string(got) != string(want) {
						t.Errorf("got %s, %v; want %s", got, err, want)
					}
				}
			}
		}
	}
}
