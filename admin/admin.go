// Package admin is a node's HTTP edge: the probes, the metrics, the web console,
// and RabbitMQ's management API under /api.
//
// The probes are /healthz, which says that the process lives, and /readyz, that
// it can serve clients or why not. They and the metrics never wait for another
// node. They need no login, but for the names in the metrics on the public port.
//
// Every route of the API is a row of the table in routes.go, which names the
// tag and the vhost access that it takes. A handler runs only once those are
// checked. The handlers of a subject are the methods of one type, which holds only
// what they use; handlers.go lists the types. Changes go through the same router
// and sessions as AMQP's do.
//
// Only package broker is a promise to Go programs. This package may change in any release.
package admin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/admin/internal/console"
	"github.com/warrenmq/warren/admin/internal/metrics"
	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/bridge"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/certificate"
	"github.com/warrenmq/warren/internal/connlimit"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
)

// Limits on HTTP clients.
const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	readTimeout    = time.Minute
	writeTimeout   = 2 * time.Minute
	idleTimeout    = 2 * time.Minute
)

// Config is what the HTTP edge needs before its node has read any data.
type Config struct {
	// Ready returns nil, or the reason why the node is not ready. It must not block. Anybody may read the reason.
	Ready       func() error
	Connections ConnectionLimits
	Paths       Paths
	Logger      *slog.Logger
}

// Parts are the rest of the node.
type Parts struct {
	Node    *cluster.Node
	Router  *router.Router
	Queues  *quorum.Service
	Clients *session.Service
	MQTT    *mqttstate.Store
	Links   *bridge.Service
	Alarms  *alarm.Monitor
	Audit   *audit.Recorder
	Metrics prometheus.Gatherer
	// Started reports whether these parts run, and Booted is closed when the node knows its users.
	Started func() bool
	Booted  <-chan struct{}
	// Certificates returns those that are in force, the first to expire first.
	Certificates    func() []certificate.Validity
	Listeners       []Listener
	MaxMessageBytes int
	Version         string
	SignOn          SignOn
}

// A Listener is one of the node's ports.
type Listener = nodestats.Listener

// A Server serves one node's HTTP ports and its control socket.
type Server struct {
	config Config
	node   atomic.Pointer[attachedNode] // nil until Attach

	public, metrics, control *port

	ctx    context.Context // ends with Close
	cancel context.CancelFunc
	mu     sync.Mutex // keeps a task from starting while Close waits
	tasks  sync.WaitGroup
}

// A port is one way in. Each has its own connections and capacity, so that a crowd on one does not hold up the others.
type port struct {
	*http.Server
	trusted     bool // its callers need no login
	connections *connlimit.Limiter
	scrapes     chan struct{} // a semaphore
}

// An attachedNode is what a Server serves once it has the rest of its node.
type attachedNode struct {
	api        *api
	metrics    *metrics.Handler
	capacities map[*port]*capacity
	started    func() bool
	booted     <-chan struct{}
}

func (n *attachedNode) hasBooted() bool { return work.Closed(n.booted) }

// NewServer answers the probes at once, and everything else with 503 until Attach.
func NewServer(config Config) *Server {
	s := &Server{config: config}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.public = s.newPort(config.Connections.Public, false, func(p *port) http.Handler { return config.Paths.underPrefix(s.withAPI(p)) })
	s.control = s.newPort(config.Connections.Control, true, s.withAPI)
	s.metrics = s.newPort(config.Connections.Metrics, true, func(p *port) http.Handler { return config.Paths.withMetricsPath(s.openRoutes(p)) })
	return s
}

func (s *Server) newPort(maxConnections int, trusted bool, routes func(*port) http.Handler) *port {
	p := &port{trusted: trusted, connections: connlimit.New(maxConnections), scrapes: make(chan struct{}, maxScrapes)}
	handler := routes(p)
	p.Server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			if err := checkHead(r); err != nil {
				sendFailure(w, r, err)
			} else if s.begin() {
				defer s.tasks.Done()
				handler.ServeHTTP(w, r)
			} else {
				http.Error(w, "stopping", http.StatusServiceUnavailable)
			}
		}),
		BaseContext: func(net.Listener) context.Context { return s.ctx },
		ConnContext: withConn, ConnState: noteConnState,
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn),
	}
	return p
}

