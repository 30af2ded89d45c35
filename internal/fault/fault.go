// Package fault holds the errors that are a client's to know of: its mistakes, and refusals.
//
// Each has a Kind, which a protocol turns into its own code. The causes are worded as RabbitMQ's are,
// since clients match on them.
package fault

import (
	"errors"
	"fmt"
)

// A Kind says what went wrong, in no protocol's terms. The numbers travel between nodes.
type Kind uint8

// The kinds.
const (
	AccessRefused      Kind = iota + 1 // the user lacks a permission, or the name is reserved
	NotFound                           // what was named does not exist
	Locked                             // it belongs to another connection, or is busy
	PreconditionFailed                 // the request is invalid, or conflicts with what exists
	NotAllowed                         // the client may not be here at all
	NotImplemented                     // the object does not support the operation
	Unavailable                        // this node cannot go on serving the client, and another may
	Overloaded                         // this node cannot take the request now, and may later
	Internal                           // the fault is the broker's
)

// An Error is a fault with its cause in words.
type Error struct {
	Kind  Kind
	Cause string
}

func (e *Error) Error() string { return e.Cause }

// Errorf returns an *Error with the formatted cause.
func Errorf(kind Kind, format string, args ...any) error {
	return &Error{kind, fmt.Sprintf(format, args...)}
}

// Is reports whether err is an *Error of the given kind.
func Is(err error, kind Kind) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Kind == kind
}
