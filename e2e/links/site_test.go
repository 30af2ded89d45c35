//go:build links && unix

package links

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// patience bounds the wait for what takes failovers and reconnects.
const patience = 60 * time.Second

// A site is a vhost of one broker, in which guest may do everything. Its Env opens connections to that vhost.
type site struct {
	*Env
	cluster                      *testcluster.Cluster // nil for RabbitMQ
	amqpAddresses, httpAddresses []string
}

// warrenSite starts a cluster for the test, and returns its vhost "/".
func warrenSite(t *testing.T, nodes int, options ...testcluster.Option) *site {
	t.Helper()
	return siteOf(t, testcluster.Start(t, nodes, options...))
}

func siteOf(t *testing.T, cluster *testcluster.Cluster) *site {
	s := &site{cluster: cluster}
	for _, n := range s.cluster.Nodes {
		s.amqpAddresses, s.httpAddresses = append(s.amqpAddresses, n.AMQPAddr), append(s.httpAddresses, n.HTTPAddr)
	}
	s.Env = On(t, s.cluster.URLs())
	s.QueueType = "quorum"
	return s
}

// rabbitSite returns a vhost of the test's own on the shared RabbitMQ.
func rabbitSite(t *testing.T) *site {
	t.Helper()
	amqpAddress, httpAddress, err := reference.start()
	if err != nil {
		t.Fatal(err)
	}
	root := &site{Env: On(t, []string{"amqp://guest:guest@" + amqpAddress + "/"}), amqpAddresses: []string{amqpAddress}, httpAddresses: []string{httpAddress}}
	root.QueueType = "quorum"
	root.await("RabbitMQ's API answers", func() bool { return root.try(http.MethodGet, "overview", nil, nil) == http.StatusOK })
	s := root.inVhost(t, "links-"+strings.ToLower(rand.Text()[:10]))
	t.Cleanup(func() { s.try(http.MethodDelete, s.path("vhosts"), nil, nil) })
	return s
}

// inVhost makes another vhost of the same broker, for a test or a subtest.
func (s *site) inVhost(t *testing.T, name string) *site {
	t.Helper()
	other, env := *s, *s.Env
	env.T, env.Vhost = t, name
	other.Env = &env
	other.put(other.path("vhosts"), Table{})
	other.put(other.path("permissions", "guest"), Table{"configure": ".*", "write": ".*", "read": ".*"})
	return &other
}

// uris lists the vhost on each node, as a link names it.
func (s *site) uris() (uris []string) {
	for _, address := range s.amqpAddresses {
		uris = append(uris, s.uriAt(address))
	}
	return uris
}

// uriAt names the vhost at an address that leads to the broker, such as a proxy's.
func (s *site) uriAt(address string) string {
	return "amqp://guest:guest@" + address + "/" + url.PathEscape(s.Vhost)
}

// apiURL is a node's management API, with guest's login.
func (s *site) apiURL(node int) string { return "http://guest:guest@" + s.httpAddresses[node] }

// path is that of a route in the site's vhost: path("parameters/shovel", "x") is parameters/shovel/VHOST/x.
func (s *site) path(route string, names ...string) string {
	for _, name := range slices.Concat([]string{s.Vhost}, names) {
		route += "/" + url.PathEscape(name)
	}
	return route
}

// running returns the first node whose process has not been killed.
func (s *site) running() int {
	if s.cluster == nil {
		return 0
	}
	return max(0, slices.IndexFunc(s.cluster.Nodes, func(n *testcluster.Node) bool { return n.Running() }))
}

// request calls the API at a URL with a login. The status is 0 if there was no answer.
func (s *site) request(apiURL, method, path string, body any) (status int, text []byte) {
	s.Helper()
	var payload []byte
	if body != nil {
		var err error
		payload, err = json.Marshal(body)
		s.Must(err)
	}
	request, err := http.NewRequest(method, apiURL+"/api/"+path, bytes.NewReader(payload))
	s.Must(err)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer response.Body.Close()
	text, _ = io.ReadAll(response.Body)
	return response.StatusCode, text
}

// try calls the API of a running node as guest. It decodes a successful answer, unless answer is nil.
func (s *site) try(method, path string, body, answer any) (status int) {
	s.Helper()
	status, text := s.request(s.apiURL(s.running()), method, path, body)
	if status/100 == 2 && answer != nil {
		s.Must(json.Unmarshal(text, answer))
	}
	return status
}

// call is try for a request that must succeed.
func (s *site) call(method, path string, body, answer any) {
	s.Helper()
	status, text := s.request(s.apiURL(s.running()), method, path, body)
	s.True(status/100 == 2, "%s /api/%s: %d %s", method, path, status, text)
	if answer != nil {
		s.Must(json.Unmarshal(text, answer))
	}
}

func (s *site) get(path string, answer any) { s.Helper(); s.call(http.MethodGet, path, nil, answer) }
func (s *site) put(path string, body any)   { s.Helper(); s.call(http.MethodPut, path, body, nil) }
func (s *site) delete(path string)          { s.Helper(); s.call(http.MethodDelete, path, nil, nil) }

func (s *site) putParameter(component, name string, value any) {
	s.Helper()
	s.put(s.path("parameters/"+component, name), Table{"value": value})
}

func (s *site) putPolicy(name, applyTo, pattern string, definition Table) {
	s.Helper()
	s.put(s.path("policies", name), Table{"apply-to": applyTo, "pattern": pattern, "definition": definition})
}

// ctl runs a command of warren ctl against a running node. It must succeed.
func (s *site) ctl(args ...string) (output string) {
	s.Helper()
	p := testcluster.Command{Args: slices.Concat([]string{"ctl", "--url", s.apiURL(s.running())}, args)}.Start(s.T)
	s.True(p.Wait() == 0, "warren ctl %s: %s%s", strings.Join(args, " "), p.Stdout(), p.Stderr())
	return p.Stdout()
}

// await is Eventually with more patience.
func (s *site) await(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		s.True(time.Now().Before(deadline), "timed out waiting until %s", what)
	}
}
