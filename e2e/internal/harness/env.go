// Package harness drives an AMQP 0-9-1 broker from the outside.
//
// It is given one URL per node. The variable HTTP_URL is the management API, with the
// credentials of an administrator. With HTTP_URL, each top-level test gets a vhost of its own.
// Without it, tests share the vhost that the first URL names and those that need the API are skipped.
package harness

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"flag"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// Patience bounds the wait for something that must happen.
	Patience = 15 * time.Second
	// Silence is how long a test watches for something that must not happen.
	Silence = 250 * time.Millisecond
	// lifetime bounds a connection, and with it every blocking call of the client library.
	lifetime = 60 * time.Second
)

// Table is an AMQP field table.
type Table = amqp.Table

// Msg is a message to publish.
type Msg = amqp.Publishing

var (
	suiteURLs []string
	httpURL   = strings.TrimSuffix(os.Getenv("HTTP_URL"), "/")
	client    = &http.Client{Timeout: lifetime}
)

// UseAPI stands in for the variable HTTP_URL. Call it before Run.
func UseAPI(url string) { httpURL = url }

// Run runs the tests against the nodes at urls, which New hands to each. Tests
// mostly wait, so it runs 8 at a time unless -parallel is given.
func Run(m *testing.M, urls []string) int {
	_ = flag.Set("test.parallel", "8")
	flag.Parse()
	suiteURLs = urls
	return m.Run()
}

// Env is one test or subtest. It owns its connections and closes them when it ends.
type Env struct {
	*testing.T
	Vhost string
	// QueueType is the x-queue-type of the queues that Chan.Queue declares.
	QueueType string
	nodes     []amqp.URI
	lifetime  time.Duration
	names     []string
}

// New marks t parallel and gives it a vhost on the nodes that Run was given.
func New(t *testing.T) *Env {
	t.Parallel()
	e := On(t, suiteURLs)
	e.lifetime = lifetime
	if httpURL != "" {
		e.Vhost = e.NewVhost()
	}
	t.Cleanup(e.sweep)
	return e
}

// On gives t the nodes at urls, which are its own: it may take minutes, and what it declares stays.
func On(t *testing.T, urls []string) *Env {
	e := &Env{T: t, QueueType: "classic", lifetime: 5 * lifetime}
	for _, s := range urls {
		node, err := amqp.ParseURI(strings.TrimSpace(s))
		e.True(err == nil, "each node needs an amqp:// URL: %v", err)
		e.nodes = append(e.nodes, node)
	}
	e.Vhost = e.nodes[0].Vhost
	return e
}

// Case runs f as a parallel subtest in the same vhost.
func (e *Env) Case(name string, f func(e *Env)) {
	e.Run(name, func(t *testing.T) {
		t.Parallel()
		sub := &Env{T: t, Vhost: e.Vhost, QueueType: e.QueueType, nodes: e.nodes, lifetime: e.lifetime}
		t.Cleanup(sub.sweep)
		f(sub)
	})
}

// Both runs f as two subtests, one with quorum queues and one with durable classic queues.
func (e *Env) Both(name string, f func(e *Env)) {
	e.Only("quorum", name, f)
	e.Only("classic", name, f)
}

// Only runs f as a subtest with queues of one type.
func (e *Env) Only(queueType, name string, f func(e *Env)) {
	e.Case(name+"/"+queueType, func(e *Env) {
		e.QueueType = queueType
		f(e)
	})
}

// Unique returns a name for a queue or an exchange that nothing else uses.
func (e *Env) Unique(prefix string) string {
	name := random(prefix)
	e.names = append(e.names, name)
	return name
}

func random(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }

// sweep deletes what the test named, where no vhost deletion will do so.
func (e *Env) sweep() {
	if httpURL != "" || len(e.names) == 0 {
		return
	}
	conn, err := e.DialAs(0, e.nodes[0].Username, e.nodes[0].Password, e.Vhost)
	if err != nil {
		return
	}
	for _, name := range e.names {
		if ch, err := conn.Channel(); err == nil {
			_, _ = ch.QueueDelete(name, false, false, false)
			_ = ch.ExchangeDelete(name, false, false)
		}
	}
}

// Username is the user that the URLs name.
func (e *Env) Username() string { return e.nodes[0].Username }

// Password is the password that the URLs name.
func (e *Env) Password() string { return e.nodes[0].Password }

