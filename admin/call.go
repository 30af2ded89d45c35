package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/warrenmq/warren/admin/internal/listing"
	"github.com/warrenmq/warren/admin/internal/survey"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/bom"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// A call is one request to the API. A handler either sends its answer or returns an error.
type call struct {
	*api
	ctx      context.Context
	w        http.ResponseWriter
	r        *http.Request
	params   params
	query    url.Values
	user     *auth.User
	view     *router.View
	stale    bool // the view may lack changes
	harmless bool // it could have changed something, and did not
}

func (c *call) vhost() string { return c.params["vhost"] }
func (c *call) name() string  { return c.params["name"] }

// param returns nil if the route's path has no such part.
func (c *call) param(word string) *string {
	if value, ok := c.params[word]; ok {
		return &value
	}
	return nil
}

// selects reports whether the path names value in the place of word, or has no such place.
func (c *call) selects(word, value string) bool {
	named, ok := c.params[word]
	return !ok || named == value
}

func (c *call) flag(name string) bool { return c.query.Get(name) == "true" }

// vhosts returns the vhost in the path, or else all that the caller can see in a scope.
func (c *call) vhosts(s scope) (vhosts []*router.Vhost) {
	if name := c.param("vhost"); name != nil {
		return []*router.Vhost{c.view.Vhost(*name)}
	}
	for vhost := range c.view.Vhosts() {
		if c.may(s, vhost.Name) {
			vhosts = append(vhosts, vhost)
		}
	}
	return vhosts
}

// gather asks every node.
func (c *call) gather(q survey.Question) survey.Answers {
	answers := c.survey.Gather(c.ctx, q)
	c.noteMissing(answers)
	return answers
}

// noteMissing tells the caller whose clients and counts the answer lacks.
func (c *call) noteMissing(answers survey.Answers) {
	for _, name := range answers.Missing() {
		c.w.Header().Add("Warren-Missing-Nodes", url.PathEscape(name))
	}
}

// inSession runs f as the caller, in the path's vhost, under the same permissions as over AMQP.
func (c *call) inSession(f func(*session.Session) error) error {
	return c.sessions.with(c.ctx, c.sessionOwner(), f)
}

func (c *call) sessionOwner() sessionOwner {
	return sessionOwner{vhost: c.vhost(), guard: c.guard(c.vhost()), client: c.asClient(c.user.Name)}
}

func (c *call) guard(vhost string) *auth.Guard {
	if c.user == operator {
		return nil
	}
	return c.Router.Guard(c.user.Name, vhost)
}

func (c *call) body() ([]byte, error) {
	body, err := io.ReadAll(c.r.Body)
	return body, unreadable(err)
}

// unreadable blames an error in reading the body on the client.
func unreadable(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err == nil || tooLarge {
		return err
	}
	return badRequest("cannot read the request's body: %v", err)
}

// read decodes the body. An empty one is an empty object, and unknown fields are ignored, as in RabbitMQ.
func read[T any](c *call) (spec T, err error) {
	body, err := c.body()
	if err != nil {
		return spec, err
	}
	body, err = bom.Strip(body)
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

// A truth is a boolean that may be written as a string too, as RabbitMQ allows and HTML forms need.
type truth bool

func (t *truth) UnmarshalJSON(data []byte) error {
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

func sendJSON(w http.ResponseWriter, status int, encoded []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	w.WriteHeader(status)
	_, _ = w.Write(encoded) // a client that has gone needs no answer
}

func sendFailure(w http.ResponseWriter, r *http.Request, err error) {
	f := asFailure(err)
	if f.status == http.StatusNotFound && (r.Method == http.MethodGet || r.Method == http.MethodDelete) {
		f.Kind = "Object Not Found"
	}
	encoded, _ := json.Marshal(f) // two strings
	sendJSON(w, f.status, encoded)
}

// send answers 200 with one value.
func send[T any](c *call, value T) error { return sendAs(c, http.StatusOK, value) }

func sendAs[T any](c *call, status int, value T) error {
	encoded, err := json.Marshal(value)
	if err == nil {
		sendJSON(c.w, status, c.columns().Append(nil, encoded))
	}
	return err
}

func (c *call) columns() listing.Columns { return listing.ParseColumns(c.query.Get("columns")) }

// arrange selects, orders and pages items as the query asks. It has describe fill in what
// other nodes know: for one page alone, unless that decides what is on it.
func arrange[T listing.Item](c *call, items []T, describe func([]T)) (*listing.List[T], error) {
	list, err := listing.Filter(c.query, items)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	if list.Sorted() {
		describe(list.Items)
	}
	if err = list.Arrange(); err == nil && !list.Sorted() {
		describe(list.Items)
	}
	return list, err
}

// sendList answers with items, shaped as the query asks.
func sendList[T listing.Item](c *call, items []T) error {
	list, err := arrange(c, items, func([]T) {})
	if err != nil {
		return err
	}
	return sendPage(c, list)
}

func sendPage[T listing.Item](c *call, list *listing.List[T]) error {
	encoded, err := list.Encode(c.columns())
	if err == nil {
		sendJSON(c.w, http.StatusOK, encoded)
	}
	return err
}

// done answers 204, unless there is an error.
func (c *call) done(err error) error { return c.put(false, err) }

// put answers 201 if something was created and else 204, unless there is an error.
func (c *call) put(created bool, err error) error {
	switch {
	case err != nil:
	case created:
		c.w.WriteHeader(http.StatusCreated)
	default:
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// each converts a list. The result is never nil, which JSON would show as null.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// orNull makes JSON's null of a name that is not set.
func orNull(name string) *string {
	if name == "" {
		return nil
	}
	return &name
}
