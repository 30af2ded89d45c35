//go:build unix

package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"

	"github.com/warrenmq/warren/internal/work"
)

var (
	rabbitMQAPI = flag.String("rabbitmq", "", "the `URL`, with its login, of the management API of a RabbitMQ to migrate from and to")
	migrator    = flag.String("migrator", "", "another `binary` to run warren migrate with")
)

// A switchover is the migration of one vhost from RabbitMQ to a Warren of one node.
//
// Without -rabbitmq, a Warren plays RabbitMQ 3.13.7, or 4.2.5 on the way back, behind a proxy that changes its answers to those of the real one.
type switchover struct {
	*testing.T
	from, to             *Env
	sourceAPI, targetAPI string
	sourceAMQP           string
	target               *testcluster.Node
	isReal, isVersion3   bool
	// isBack makes a run go from Warren to RabbitMQ. The other fields keep their meaning.
	isBack atomic.Bool

	mu sync.Mutex
	// exported replaces the objects of the same list and name in the stand-in's definitions.
	exported map[string]Table
}

// switchovers runs each test in a vhost of its own, between the same two brokers.
func switchovers(t *testing.T, tests map[string]func(*switchover)) {
	t.Parallel()
	target := testcluster.New(t, 1).Nodes[0]
	target.Flags = []string{"--max-message-size", "16KiB"}
	target.Launch()
	sourceAPI := *rabbitMQAPI
	if sourceAPI == "" {
		sourceAPI = "http://guest:guest@" + testcluster.Start(t, 1).Nodes[0].HTTPAddr
	}
	target.AwaitReady()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSwitchover(t, sourceAPI, target))
		})
	}
}

func newSwitchover(t *testing.T, sourceAPI string, target *testcluster.Node) *switchover {
	s := &switchover{
		T: t, sourceAPI: sourceAPI, targetAPI: "http://guest:guest@" + target.HTTPAddr, target: target,
		isReal: *rabbitMQAPI != "", to: On(t, []string{target.URL()}), exported: map[string]Table{},
	}
	api, err := url.Parse(sourceAPI)
	s.to.Must(err)
	if !s.isReal {
		s.playRabbitMQ(api)
	}
	var overview struct {
		Version   string `json:"rabbitmq_version"`
		Listeners []struct {
			Protocol string
			Port     int
		}
	}
	s.call(s.sourceAPI, "GET", "overview", nil, &overview)
	s.isVersion3 = strings.HasPrefix(overview.Version, "3.")
	for _, listener := range overview.Listeners {
		if listener.Protocol == "amqp" {
			s.sourceAMQP = net.JoinHostPort(api.Hostname(), strconv.Itoa(listener.Port))
		}
	}
	s.from = On(t, []string{"amqp://" + api.User.String() + "@" + s.sourceAMQP})
	vhost := s.from.Unique("migrate")
	s.from.Vhost, s.to.Vhost = vhost, vhost
	s.call(s.sourceAPI, "PUT", "vhosts/"+vhost, Table{"default_queue_type": "classic"}, nil)
	t.Cleanup(func() { s.call(s.sourceAPI, "DELETE", "vhosts/"+vhost, nil, nil) })
	s.permit(api.User.Username())
	return s
}

func (s *switchover) playRabbitMQ(api *url.URL) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: api.Scheme, Host: api.Host})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(r *http.Response) error {
		if path := r.Request.URL.Path; path != "/api/overview" && path != "/api/definitions" || r.Request.Method != http.MethodGet {
			return nil
		}
		defer r.Body.Close()
		var answer map[string]any
		decoder := json.NewDecoder(r.Body)
		decoder.UseNumber()
		if err := decoder.Decode(&answer); err != nil {
			return err
		}
		s.asRabbitMQ(answer)
		text, err := json.Marshal(answer)
		r.Body = io.NopCloser(bytes.NewReader(text))
		r.Header.Del("Content-Length")
		return err
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Accept-Encoding")
		proxy.ServeHTTP(w, r)
	}))
	s.Cleanup(server.Close)
	s.sourceAPI = "http://" + api.User.String() + "@" + server.Listener.Addr().String()
}

func (s *switchover) asRabbitMQ(answer map[string]any) {
	maps.DeleteFunc(answer, func(key string, _ any) bool { return strings.HasPrefix(key, "warren_") })
	if answer["exchange_types"] != nil {
		answer["exchange_types"] = []Table{{"name": "direct"}, {"name": "fanout"}, {"name": "headers"}, {"name": "topic"}, {"name": "x-consistent-hash"}}
	}
	version := "3.13.7"
	if s.isBack.Load() {
		version = "4.2.5"
	}
	maps.Copy(answer, Table{"product_name": "RabbitMQ", "product_version": version, "rabbitmq_version": version, "rabbit_version": version})
	s.mu.Lock()
	defer s.mu.Unlock()
	for list, value := range answer {
		objects, _ := value.([]any)
		for _, o := range objects {
			if object, ok := o.(map[string]any); ok {
				maps.Copy(object, s.exported[fmt.Sprint(list, "/", object["name"])])
			}
		}
	}
}

