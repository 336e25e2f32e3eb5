package stored

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/cdcapply/cdcapply/version"
)

// StreamMark names the mark that holds a table's Stream. Every batch reads it,
// and few change it, so writers of different partitions do not wait for each
// other.
const StreamMark = "stream"

// The values of Epoch.Order.
const (
	SourceOrder = "source"
	LogOrder    = "log"
)

// A Partition is one partition of one topic.
type Partition struct {
	Topic  string `json:"topic"`
	Number int32  `json:"partition"`
}

const positionPrefix = "position/"

// Mark names the mark that holds p's Position.
func (p Partition) Mark() string {
	return positionPrefix + p.Topic + "/" + strconv.Itoa(int(p.Number))
}

// Stream is what holds for all partitions of the stream that feeds a table.
type Stream struct {
	// Epochs is indexed by epoch. Empty means a first epoch with nothing set.
	Epochs []Epoch `json:"epochs"`
	// Restoring stops the stream while rows are being loaded under it.
	Restoring bool `json:"restoring,omitempty"`
}

// An Epoch is a stretch of the stream in which versions are comparable.
type Epoch struct {
	// Starts holds the offset at which the epoch begins on each partition, by
	// Partition.Mark. On a partition that it lacks, the epoch begins at once.
	Starts map[string]int64 `json:"starts,omitempty"`
	// Replaces says that the epoch begins with a snapshot, which makes good
	// whatever earlier epochs lost. Their unsafe messages then count as stale.
	Replaces bool `json:"replaces,omitempty"`
	// Order is empty until the epoch's first change settles it.
	Order string `json:"order,omitempty"`
	// Scheme names the scheme of the source's versions, in source order.
	Scheme string `json:"scheme,omitempty"`
	// Topic is the one topic whose offsets are the versions, in log order.
	Topic string `json:"topic,omitempty"`
	// Table is the first source table that a change named, and SeveralTables
	// says that one named another, or came through another topic.
	Table         string `json:"table,omitempty"`
	SeveralTables bool   `json:"severalTables,omitempty"`
	// Keys says how the epoch's keys are made.
	Keys Keying `json:"keys,omitempty"`
	// Partitions lists those that have held a change or a control message.
	Partitions []Partition `json:"partitions,omitempty"`
	// Snapshot is the source position that all rows of its snapshot share.
	Snapshot version.Version `json:"snapshot,omitzero"`
	// SnapshotEnded says that the last row of that snapshot has been applied.
	SnapshotEnded bool `json:"snapshotEnded,omitempty"`
	// Transformed says that the rows are what a program's function made of the source's.
	Transformed bool `json:"transformed,omitempty"`
	// TruncatedAt is the latest truncate's source time, in Unix milliseconds.
	TruncatedAt int64 `json:"truncatedAt,omitempty"`
}

// EpochAt returns the epoch of the message at an offset of the partition with
// the given mark. Going by the offset keeps a replay in its old epoch.
func (s *Stream) EpochAt(mark string, offset int64) uint32 {
	for i := len(s.Epochs) - 1; i > 0; i-- {
		if start, ok := s.Epochs[i].Starts[mark]; !ok || offset >= start {
			return uint32(i)
		}
	}
	return 0
}

// Replaced reports whether a later epoch's snapshot replaces the given epoch.
func (s *Stream) Replaced(epoch uint32) bool {
	return slices.ContainsFunc(s.Epochs[epoch+1:], func(e Epoch) bool { return e.Replaces })
}

// A Position says how far one partition has been applied. Times are source
// times in Unix milliseconds.
type Position struct {
	Partition
	// Epoch is that of the latest message.
	Epoch uint32 `json:"epoch,omitempty"`
	// Next is one more than the highest offset applied.
	Next       int64  `json:"next"`
	Checkpoint string `json:"checkpoint,omitempty"`
	// Gap is one more than the highest offset that compaction may have removed
	// before it was read.
	Gap int64 `json:"gap,omitempty"`

	// The rest describes the changes of Epoch alone.

	// Streamed says that there was a change that is not a snapshot row. Highest
	// and Time are the highest source position and time among those.
	Streamed bool            `json:"streamed,omitempty"`
	Highest  version.Version `json:"highest,omitzero"`
	Time     int64           `json:"time,omitempty"`
}

// Positions returns the positions among marks, by topic and partition.
func Positions(marks map[string]string) ([]Position, error) {
	var positions []Position
	for name := range marks {
		if strings.HasPrefix(name, positionPrefix) {
			p, err := ReadMark[Position](marks, name)
			if err != nil {
				return nil, err
			}
			positions = append(positions, p)
		}
	}
	slices.SortFunc(positions, func(a, b Position) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Number, b.Number))
	})
	return positions, nil
}

// A Keying says how far an epoch's keys may differ from those of its messages.
type Keying string

// The keyings. An epoch gets one with its scheme.
const (
	KeysKept    Keying = "" // as the first release made them; see [OldKey]
	KeysAsSent  Keying = "sent"
	KeysDerived Keying = "derived" // from the messages' keys
	KeysFromRow Keying = "row"     // the messages' keys are something else
)
