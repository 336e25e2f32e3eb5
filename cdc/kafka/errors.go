package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

var (
	// ErrDataLoss is the cause when records that the table needs may be gone
	// from Kafka. The error names the cure. Restarting does not help.
	ErrDataLoss = errors.New("data may be lost")
	// ErrMissingStart is the loss that [Config.AcceptMissingStart] accepts. An
	// error that wraps it wraps [ErrDataLoss] too.
	ErrMissingStart = errors.New("the start of the topic is gone")
	// ErrUnfitTopic is the cause when a topic cannot keep dead letters.
	ErrUnfitTopic = errors.New("unfit for dead letters")
	// ErrParked is the cause when [Consumer.CatchUp] leaves rows parked.
	ErrParked = errors.New("rows are parked")
)

const resyncCure = "resync the table (maintain's Resync, or `sink resync`; see docs/operations.md)"

// A partitionID names one partition.
type partitionID struct {
	topic  string
	number int32
}

func (id partitionID) String() string {
	return fmt.Sprintf("topic %q, partition %d", id.topic, id.number)
}

func (id partitionID) compare(other partitionID) int {
	return cmp.Or(cmp.Compare(id.topic, other.topic), cmp.Compare(id.number, other.number))
}

func (id partitionID) lost(format string, args ...any) error {
	return fmt.Errorf("%v: %w: %w", id, ErrDataLoss, fmt.Errorf(format, args...))
}

func (id partitionID) missingStart(start int64) error {
	return id.lost("%w: retention removed offsets 0 to %d before the first read; if the rest holds every row, "+
		"accept that (AcceptMissingStart, or -accept-missing-start), and otherwise %s and take a new snapshot",
		ErrMissingStart, start-1, resyncCure)
}

func (id partitionID) expired(next, start int64) error {
	return id.lost("retention removed offsets %d to %d before they were applied; %s and take a new snapshot",
		next, start-1, resyncCure)
}

func (id partitionID) truncated(next int64) error {
	return id.lost("the log was truncated, and no longer holds what was read below offset %d; %s and take a new snapshot",
		next, resyncCure)
}

func (id partitionID) recreated() error {
	return id.lost("the topic was deleted and made anew, or this is another cluster; check the brokers, or %s for a new topic",
		resyncCure)
}

func (id partitionID) missedDeletes(from, to int64, behind, keep time.Duration) error {
	return id.lost("compaction removed records among offsets %d to %d, and they may have been deletes: the table was last "+
		"caught up %v ago, and delete.retention.ms is %d; raise that, %s from the topic's start, and sweep",
		from, to-1, behind.Round(time.Millisecond), keep.Milliseconds(), resyncCure)
}
