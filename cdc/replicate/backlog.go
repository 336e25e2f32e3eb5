package replicate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/retry"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
)

// A second snapshot stops a table until a person resyncs it. But one that was in
// the topic before the table was set up is old news, which each new copy would
// meet again. There the replicator resyncs and sweeps by itself, if that is sure to
// delete no row that the source has.

// backlogMark names the mark that holds a table's backlog.
const backlogMark = "replicate/backlog"

// A backlog is a stored format. A table that had positions before it has none.
type backlog struct {
	// SetUp is when the table was first opened, in Unix milliseconds.
	SetUp int64 `json:"setUp"`
	// Epoch is the one that began at an old snapshot, if any did.
	Epoch uint32 `json:"epoch,omitempty"`
}

// editBacklog returns the table's backlog as edit leaves it.
func (t *Table) editBacklog(ctx context.Context, edit func(*backlog)) (b backlog, err error) {
	err = t.Store.Update(ctx, store.Query[string]{Marks: []string{backlogMark}}, func(batch *store.Batch[string, cdc.Row]) error {
		if b, err = stored.ReadMark[backlog](batch.Marks, backlogMark); err != nil {
			return err
		}
		edit(&b)
		return stored.WriteMark(batch.Marks, backlogMark, b)
	})
	return b, err
}

// loadBacklog reads the backlog from the marks, or begins that of a new table.
func (t *Table) loadBacklog(ctx context.Context, marks map[string]string) (err error) {
	if t.backlog, err = stored.ReadMark[backlog](marks, backlogMark); err != nil || marks[stored.StreamMark] != "" || t.backlog.SetUp != 0 {
		return err
	}
	t.backlog, err = t.editBacklog(ctx, func(b *backlog) { b.SetUp = time.Now().UnixMilli() })
	return err
}

var errInterrupted = errors.New("a table has stopped at a second snapshot that may be old")

// runThroughBacklog is run, begun again after each table that stopped at a
// snapshot which may be old.
func (r *Replicator) runThroughBacklog(ctx context.Context, consume func(*kafka.Consumer, context.Context) error) error {
	client, err := kgo.NewClient(r.clientOptions()...)
	if err != nil {
		return err
	}
	defer client.Close()
	var tried sync.Map // by topic
	var doubts []error
	for swept := false; ; {
		stops, err := r.runOnce(ctx, client, consume, &tried)
		again := errors.Is(err, errInterrupted)
		for _, stop := range stops {
			passed, err := r.Table(stop.Topic).passSnapshot(ctx, client, stop)
			if cdc.CodeOf(err) == "snapshot-unproven" {
				doubts = append(doubts, err)
			} else if err != nil {
				return fmt.Errorf("%w; looking whether it is an old one: %w", stop, err)
			}
			again = again || passed
		}
		if err == nil {
			return r.sweepAll(ctx, client)
		}
		if !again && !swept && r.sweepMayCure(err) {
			swept, again = true, r.sweepAll(ctx, client) == nil
		}
		if !again {
			return errors.Join(append([]error{err}, doubts...)...)
		}
	}
}

// sweepMayCure reports whether a run that caught up may have failed over what an
// old snapshot replaces, such as a row that holds a newer one's unique value.
func (r *Replicator) sweepMayCure(err error) bool {
	for _, t := range r.Tables() {
		if t.backlog.Epoch != 0 {
			return errors.Is(err, kafka.ErrParked) || cdc.CodeOf(err) == "key-change-half-done"
		}
	}
	return false
}

// runOnce also returns the stops that may be at an old snapshot.
func (r *Replicator) runOnce(ctx context.Context, client *kgo.Client, consume func(*kafka.Consumer, context.Context) error, tried *sync.Map) (stops []*stream.Error, _ error) {
	ctx, interrupt := context.WithCancelCause(ctx)
	var mu sync.Mutex
	mayBeOld := func(err error) bool {
		stop, ok := errors.AsType[*stream.Error](err)
		if !ok || cdc.CodeOf(stop) != "second-snapshot" {
			return false
		}
		if t := r.Table(stop.Topic); t == nil || t.backlog.SetUp == 0 || len(t.Topics) > 1 {
			return false
		}
		if _, before := tried.LoadOrStore(stop.Topic, true); before {
			return false
		}
		mu.Lock()
		defer mu.Unlock()
		stops = append(stops, stop)
		return true
	}
	var sweeper sync.WaitGroup
	sweeper.Go(func() { r.keepSweeping(ctx, client) })
	err := r.run(ctx, consume, func(topic string, err error) {
		if mayBeOld(err) {
			interrupt(errInterrupted)
		} else if stopped := r.config.Kafka.Hooks.Stopped; stopped != nil {
			stopped(topic, err)
		}
	})
	mayBeOld(err)
	if errors.Is(context.Cause(ctx), errInterrupted) {
		err = errInterrupted
	}
	interrupt(nil)
	sweeper.Wait()
	return stops, err
}

