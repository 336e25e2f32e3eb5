package main

import (
	"context"
	"io"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/cdcapply/cdcapply/cdc/replicate"
)

// tuneMemory spends up to a fixed amount of memory on collecting less often.
func tuneMemory(batchBytes int) {
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		debug.SetMemoryLimit(max(160<<20, 12*int64(batchBytes)))
		debug.SetGCPercent(400)
	}
}

func runCommand(ctx context.Context, args []string, _, stderr io.Writer) error {
	var f runFlags
	fs := newFlagSet("run", "-brokers HOST:PORT -db FILE_OR_URL (-topics REGEXP | -topic TOPIC=TABLE...) [-create-tables] [-until-caught-up]", stderr)
	f.register(fs)
	if err := f.parse(fs, args); err != nil {
		return err
	}
	tuneMemory(f.consumer.BatchBytes)
	return f.run(ctx, f.logger(stderr))
}

func (f *runFlags) run(ctx context.Context, log *slog.Logger) error {
	db, _, err := f.database.open()
	if err != nil {
		return err
	}
	defer db.Close()
	// The writers, two decoders and a chore. A new connection must prepare each table's statements again.
	db.SetMaxIdleConns(f.consumer.Writers + 3)

	c, m := f.config(log), newMetrics()
	c.Kafka.Hooks = m.hooks(log)
	if m.replicator, err = replicate.New(db, c); err != nil {
		return usageError(err.Error() + hint(err))
	}
	if f.metricsAddress != "" {
		stop, err := m.serve(f.metricsAddress, log)
		if err != nil {
			return err
		}
		defer stop()
	}
	if f.untilCaughtUp {
		return m.replicator.CatchUp(ctx)
	}
	return m.replicator.Run(ctx)
}
