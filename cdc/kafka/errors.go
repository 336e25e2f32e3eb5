package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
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

	// ErrNotYet is what [Config.Open] returns if it needs later messages.
	ErrNotYet = errors.New("the topic does not show its table yet")
	// ErrNoTable is what [Config.Open] returns for a topic that is not to be read.
	ErrNoTable = errors.New("the topic is no table's")
)

const resyncCure = "resync the table (maintain's Resync, or `sink resync`; see docs/operations.md)"

// The codes that this package acts on itself.
const (
	codeNoTopic = "no-topic"
	codeGaveUp  = "gave-up"
)

// stop returns an error that a person can cure. The topic is empty if the error
// is the whole consumer's.
func stop(code, topic string, err error, options ...string) error {
	return &cdc.Error{Code: code, Topic: topic, Options: options, Err: err}
}

func noTopic(topic string) error {
	return stop(codeNoTopic, topic, fmt.Errorf("topic %q does not exist; create it, or check its name", topic))
}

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

func (id partitionID) lost(code string, how error, options ...string) error {
	return stop(code, id.topic, fmt.Errorf("%v: %w: %w", id, ErrDataLoss, how), options...)
}

func (id partitionID) missingStart(start int64) error {
	return id.lost("missing-start", fmt.Errorf("%w: retention removed offsets 0 to %d before the first read; if the rest holds every row, "+
		"accept that (AcceptMissingStart), and otherwise %s and take a new snapshot",
		ErrMissingStart, start-1, resyncCure), "AcceptMissingStart")
}

func (id partitionID) expired(next, start int64) error {
	return id.lost("retention-passed", fmt.Errorf("retention removed offsets %d to %d before they were applied; %s and take a new snapshot",
		next, start-1, resyncCure))
}

func (id partitionID) truncated(next int64) error {
	return id.lost("log-truncated", fmt.Errorf("the log was truncated, and no longer holds what was read below offset %d; %s and take a new snapshot",
		next, resyncCure))
}

func (id partitionID) recreated() error {
	return id.lost("topic-recreated", fmt.Errorf("the topic was deleted and recreated, or this is another cluster; check the brokers, or %s for a new topic",
		resyncCure))
}

func (id partitionID) missedDeletes(from, to int64, behind, keep time.Duration) error {
	return id.lost("missed-deletes", fmt.Errorf("compaction removed messages among offsets %d to %d, and they may have been deletes: the table was last "+
		"caught up %v ago, and delete.retention.ms is %d; raise that, %s from the topic's start, and sweep",
		from, to-1, behind.Round(time.Millisecond), keep.Milliseconds(), resyncCure))
}

func (id partitionID) abortedLate(marker, producer int64) error {
	return stop("aborted-records", id.topic, fmt.Errorf("%v: the abort marker at offset %d aborts a transaction of producer %d whose messages the broker "+
		"had delivered as committed, so the table may hold rows that never existed; fix or replace the broker, then %s and take a new snapshot",
		id, marker, producer, resyncCure))
}