// passSnapshot resyncs the table if it has stopped at an old snapshot. One that
// may hold only some of the rows is an error with the code snapshot-unproven.
func (t *Table) passSnapshot(ctx context.Context, client *kgo.Client, stop *stream.Error) (passed bool, _ error) {
	t.options.Logger.Info("looking whether the second snapshot is older than the table")
	old, err := kafka.FindOldSnapshot(ctx, client, t.Stream, stop, time.UnixMilli(t.backlog.SetUp))
	if err != nil || old == nil {
		return false, err
	}
	if err := t.checkSweep(ctx, old); err != nil {
		return false, err
	}
	jobs := maintain.New(t.Store)
	status, err := jobs.Status(ctx)
	if err != nil {
		return false, err
	}
	// The note goes first, so that no crash leaves an epoch that nobody sweeps.
	b, err := t.editBacklog(ctx, func(b *backlog) { b.Epoch = cmp.Or(b.Epoch, status.Epoch+1) })
	if err != nil || b.Epoch <= status.Epoch { // another process has got in first
		return err == nil, err
	}
	_, err = jobs.Resync(ctx, maintain.ResyncOptions{Offsets: old.Offsets, Order: status.Order})
	if err == nil {
		t.options.Logger.Info("going on from an old snapshot, and deleting the rows that it lacks")
	}
	return err == nil, err
}

// checkSweep refuses a snapshot whose sweep could delete rows that the source has.
func (t *Table) checkSweep(ctx context.Context, old *kafka.OldSnapshot) (err error) {
	safe := old.Whole
	if !safe && old.Covers {
		safe, err = t.onlyStreamed(ctx)
	}
	if safe || err != nil {
		return err
	}
	var starts []string
	for _, o := range old.Offsets {
		starts = append(starts, fmt.Sprintf("%d=%d", o.Partition, o.Next))
	}
	err = &cdc.Error{Code: "snapshot-unproven", Options: []string{"Resync", "Offsets", "Source"}, Err: fmt.Errorf(
		"its topic's last snapshot may lack rows, and nothing shows whether the source deleted them or a filter left them out; "+
			"if it is whole, resync at the offsets %s and then sweep with the source; if not, resync with a new snapshot", strings.Join(starts, ","))}
	t.options.Logger.Warn("not going on from an old snapshot", "error", err) // other tables may run for long
	return t.fail(err)
}

// onlyStreamed reports whether every row came from the topic. One that was
// adopted or repaired can be missing from a snapshot that covers the topic.
func (t *Table) onlyStreamed(ctx context.Context) (bool, error) {
	for r, err := range t.Store.ScanHeads(ctx, false) {
		x, damaged := stored.ParseExtra(r.Extra)
		if err = cmp.Or(err, damaged); err != nil || !x.Seen.Valid {
			return false, err
		}
	}
	return true, nil
}

// keepSweeping sweeps a table once its old snapshot has been applied. Finding
// that out reads the table, so it spends at most a tenth of the time.
func (r *Replicator) keepSweeping(ctx context.Context, client *kgo.Client) {
	const least = 2 * time.Second
	for pause := least; retry.Sleep(ctx, pause) == nil; {
		began := time.Now()
		if err := r.sweepAll(ctx, client); err != nil && !errors.Is(err, maintain.ErrRefused) && ctx.Err() == nil {
			r.config.Kafka.Logger.Warn("will try again", "error", err)
		}
		pause = max(least, 9*time.Since(began))
	}
}

func (r *Replicator) sweepAll(ctx context.Context, client *kgo.Client) (err error) {
	for topic, t := range r.Tables() {
		if t.backlog.Epoch == 0 || t.swept || ctx.Err() != nil {
			continue
		}
		if failure := t.sweep(ctx, kafka.Ends(client, topic)); failure != nil {
			err = errors.Join(err, t.fail(fmt.Errorf("sweeping after an old snapshot: %w", failure)))
		}
	}
	return err
}

// sweep leaves alone an epoch that a person has begun since.
func (t *Table) sweep(ctx context.Context, ends maintain.Ends) error {
	jobs := maintain.New(t.Store)
	status, err := jobs.Status(ctx)
	if err == nil && status.Unswept && status.Epoch == t.backlog.Epoch {
		var rows int
		if rows, err = jobs.Sweep(ctx, maintain.SweepOptions[string]{Ends: ends}); err == nil {
			t.options.Logger.Info("swept the rows that the old snapshot lacks", "rows", rows)
		}
	}
	t.swept = err == nil
	return err
}