// URL is where a client that is not the harness's reaches the test's vhost on a node.
func (e *Env) URL(node int) string {
	u := url.URL{Scheme: "amqp", User: url.UserPassword(e.Username(), e.Password()), Host: e.address(node)}
	return u.String() + "/" + url.PathEscape(e.Vhost)
}

func (e *Env) address(node int) string {
	u := e.nodes[node%len(e.nodes)]
	return net.JoinHostPort(u.Host, strconv.Itoa(u.Port))
}

// API makes a management call that must succeed. It skips the test when there is no API.
func (e *Env) API(method, path string, body any) {
	e.Helper()
	if httpURL == "" {
		e.Skip("needs HTTP_URL")
	}
	status, text := e.request(method, path, body)
	e.True(status/100 == 2, "%s /api/%s: %d %s", method, path, status, text)
}

func (e *Env) request(method, path string, body any) (status int, text []byte) {
	e.Helper()
	var payload []byte
	if body != nil {
		var err error
		payload, err = json.Marshal(body)
		e.Must(err)
	}
	req, err := http.NewRequest(method, httpURL+"/api/"+path, bytes.NewReader(payload))
	e.Must(err)
	req.Header.Set("Content-Type", "application/json")
	res, err := client.Do(req)
	e.Must(err)
	defer res.Body.Close()
	text, _ = io.ReadAll(res.Body)
	return res.StatusCode, text
}

// deleteLater deletes a resource when the test ends. It retries, because RabbitMQ now and then
// answers 500 to the deletion of a vhost.
func (e *Env) deleteLater(path string) {
	e.Cleanup(func() {
		e.Eventually(path+" is deleted", func() bool {
			status, _ := e.request("DELETE", path, nil)
			return status == http.StatusNoContent || status == http.StatusNotFound
		})
	})
}

// NewVhost creates a vhost, open to the user that the URLs name, that lasts as long as the test.
func (e *Env) NewVhost() string {
	e.Helper()
	name := random("conformance")
	e.API("PUT", "vhosts/"+name, Table{})
	e.deleteLater("vhosts/" + name)
	e.Permit(name, e.Username(), ".*", ".*", ".*")
	return name
}

// NewUser creates a user without permissions that lasts as long as the test. Its password is its name.
func (e *Env) NewUser(tags string) string {
	e.Helper()
	name := random("conformance")
	e.API("PUT", "users/"+name, Table{"password": name, "tags": tags})
	e.deleteLater("users/" + name)
	return name
}

// Permit sets a user's permissions in a vhost.
func (e *Env) Permit(vhost, user, configure, write, read string) {
	e.Helper()
	e.API("PUT", "permissions/"+url.PathEscape(vhost)+"/"+url.PathEscape(user),
		Table{"configure": configure, "write": write, "read": read})
}

// Must ends the test if err is not nil.
func (e *Env) Must(err error) {
	e.Helper()
	if err != nil {
		e.Fatalf("unexpected error: %v", err)
	}
}

// Equal ends the test unless got and want have the same type and value.
func (e *Env) Equal(what string, got, want any) {
	e.Helper()
	if !reflect.DeepEqual(got, want) {
		e.Fatalf("%s:\n got %#v (%T)\nwant %#v (%T)", what, got, got, want, want)
	}
}

// True ends the test unless ok.
func (e *Env) True(ok bool, format string, args ...any) {
	e.Helper()
	if !ok {
		e.Fatalf(format, args...)
	}
}

// Eventually polls f until it holds.
func (e *Env) Eventually(what string, f func() bool) {
	e.Helper()
	if !poll(f) {
		e.Fatalf("timed out waiting until %s", what)
	}
}

func poll(f func() bool) bool {
	for deadline := time.Now().Add(Patience); !f(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Receive returns the next value from c.
func Receive[T any](e *Env, what string, c <-chan T) (v T) {
	e.Helper()
	select {
	case v, ok := <-c:
		e.True(ok, "closed while waiting for %s", what)
		return v
	case <-time.After(Patience):
		e.Fatalf("timed out waiting for %s", what)
		return v
	}
}

// Err drops the first of two results.
func Err[T any](_ T, err error) error { return err }

// Numbers returns "from", "from+1", ... "to", for use as message bodies.
func Numbers(from, to int) []string {
	var out []string
	for i := from; i <= to; i++ {
		out = append(out, strconv.Itoa(i))
	}
	return out
}
