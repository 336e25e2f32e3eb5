package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/store"
)

func eraseCommand(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	j := newJob("erase", "-table NAME [-dead-letters topic:NAME -brokers HOST:PORT] [-force] [-lift] KEY", stderr)
	j.brokers.register(j.FlagSet)
	registerLetters(j.FlagSet, &j.DeadLetters)
	lift := j.Bool("lift", false, "end the erasure, so that newer changes apply again")
	force := j.Bool("force", false, "erase a key of which the table has no record")
	key, err := j.parseKey(args)
	if err != nil {
		return err
	}
	return j.each(ctx, func(t table) error {
		if key, err = t.respell(ctx, key); err != nil {
			return err
		}
		if *lift {
			return liftErasure(ctx, t, key, stdout)
		}
		// The store erases the letters in its own table in any case.
		if t.DeadLetterTopic != "" && j.DeadLetters.Topic == "" {
			fmt.Fprintf(stderr, "The dead letters in topic %q are not erased without -dead-letters topic:NAME and -brokers.\n", t.DeadLetterTopic)
		}
		var others []maintain.Eraser[string]
		if t.DeadLetters != nil {
			others = append(others, t.DeadLetters)
		}
		before, err := t.jobs.Explain(ctx, key)
		if err != nil {
			return err
		}
		if before.State == store.Absent && !*force {
			return errors.New("the table has no record of this key, so nothing was erased; check its spelling, such as '{\"id\":7}', " +
				"or add -force to remove it from the history and the dead letters and keep it out")
		}
		if err := t.jobs.Erase(ctx, key, others...); err != nil {
			return err
		}
		fmt.Fprintf(stdout, "%s: erased\n", oneLine(key))
		return nil
	})
}

func liftErasure(ctx context.Context, t table, key string, stdout io.Writer) error {
	wasErased, err := t.jobs.Lift(ctx, key)
	switch {
	case err != nil:
		return err
	case !wasErased:
		return errors.New("the key is not erased; `sink explain` says what it is")
	}
	fmt.Fprintf(stdout, "%s: lifted; `sink repair` fetches its row, if the source has one\n", oneLine(key))
	return nil
}
