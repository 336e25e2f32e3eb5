package stream_test

import (
	"strings"
	"testing"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/store/memory"
)

func TestStepsOfOneTransaction(t *testing.T) {
	up := func(step uint64) record { r := write("A", 7); r.Step, r.Row["n"] = step, int(step); return r }
	del := func(step uint64) record { r := remove("A", 7); r.Step = step; return r }
	later := write("A", 8)
	later.Step = 1
	for name, c := range map[string]struct {
		records  []record
		outcomes string
	}{
		"a repeated insert":             {[]record{up(2), del(3), up(2), del(3)}, "applied deleted stale duplicate"},
		"a repeated delete":             {[]record{del(2), up(3), del(2), tombstone("A"), up(3)}, "deleted applied stale ignored duplicate"},
		"a repeated update":             {[]record{up(2), up(3), up(2)}, "applied applied stale"},
		"a key that was shifted":        {[]record{up(1), del(3), up(2)}, "applied deleted applied"},
		"and its repeat":                {[]record{del(3), up(2), del(3), up(2)}, "deleted applied deleted applied"},
		"a key updated to itself":       {[]record{del(2), up(2), del(2), up(2)}, "deleted applied deleted applied"},
		"the next transaction":          {[]record{up(2), del(3), later}, "applied deleted applied"},
		"a change stored without steps": {[]record{remove("A", 7), up(2), del(3), up(2)}, "deleted applied deleted stale"},
	} {
		outcomes, err := feed(t.Context(), config{Store: memory.New[string, map[string]int]()}, 1, inLog(c.records...))
		if got := strings.Join(outcomes, " "); got != c.outcomes || err != nil {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.outcomes)
		}
	}
}

func TestKeyingsDoNotMix(t *testing.T) {
	for name, c := range map[string]struct {
		from  []rowkey.Origin
		stops bool
	}{
		"as sent, then respelt":          {[]rowkey.Origin{rowkey.AsSent, rowkey.Respelt}, true},
		"as sent, then from the row":     {[]rowkey.Origin{rowkey.AsSent, rowkey.Agreed, rowkey.OfRow}, true},
		"as sent, then named":            {[]rowkey.Origin{rowkey.AsSent, rowkey.Agreed, rowkey.Presumed}, false},
		"kept, then as sent":             {[]rowkey.Origin{rowkey.Kept, rowkey.AsSent, rowkey.Kept}, false},
		"respelt, then kept":             {[]rowkey.Origin{rowkey.Respelt, rowkey.Kept}, true},
		"agreed by chance":               {[]rowkey.Origin{rowkey.Agreed, rowkey.OfRow, rowkey.Agreed}, false},
		"from the row, then as sent":     {[]rowkey.Origin{rowkey.OfRow, rowkey.AsSent}, true},
		"a tombstone with a routing key": {[]rowkey.Origin{rowkey.OfRow, rowkey.Presumed}, true},
	} {
		var records []record
		for i, from := range c.from {
			r := write("A", int64(i+1))
			if r.KeyFrom = from; from == rowkey.Presumed {
				r.Op, r.Row = cdc.Delete, nil
			}
			records = append(records, r)
		}
		outcomes, err := feed(t.Context(), config{Store: memory.New[string, map[string]int]()}, 1, inLog(records...))
		if stopped := cdc.CodeOf(err) == "other-keying"; stopped != c.stops || stopped == (len(outcomes) == len(records)) || len(outcomes) < len(records)-1 {
			t.Errorf("%s: got %v, %v", name, outcomes, err)
		}
	}
}
