package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/cdc/stream"
)

func registerLetters(fs *flag.FlagSet, l *replicate.DeadLetterPlace) {
	fs.Func("dead-letters", "the `place` for messages that cannot be decoded: table (in the -db) or topic:NAME", func(place string) error {
		topic, isTopic := strings.CutPrefix(place, "topic:")
		switch {
		case place == "table":
			*l = replicate.DeadLetterPlace{Table: true}
		case isTopic && topic != "":
			*l = replicate.DeadLetterPlace{Topic: topic}
		default:
			return errors.New("want table or topic:NAME")
		}
		return nil
	})
}

func deadLettersCommand(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	j := newJob("dead-letters", "[-table NAME] [-dead-letters topic:NAME -brokers HOST:PORT] [-apply | -discard]", stderr)
	j.brokers.register(j.FlagSet)
	j.DeadLetters.Table = true
	registerLetters(j.FlagSet, &j.DeadLetters)
	registerMaskKey(j.FlagSet, &j.MaskKey)
	j.Register(j.FlagSet)
	apply := j.Bool("apply", false, "apply the dead letters, decoded as the flags now say, and remove those that succeed")
	discard := j.Bool("discard", false, "remove the dead letters for good; the table lacks their changes until it is repaired")
	if err := parseOnlyFlags(j.FlagSet, args); err != nil {
		return err
	}
	if *apply && *discard {
		return usageError("use -apply or -discard, not both")
	}
	if *discard && len(j.names) == 0 {
		return usageError("give -table for each table whose dead letters are to be discarded")
	}
	return j.each(ctx, func(t table) error {
		var listed, left int
		for letter, err := range t.DeadLetters.All(ctx) {
			if err != nil {
				return err
			}
			m, verdict, done := letter.Message, letter.Reason, *discard
			if *apply {
				if verdict, done, err = reapply(ctx, t.Stream, m); err != nil {
					return err
				}
			}
			if listed++; !done {
				left++
			} else if err := t.DeadLetters.Remove(ctx, letter); err != nil {
				return err
			}
			j.println(stdout, t, "%s\t%d\t%d\t%s", m.Topic, m.Partition, m.Offset, verdict)
		}
		j.println(stderr, t, "dead letters: %d found, %d removed", listed, listed-left)
		if *apply && left > 0 {
			return fmt.Errorf("%d could not be applied; fix the cause, or use -discard and then `sink repair`", left)
		}
		return nil
	})
}

// reapply returns the outcomes of a letter, or why it is still refused.
func reapply(ctx context.Context, target *stream.Stream, m cdc.Message) (verdict string, done bool, err error) {
	results, err := target.Reapply(ctx, m)
	if refusal, ok := errors.AsType[*stream.Error](err); ok {
		return refusal.Err.Error(), false, nil
	}
	counts := cdc.Counts{}
	for _, r := range results {
		counts[r.Outcome]++
	}
	return counts.String(), err == nil, err
}
