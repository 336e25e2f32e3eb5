// Package retype gives a change data of another type.
package retype

import "github.com/cdcapply/cdcapply/cdc"

// Change returns c with the given data.
func Change[V, W any](c *cdc.Change[V], data W) cdc.Change[W] {
	return cdc.Change[W]{
		Event: cdc.Event[string, W]{
			Op: c.Op, Exhaustive: c.Exhaustive, Key: c.Key, Version: c.Version,
			Data: data, Columns: c.Columns, Unavailable: c.Unavailable, Schema: c.Schema,
		},
		Table: c.Table, Time: c.Time, Snapshot: c.Snapshot, EndsSnapshot: c.EndsSnapshot, Tombstone: c.Tombstone,
		Step: c.Step, KeyFrom: c.KeyFrom, NewKey: c.NewKey, OldKey: c.OldKey, KeyChange: c.KeyChange, Transaction: c.Transaction,
	}
}