// put makes an object at the source. If a Warren cannot have it, the stand-in gets one that acts the same, and exports the real one.
func (s *switchover) put(list, path, name string, object, equivalent Table) {
	s.Helper()
	if !s.isReal {
		s.mu.Lock()
		s.exported[list+"/"+name], object = object, equivalent
		s.mu.Unlock()
	}
	s.call(s.sourceAPI, "PUT", path+"/"+name, object, nil)
}

func (s *switchover) permit(user string) {
	s.call(s.sourceAPI, "PUT", "permissions/"+s.from.Vhost+"/"+user, Table{"configure": ".*", "write": ".*", "read": ".*"}, nil)
}

// policy sets a policy or an operator policy for the queues of a name.
func (s *switchover) policy(api, route, queue string, definition Table) {
	s.Helper()
	s.call(api, "PUT", route+"/"+s.from.Vhost+"/for-"+queue, Table{"pattern": "^" + queue + "$", "apply-to": "queues", "priority": 5, "definition": definition}, nil)
}

func (s *switchover) call(api, method, path string, body, answer any) {
	s.Helper()
	var payload []byte
	if body != nil {
		payload, _ = json.Marshal(body)
	}
	request, err := http.NewRequest(method, api+"/api/"+path, bytes.NewReader(payload))
	s.to.Must(err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	s.to.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.to.True(err == nil && response.StatusCode/100 == 2, "%s %s: %d %s %v", method, path, response.StatusCode, text, err)
	if answer != nil {
		s.to.Must(json.Unmarshal(text, answer))
	}
}

func (s *switchover) start(flags ...string) *testcluster.Process {
	from, to := s.sourceAPI, s.targetAPI
	if s.isBack.Load() {
		from, to = to, from
	}
	args := append([]string{"migrate", "--from", from, "--to", to, "--vhost", s.from.Vhost}, flags...)
	return testcluster.Command{Binary: *migrator, Args: args}.Start(s.T)
}

// run checks the exit status, and that each of texts is printed.
func (s *switchover) run(status int, flags string, texts ...string) {
	s.Helper()
	endsWith(s.to, s.start(strings.Fields(flags)...), status, texts...)
}

// leavesNothingBehind checks that neither broker still has what a migration makes for its own use.
func (s *switchover) leavesNothingBehind() {
	s.Helper()
	var names []struct{ Name string }
	for _, api := range []string{s.sourceAPI, s.targetAPI} {
		for _, route := range []string{"queues/", "exchanges/", "policies/"} {
			s.call(api, "GET", route+s.from.Vhost, nil, &names)
			s.to.True(!strings.Contains(fmt.Sprint(names), "warren-migrate"), "%s lists %v", route, names)
		}
	}
}

// A migrationStep is a point in a migration, known by the bytes that it sends there.
type migrationStep struct {
	flag    string // that gives the address to which they go
	bytes   string
	arrives bool // whether they get there before the run is stopped
}

// The class and method of basic.cancel and basic.ack.
const basicCancel, basicAck = "\x00\x3c\x00\x1e", "\x00\x3c\x00\x50"

// pauseAt starts a run through a proxy, and returns when it has reached a step. It gets no further until resume is called.
func (s *switchover) pauseAt(at migrationStep) (p *testcluster.Process, resume func(goOn bool)) {
	s.Helper()
	scheme, broker := "amqp://", s.target.AMQPAddr
	switch {
	case at.flag == "--from-amqp" && !s.isBack.Load(), at.flag == "--to-amqp" && s.isBack.Load():
		broker = s.sourceAMQP
	case at.flag == "--to":
		scheme, broker = "http://guest:guest@", s.target.HTTPAddr
	}
	reached, resumed := make(chan struct{}, 1), make(chan bool, 1)
	var once sync.Once
	address := twoWayProxy(s.to, broker, func(server io.Writer, client io.Reader) {
		var recent []byte
		chunk, goOn := make([]byte, 4*kib), true
		for goOn {
			n, err := client.Read(chunk)
			if err != nil {
				return
			}
			unsent := chunk[:n]
			recent = append(recent[max(0, len(recent)-len(at.bytes)):], unsent...)
			if bytes.Contains(recent, []byte(at.bytes)) {
				once.Do(func() {
					if at.arrives {
						_, _ = server.Write(unsent)
						unsent = nil
					}
					work.Wake(reached)
					goOn = <-resumed
				})
			}
			if goOn {
				_, _ = server.Write(unsent)
			}
		}
	}, func(client io.Writer, server io.Reader) { _, _ = io.Copy(client, server) })
	s.Cleanup(func() { close(resumed) })
	p = s.start("--yes", at.flag, scheme+address)
	p.Await(fmt.Sprintf("it sends %q", at.bytes), func() error {
		if len(reached) == 0 {
			return fmt.Errorf("it has said: %s%s", p.Stdout(), p.Stderr())
		}
		return nil
	})
	return p, func(goOn bool) { resumed <- goOn }
}

func (s *switchover) killAt(at migrationStep) {
	s.Helper()
	p, resume := s.pauseAt(at)
	p.Kill()
	resume(false)
}
