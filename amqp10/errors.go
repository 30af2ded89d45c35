package amqp10

import (
	"errors"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/reply"
)

const (
	// maxDescriptionBytes is where the text of an error is cut. It may quote what the client has sent.
	maxDescriptionBytes = 1024
	// errorFrameBytes is more than a frame with an error takes beside that text.
	errorFrameBytes = 128
)

var conditions = map[fault.Kind]wire.Condition{
	fault.AccessRefused:      wire.UnauthorizedAccess,
	fault.NotFound:           wire.NotFound,
	fault.Locked:             wire.ResourceLocked,
	fault.PreconditionFailed: wire.PreconditionFailed,
	fault.NotAllowed:         wire.NotAllowed,
	fault.NotImplemented:     wire.NotImplemented,
	fault.Unavailable:        wire.ConnectionForced,
	fault.Overloaded:         wire.ResourceLimitExceeded,
	fault.Internal:           wire.InternalError,
}

// replyCodes are for the node's list of errors, which shows those of all protocols under the codes of AMQP 0-9-1.
var replyCodes = map[wire.Condition]reply.Code{
	wire.FramingError:       reply.FrameError,
	wire.DecodeError:        reply.SyntaxError,
	wire.UnauthorizedAccess: reply.AccessRefused,
	wire.NotAllowed:         reply.NotAllowed,
	wire.NotImplemented:     reply.NotImplemented,
	wire.ResourceDeleted:    reply.NotFound,
}

// asWireError tells the errors that a client can be told of from those of its socket and its context.
func asWireError(err error) (*wire.Error, bool) {
	if f, ok := errors.AsType[*fault.Error](err); ok {
		e := &wire.Error{Condition: conditions[f.Kind], Description: f.Cause}
		if e.Condition == wire.ConnectionForced { // it begins as RabbitMQ's does, since clients match on that
			e.Description = "Connection forced: " + f.Cause
		}
		return e, true
	}
	return errors.AsType[*wire.Error](err)
}

// isFatal reports whether an error ends the whole connection, whatever has met it.
func isFatal(err error) bool {
	e, ok := asWireError(err)
	return !ok || e.Condition == wire.ConnectionForced
}

// report records an error for operators, and returns it in a form that fits the client's frames. It returns nil
// for one that the client cannot be told of.
func (c *connection) report(kind incident.Kind, err error) *wire.Error {
	e, ok := asWireError(err)
	if !ok {
		return nil
	}
	if _, isFault := errors.AsType[*fault.Error](err); !isFault {
		code, listed := replyCodes[e.Condition]
		if !listed {
			code = reply.PreconditionFailed
		}
		err = reply.Errorf(code, "%v", e)
	}
	c.Record(kind, err)
	return &wire.Error{
		Condition:   e.Condition,
		Description: e.Description[:min(len(e.Description), maxDescriptionBytes, c.peerFrameMax-errorFrameBytes)],
	}
}
