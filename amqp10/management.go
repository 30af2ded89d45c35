package amqp10

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/session"
)

// managementAddress is the node through which clients declare queues, exchanges and bindings, with HTTP's
// methods, paths and status codes carried in messages.
const managementAddress = "/management"

// A managementRequest is one message to that node.
type managementRequest struct {
	ctx     context.Context
	conn    *session.Connection
	session *session.Session
	body    wire.Value
}

// A managementReply is the answer to a request that has succeeded.
type managementReply struct {
	status int
	body   wire.Value
}

var noContent = managementReply{status: http.StatusNoContent}

// A statusError has another status than its kind of fault would give it.
type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

func badRequest(format string, args ...any) error {
	return fault.Errorf(fault.PreconditionFailed, format, args...)
}

// manage carries out a request, and returns the payload of the reply. An error, such as a missing permission,
// ends the session at the least.
func manage(c *session.Connection, request []byte) (reply []byte, err error) {
	head, body, err := convert.ParseRequest(request)
	if err != nil {
		return nil, err
	}
	method, _ := head.Property(convert.Subject).Text()
	target, _ := head.Property(convert.To).Text()
	r := managementRequest{ctx: c.Context(), conn: c, session: c.Session(), body: body}

	var answer managementReply
	if head.Property(convert.ReplyTo).Is("$me") {
		answer, err = r.dispatch(string(method), string(target))
	} else {
		err = badRequest("the reply-to of a request must be $me")
	}
	if err != nil {
		status, ok := statusOf(err)
		if !ok {
			return nil, err
		}
		if string(method) != http.MethodGet || status != http.StatusNotFound { // that is how a client asks whether a queue exists
			c.Record(incident.Channel, err)
		}
		answer = managementReply{status, wire.String(err.Error())}
	}
	return answer.encode(head.Property(convert.MessageID)), nil
}

// statusOf is not ok for an error that no reply can tell of.
func statusOf(err error) (status int, ok bool) {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status, true
	}
	switch _, conflicts := errors.AsType[*incident.Conflict](err); {
	case conflicts:
		return http.StatusConflict, true
	case fault.Is(err, fault.NotFound):
		return http.StatusNotFound, true
	case fault.Is(err, fault.PreconditionFailed), fault.Is(err, fault.Locked), fault.Is(err, fault.NotImplemented):
		return http.StatusBadRequest, true
	case fault.Is(err, fault.NotAllowed):
		return http.StatusForbidden, true
	case fault.Is(err, fault.Overloaded):
		return http.StatusServiceUnavailable, true
	}
	return 0, false
}

func (r managementReply) encode(requestID wire.Value) []byte {
	var properties [convert.CorrelationID + 1]wire.Value
	properties[convert.Subject], properties[convert.CorrelationID] = wire.String(strconv.Itoa(r.status)), requestID
	b := wire.List(properties[:]...).Append(wire.AppendDescriptor(nil, wire.PropertiesCode))
	b = wire.Map{member("http:response", wire.String("1.1"))}.Value().Append(wire.AppendDescriptor(b, wire.ApplicationPropertiesCode))
	return r.body.Append(wire.AppendDescriptor(b, wire.ValueCode))
}

// member makes an entry of a reply's map.
func member(name string, v wire.Value) wire.Entry {
	return wire.Entry{Key: wire.String(name), Value: v}
}

func (r *managementRequest) dispatch(method, target string) (managementReply, error) {
	path, query, _ := strings.Cut(target, "?")
	// The second segment names the object, and the others say what is asked for.
	var segment string
	segments := strings.SplitN(path, "/", 4)
	if len(segments) > 2 && segments[1] != "auth" {
		segment, segments[2] = segments[2], "*"
	}
	name, err := url.PathUnescape(segment)
	if err != nil {
		return managementReply{}, badRequest("the path %.200q is not percent-encoded: %v", path, err)
	}
	switch method + " " + strings.Join(segments, "/") {
	case "GET /queues/*":
		return r.getQueue(name)
	case "PUT /queues/*":
		return r.putQueue(name)
	case "DELETE /queues/*":
		return messageCountReply(r.session.Delete(r.ctx, name, false, false))
	case "DELETE /queues/*/messages":
		return messageCountReply(r.session.Purge(r.ctx, name))
	case "PUT /exchanges/*":
		return r.putExchange(name)
	case "DELETE /exchanges/*":
		return noContent, orReserved(r.session.DeleteExchange(r.ctx, name, false), name)
	case "POST /bindings":
		return r.postBinding()
	case "GET /bindings":
		return r.getBindings(query)
	case "DELETE /bindings/*":
		return r.deleteBinding(segment)
	case "PUT /auth/tokens":
		if r.body.Kind() != wire.BinaryKind {
			return managementReply{}, badRequest("a token must be a binary, and is of type %s", r.body.Kind())
		}
		return noContent, r.conn.Renew(r.ctx, string(r.body.Bytes()))
	}
	return managementReply{}, badRequest("there is no such request as %.20q of %.200q", method, path)
}
