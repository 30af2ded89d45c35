//go:build unix

package management

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// patience bounds every wait. RabbitMQ's statistics can trail events by several seconds.
const patience = 30 * time.Second

type (
	obj  = map[string]any
	list = []any
)

var client = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 32}}

func setting(t *testing.T, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Fatal(name + " is not set")
	}
	return value
}

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }

// esc encodes one path segment.
func esc(s string) string { return url.PathEscape(s) }

// actor is one user, seen over both HTTP and AMQP, working in one vhost.
type actor struct {
	t                           *testing.T
	base, name, password, vhost string
}

// admin marks the test parallel and returns the administrator of HTTP_URL.
func admin(t *testing.T) actor {
	t.Helper()
	t.Parallel()
	u, err := url.Parse(setting(t, "HTTP_URL"))
	must(t, err)
	password, _ := u.User.Password()
	return actor{t: t, base: u.Scheme + "://" + u.Host, name: u.User.Username(), password: password}
}

// start returns the administrator inside a fresh vhost.
func start(t *testing.T) actor {
	t.Helper()
	return admin(t).newVhost(unique("mgmt"))
}

func (a actor) newVhost(name string) actor {
	a.t.Helper()
	a.vhost = name
	a.t.Cleanup(func() { a.do("DELETE", "/vhosts/{v}", nil) })
	a.put("/vhosts/{v}", obj{}, 201)
	a.put("/permissions/{v}/"+esc(a.name), everything, 201, 204)
	return a
}

var everything = obj{"configure": ".*", "write": ".*", "read": ".*"}

// identity reserves a user name, to be deleted when the test ends, without creating the user.
func (a actor) identity() actor {
	u := a
	u.name, u.password = unique("user"), unique("secret")
	a.t.Cleanup(func() { a.do("DELETE", "/users/"+u.name, nil) })
	return u
}

// newUser creates a user; with nil permissions it has no access to the vhost.
func (a actor) newUser(tags string, permissions obj) actor {
	a.t.Helper()
	u := a.identity()
	a.put("/users/"+u.name, obj{"password": u.password, "tags": tags}, 201)
	if permissions != nil {
		a.put("/permissions/{v}/"+u.name, permissions, 201)
	}
	return u
}

type reply struct {
	t       *testing.T
	request string
	status  int
	header  http.Header
	raw     []byte
	body    any
}

// do sends a request under /api. "{v}" in the path stands for the vhost; a string body is sent as it is.
func (a actor) do(method, path string, body any, headers ...string) reply {
	a.t.Helper()
	path = "/api" + strings.ReplaceAll(path, "{v}", esc(a.vhost))
	var payload []byte
	if text, ok := body.(string); ok {
		payload = []byte(text)
	} else if body != nil {
		payload, _ = json.Marshal(body)
	}
	req, err := http.NewRequest(method, a.base+path, bytes.NewReader(payload))
	must(a.t, err)
	if a.name != "" {
		req.SetBasicAuth(a.name, a.password)
	}
	req.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	res, err := client.Do(req)
	must(a.t, err)
	defer res.Body.Close()
	r := reply{t: a.t, request: method + " " + path, status: res.StatusCode, header: res.Header}
	r.raw, err = io.ReadAll(res.Body)
	must(a.t, err)
	if len(r.raw) > 0 && json.Unmarshal(r.raw, &r.body) != nil {
		a.t.Fatalf("%s: status %d with a body that is not JSON: %.300s", r.request, r.status, r.raw)
	}
	return r
}

func (a actor) get(path string, status ...int) reply {
	a.t.Helper()
	return a.do("GET", path, nil).is(status...)
}

func (a actor) put(path string, body any, status ...int) reply {
	a.t.Helper()
	return a.do("PUT", path, body).is(status...)
}

func (a actor) post(path string, body any, status ...int) reply {
	a.t.Helper()
	return a.do("POST", path, body).is(status...)
}

func (a actor) del(path string, status ...int) reply {
	a.t.Helper()
	return a.do("DELETE", path, nil).is(status...)
}

// await polls a path until it answers 200 with a body that matches.
func (a actor) await(path string, want any) (r reply) {
	a.t.Helper()
	eventually(a.t, func() error {
		r = a.do("GET", path, nil)
		if r.status != 200 {
			return fmt.Errorf("%s: status %d", r.request, r.status)
		}
		return match(r.request+": body", r.body, want)
	})
	return r
}