func (s *Server) begin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.tasks.Add(1)
	return true
}

// openRoutes are those that every port has.
func (s *Server) openRoutes(on *port) *http.ServeMux {
	scrape := func(w http.ResponseWriter, r *http.Request) {
		if n := s.node.Load(); n != nil && n.started() {
			n.scrape(w, r, on)
		} else {
			http.Error(w, "starting", http.StatusServiceUnavailable)
		}
	}
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(s.config.Ready))
	mux.HandleFunc("GET /metrics", scrape)
	mux.HandleFunc("GET /metrics/", scrape)
	return mux
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}

func (s *Server) withAPI(on *port) http.Handler {
	open := s.openRoutes(on)
	if !on.trusted {
		open.Handle("GET /", console.Handler())
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch n := s.node.Load(); {
		case !strings.HasPrefix(r.URL.EscapedPath(), apiPrefix):
			open.ServeHTTP(w, r)
		case n == nil || !n.hasBooted():
			sendFailure(w, r, unavailable("this node is not in service yet: %v", s.config.Ready()))
		default:
			n.api.serve(w, r, on.trusted, n.capacities[on])
		}
	})
}

// Attach gives the server the rest of its node, before that starts.
func (s *Server) Attach(parts Parts) {
	collector := nodestats.New(nodestats.Config{
		Node: parts.Node, Router: parts.Router, Queues: parts.Queues, Clients: parts.Clients, Links: parts.Links,
		Alarms: parts.Alarms, Listeners: parts.Listeners, Certificates: parts.Certificates, Version: parts.Version,
	})
	h := newHandlers(s.config, parts, collector)
	scrapes := metrics.NewHandler(metrics.Config{
		Collector: collector, Registry: parts.Metrics, ClusterName: h.overview.clusterName, Logger: s.config.Logger,
	})
	capacities := map[*port]*capacity{}
	for _, p := range []*port{s.public, s.control, s.metrics} {
		capacities[p] = newCapacity(parts.Alarms.Local().MemoryLimit)
	}
	s.node.Store(&attachedNode{
		api: newAPI(h, parts, s.config.Logger), metrics: scrapes, capacities: capacities, started: parts.Started, booted: parts.Booted,
	})
	s.tasks.Go(func() {
		select {
		case <-parts.Booted:
			collector.Run(s.ctx)
		case <-s.ctx.Done():
		}
	})
}

// Serve serves everything on a listener, until Close.
func (s *Server) Serve(l net.Listener) error { return s.public.Serve(s.public.connections.Listen(l)) }

// ServeTLS is Serve over TLS.
func (s *Server) ServeTLS(l net.Listener, config *tls.Config) error {
	return s.public.Serve(tls.NewListener(s.public.connections.Listen(l), config))
}

// ServeMetrics serves the probes and all of the metrics, with no login.
func (s *Server) ServeMetrics(l net.Listener) error {
	return s.metrics.Serve(s.metrics.connections.Listen(l))
}

// ServeMetricsTLS is ServeMetrics over TLS.
func (s *Server) ServeMetricsTLS(l net.Listener, config *tls.Config) error {
	return s.metrics.Serve(tls.NewListener(s.metrics.connections.Listen(l), config))
}

// ServeControl takes whoever connects for an administrator with every permission. See package control.
func (s *Server) ServeControl(l net.Listener) error {
	return s.control.Serve(s.control.connections.Listen(l))
}

// Close cuts off all clients, and returns when no request runs. It may be called again.
func (s *Server) Close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	err := errors.Join(s.public.Close(), s.metrics.Close(), s.control.Close())
	s.tasks.Wait()
	return err
}
