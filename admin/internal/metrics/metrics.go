// Package metrics serves a node's statistics to Prometheus, under RabbitMQ's names
// where RabbitMQ has them and as warren_* otherwise.
//
// Each node speaks for itself, and for the queues that it leads, so dashboards
// can add the nodes up. A stopped queue counts on one node, with its last known depth.
// All is read when scraped from counts that exist anyway.
package metrics

import (
	"bytes"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/warrenmq/warren/admin/internal/nodestats"
)

// Config is what the metrics are read from.
type Config struct {
	Collector *nodestats.Collector
	// Registry has what the node's parts measure themselves.
	Registry    prometheus.Gatherer
	ClusterName func() string
	Logger      *slog.Logger
}

// A Handler serves /metrics, /metrics/per-object and /metrics/detailed.
type Handler struct {
	config  Config
	process *prometheus.Registry
}

// NewHandler returns a node's handler.
func NewHandler(config Config) *Handler {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return &Handler{config, process}
}

// AllVhosts is for a caller who may see every name.
func AllVhosts(string) bool { return true }

// NoVhost is for a caller who may see no name.
func NoVhost(string) bool { return false }

// Serve answers in one write. It leaves out every series of a vhost that is not visible. Totals count all vhosts.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, visible func(vhost string) bool) {
	s := &scrape{Config: h.config, visible: visible, descs: map[string]*prometheus.Desc{}}
	registry := prometheus.NewRegistry()
	gatherers := prometheus.Gatherers{registry, h.config.Registry, h.process}
	switch r.URL.Path {
	case "/metrics":
		s.collect = s.aggregated
	case "/metrics/per-object":
		s.collect = s.perObject
	case "/metrics/detailed":
		query := r.URL.Query()
		s.collect, gatherers = func() { s.detailed(query["family"], query["vhost"]) }, prometheus.Gatherers{registry}
	default:
		http.NotFound(w, r)
		return
	}
	registry.MustRegister(s)
	whole := &bufferedWriter{ResponseWriter: w}
	promhttp.HandlerFor(gatherers, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(h.config.Logger.Handler(), slog.LevelWarn),
	}).ServeHTTP(whole, r)
	_, _ = w.Write(whole.body.Bytes()) // a client that has gone needs no answer
}

type bufferedWriter struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (w *bufferedWriter) Write(p []byte) (int, error) { return w.body.Write(p) }

// A scrape is the collector of one request.
type scrape struct {
	Config
	collect func()
	visible func(vhost string) bool
	descs   map[string]*prometheus.Desc
	out     chan<- prometheus.Metric
}

// Describe says nothing, which makes the collector an unchecked one.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

func (s *scrape) Collect(out chan<- prometheus.Metric) {
	s.out = out
	s.collect()
}

func (s *scrape) aggregated() {
	report := s.node("aggregated")
	s.queueTotals(s.queuesOf(report))
	s.links(maxNamed)
}

func (s *scrape) perObject() {
	report := s.node("per-object")
	queues := s.queuesOf(report)
	for _, family := range families {
		family.collect(s, "rabbitmq_", queues)
	}
	s.exchanges(nil)
	s.links(math.MaxInt)
}

// detailed leaves out the families that it does not know, as RabbitMQ does.
func (s *scrape) detailed(names, vhosts []string) {
	s.identity("detailed")
	queues := slices.DeleteFunc(s.queuesOf(s.Collector.Local(nodestats.Question{Queues: true})), func(q queue) bool {
		return vhosts != nil && !slices.Contains(vhosts, q.record.Vhost)
	})
	for _, family := range families {
		if slices.Contains(names, family.name) {
			family.collect(s, "rabbitmq_detailed_", queues)
		}
	}
	if slices.Contains(names, "warren_exchanges") {
		s.exchanges(vhosts)
	}
}

// A label is a name and a value.
type label [2]string

// hides reports whether a series belongs to a vhost that the caller may not see. Whatever names a queue or an
// exchange must have the label vhost too.
func (s *scrape) hides(labels []label) bool {
	return slices.ContainsFunc(labels, func(l label) bool { return l[0] == "vhost" && !s.visible(l[1]) })
}

func (s *scrape) describe(name, help string, labels []label) (desc *prometheus.Desc, values []string) {
	names := make([]string, len(labels))
	for i, l := range labels {
		names[i], values = l[0], append(values, text(l[1]))
	}
	desc = s.descs[name]
	if desc == nil {
		desc = prometheus.NewDesc(name, help, names, nil)
		s.descs[name] = desc
	}
	return desc, values
}

// text makes a name fit for a label. Quoting, unlike replacing bad bytes, keeps different names apart.
func text(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}

func (s *scrape) gauge(name, help string, value float64, labels ...label) {
	if s.hides(labels) {
		return
	}
	desc, values := s.describe(name, help, labels)
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, values...)
}

func (s *scrape) counter(name, help string, value uint64, labels ...label) {
	if s.hides(labels) {
		return
	}
	desc, values := s.describe(name, help, labels)
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), values...)
}

func (s *scrape) flag(name, help string, on bool) {
	s.gauge(name, help, one(on))
}
