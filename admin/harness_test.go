package admin_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/admin/control"
	"github.com/warrenmq/warren/broker"
)

const testTimeout = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A node is a real broker in this process.
type node struct {
	*broker.Broker
	guest, operator caller
	log             *logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func start(t *testing.T, config broker.Config) *node {
	t.Parallel()
	n := &node{log: new(logBuffer)}
	config.DataDir, config.Logger = t.TempDir(), slog.New(slog.NewTextHandler(n.log, nil))
	var err error
	n.Broker, err = broker.Start(config)
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	must(t, n.AwaitReady(ctx))

	n.guest = caller{t: t, base: "http://" + n.HTTPAddr(), transport: &http.Transport{}, user: "guest", password: "guest"}
	n.operator = caller{t: t, base: "http://node", transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return control.Dial(ctx, config.DataDir) },
	}}
	return n
}

type caller struct {
	t              *testing.T
	base           string
	transport      http.RoundTripper
	user, password string
}

func (c caller) as(user, password string) caller {
	c.user, c.password = user, password
	return c
}

type answer struct {
	t       *testing.T
	request string
	status  int
	header  http.Header
	body    string
}

// do sends a request such as "GET /api/queues". Headers come in pairs.
func (c caller) do(request, body string, headers ...string) answer {
	c.t.Helper()
	return c.stream(request, strings.NewReader(body), headers...)
}

func (c caller) stream(request string, body io.Reader, headers ...string) answer {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequest(method, c.base+path, body)
	must(c.t, err)
	if c.user != "" {
		r.SetBasicAuth(c.user, c.password)
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	response, err := c.transport.RoundTrip(r)
	must(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(c.t, err)
	return answer{c.t, request, response.StatusCode, response.Header, string(text)}
}

// await repeats a request until its answer holds text.
func (c caller) await(request, text string) {
	c.t.Helper()
	for deadline := time.Now().Add(testTimeout); ; time.Sleep(100 * time.Millisecond) {
		if a := c.do(request, ""); strings.Contains(a.body, text) || time.Now().After(deadline) {
			a.mentions(text)
			return
		}
	}
}

func (a answer) is(status int) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%.200s: status %d, want %d: %.500s", a.request, a.status, status, a.body)
	}
	return a
}

func (a answer) mentions(text string) answer {
	a.t.Helper()
	if !strings.Contains(a.body, text) {
		a.t.Errorf("%.200s: no %q in %.500s", a.request, text, a.body)
	}
	return a
}

// has compares what a gjson path finds with the given JSON.
func (a answer) has(path, want string) answer {
	a.t.Helper()
	if got := gjson.Get(a.body, path).Raw; got != want {
		a.t.Errorf("%.200s: %s is %.500s, want %s", a.request, path, got, want)
	}
	return a
}
