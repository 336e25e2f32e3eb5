package storetest

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A verdict stands in for the testing.T of a check that is meant to fail.
type verdict struct {
	testing.TB
	failed atomic.Bool
}

func (v *verdict) Errorf(string, ...any) { v.failed.Store(true) }
func (v *verdict) Fatalf(string, ...any) { v.failed.Store(true); runtime.Goexit() }
func (v *verdict) Skipf(string, ...any)  { runtime.Goexit() }

func TestBrokenStoresFail(t *testing.T) {
	// These stores never lock, so patience costs nothing, and a busy machine
	// must not keep two writers from meeting.
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = time.Minute
	var checks sync.WaitGroup
	defer checks.Wait()
	for f, promise := range map[fault]string{
		savesDespiteError:     "Update/failed_decide_saves_nothing",
		hidesError:            "Update/failed_decide_saves_nothing",
		marksSavedApart:       "Update/atomic_for_readers",
		ignoresContext:        "Update/cancelled_saves_all_or_nothing",
		slotForEachMention:    "Update/equal_keys_share_a_slot",
		savesUnchanged:        "Update/unchanged_saves_nothing",
		extraSavesAll:         "Update/extra_changed_keeps_the_rest",
		skipsOnAnyMention:     "Update/skip_value_only_where_allowed",
		forgetsMarkers:        "Update/every_state_replaces_every_other",
		neverRemoves:          "Update/every_state_replaces_every_other",
		guardsVersions:        "Update/every_state_replaces_every_other",
		dropsEpoch:            "Update/versions_are_exact",
		roundsNumbers:         "Update/values_are_exact_and_whole",
		extraAsText:           "Update/extra_is_opaque",
		foldsCase:             "Update/similar_keys_stay_apart",
		trimsKeys:             "Update/similar_keys_stay_apart",
		keepsDeletedMarks:     "Marks/set_change_and_delete",
		pagesByPosition:       "Scan/body_may_update",
		scanEndsQuietly:       "Scan/ends_after_an_error",
		absentKeysUnguarded:   "Race/absent_key",
		liveKeysUnguarded:     "Race/live_key",
		deletedKeysUnguarded:  "Race/deleted_key",
		comparesVersions:      "Race/same_version",
		readKeysUnguarded:     "Race/live_key_only_read",
		absentMarksUnguarded:  "Race/absent_mark",
		presentMarksUnguarded: "Race/present_mark",
		readMarksUnguarded:    "Race/present_floor",
		snapshotIsAScan:       "Snapshotter/one_moment",
		parksNothing:          "Parker/lists_incomplete_keys",
		historyDoubles:        "Historian/same_id_only_raises_the_version",
	} {
		checks.Go(func() {
			if fails(t, sound, promise) {
				t.Errorf("%s fails on the store without a fault", promise)
			}
			if !fails(t, f, promise) {
				t.Errorf("%s does not notice fault %d", promise, f)
			}
		})
	}
}

// A store that never locks, and calls decide again, must pass like one that does.
func TestOptimisticStorePasses(t *testing.T) {
	Run(t, func(*testing.T) (first, second handle) {
		s := newOptimistic(sound)
		return s, s
	})
}

func fails(t *testing.T, f fault, promise string) bool {
	s, v := newOptimistic(f), &verdict{TB: t}
	var check sync.WaitGroup
	for _, p := range promises {
		if p.name == promise {
			check.Go(func() { p.check(&table{TB: v, first: s, second: s}) })
		}
	}
	check.Wait()
	return v.failed.Load()
}
