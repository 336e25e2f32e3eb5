package cdc

import "time"

// A Transaction places a change in the source's commit order, for a transport
// that applies source transactions whole. Package debezium fills it in for package
// kafka; a decoder of your own can leave [Change.Transaction] nil.
type Transaction struct {
	_ struct{}

	// ID is that of the transaction's boundaries. It is empty for a change that no
	// boundary counts: a snapshot's row, or a truncate of MySQL.
	ID string
	// Order is above that of the [Boundary] that ends the transaction before, and
	// at most that of its own. 0 is unknown.
	Order uint64
	// Table is the table's name as a Boundary spells it.
	Table string
	// Row orders the changes that share a position, if the source numbers them.
	Row uint64
	// Run names the run of the connector that sent the message, if that is known.
	Run string
	// Position and Origin are as in a Boundary, for a truncate that has none.
	Position, Origin string
	// Twice says that the Boundary counts the change as two: it is a change of the
	// source's key that leaves the table's key as it was.
	Twice bool
	// Last marks the last row of a whole snapshot, which counts as one transaction.
	Last bool
}

// A Boundary is a message that begins or ends a source transaction.
type Boundary struct {
	_ struct{}

	// ID is the source's name for the transaction, as in [Transaction.ID].
	ID string
	// End says that it ends the transaction. The other fields are only set then.
	End bool
	// Position is the commit's, as the source spells it: an LSN or a GTID.
	Position string
	// Order rises with the commits of one Origin.
	Order uint64
	// Origin names the server that numbers its transactions one by one, so that a
	// gap in Order is a transaction without boundaries. It is empty for an LSN.
	Origin string
	// Time is when the source committed, if known.
	Time time.Time
	// Rows counts the transaction's messages by table, without tombstones.
	Rows map[string]int
}
