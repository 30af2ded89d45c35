// Package reply holds the errors that clients see, each with its AMQP reply code.
//
// The code alone says whether an error costs a channel or a connection. Texts begin as RabbitMQ's do, since clients match on them.
package reply

import (
	"errors"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/fault"
)

// A Code is an AMQP 0-9-1 reply code.
type Code uint16

// The reply codes of AMQP 0-9-1.
const (
	Success            Code = 200
	ContentTooLarge    Code = 311
	NoRoute            Code = 312
	NoConsumers        Code = 313
	ConnectionForced   Code = 320
	InvalidPath        Code = 402
	AccessRefused      Code = 403
	NotFound           Code = 404
	ResourceLocked     Code = 405
	PreconditionFailed Code = 406
	FrameError         Code = 501
	SyntaxError        Code = 502
	CommandInvalid     Code = 503
	ChannelError       Code = 504
	UnexpectedFrame    Code = 505
	ResourceError      Code = 506
	NotAllowed         Code = 530
	NotImplemented     Code = 540
	InternalError      Code = 541
)

var names = map[Code]string{
	Success:            "REPLY_SUCCESS",
	ContentTooLarge:    "CONTENT_TOO_LARGE",
	NoRoute:            "NO_ROUTE",
	NoConsumers:        "NO_CONSUMERS",
	ConnectionForced:   "CONNECTION_FORCED",
	InvalidPath:        "INVALID_PATH",
	AccessRefused:      "ACCESS_REFUSED",
	NotFound:           "NOT_FOUND",
	ResourceLocked:     "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED",
	FrameError:         "FRAME_ERROR",
	SyntaxError:        "SYNTAX_ERROR",
	CommandInvalid:     "COMMAND_INVALID",
	ChannelError:       "CHANNEL_ERROR",
	UnexpectedFrame:    "UNEXPECTED_FRAME",
	ResourceError:      "RESOURCE_ERROR",
	NotAllowed:         "NOT_ALLOWED",
	NotImplemented:     "NOT_IMPLEMENTED",
	InternalError:      "INTERNAL_ERROR",
}

// String is the code's name in the specification, such as NOT_FOUND.
func (c Code) String() string { return names[c] }

// Hard reports whether the code closes the connection rather than the channel.
func (c Code) Hard() bool { return c == ConnectionForced || c == InvalidPath || c >= FrameError }

// An Error is a client's mistake, or a refusal. Text starts with the code's name, as in RabbitMQ.
type Error struct {
	Code Code
	Text string
}

func (e *Error) Error() string { return e.Text }

// Cause is the text without the code's name.
func (e *Error) Cause() string { return strings.TrimPrefix(e.Text, e.Code.String()+" - ") }

// Errorf returns an *Error whose text is "NAME - " and the formatted cause.
func Errorf(code Code, format string, args ...any) error {
	return &Error{code, code.String() + " - " + fmt.Sprintf(format, args...)}
}

var codes = map[fault.Kind]Code{
	fault.AccessRefused:      AccessRefused,
	fault.NotFound:           NotFound,
	fault.Locked:             ResourceLocked,
	fault.PreconditionFailed: PreconditionFailed,
	fault.NotAllowed:         NotAllowed,
	fault.NotImplemented:     NotImplemented,
	fault.Unavailable:        ConnectionForced,
	fault.Overloaded:         ResourceError,
	fault.Internal:           InternalError,
}

// From returns what an AMQP client is told of err, if that is an *Error or a *fault.Error.
func From(err error) (*Error, bool) {
	if f, ok := errors.AsType[*fault.Error](err); ok {
		err = Errorf(codes[f.Kind], "%s", f.Cause)
	}
	return errors.AsType[*Error](err)
}

// Is reports whether an AMQP client is told of err with the given code.
func Is(err error, code Code) bool {
	e, ok := From(err)
	return ok && e.Code == code
}
