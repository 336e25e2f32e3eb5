package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/pipeline"
	"github.com/cdcapply/cdcapply/internal/testing/testdb/child"
)

// A consumer is a program that takes a topic to a new table.
type consumer struct {
	name string
	database
	failure func(context.Context) error
	stop    func(context.Context) error
	pid     int // of sink run
}

type startFunc func(*bench, context.Context, *topic) (*consumer, error)

// startSink starts `sink run` in the clean layout, with its default settings.
func (b *bench) startSink(ctx context.Context, t *topic) (*consumer, error) {
	return b.startSinkWith(ctx, t)
}

func (b *bench) startSinkWith(ctx context.Context, t *topic, flags ...string) (c *consumer, err error) {
	if b.program == "" {
		if b.program, err = b.newFile(); err != nil {
			return nil, err
		}
		build := exec.CommandContext(ctx, "go", "build", "-o", b.program, "github.com/cdcapply/cdcapply/examples/sink")
		if out, err := build.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("building the sink (run bench inside the module): %w\n%s", err, out)
		}
	}
	d, err := b.newDatabase(ctx, dburl.Postgres, len(t.names))
	if err != nil {
		return nil, err
	}
	log, err := b.newFile()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(b.program, "run", "-brokers", b.cluster.Brokers, "-group", d.Name, "-layout", "clean")
	for i, name := range t.names {
		cmd.Args = append(cmd.Args, "-topic", name+"="+d.tables[i])
	}
	cmd.Args, cmd.Env = append(cmd.Args, flags...), append(os.Environ(), "SINK_DB="+d.URL)
	process, err := child.Start(cmd, log, syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	b.clients.add(func() error { process.End(syscall.SIGKILL); return nil })
	return &consumer{
		name: "sink run", database: d, pid: cmd.Process.Pid,
		stop: func(context.Context) error { process.End(syscall.SIGTERM); return nil },
		failure: func(context.Context) error {
			select {
			case <-process.Done():
				return fmt.Errorf("it ended:\n%s", process.Tail())
			default:
				return nil
			}
		},
	}, nil
}

// jdbcTuning leaves the unnest mode off, since that fails on a timestamp column.
var jdbcTuning = pipeline.Config{
	"tasks.max":                          strconv.Itoa(partitions),
	"batch.size":                         strconv.Itoa(usualBatch),
	"consumer.override.max.poll.records": strconv.Itoa(usualBatch),
	"consumer.override.max.partition.fetch.bytes": strconv.Itoa(4 << 20),
	"use.reduction.buffer":                        "true",
}

// startJDBC starts Debezium's JDBC sink, in a worker that stays warm.
func (b *bench) startJDBC(ctx context.Context, t *topic) (*consumer, error) {
	d, err := b.newDatabase(ctx, dburl.Postgres, 1)
	if err != nil {
		return nil, err
	}
	call := func(ctx context.Context, method, path string, config pipeline.Config) error {
		_, err := b.cluster.Call(ctx, method, "/connectors/"+d.Name+path, config)
		return err
	}
	config := pipeline.Sink(d.DB, t.names[0], tableName).With(jdbcTuning)
	config["connection.url"] += "?reWriteBatchedInserts=true"
	return &consumer{
		name: "the JDBC sink", database: d,
		stop:    func(ctx context.Context) error { return call(ctx, http.MethodDelete, "", nil) },
		failure: func(ctx context.Context) error { return b.cluster.Failure(ctx, d.Name) },
	}, call(ctx, http.MethodPut, "/config", config)
}

// await returns once the table has that many events, with how many it has.
func (c *consumer) await(ctx context.Context, events int) (int, error) {
	const patience = 2 * time.Minute
	last, moved, asked := 0, time.Now(), time.Now()
	for {
		now, err := c.progress(ctx)
		if err != nil || now >= events {
			return now, err
		}
		if now > last {
			last, moved, asked = now, time.Now(), time.Now()
		}
		if time.Since(asked) > 2*time.Second {
			err, asked = c.failure(ctx), time.Now()
		}
		if err == nil && time.Since(moved) > patience {
			err = fmt.Errorf("it is stuck at event %d of %d", now, events)
		}
		if err != nil {
			return 0, fmt.Errorf("%s: %w", c.name, err)
		}
		time.Sleep(time.Duration(10+2*len(c.tables)) * time.Millisecond) // asking takes time from the sink
	}
}

