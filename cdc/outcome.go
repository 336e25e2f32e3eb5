package cdc

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An Outcome is what became of one event. Later releases may add more.
type Outcome int

const (
	// Applied is an upsert or a patch that left a whole row.
	Applied Outcome = iota + 1
	// Deleted is an accepted delete, whether or not there was a row.
	Deleted
	// Truncated is an accepted truncate.
	Truncated
	// Duplicate is an event that had been applied already.
	Duplicate
	// Stale is an event that was skipped because newer ones replaced it.
	Stale
	// Blocked is an upsert or a patch that was skipped because of a newer
	// delete or truncate.
	Blocked
	// Incomplete is an upsert or a patch that was kept, but left a row that
	// lacks columns. The key is no row of the table until they arrive.
	Incomplete
	// Conflict is a delete and a write with one key and version, which breaks
	// the caller's guarantee. The delete wins, whichever came first.
	Conflict
	// Erased is an event that was dropped because its key is erased.
	Erased
	// Ignored is a message of a stream that holds no change: a heartbeat, or
	// the tombstone that follows a delete.
	Ignored
	// DeadLettered is a bad message of a stream that was kept for later.
	DeadLettered
)

var outcomeNames = [...]string{
	"applied", "deleted", "truncated", "duplicate", "stale", "blocked",
	"incomplete", "conflict", "erased", "ignored", "dead-lettered",
}

// String returns the name of o in lower case.
func (o Outcome) String() string {
	if o < Applied || int(o) > len(outcomeNames) {
		return fmt.Sprintf("outcome(%d)", int(o))
	}
	return outcomeNames[o-1]
}

// Counts says how often each outcome occurred.
type Counts map[Outcome]int

// String lists the counts, as in "3 applied, 1 deleted, 2 stale".
func (c Counts) String() string {
	if len(c) == 0 {
		return "no events"
	}
	var parts []string
	for _, o := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprint(c[o], " ", o))
	}
	return strings.Join(parts, ", ")
}