func (r reply) is(status ...int) reply {
	r.t.Helper()
	if !slices.Contains(status, r.status) {
		r.t.Fatalf("%s: status %d, want %v: %.500s", r.request, r.status, status, r.raw)
	}
	return r
}

func (r reply) has(want any) reply {
	r.t.Helper()
	if err := match("body", r.body, want); err != nil {
		r.t.Fatalf("%s: %v\n%.1500s", r.request, err, r.raw)
	}
	return r
}

// at walks the body by object keys and list indexes.
func (r reply) at(steps ...any) any {
	v := r.body
	for _, step := range steps {
		if i, ok := step.(int); ok {
			items, _ := v.(list)
			if i >= len(items) {
				return nil
			}
			v = items[i]
		} else {
			fields, _ := v.(obj)
			v = fields[step.(string)]
		}
	}
	return v
}

func (r reply) text(steps ...any) string {
	r.t.Helper()
	s, ok := r.at(steps...).(string)
	if !ok {
		r.t.Fatalf("%s: no string at %v: %.500s", r.request, steps, r.raw)
	}
	return s
}

// check is a pattern that decides for itself whether a value matches.
type check func(got any) error

// match compares decoded JSON with a pattern. An obj needs only its own keys to match,
// a list needs the same length and order, and anything else must be equal.
func match(at string, got, want any) error {
	switch want := want.(type) {
	case check:
		if err := want(got); err != nil {
			return fmt.Errorf("%s: %w", at, err)
		}
	case obj:
		fields, ok := got.(obj)
		if !ok {
			return fmt.Errorf("%s is %v, want an object", at, got)
		}
		for key, w := range want {
			if err := match(at+"."+key, fields[key], w); err != nil {
				return err
			}
		}
	case list:
		items, ok := got.(list)
		if !ok || len(items) != len(want) {
			return fmt.Errorf("%s is %.500s, want a list of %d", at, fmt.Sprint(got), len(want))
		}
		for i, w := range want {
			if err := match(at+"["+strconv.Itoa(i)+"]", items[i], w); err != nil {
				return err
			}
		}
	default:
		return match(at, got, exactly(want))
	}
	return nil
}

func satisfies(what string, ok func(any) bool) check {
	return func(got any) error {
		if !ok(got) {
			return fmt.Errorf("got %.500s, want %s", fmt.Sprint(got), what)
		}
		return nil
	}
}

func exactly(want any) check {
	raw, _ := json.Marshal(want)
	var decoded any
	_ = json.Unmarshal(raw, &decoded)
	return satisfies(string(raw), func(got any) bool { return reflect.DeepEqual(got, decoded) })
}

func mentions(part string) check {
	return satisfies("text with "+strconv.Quote(part), func(got any) bool { s, _ := got.(string); return strings.Contains(s, part) })
}

// includes matches a list in which every pattern matches some item.
func includes(wants ...any) check {
	return func(got any) error {
		items, _ := got.(list)
		for _, want := range wants {
			if !slices.ContainsFunc(items, func(item any) bool { return match("", item, want) == nil }) {
				return fmt.Errorf("nothing like %v in %.800s", want, fmt.Sprint(got))
			}
		}
		return nil
	}
}

func excludes(want any) check {
	return satisfies(fmt.Sprint("a list without ", want), func(got any) bool {
		_, ok := got.(list)
		return ok && includes(want)(got) != nil
	})
}

func named(names ...string) list {
	items := list{}
	for _, name := range names {
		items = append(items, obj{"name": name})
	}
	return items
}

var (
	someText   = satisfies("some text", func(v any) bool { s, _ := v.(string); return s != "" })
	someNumber = satisfies("a number", func(v any) bool { _, ok := v.(float64); return ok })
	positive   = satisfies("a number above 0", func(v any) bool { n, _ := v.(float64); return n > 0 })
	unset      = satisfies("nothing", func(v any) bool { return v == nil || v == "" })
	badRequest = obj{"error": "bad_request", "reason": someText}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", patience, err)
		}
		time.Sleep(pause)
	}
}

func receive[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatalf("no %T within %v", v, patience)
	}
	return v
}

func wantCode(t *testing.T, err error, code int) {
	t.Helper()
	var e *amqp.Error
	if !errors.As(err, &e) || e == nil || e.Code != code {
		t.Fatalf("got %v, want AMQP error %d", err, code)
	}
}

func (a actor) nodes() []string {
	a.t.Helper()
	return strings.Split(setting(a.t, "AMQP_URLS"), ",")
}