// publish makes a topic that holds all of w.
func (b *bench) publish(ctx context.Context, w *workload, tables int) (*topic, error) {
	t, err := b.newTopic(ctx, tables)
	if err != nil {
		return nil, err
	}
	return t, errors.Join(t.write(ctx, w.fill), t.write(ctx, w.changes))
}

const memoryLimit = 256 << 20

// A drain is what it took to consume a topic.
type drain struct {
	time float64 // nanoseconds an event
	peak int     // the most bytes that were resident, for sink run
}

// drain consumes a topic that holds w, and checks the table. The clock starts
// at the commit that completes the fill, which leaves start-up and warm-up out.
func (b *bench) drain(ctx context.Context, start startFunc, t *topic, w *workload) (d drain, err error) {
	c, err := start(b, ctx, t)
	if err != nil {
		return d, err
	}
	from, err := c.await(ctx, len(w.fill))
	if err != nil {
		return d, err
	}
	if from == t.events {
		return d, fmt.Errorf("%s took the whole topic in one step, so there is nothing to time; raise -scale", c.name)
	}
	began := time.Now()
	if _, err := c.await(ctx, t.events); err != nil {
		return d, err
	}
	d.time = float64(time.Since(began)) / float64(t.events-from)
	if c.pid != 0 {
		d.peak, err = peakMemory(c.pid)
	}
	return d, errors.Join(err, c.stop(ctx), check(ctx, c.name, c.table, fold(w.fill, w.changes)))
}

func peakMemory(pid int) (bytes int, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err == nil {
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(rest, &bytes)
	}
	if err != nil {
		return 0, fmt.Errorf("reading the sink's peak memory, which needs Linux: %w", err)
	}
	return bytes << 10, nil
}

// topicShape has as many events as keys, times size.
func (b *bench) topicShape(size int) shape {
	return shape{keys: size * b.scaled(100_000), events: size * b.scaled(100_000), rounds: 1}
}

// A lap is a consumer and the topic that it reads.
type lap struct {
	start startFunc
	topic *topic
}

// raceLaps lets two consumers take turns. In each round, each reads its topic
// from the start, into new tables.
func (b *bench) raceLaps(ctx context.Context, name string, goal float64, w *workload, ours, theirs lap) error {
	var times [2]samples
	for range 3 {
		for i, l := range []lap{ours, theirs} {
			d, err := b.drain(ctx, l.start, l.topic, w)
			if err != nil {
				return err
			}
			times[i] = append(times[i], d.time)
		}
	}
	b.speed(name, goal, times[0], times[1])
	return nil
}

// kafka compares `sink run` with Debezium's JDBC sink.
func (b *bench) kafka(ctx context.Context) error {
	w := generate(b.topicShape(1))
	t, err := b.publish(ctx, w, 1)
	if err != nil {
		return err
	}
	return b.raceLaps(ctx, "kafka/sink-run/jdbc-sink", 4, w, lap{(*bench).startSink, t}, lap{(*bench).startJDBC, t})
}

// manyTables gives `sink run` the same events in 50 topics and tables, and in one.
func (b *bench) manyTables(ctx context.Context) error {
	w := generate(b.topicShape(1))
	fifty, fiftyErr := b.publish(ctx, w, 50)
	one, oneErr := b.publish(ctx, w, 1)
	if err := errors.Join(fiftyErr, oneErr); err != nil {
		return err
	}
	return b.raceLaps(ctx, "tables/fifty/one", 0.7, w, lap{(*bench).startSink, fifty}, lap{(*bench).startSink, one})
}

// backlog gives `sink run` the usual topic, and one with ten times the keys and events.
func (b *bench) backlog(ctx context.Context) error {
	var drains []drain
	for _, size := range []int{1, 10} {
		w := generate(b.topicShape(size))
		t, err := b.publish(ctx, w, 1)
		if err != nil {
			return err
		}
		d, err := b.drain(ctx, (*bench).startSink, t, w)
		if err != nil {
			return err
		}
		drains = append(drains, d)
		b.add(fmt.Sprintf("growth/sink-run/memory-at-%dx", size), 1, samples{memoryLimit / float64(d.peak)}, "%d MiB", d.peak>>20)
	}
	b.speed("growth/sink-run/time", growthGoal, samples{drains[1].time}, samples{drains[0].time})
	return nil
}
