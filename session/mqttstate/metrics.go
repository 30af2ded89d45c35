package mqttstate

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// counters are of what this node has done.
type counters struct {
	evictions, willsPublished, willsRefused atomic.Uint64
}

// registerMetrics adds gauges of the whole cluster, which every node reports alike, and this node's counters.
func (s *Store) registerMetrics(registry prometheus.Registerer) {
	gauge := func(name, help string, value func() int64) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) }))
	}
	counter := func(name, help string, count *atomic.Uint64) {
		registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(count.Load()) }))
	}
	gauge("warren_mqtt_sessions", "MQTT sessions in the cluster that outlive their connections.", func() int64 { return int64(s.Usage().Sessions) })
	gauge("warren_mqtt_sessions_limit", "The most such sessions that this node allows.", func() int64 { return int64(s.config.MaxSessions) })
	gauge("warren_mqtt_wills", "MQTT wills that the cluster holds.", func() int64 { return int64(s.Usage().Wills) })
	gauge("warren_mqtt_retained_messages", "Retained MQTT messages in the cluster.", func() int64 { return int64(s.Usage().Retained) })
	gauge("warren_mqtt_retained_messages_limit", "The most retained messages that this node allows.", func() int64 { return int64(s.config.MaxRetained) })
	gauge("warren_mqtt_retained_bytes", "The size of the retained MQTT messages in the cluster.", func() int64 { return s.Usage().RetainedBytes })
	gauge("warren_mqtt_retained_limit_bytes", "The most bytes of retained messages that this node allows.", func() int64 { return s.config.MaxRetainedBytes })
	counter("warren_mqtt_evictions_total", "MQTT connections of this node that lost their client IDs.", &s.counters.evictions)
	counter("warren_mqtt_wills_published_total", "MQTT wills that this node has published.", &s.counters.willsPublished)
	counter("warren_mqtt_wills_refused_total", "MQTT wills that this node has dropped for want of a right or an exchange.", &s.counters.willsRefused)
}
