package cdc

import "errors"

// An Error is a stop that a person can cure. Find it with [errors.As], to act
// on it without reading its text. The place of the message that caused it, if
// there is one, is in the stream's Error around it.
type Error struct {
	_ struct{}

	// Code names the cause, such as "unknown-column", and never changes.
	// docs/stops.md lists the codes.
	Code string
	// Topic, Table and Column say where, as far as that is known.
	Topic, Table, Column string
	// Options names the settings that can cure it, as the fields of a Config
	// are named, such as "AddColumns". A program can translate them to its flags.
	Options []string
	// Err is the whole story: place, cause and cure.
	Err error
}

func (e *Error) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// CodeOf returns the code of the [Error] in err, or "" if there is none.
func CodeOf(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}
