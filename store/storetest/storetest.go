// Package storetest checks that a [store.Store] keeps the promises of its
// contract, and those of each optional interface that it supports.
//
// Call [Run] from a test, best under -race. Each subtest is named for one
// promise, and gets an empty table from your factory.
package storetest

import (
	"testing"

	"github.com/cdcapply/cdcapply/store"
)

// A Row is the value that the suite stores. This SQL table can hold it:
//
//	id VARCHAR(100) PRIMARY KEY, name VARCHAR(100), amount BIGINT, note VARCHAR(100)
//
// A row's key is its ID in the form that decoders use, such as {"id":"a"}. IDs
// may differ only in case or in trailing blanks, and must stay apart.
type Row struct {
	_ struct{}

	ID     string  `json:"id"`
	Name   string  `json:"name"`
	Amount int64   `json:"amount"`
	Note   *string `json:"note"`
}

// A Factory makes an empty table that lasts as long as t, and returns two
// handles on it, as two processes would have. A store that lives in one process
// returns the same handle twice.
type Factory func(t *testing.T) (first, second store.Store[string, Row])

// Run checks the stores that newTable makes. Subtests run one after another. A
// store whose writers take turns makes each race wait for a fraction of a second.
func Run(t *testing.T, newTable Factory) {
	t.Helper()
	for _, p := range promises {
		t.Run(p.name, func(t *testing.T) {
			first, second := newTable(t)
			p.check(&table{TB: t, first: first, second: second})
		})
	}
}

var promises = []struct {
	name  string
	check func(*table)
}{
	{"Update/absent_key_has_only_its_key", absentKey},
	{"Update/empty_query", emptyQuery},
	{"Update/every_state_replaces_every_other", everyState},
	{"Update/versions_are_exact", exactVersions},
	{"Update/values_are_exact_and_whole", exactValues},
	{"Update/extra_is_opaque", opaqueExtra},
	{"Update/similar_keys_stay_apart", similarKeys},
	{"Update/equal_keys_share_a_slot", sharedSlots},
	{"Update/unchanged_saves_nothing", unchanged},
	{"Update/extra_changed_keeps_the_rest", extraChanged},
	{"Update/skip_value_only_where_allowed", skipValue},
	{"Update/large_batch", largeBatch},
	{"Update/failed_decide_saves_nothing", failedDecide},
	{"Update/cancelled_saves_all_or_nothing", cancelledUpdate},
	{"Update/atomic_for_readers", atomicForReaders},

	{"Marks/set_change_and_delete", markLife},
	{"Marks/only_those_named", namedMarks},
	{"Marks/names_and_text_are_exact", exactMarks},
	{"Marks/caller_owns_the_map", ownedMarks},

	{"Scan/can_be_left_early", scanBreak},
	{"Scan/body_may_update", scanWhileUpdating},
	{"Scan/ends_after_an_error", cancelledScan},

	{"Race/absent_key", raceOnKey(store.Absent)},
	{"Race/live_key", raceOnKey(store.Live)},
	{"Race/deleted_key", raceOnKey(store.Deleted)},
	{"Race/same_version", raceAtSameVersion},
	{"Race/extra_only", raceOnExtra},
	{"Race/removal", raceOnRemoval},
	{"Race/absent_key_only_read", raceOnReadKey(store.Absent)},
	{"Race/live_key_only_read", raceOnReadKey(store.Live)},
	{"Race/absent_mark", raceOnMark(nil)},
	{"Race/present_mark", raceOnMark(marks{"m": "x"})},
	{"Race/absent_floor", raceOnFloor(nil)},
	{"Race/present_floor", raceOnFloor(marks{"floor": "low"})},
	{"Race/many_writers", manyWriters},

	{"Snapshotter/one_moment", snapshotMoment},
	{"Snapshotter/returns_the_readers_error", snapshotError},
	{"Parker/lists_incomplete_keys", parkedKeys},
	{"Historian/oldest_first", historyOrder},
	{"Historian/same_id_only_raises_the_version", historyRepeat},
	{"Historian/saved_with_the_batch", historyAtomic},
	{"Historian/erasing_removes_entries", historyErase},
	{"Historian/scan_groups_keys", historyScan},
	{"Historian/expiry_drops_only_data", historyExpiry},
}
