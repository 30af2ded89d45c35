package amqp

import (
	"errors"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/reply"
)

// An exception is an error that the client is told of, in a close of its channel or its connection.
type exception struct {
	reply  *reply.Error
	method wire.ID // that caused it, or 0
	source error   // what the reply was made from, with all that was wrapped around it
}

func (e exception) Error() string { return e.reply.Text }

// newException gives err its reply code. An error that has none is ours, not the client's.
func newException(err error, method wire.ID) exception {
	coded, ok := reply.From(err)
	if !ok {
		return newException(reply.Errorf(reply.InternalError, "%v", err), method)
	}
	return exception{coded, method, err}
}

// asException tells the errors that a client can be told of from those of its socket.
func asException(err error) (exception, bool) {
	if coded, ok := reply.From(err); ok {
		return exception{reply: coded, source: err}, true
	}
	return errors.AsType[exception](err)
}
