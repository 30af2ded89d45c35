// Package metrics serves a node's statistics to Prometheus, under RabbitMQ's names
// where RabbitMQ has them and as warren_* otherwise.
//
// Each node speaks for itself, and for the queues that it leads, so dashboards
// can add the nodes up. All is read when scraped from counts that exist anyway.
package metrics

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/internal/work"
)

// maxScrapes bounds the scrapes that run at once. One more gets 503.
const maxScrapes = 8

// Config is what the metrics are read from.
type Config struct {
	Collector *nodestats.Collector
	// Registry has what the node's parts measure themselves.
	Registry    prometheus.Gatherer
	ClusterName func() string
	Logger      *slog.Logger
}

// NewHandler serves /metrics, /metrics/per-object and /metrics/detailed.
func NewHandler(config Config) http.Handler {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	slots := make(chan struct{}, maxScrapes)
	serve := func(w http.ResponseWriter, r *http.Request, collect func(*scrape), others ...prometheus.Gatherer) {
		if !work.Offer(slots, struct{}{}) {
			http.Error(w, fmt.Sprintf("%d scrapes are running already", maxScrapes), http.StatusServiceUnavailable)
			return
		}
		defer func() { <-slots }()
		registry := prometheus.NewRegistry()
		registry.MustRegister(&scrape{Config: config, collect: collect, descs: map[string]*prometheus.Desc{}})
		promhttp.HandlerFor(append(prometheus.Gatherers{registry}, others...), promhttp.HandlerOpts{
			ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
		}).ServeHTTP(w, r)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		serve(w, r, (*scrape).aggregated, config.Registry, process)
	})
	mux.HandleFunc("GET /metrics/per-object", func(w http.ResponseWriter, r *http.Request) {
		serve(w, r, (*scrape).perObject, config.Registry, process)
	})
	mux.HandleFunc("GET /metrics/detailed", func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		serve(w, r, func(s *scrape) { s.detailed(query["family"], query["vhost"]) })
	})
	return mux
}

// A scrape is the collector of one request.
type scrape struct {
	Config
	collect func(*scrape)
	descs   map[string]*prometheus.Desc
	out     chan<- prometheus.Metric
}

// Describe says nothing, which makes the collector an unchecked one.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

func (s *scrape) Collect(out chan<- prometheus.Metric) {
	s.out = out
	s.collect(s)
}

func (s *scrape) aggregated() {
	report := s.node("aggregated")
	s.queueTotals(s.led(report.Queues))
}

func (s *scrape) perObject() {
	report := s.node("per-object")
	for _, family := range families {
		family.collect(s, "rabbitmq_", s.led(report.Queues))
	}
	s.exchanges(nil)
}

// detailed leaves out the families that it does not know, as RabbitMQ does.
func (s *scrape) detailed(names, vhosts []string) {
	s.identity("detailed")
	queues := slices.DeleteFunc(s.led(s.Collector.Local(nodestats.Question{Queues: true}).Queues), func(q queue) bool {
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
	desc, values := s.describe(name, help, labels)
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, values...)
}

func (s *scrape) counter(name, help string, value uint64, labels ...label) {
	desc, values := s.describe(name, help, labels)
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), values...)
}

func (s *scrape) flag(name, help string, on bool) {
	value := 0.0
	if on {
		value = 1
	}
	s.gauge(name, help, value)
}
