package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cdcapply/cdcapply/store"
)

func (s opened) Transact(ctx context.Context, o store.TransactOptions, f func(context.Context) error) error {
	if s.transactor == nil {
		return fmt.Errorf("%w: the store cannot share a transaction with others", errors.ErrUnsupported)
	}
	if commitOf(ctx) != nil {
		return s.transactor.Transact(ctx, o, f)
	}
	c := new(commit)
	err := s.transactor.Transact(ctx, o, func(ctx context.Context) error {
		c.failed = true
		c = new(commit)
		return f(context.WithValue(ctx, commitKey{}, c))
	})
	if c.failed = err != nil; c.failed {
		return err
	}
	for _, note := range c.notes {
		note()
	}
	return nil
}

// A commit is one attempt at a shared transaction. It holds back what the
// streams may only believe once that has succeeded. A nil commit stands for a
// write that has committed by itself.
type commit struct {
	failed bool
	notes  []func()
}

type commitKey struct{}

func commitOf(ctx context.Context) *commit {
	c, _ := ctx.Value(commitKey{}).(*commit)
	return c
}

// enter returns the commit that b is about to be applied in, after taking back
// what b did in one that failed.
func (b *batch[V]) enter(ctx context.Context) *commit {
	if b.commit != nil && b.commit.failed {
		b.progress = b.before
	}
	c := commitOf(ctx)
	if c != nil && c != b.commit {
		b.before = progress[V]{slices.Clone(b.decoded), b.saved}
	}
	b.commit = c
	return c
}

// then calls f once the write has committed.
func (c *commit) then(f func()) {
	if c == nil {
		f()
	} else {
		c.notes = append(c.notes, f)
	}
}
