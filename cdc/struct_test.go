package cdc_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/structrow"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/version"
)

// The default Columns merges a struct's fields without their JSON. Hidden in
// another type it cannot, and must leave the same records.
func TestStructsMergeAsTheirJSONDoes(t *testing.T) {
	type Stamp struct{ At time.Time }
	type row struct {
		Stamp
		N     int `json:",string"`
		Text  string
		Tags  []string
		Local int `json:"-"`
	}
	type hidden struct{ cdc.Columns[row] }
	names := rapid.SliceOfDistinct(rapid.SampledFrom([]string{"At", "N", "Text", "Tags", "other"}), rapid.ID)
	events := rapid.Custom(func(t *rapid.T) (e cdc.Event[int, row]) {
		n := rapid.IntRange(1, 6).Draw(t, "version")
		e.Op = rapid.SampledFrom([]cdc.Op{cdc.Upsert, cdc.Patch, cdc.Patch, cdc.Delete}).Draw(t, "op")
		e.Version, e.Data = version.Int(int64(n)), row{Stamp{time.Unix(int64(n), 0).UTC()}, n, fmt.Sprint("é", n), []string{fmt.Sprint(n)}, n}
		if e.Op == cdc.Patch && rapid.Bool().Draw(t, "named") {
			e.Columns = names.Draw(t, "columns")
		}
		if e.Op != cdc.Delete && rapid.Bool().Draw(t, "partial") {
			e.Unavailable, e.Exhaustive = names.Draw(t, "unavailable"), rapid.Bool().Draw(t, "exhaustive")
		}
		return e
	})
	rapid.Check(t, func(t *rapid.T) {
		log := rapid.SliceOfN(events, 2, 12).Draw(t, "log")
		var outcomes [2][]string
		var records [2][]store.Record[int, row]
		for i, columns := range []cdc.Columns[row]{nil, hidden{structrow.Default[row]{}}} {
			s := memory.New[int, row]()
			for _, e := range log {
				outcome, err := cdc.NewApplier(s).WithColumns(columns).Apply(t.Context(), e)
				outcomes[i] = append(outcomes[i], fmt.Sprint(outcome, err))
				for r, err := range s.Scan(t.Context()) {
					if err != nil {
						t.Fatal(err)
					}
					records[i] = append(records[i], r)
				}
			}
		}
		if diff := cmp.Diff(outcomes[1], outcomes[0]) + cmp.Diff(records[1], records[0]); diff != "" {
			t.Fatalf("(-through JSON +directly):\n%s", diff)
		}
	})
}
