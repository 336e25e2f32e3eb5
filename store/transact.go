package store

import "context"

// A Transactor is a store that can share a transaction with others of its kind.
type Transactor interface {
	// Transact calls f, and commits what f saved in all stores, or none of it.
	// Each call that is given f's context, of any store on the same database, is
	// part of the transaction and sees its earlier writes. So is a nested Transact.
	// The context is for one goroutine at a time, and memory does not grow with
	// the size of the transaction.
	//
	// Transact may call f again, as Update calls decide again. If decide fails, f
	// can go on. After any other error it should return; Transact knows the cause.
	Transact(ctx context.Context, o TransactOptions, f func(ctx context.Context) error) error

	// Constraints says which rows depend on others, and so are best saved together.
	// It waits for no writer, and is cheap enough to be asked for every batch.
	Constraints(ctx context.Context) (Constraints, error)
}

// TransactOptions are those of one call of [Transactor.Transact].
type TransactOptions struct {
	_ [0]func() // not comparable, so that it can gain a field of any type

	// NoParking fails the transaction if it would leave a key parked in any table
	// that it used; see [Parker].
	NoParking bool
}

// Constraints say how a table's rows depend on other rows.
type Constraints struct {
	_ struct{}

	// Table is the table's name, as the Parents of other stores spell it.
	Table string
	// Parents are the tables that its foreign keys refer to, which may include itself.
	Parents []string
	// Unique says that it has a unique index besides its key.
	Unique bool
}
