package replicate

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store/schema"
)

// A decoder gives the changes of its inner one the table's shape.
type decoder struct {
	inner  cdc.Decoder[cdc.Row]
	shaper *shaper
	guard  *guard

	// firstRow, if set, is called with each row until it succeeds.
	firstRow func(context.Context, cdc.Message, *cdc.Change[cdc.Row]) error
	mu       sync.Mutex
	hadRow   atomic.Bool

	// newSchema, if set, is called with a schema that is not that of the change before.
	newSchema func(*schema.Table)
	last      atomic.Pointer[schema.Table]
}

func (d *decoder) Decode(ctx context.Context, dst []cdc.Change[cdc.Row], m cdc.Message) ([]cdc.Change[cdc.Row], error) {
	out, err := d.inner.Decode(ctx, dst, m)
	if keyed, ok := errors.AsType[keyedError](err); ok {
		if key, unfit := d.shaper.key(keyed.Key()); unfit == nil && key != keyed.Key() {
			err = rekeyed{err, key}
		}
	}
	for i := len(dst); i < len(out) && err == nil; i++ {
		c := &out[i]
		if d.firstRow != nil && c.Data != nil && !d.hadRow.Load() {
			err = d.first(ctx, m, c)
		}
		if err == nil && c.Data != nil && !d.guard.idle() {
			err = d.guard.checkChange(ctx, m, c)
		}
		if err == nil && !d.shaper.idle() {
			if err = d.shaper.checkSecret(); err == nil {
				err = d.shaper.change(c)
			}
		}
		if err == nil && d.newSchema != nil && c.Schema != nil && d.last.Swap(c.Schema) != c.Schema {
			d.newSchema(c.Schema)
		}
	}
	if err != nil {
		return dst, err
	}
	return out, nil
}

func (d *decoder) first(ctx context.Context, m cdc.Message, c *cdc.Change[cdc.Row]) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.hadRow.Load() {
		return nil
	}
	err := d.firstRow(ctx, m, c)
	d.hadRow.Store(err == nil)
	return err
}

// A keyedError gives a dead letter its key, by which an erasure finds it.
type keyedError interface {
	error
	Key() string
}

// rekeyed is a keyedError with the table's names for the key's columns.
type rekeyed struct {
	error
	key string
}

func (e rekeyed) Key() string   { return e.key }
func (e rekeyed) Unwrap() error { return e.error }
