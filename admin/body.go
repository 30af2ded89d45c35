package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/warrenmq/warren/internal/bom"
)

// body returns what the call received when it was admitted.
func (c *call) body() ([]byte, error) { return c.received, nil }

// unreadable turns an error in reading the body into a 400 or a 413.
func unreadable(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err == nil || tooLarge {
		return err
	}
	return badRequest("cannot read the request's body: %v", err)
}

// read decodes the body. An empty one is an empty object, and unknown fields are ignored, as in RabbitMQ.
func read[T any](c *call) (spec T, err error) {
	body, err := bom.Strip(c.received)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return spec, unreadable(err)
	}
	err = json.Unmarshal(body, &spec)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
		return spec, badRequest("'%s' cannot be this %s", mistyped.Field, mistyped.Value)
	} else if ok {
		return spec, badRequest("the body must be a JSON object, not this %s", mistyped.Value)
	} else if err != nil {
		return spec, badRequest("cannot use the body's JSON: %v", err)
	}
	return spec, nil
}

func missing(field string) error { return badRequest("the body lacks '%s'", field) }

// A boolean may be written as a string too, as RabbitMQ allows and HTML forms need.
type boolean bool

func (t *boolean) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case `true`, `"true"`:
		*t = true
	case `false`, `"false"`, `null`:
		*t = false
	default:
		return badRequest("%.40s is neither true nor false", data)
	}
	return nil
}

// An integer may be written as a string too.
type integer int64

func (n *integer) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseInt(string(bytes.Trim(data, `"`)), 10, 64)
	if err != nil && string(data) != "null" {
		return badRequest("%.40s is not an integer", data)
	}
	*n = integer(value)
	return nil
}
