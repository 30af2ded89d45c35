package stomp

import (
	"errors"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

const (
	supportedVersions = "1.0,1.1,1.2"
	// maxDetailBytes bounds a text that quotes the client, and goes to the log.
	maxDetailBytes = 1 << 10
)

// A refusal is an error that the client is told of, in an ERROR frame.
type refusal struct {
	title, detail string        // the frame's message header, and its body
	headers       frame.Headers // further ones
	cause         error         // what operators are shown
}

func (e *refusal) Error() string { return e.cause.Error() }
func (e *refusal) Unwrap() error { return e.cause }

// refuse makes a refusal of the edge's own. Most of RabbitMQ's details end with a line break.
func refuse(title, format string, args ...any) *refusal {
	detail := fmt.Sprintf(format, args...)
	detail = strings.Clone(detail[:min(len(detail), maxDetailBytes)])
	cause := fault.Errorf(fault.PreconditionFailed, "%s: %s", title, strings.TrimSuffix(detail, "\n"))
	return &refusal{title: title, detail: detail, cause: cause}
}

// asRefusal tells the errors that a client can be told of from those of its socket.
func asRefusal(err error) (*refusal, bool) {
	if e, ok := errors.AsType[*refusal](err); ok {
		return e, true
	}
	coded, ok := reply.From(err)
	if !ok {
		return nil, false
	}
	return &refusal{title: strings.ToLower(coded.Code.String()), detail: coded.Text, cause: err}, true
}

// with returns a copy that has one more header.
func (e refusal) with(name, value string) *refusal {
	e.headers = append(frame.Headers{{Name: name, Value: value}}, e.headers...)
	return &e
}

// answering makes an error the answer to a frame's request for a receipt, if it has one.
func answering(f *frame.Frame, err error) error {
	e, told := asRefusal(err)
	if id, asked := f.Headers.Lookup("receipt"); told && asked {
		return e.with("receipt-id", id)
	}
	return err
}

func (e *refusal) frame() *frame.Frame {
	headers := frame.Headers{{Name: "message", Value: e.title}, {Name: "content-type", Value: "text/plain"}, {Name: "version", Value: supportedVersions}}
	return &frame.Frame{Command: "ERROR", Headers: append(headers, e.headers...), Body: []byte(strings.ToValidUTF8(e.detail, "\uFFFD"))}
}
