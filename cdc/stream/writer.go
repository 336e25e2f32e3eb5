package stream

import (
	"errors"
	"slices"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/blind"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/version"
)

var errRestoring = &cdc.Error{Code: "restoring", Err: errors.New("the table is being restored, or a restore was cut off; run the restore to its end first")}

// A writer is one attempt at one transaction.
type writer[V any] struct {
	*batch[V]
	tx    *cdc.Tx[string, V]
	keys  []string // of tx.Slots
	move  bool     // move the positions past the messages
	offer *blind.Offer

	stream  stored.Stream
	floors  stored.Floors
	cursors map[stored.Partition]*cursor
	results []Result
	newKeys keyChecker
	left    *stored.Cells // the row that the change before took to a new key

	scheme   version.Scheme // known to be that of schemeOf
	schemeOf *stored.Epoch

	movesKeys bool                              // a record that took part in a key change has been touched
	slots     map[string]*store.Slot[string, V] // made for the first key change
	unloaded  []string                          // keys that a key change needs, and the query lacked
}

// A cursor is a partition's position during a transaction.
type cursor struct {
	stored.Position
	mark    string
	entered bool // the batch has had a message of the partition
}

// A place is a message and where it stands in the stream.
type place struct {
	*cdc.Message
	cursor      *cursor // as the messages before this one left it
	epoch       *stored.Epoch
	epochNumber uint32
}

func partitionOf(m *cdc.Message) stored.Partition {
	return stored.Partition{Topic: m.Topic, Number: m.Partition}
}

// query names what messages[from:to] touch. Its keys begin with one for each
// change but the truncates, in order.
func (b *batch[V]) query(from, to int) (store.Query[string], []stored.Partition) {
	q := store.Query[string]{Keys: make([]string, 0, to-from), SkipValue: make([]bool, 0, to-from), Marks: []string{stored.StreamMark, stored.KeyColumnsMark, halfDoneMark}}
	var partitions []stored.Partition
	var newKeys []string
	for i := from; i < to; i++ {
		if p := partitionOf(&b.messages[i]); (i == from || p != partitionOf(&b.messages[i-1])) && !slices.Contains(partitions, p) {
			partitions, q.Marks = append(partitions, p), append(q.Marks, p.Mark())
		}
		for j := range b.decoded[i].changes {
			c := &b.decoded[i].changes[j]
			if c.Op != cdc.Truncate {
				q.Keys, q.SkipValue = append(q.Keys, c.Key), append(q.SkipValue, c.Op != cdc.Patch && c.NewKey == "" && c.OldKey == "")
			}
			if c.NewKey != "" {
				newKeys = append(newKeys, c.NewKey)
			}
		}
	}
	for _, key := range newKeys {
		q.Keys, q.SkipValue = append(q.Keys, key), append(q.SkipValue, false)
	}
	return q, partitions
}

func (w *writer[V]) run(from, to int, partitions []stored.Partition) error {
	if err := w.readMarks(partitions); err != nil {
		return err
	}
	w.results = make([]Result, 0, to-from)
	next := 0 // slot
	var at place
	for i := from; i < to; i++ {
		at.Message = &w.messages[i]
		if p := partitionOf(at.Message); at.cursor == nil || at.cursor.Partition != p {
			at.cursor = w.cursors[p]
		}
		if !at.cursor.entered && !w.late {
			if err := w.confirmed.check(len(w.stream.Epochs), at); err != nil {
				return err
			}
			at.cursor.entered = true
		}
		d := &w.decoded[i]
		w.enter(&at, at.Control || len(d.changes) > 0)
		if d.outcome != 0 {
			w.results = append(w.results, Result{Index: i, Outcome: d.outcome})
		}
		for nth := range d.changes {
			c := &d.changes[nth]
			var s *store.Slot[string, V]
			if c.Op != cdc.Truncate {
				s, next = w.tx.Slots[next], next+1
			}
			outcome, err := w.applyChange(at, s, c, nth)
			if errors.Is(err, ErrUnsafe) && w.stream.Replaced(at.epochNumber) {
				outcome, err = cdc.Stale, nil
			}
			if err != nil {
				return w.stop(i, err)
			}
			if w.offer.Taken() {
				var ok bool
				if w.offer.Bounds[next-1], ok = w.blindBound(at, s, c, outcome); !ok {
					return blind.ErrMustRead
				}
			}
			w.results = append(w.results, Result{Index: i, Key: c.Key, Outcome: outcome})
		}
		if w.move && at.Offset+1 >= at.cursor.Next {
			at.cursor.Next, at.cursor.Checkpoint = at.Offset+1, at.Checkpoint
		}
	}
	if err := w.listHalfDone(); err != nil {
		return err
	}
	return w.writeMarks()
}

func (w *writer[V]) readMarks(partitions []stored.Partition) (err error) {
	if w.stream, err = stored.ReadMark[stored.Stream](w.tx.Marks, stored.StreamMark); err != nil {
		return err
	}
	if w.stream.Restoring {
		return errRestoring
	}
	if w.floors, err = stored.ReadMark[stored.Floors](w.tx.Marks, stored.FloorsMark); err != nil {
		return err
	}
	if len(w.stream.Epochs) == 0 {
		w.stream.Epochs = []stored.Epoch{{}}
	}
	w.cursors = make(map[stored.Partition]*cursor, len(partitions))
	for _, p := range partitions {
		c := &cursor{mark: p.Mark()}
		if c.Position, err = stored.ReadMark[stored.Position](w.tx.Marks, c.mark); err != nil {
			return err
		}
		c.Partition, w.cursors[p] = p, c
	}
	return nil
}

func (w *writer[V]) writeMarks() error {
	err := stored.WriteMark(w.tx.Marks, stored.StreamMark, w.stream)
	for _, c := range w.cursors {
		if err == nil && !w.late {
			err = stored.WriteMark(w.tx.Marks, c.mark, c.Position)
		}
	}
	return err
}

// enter finds the epoch of at's message, and notes what its offset alone tells.
func (w *writer[V]) enter(at *place, feedsTable bool) {
	c := at.cursor
	at.epochNumber = w.stream.EpochAt(c.mark, at.Offset)
	at.epoch = &w.stream.Epochs[at.epochNumber]
	if at.epochNumber > c.Epoch {
		c.Position = stored.Position{Partition: c.Partition, Epoch: at.epochNumber, Next: c.Next, Checkpoint: c.Checkpoint, Gap: c.Gap}
	}
	if at.Compacted && at.Offset > c.Next && !w.floors.Snapshot.Covers(version.Kafka(at.Partition, at.Offset-1).WithEpoch(at.epochNumber)) {
		c.Gap = at.Offset
	}
	if feedsTable && !slices.Contains(at.epoch.Partitions, c.Partition) {
		at.epoch.Partitions = append(at.epoch.Partitions, c.Partition)
	}
}
