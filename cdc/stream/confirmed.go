package stream

import (
	"errors"
	"sync"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/stored"
)

var errLostWrites = &cdc.Error{Code: "lost-writes", Err: errors.New("the store has lost writes that it had confirmed, as after a failover or a restore of its database; start the program again, and reading resumes at the saved offsets")}

// confirmed remembers the positions that this stream has saved. A database that
// loses commits takes rows and position back together, and a reader that went
// on from its own offset would move the position over the hole.
type confirmed struct {
	mu        sync.Mutex
	positions map[stored.Partition]confirmation
}

type confirmation struct {
	next   int64
	epochs int // a resync adds one, and may move the position back
}

func (c *confirmed) note(epochs int, cursors map[stored.Partition]*cursor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.positions == nil {
		c.positions = map[stored.Partition]confirmation{}
	}
	for p, cursor := range cursors {
		c.positions[p] = confirmation{cursor.Next, epochs}
	}
}

// check judges the position that was loaded for the partition of a batch's
// first message there.
func (c *confirmed) check(epochs int, at place) error {
	loaded, offset := at.cursor, at.Offset
	if at.Control {
		offset++ // it may only repeat the offset of a change that was lost
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if was := c.positions[loaded.Partition]; epochs <= was.epochs && loaded.Next < was.next && offset > loaded.Next {
		return errLostWrites
	}
	return nil
}