// dial connects to a node, counted from 0 and wrapping around, with the user's name as the connection's.
func (a actor) dial(node int) (*amqp.Connection, error) {
	a.t.Helper()
	nodes := a.nodes()
	conn, err := amqp.DialConfig(strings.TrimSpace(nodes[node%len(nodes)]), amqp.Config{
		SASL:       []amqp.Authentication{&amqp.PlainAuth{Username: a.name, Password: a.password}},
		Vhost:      a.vhost,
		Properties: amqp.Table{"connection_name": a.name},
	})
	if err == nil {
		a.t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(5 * time.Second)) })
	}
	return conn, err
}

func (a actor) connect(node int) *amqp.Connection {
	a.t.Helper()
	conn, err := a.dial(node)
	must(a.t, err)
	return conn
}

// refused checks that a connection is turned away: with 403 for a bad login, with 530 for a vhost or a limit.
func (a actor) refused(code int) {
	a.t.Helper()
	_, err := a.dial(0)
	wantCode(a.t, err, code)
}

// closure connects and returns where the broker's reason for closing the connection will arrive.
func (a actor) closure(node int) <-chan *amqp.Error {
	a.t.Helper()
	return a.connect(node).NotifyClose(make(chan *amqp.Error, 1))
}

// channel is an AMQP channel in confirm mode.
type channel struct {
	*amqp.Channel
	t *testing.T
}

func (a actor) channel() channel {
	a.t.Helper()
	ch, err := a.connect(0).Channel()
	must(a.t, err)
	must(a.t, ch.Confirm(false))
	return channel{ch, a.t}
}

func (c channel) offer(exchange, key string, msg amqp.Publishing) (confirmed bool) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	confirm, err := c.PublishWithDeferredConfirmWithContext(ctx, exchange, key, false, false, msg)
	must(c.t, err)
	confirmed, err = confirm.WaitContext(ctx)
	must(c.t, err)
	return confirmed
}

// send publishes n confirmed messages with the bodies "0", "1" and so on.
func (c channel) send(exchange, key string, n int) {
	c.t.Helper()
	for i := range n {
		if !c.offer(exchange, key, amqp.Publishing{Body: []byte(strconv.Itoa(i))}) {
			c.t.Fatalf("message %d for %q was nacked", i, key)
		}
	}
}

// holds waits until a queue has n ready messages.
func (c channel) holds(queue string, n int) {
	c.t.Helper()
	eventually(c.t, func() error {
		q, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
		must(c.t, err)
		if q.Messages != n {
			return fmt.Errorf("queue %q holds %d messages, want %d", queue, q.Messages, n)
		}
		return nil
	})
}

func (c channel) consume(queue, tag string, prefetch int) <-chan amqp.Delivery {
	c.t.Helper()
	must(c.t, c.Qos(prefetch, 0, false))
	deliveries, err := c.Consume(queue, tag, false, false, false, false, nil)
	must(c.t, err)
	return deliveries
}

// queue declares a durable quorum queue; args are pairs of name and value.
func (a actor) queue(name string, args ...any) {
	a.t.Helper()
	arguments := obj{"x-queue-type": "quorum"}
	for pair := range slices.Chunk(args, 2) {
		arguments[pair[0].(string)] = pair[1]
	}
	a.put("/queues/{v}/"+esc(name), obj{"durable": true, "arguments": arguments}, 201)
}

func (a actor) exchange(name, kind string) {
	a.t.Helper()
	a.put("/exchanges/{v}/"+esc(name), obj{"type": kind, "durable": true}, 201)
}

func (a actor) bind(exchange, queue, key string) reply {
	a.t.Helper()
	return a.post("/bindings/{v}/e/"+esc(exchange)+"/q/"+esc(queue), obj{"routing_key": key}, 201)
}

func message(key, payload string) obj {
	return obj{"routing_key": key, "properties": obj{}, "payload": payload, "payload_encoding": "string"}
}

// routes publishes over HTTP and checks whether the message reached any queue.
func (a actor) routes(exchange, key string, routed bool) {
	a.t.Helper()
	a.post("/exchanges/{v}/"+esc(exchange)+"/publish", message(key, "m"), 200).has(obj{"routed": routed})
}

func (a actor) take(queue string, count int, ackmode string) reply {
	a.t.Helper()
	return a.post("/queues/{v}/"+esc(queue)+"/get", obj{"count": count, "ackmode": ackmode, "encoding": "auto"}, 200)
}

func policy(pattern, applyTo string, priority int, definition obj) obj {
	return obj{"pattern": pattern, "apply-to": applyTo, "priority": priority, "definition": definition}
}
