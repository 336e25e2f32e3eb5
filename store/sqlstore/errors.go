package sqlstore

import (
	"errors"
	"fmt"

	"github.com/cdcapply/cdcapply/cdc"
)

var (
	// ErrNotSetUp is the cause when the side tables or the store's columns are
	// missing. [Store.Setup] makes them.
	ErrNotSetUp = errors.New("the store is not set up")

	// ErrUnversioned is the cause when the table held rows before the store did.
	// [Store.Adopt] takes them over.
	ErrUnversioned = errors.New("the table has rows without versions")

	// ErrUnknownColumn is the cause when a row has a column that the table lacks.
	// Nothing was saved; once the table has it, apply the batch again.
	ErrUnknownColumn = errors.New("the table lacks a column")

	// ErrTooManyParked is the cause when a batch would park more keys than
	// [Config.MaxParked] allows. Nothing was saved.
	ErrTooManyParked = errors.New("too many keys are parked")

	// ErrTransient is the cause when the database stayed out of reach, or in
	// conflict, for the few seconds that the store keeps trying. The same call
	// may succeed later. Such an error also has a method Temporary.
	ErrTransient = errors.New("the database is unavailable or busy")
)

type transientError struct{ cause error }

func (e transientError) Error() string   { return fmt.Sprintf("%v: %v", ErrTransient, e.cause) }
func (e transientError) Unwrap() []error { return []error{ErrTransient, e.cause} }
func (transientError) Temporary() bool   { return true }

// A callerError comes from the caller's own function, and so says nothing
// about this database, whatever it wraps.
type callerError struct{ error }

// An attempt fails with these when a shortcut that it took does not serve. Its
// owner treats them as any other failure, so no caller sees them.
var (
	errAlone = errors.New("the transaction needs the table to itself")
	// errNeedsTx has the owner begin again, with an [sql.Tx] to give to an outbox.
	errNeedsTx = errors.New("the outbox needs a transaction of database/sql")
	errStale   = errors.New("the table's definition may have changed")
)

// stops gives the sentinels their codes.
var stops = map[error]cdc.Error{
	ErrNotSetUp:      {Code: "not-set-up", Options: []string{"Layout"}},
	ErrUnversioned:   {Code: "unversioned-rows", Options: []string{"Adopt"}},
	ErrUnknownColumn: {Code: "unknown-column", Options: []string{"Ignore", "AddColumns"}},
	ErrTooManyParked: {Code: "too-many-parked", Options: []string{"MaxParked"}},
	errDamaged:       {Code: "damaged-record"},
}

// An unknownColumns lists the columns that the table lacks, with a value of each.
type unknownColumns struct {
	names   []string
	samples map[string][]byte
}

func (e *unknownColumns) Error() string {
	return fmt.Sprintf("%v: the source has %q; add to the table what is missing, or ignore it (Ignore), or let the library add it (AddColumns)", ErrUnknownColumn, e.names)
}

func (e *unknownColumns) Unwrap() error { return ErrUnknownColumn }

// An outgrown says that the table, or the shape, must change before a batch is saved.
type outgrown struct{ sightings []*sighting }

func (*outgrown) Error() string {
	return "it does not come to fit the source's schema; check whether something else keeps altering it"
}
