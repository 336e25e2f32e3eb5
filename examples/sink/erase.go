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
	j := newJob("erase", "[-dead-letters topic:NAME -brokers HOST:PORT] [-lift] KEY", stderr)
	var brokers kafkaFlags
	var place letterFlags
	brokers.register(j.FlagSet)
	place.register(j.FlagSet)
	lift := j.Bool("lift", false, "end the erasure, so that newer changes apply again")
	key, err := j.parseKey(args)
	if err != nil {
		return err
	}
	return j.run(ctx, func() error {
		if key, err = j.respell(ctx, key); err != nil {
			return err
		}
		if *lift {
			return liftErasure(ctx, j, key, stdout)
		}
		// The store erases the letters in its own table in any case.
		letters, closeLetters, err := place.open(&brokers, j.store, j.name)
		if err != nil {
			return err
		}
		defer closeLetters()
		var others []maintain.Eraser[string]
		if letters != nil {
			others = append(others, letters)
		}
		before, err := j.table.Explain(ctx, key)
		if err != nil {
			return err
		}
		if err := j.table.Erase(ctx, key, others...); err != nil {
			return err
		}
		if before.State == store.Absent {
			fmt.Fprintln(stderr, "The table had no record of this key. If it should have, check the key's spelling.")
		}
		fmt.Fprintf(stdout, "%s: erased\n", oneLine(key))
		return nil
	})
}

func liftErasure(ctx context.Context, j *job, key string, stdout io.Writer) error {
	wasErased, err := j.table.Lift(ctx, key)
	switch {
	case err != nil:
		return err
	case !wasErased:
		return errors.New("the key is not erased; `sink explain` says what it is")
	}
	fmt.Fprintf(stdout, "%s: lifted; `sink repair` fetches its row, if the source has one\n", oneLine(key))
	return nil
}
