package cdc_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"pgregory.net/rapid"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/version"
)

type (
	event = cdc.Event[string, cdc.Row]
	table = map[string]cdc.Row
)

var (
	keys        = []string{"A", "B", "C"}
	columnNames = []string{"x", "y", "z"}
)

// fold is the oracle: it replays events in order into a map. It shares no code
// with the library, and never looks at a version.
func fold(log []event) table {
	rows := table{}
	for _, e := range log {
		switch e.Op {
		case cdc.Upsert:
			rows[e.Key] = maps.Clone(e.Data)
		case cdc.Patch:
			if e.Exhaustive {
				maps.DeleteFunc(rows[e.Key], func(name string, _ json.RawMessage) bool { return !slices.Contains(e.Unavailable, name) })
			}
			maps.Copy(rows[e.Key], e.Data)
		case cdc.Delete:
			delete(rows, e.Key)
		case cdc.Truncate:
			clear(rows)
		}
	}
	return rows
}

// sourceLog draws what a source could have done. Each value is the version
// that wrote it, so that no wrong column can pass for the right one.
var sourceLog = rapid.Custom(func(t *rapid.T) []event {
	var log []event
	for v := range rapid.IntRange(1, 12).Draw(t, "length") {
		e := event{Key: rapid.SampledFrom(keys).Draw(t, "key"), Version: version.Int(int64(v)), Op: cdc.Upsert}
		held, live := fold(log)[e.Key]
		if live {
			e.Op = rapid.SampledFrom([]cdc.Op{cdc.Upsert, cdc.Patch, cdc.Patch, cdc.Patch, cdc.Delete, cdc.Delete, cdc.Truncate}).Draw(t, "op")
		}
		if e.Op == cdc.Upsert || e.Op == cdc.Patch {
			e.Data = cdc.Row{}
			e.Exhaustive = e.Op == cdc.Patch && rapid.Bool().Draw(t, "exhaustive")
			for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom(columnNames), 1, 3, rapid.ID).Draw(t, "columns") {
				if _, has := held[name]; has && e.Exhaustive && rapid.Bool().Draw(t, "unavailable") {
					e.Unavailable = append(e.Unavailable, name)
				} else {
					e.Data[name] = json.RawMessage(strconv.Itoa(v))
				}
			}
		}
		log = append(log, e)
	}
	return log
})

func shuffled(t *rapid.T, events []event) []event {
	return rapid.Permutation(events).Draw(t, "order")
}

func withRepeats(t *rapid.T, events []event) []event {
	return slices.Concat(events, rapid.SliceOfN(rapid.SampledFrom(events), 1, 6).Draw(t, "repeats"))
}

func inBatches(t *rapid.T, events []event) (batches [][]event) {
	for len(events) > 0 {
		n := rapid.IntRange(1, len(events)).Draw(t, "batch")
		batches, events = append(batches, events[:n]), events[n:]
	}
	return batches
}
