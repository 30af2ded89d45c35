package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/admin/internal/listing"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
)

// A failure is an error as the API sends it. Its fields are always strings, as rabbit-hole needs.
type failure struct {
	Kind   string `json:"error"`
	Reason string `json:"reason"`
	// Detail is the sentence for people, where Reason must be the fixed words that RabbitMQ's tools compare.
	Detail string `json:"detail,omitempty"`
	status int
	// absent is RabbitMQ's reason for this 404 if it answers a PUT or a POST, such as vhost_not_found.
	absent string
}

func (f *failure) Error() string { return f.Reason }

// kinds are RabbitMQ's words for the statuses, where it has one.
var kinds = map[int]string{
	http.StatusBadRequest:            "bad_request",
	http.StatusUnauthorized:          "not_authorised",
	http.StatusForbidden:             "forbidden",
	http.StatusNotFound:              "not_found",
	http.StatusMethodNotAllowed:      "method_not_allowed",
	http.StatusPreconditionFailed:    "precondition_failed",
	http.StatusRequestEntityTooLarge: "payload_too_large",
	http.StatusInternalServerError:   "internal_error",
	http.StatusNotImplemented:        "not_supported",
	http.StatusServiceUnavailable:    "unavailable",
}

func fail(status int, format string, args ...any) *failure {
	return &failure{Kind: kinds[status], Reason: fmt.Sprintf(format, args...), status: status}
}

func badRequest(format string, args ...any) error {
	return fail(http.StatusBadRequest, format, args...)
}

func notFound(format string, args ...any) error { return fail(http.StatusNotFound, format, args...) }

func vhostNotFound(vhost string) error {
	f := fail(http.StatusNotFound, "vhost '%s' not found", vhost)
	f.absent = "vhost_not_found"
	return f
}

// withAbsent gives RabbitMQ's reason to the 404s of a handler.
func withAbsent(reason string, handle func(*call) error) func(*call) error {
	return func(c *call) error {
		err := handle(c)
		if err == nil {
			return nil
		}
		f := asFailure(err)
		f.absent = reason
		return &f
	}
}

// inFixedWords returns a 404 as tools compare it, with its sentence in Detail.
func (f failure) inFixedWords(method string) failure {
	f.Detail = f.Reason
	if method == http.MethodPut || method == http.MethodPost {
		f.Reason = cmp.Or(f.absent, f.Reason)
	} else {
		f.Kind, f.Reason = "Object Not Found", "Not Found"
	}
	return f
}

// denied is 401 where 403 would be natural, because that is what RabbitMQ's clients expect.
func denied(format string, args ...any) error { return fail(http.StatusUnauthorized, format, args...) }

// deniedAs is denied with RabbitMQ's words as the reason, and with plain ones as the detail.
func deniedAs(reason, format string, args ...any) error {
	f := fail(http.StatusUnauthorized, "%s", reason)
	f.Detail = fmt.Sprintf(format, args...)
	return f
}

func missingTag(user *auth.Principal, tag string) error {
	return deniedAs("Not "+tag+" user", "user '%s' lacks the tag '%s', which an administrator can give", user.Name, tag)
}

func unavailable(format string, args ...any) error {
	return fail(http.StatusServiceUnavailable, format, args...)
}

// asFailure gives any error its status.
func asFailure(err error) failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return *f
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return *fail(http.StatusRequestEntityTooLarge, "the request's body is over this route's limit of %d bytes", tooLarge.Limit)
	}
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		return *fail(statusOf(refusal.Kind), "%s", refusal.Cause)
	}
	if errors.Is(err, listing.ErrPageOutOfRange) {
		return failure{Kind: "page_out_of_range", Reason: err.Error(), status: http.StatusBadRequest}
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return *fail(http.StatusServiceUnavailable, "the cluster did not answer in time; a change may still take effect")
	}
	return *fail(http.StatusInternalServerError, "%v", err)
}

func statusOf(kind fault.Kind) int {
	switch kind {
	case fault.AccessRefused:
		return http.StatusUnauthorized
	case fault.NotFound:
		return http.StatusNotFound
	case fault.Unavailable, fault.Overloaded:
		return http.StatusServiceUnavailable
	case fault.Internal:
		return http.StatusInternalServerError
	default:
		return http.StatusBadRequest
	}
}
