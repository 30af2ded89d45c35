package wire

import "fmt"

// A Condition is the symbol that says what kind of error has happened.
type Condition string

// The conditions of the specification.
const (
	InternalError         Condition = "amqp:internal-error"
	NotFound              Condition = "amqp:not-found"
	UnauthorizedAccess    Condition = "amqp:unauthorized-access"
	DecodeError           Condition = "amqp:decode-error"
	ResourceLimitExceeded Condition = "amqp:resource-limit-exceeded"
	NotAllowed            Condition = "amqp:not-allowed"
	InvalidField          Condition = "amqp:invalid-field"
	NotImplemented        Condition = "amqp:not-implemented"
	ResourceLocked        Condition = "amqp:resource-locked"
	PreconditionFailed    Condition = "amqp:precondition-failed"
	ResourceDeleted       Condition = "amqp:resource-deleted"
	IllegalState          Condition = "amqp:illegal-state"
	FrameSizeTooSmall     Condition = "amqp:frame-size-too-small"

	ConnectionForced Condition = "amqp:connection:forced"
	FramingError     Condition = "amqp:connection:framing-error"

	WindowViolation  Condition = "amqp:session:window-violation"
	ErrantLink       Condition = "amqp:session:errant-link"
	HandleInUse      Condition = "amqp:session:handle-in-use"
	UnattachedHandle Condition = "amqp:session:unattached-handle"

	DetachForced          Condition = "amqp:link:detach-forced"
	TransferLimitExceeded Condition = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   Condition = "amqp:link:message-size-exceeded"
	Stolen                Condition = "amqp:link:stolen"
)

// An Error is what a peer is told of a failure. All errors of this package are of this type.
type Error struct {
	Condition   Condition
	Description string
	Info        Map
}

func (e *Error) Error() string { return string(e.Condition) + ": " + e.Description }

// Errorf makes an Error with a formatted description.
func Errorf(condition Condition, format string, args ...any) *Error {
	return &Error{Condition: condition, Description: fmt.Sprintf(format, args...)}
}

func (f *Fields) error() *Error {
	inner, given := f.composite(ErrorCode)
	if !given {
		return nil
	}
	e := &Error{Condition: Condition(inner.required().text()), Description: inner.text(), Info: inner.entries()}
	f.fail(inner.err)
	return e
}

func (l list) error(e *Error) list {
	if e == nil {
		return l.null()
	}
	return l.added(beginList(l.b, ErrorCode).value(Symbol(string(e.Condition))).string(e.Description).entries(e.Info).end())
}
