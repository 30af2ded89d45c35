package metrics

import (
	"cmp"
	"slices"
	"time"

	"github.com/warrenmq/warren/router"
)

// Order by key, prepared messages and a queue's past have series only for the queues that use them.

var (
	orderFigures = []figure{
		{"messages_behind_key", "Ready messages that wait for an earlier one of their key.", func(q queue) uint64 { return q.BehindKey }},
		{"ordering_keys", "Order keys that have messages.", func(q queue) uint64 { return q.Keys }},
	}
	preparedFigures = []figure{
		{"messages_prepared", "Messages that are hidden until a decision comes.", func(q queue) uint64 { return q.Prepared }},
	}
	pastFigures = []figure{
		{"messages_retained", "Settled messages that are kept for traces and rewinds.", func(q queue) uint64 { return q.Retained }},
		{"retained_bytes", "Size of the retained messages.", func(q queue) uint64 { return q.RetainedBytes }},
	}
	decisionFigures = []figure{
		{"prepared_ids_undecided", "IDs of prepared messages that have no decision.", func(q queue) uint64 { return q.Undecided }},
		{"prepared_ids_overdue", "Undecided IDs that are past their first check.", func(q queue) uint64 { return q.Overdue }},
	}
)

func (s *scrape) featureTotals(queues []queue) {
	s.sums("warren_", slices.Concat(orderFigures, preparedFigures, pastFigures, decisionFigures), queues)
	coordinators := slices.DeleteFunc(slices.Clone(queues), func(q queue) bool { return !q.record.Coordinates() || !q.led })
	slices.SortFunc(coordinators, func(a, b queue) int {
		return cmp.Or(cmp.Compare(b.Overdue, a.Overdue), cmp.Compare(b.Undecided, a.Undecided))
	})
	for _, q := range coordinators[:min(len(coordinators), maxNamed)] {
		s.gauges("warren_vhost_", decisionFigures, q, label{"vhost", q.record.Vhost})
	}
}

func (s *scrape) featureDetails(q queue) {
	if q.record.Coordinates() {
		s.gauges("warren_vhost_", decisionFigures, q, label{"vhost", q.record.Vhost})
	}
	if q.record.Settings.OrderedBy.Source != router.Unordered || q.Keys > 0 {
		s.gauges("warren_queue_", orderFigures, q, q.labels()...)
	}
	if q.Prepared+q.Committed+q.RolledBack > 0 {
		s.gauges("warren_queue_", preparedFigures, q, q.labels()...)
		s.gauge("warren_queue_oldest_prepared_age_seconds", "Time since the oldest prepared message was published.", s.age(q.OldestPrepared), q.labels()...)
		s.counter("warren_queue_prepared_committed_total", "Prepared messages that were committed.", q.Committed, q.labels()...)
		s.counter("warren_queue_prepared_rolled_back_total", "Prepared messages that were rolled back.", q.RolledBack, q.labels()...)
	}
	if q.record.Retains() {
		s.gauges("warren_queue_", pastFigures, q, q.labels()...)
		s.gauge("warren_queue_oldest_retained_age_seconds", "Time since the earliest retained message was published.", s.age(q.OldestRetained), q.labels()...)
		s.counter("warren_queue_messages_rewound_total", "Copies from the queue's past that their target has taken.", q.Rewound, q.labels()...)
		s.counter("warren_queue_retained_gave_way_total", "Retained messages that were dropped early, for want of disk space.", q.GaveWay, q.labels()...)
	}
}

func (s *scrape) gauges(prefix string, figures []figure, q queue, labels ...label) {
	for _, f := range figures {
		s.gauge(prefix+f.name, f.help, float64(f.of(q)), labels...)
	}
}

// age is in seconds, and 0 for the zero time.
func (s *scrape) age(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return max(0, s.Collector.Node.Peers.Now().Sub(t).Seconds())
}
