package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
)

// A Class says what can be done about an error.
type Class uint8

const (
	// Permanent needs a person.
	Permanent Class = iota
	// Refused is a row that breaks a constraint or does not fit a column.
	Refused
	// Conflict is a transaction that lost against another one.
	Conflict
	// Unavailable is a lost connection, or a server that is busy or restarting.
	Unavailable
)

// An Error is a failure of the database. Its text holds no row values.
type Error struct {
	Class Class
	// Duplicate marks a row that was refused by a unique index.
	Duplicate bool

	text string
	// internal marks the code with which PostGIS and hstore refuse a value, among much else.
	internal bool
	// raw is the server's message, which may quote values. It is only searched
	// for the names of columns and constraints.
	raw   string
	cause error // set only if it can hold no values
}

func (e *Error) Error() string { return e.text }

// Unwrap returns the driver's error, unless that may quote values.
func (e *Error) Unwrap() error { return e.cause }

// ClassOf returns the class of err.
func ClassOf(err error) Class {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Class
	}
	return Permanent
}

// NewConflict returns an error of class Conflict.
func NewConflict(text string) error { return &Error{Class: Conflict, text: text} }

// NewRefusal returns an error of class Refused.
func NewRefusal(text string) error { return &Error{Class: Refused, text: text} }

// NewDuplicate returns the refusal that a unique index would give.
func NewDuplicate(x Index) error {
	return &Error{Class: Refused, Duplicate: true, text: fmt.Sprintf("constraint %q, columns %q: %s", x.Name, Names(x.Columns), byUnique)}
}

// The causes of a refusal, in the same words for every database.
const (
	byUnique    = "another row has the same value in a unique index"
	byForeign   = "a foreign key has no parent, or a child still refers to the row"
	byNotNull   = "a NOT NULL column has no value"
	byCheck     = "a check constraint fails"
	byType      = "a value does not fit the type of its column"
	byPartition = "no partition of the table takes the row; add one"
	byTrigger   = "a trigger or a rule of the table refuses it"
)

func refusal(cause, state, raw string) *Error {
	return &Error{Class: Refused, Duplicate: cause == byUnique, text: fmt.Sprintf("%s (%s)", cause, state), raw: raw}
}

// verbatim is for errors that are known to quote no values.
func verbatim(class Class, err error) *Error {
	return &Error{Class: class, text: err.Error(), cause: err}
}

// curable adds a code and a cure to an error that quotes no values.
func curable(class Class, code string, err error, cure string) *Error {
	return verbatim(class, &cdc.Error{Code: code, Err: fmt.Errorf("%w; %s", err, cure)})
}

func readOnly(err error) *Error {
	return curable(Unavailable, "read-only", err, "unless a failover is under way, give the address of the primary")
}

func timedOut(err error, settings string) *Error {
	return curable(Unavailable, "statement-timeout", err, "if that goes on, look for a lock, raise "+settings+" for this user, or make batches smaller")
}

func withheld(code string) *Error {
	return &Error{text: fmt.Sprintf("the database failed with %s; its message may quote row values, so look in the server's log", code)}
}

// blame adds to a refusal the columns and constraints of t that the server named.
func (t *Table) blame(err error) error {
	e, ok := errors.AsType[*Error](err)
	if ok && e.internal && slices.ContainsFunc(t.Columns, func(col *Column) bool { return col.Kind == Hstore || col.spatial == postGIS }) {
		return refusal(byType, "SQLSTATE XX000", "")
	}
	if !ok || e.Class != Refused || e.raw == "" {
		return err
	}
	named := func(name string) bool {
		return slices.ContainsFunc([]string{"'%s'", "`%s`", `"%s"`, ".%s'", ".%s,", ".%s ", ": %s "}, func(form string) bool {
			return strings.Contains(e.raw+" ", fmt.Sprintf(form, name))
		})
	}
	var places []string
	for _, name := range t.constraints {
		if named(name) {
			places = append(places, fmt.Sprintf("constraint %q", name))
		}
	}
	for _, col := range t.Columns {
		if named(col.Name) {
			places = append(places, fmt.Sprintf("column %q", col.Name))
		}
	}
	if len(places) > 0 {
		e.text = strings.Join(places, ", ") + ": " + e.text
	}
	e.raw = ""
	return err
}

// Scrub turns a driver's error into an *Error. A Conn does that by itself.
func Scrub(err error, dialects ...Dialect) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	for _, d := range dialects {
		if e, ok := d.classify(err); ok {
			return e
		}
	}
	if connectionLost(err) {
		return verbatim(Unavailable, err)
	}
	return verbatim(Permanent, err)
}

func connectionLost(err error) bool {
	if _, ok := errors.AsType[net.Error](err); ok {
		return true
	}
	for _, sentinel := range []error{driver.ErrBadConn, sql.ErrConnDone, io.EOF, io.ErrUnexpectedEOF} {
		if errors.Is(err, sentinel) {
			return true
		}
	}
	// The sentinels of go-sql-driver and pgx, which cannot be imported here.
	return strings.Contains(err.Error(), "invalid connection") || strings.Contains(err.Error(), "conn closed")
}

// field finds a field of a driver's error by its name.
func field(err error, name string) (reflect.Value, bool) {
	for ; err != nil; err = errors.Unwrap(err) {
		if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct {
			if f := v.FieldByName(name); f.IsValid() {
				return f, true
			}
		}
	}
	return reflect.Value{}, false
}
