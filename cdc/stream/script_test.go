package stream_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/value/rowkey"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

// A record is a change in the tests' own wire format, so that these tests
// depend on no real decoder.
type record struct {
	Op             cdc.Op
	Key, Table     string
	At             int64 // the source position; 0 for none
	Second         int64 // the source time; 0 for none
	Row            map[string]int
	Unavailable    []string
	Snapshot       bool
	Tombstone      bool
	NewKey, OldKey string
	Step           uint64
	KeyFrom        rowkey.Origin
}

type decoder struct{}

type badMessage string

func (badMessage) Error() string { return "malformed" }
func (badMessage) Unwrap() error { return cdc.ErrInvalidEvent }
func (b badMessage) Key() string { return string(b) }

func (decoder) Decode(_ context.Context, dst []cdc.Change[map[string]int], m cdc.Message) ([]cdc.Change[map[string]int], error) {
	var records []record
	if json.Unmarshal(m.Value, &records) != nil {
		return dst, badMessage(m.Key)
	}
	for _, r := range records {
		c := cdc.Change[map[string]int]{Table: r.Table, Snapshot: r.Snapshot, Tombstone: r.Tombstone, NewKey: r.NewKey, OldKey: r.OldKey, Step: r.Step, KeyFrom: r.KeyFrom}
		c.Op, c.Key, c.Data, c.Unavailable, c.Exhaustive = r.Op, r.Key, r.Row, r.Unavailable, r.Op == cdc.Patch
		if r.At > 0 {
			c.Version, c.KeyChange = version.Int(r.At).WithTie(uint64(m.Offset)), fmt.Sprint(r.At)
		}
		if r.Second > 0 {
			c.Time = time.Unix(r.Second, 0)
		}
		dst = append(dst, c)
	}
	return dst, nil
}

func message(partition int32, offset int64, records ...record) cdc.Message {
	value, _ := json.Marshal(records)
	return cdc.Message{Topic: "t", Partition: partition, Offset: offset, Value: value}
}

type (
	table    = map[string]map[string]int
	rowStore = store.Store[string, map[string]int]
	config   = stream.Config[map[string]int]
)

// feed applies messages in batches of the given size, each through a new
// Stream, as after a restart. It ends at the first error.
func feed(ctx context.Context, c config, size int, messages []cdc.Message) (outcomes []string, err error) {
	c.Decoder = decoder{}
	for len(messages) > 0 && err == nil {
		var s *stream.Stream
		if s, err = stream.New(c); err != nil {
			break
		}
		n := min(size, len(messages))
		var results []stream.Result
		results, err = s.Apply(ctx, messages[:n]...)
		for _, r := range results {
			outcomes = append(outcomes, r.Outcome.String())
		}
		messages = messages[n:]
	}
	return outcomes, err
}

// read returns the table, with nil for the row of an incomplete key.
func read(ctx context.Context, s rowStore) (table, error) {
	rows := table{}
	for r, err := range cdc.Rows(ctx, s) {
		if err != nil && !errors.Is(err, cdc.ErrIncomplete) {
			return nil, err
		}
		rows[r.Key] = r.Value
	}
	return rows, nil
}
