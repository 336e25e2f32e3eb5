package maintain

import (
	"context"
	"fmt"
	"time"
)

// wait lets lag pass, and then waits for the stream to reach the ends, if any.
func (t *Table[K, V]) wait(ctx context.Context, lag time.Duration, ends Ends) error {
	if err := sleep(ctx, lag); err != nil || ends == nil {
		return err
	}
	offsets, err := ends(ctx)
	if err != nil {
		return fmt.Errorf("reading the end offsets: %w", err)
	}
	var least int64
	var since time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		v, err := t.view(ctx)
		if err != nil {
			return err
		}
		switch p, left := v.behind(offsets); {
		case left == 0:
			return nil
		case least == 0 || left < least:
			least, since = left, time.Now()
		case time.Since(since) > t.patience:
			return refuse("%s is behind and the stream has not moved for %v; start it, and try again", name(p), t.patience)
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
