// Package pipe is the contract by which a driver sends statements to PostgreSQL
// without waiting for each answer, which database/sql cannot.
package pipe

import "context"

// A Pipeline is such a connection.
type Pipeline interface {
	// Send queues a statement, and may send what is queued. Unless each is nil, Wait
	// calls it with every row.
	Send(ctx context.Context, statement string, args []any, each func(Row)) error
	// Wait gets all answers. It returns the first error, or how many rows the last
	// statement affected.
	Wait(ctx context.Context) (int, error)
}

// Binary is an argument in the binary format of its type. Others go as text.
type Binary []byte

// A Row is valid until the function that was given it returns.
type Row struct {
	Types []uint32 // OIDs
	Texts [][]byte // nil for NULL
}

// Open returns a driver's connection as a Pipeline, or nil if it is none.
// Importing package pgxtx sets it.
var Open = func(any) Pipeline { return nil }
