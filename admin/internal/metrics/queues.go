package metrics

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/admin/internal/diagnosis"
	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// maxNamed bounds the single queues that a metric of /metrics names: those with the oldest messages, or the most parked ones.
const maxNamed = 100

// A queue is one that this node speaks for.
type queue struct {
	record *router.Queue
	*quorum.Report
	led bool // or else the report has only the last known depth
}

func (q queue) labels(more ...label) []label {
	return append([]label{{"vhost", q.record.Vhost}, {"queue", q.record.Name}}, more...)
}

func (s *scrape) queuesOf(report *nodestats.Report) (queues []queue) {
	view := s.Collector.Router.View()
	add := func(r *quorum.Report, led bool) {
		if record := view.QueueByID(r.Queue); record != nil {
			queues = append(queues, queue{record, r, led})
		}
	}
	for i := range report.Queues {
		add(&report.Queues[i].Facts, true)
	}
	for i := range report.Leaderless {
		add(&report.Leaderless[i], false)
	}
	return queues
}

// unavailable is the whole cluster's count on every node. A node that has just started says nothing until it can
// tell, as a 0 from it would end an alert.
func (s *scrape) unavailable() {
	if stopped, complete := s.Collector.Queues.Availability.Stopped(); complete {
		s.gauge("warren_queues_unavailable", "Durable queues of the whole cluster that this node has seen without a leader for 5 s. Take the minimum over nodes.",
			float64(len(stopped)))
	}
}

// A figure is a gauge that is given for each queue, or as the sum of all.
type figure struct {
	name, help string
	of         func(queue) uint64
}

var (
	depths = []figure{
		{"queue_messages", "Messages that are ready or unacked.", func(q queue) uint64 { return q.Ready + q.Unacked }},
		{"queue_messages_ready", "Messages that wait for a consumer.", func(q queue) uint64 { return q.Ready }},
		{"queue_messages_unacked", "Messages that consumers hold.", func(q queue) uint64 { return q.Unacked }},
	}
	consumers = []figure{
		{"queue_consumers", "Consumers of queues that this node leads.", func(q queue) uint64 { return q.Consumers }},
	}
	sizes = []figure{
		{"queue_messages_ready_bytes", "Size of the bodies that wait for a consumer.", func(q queue) uint64 { return q.ReadyBytes }},
		{"queue_messages_bytes", "About what one replica stores.", func(q queue) uint64 { return q.StoredBytes }},
	}
)

// families are what /metrics/detailed can be asked for. /metrics/per-object has them all.
var families = []struct {
	name    string
	collect func(s *scrape, prefix string, queues []queue)
}{
	{"queue_coarse_metrics", each(depths)},
	{"queue_consumer_count", each(consumers)},
	{"queue_metrics", each(sizes)},
	{"warren_queues", (*scrape).queueDetails},
}

func each(figures []figure) func(*scrape, string, []queue) {
	return func(s *scrape, prefix string, queues []queue) {
		for _, f := range figures {
			for _, q := range queues {
				s.gauge(prefix+f.name, f.help, float64(f.of(q)), q.labels()...)
			}
		}
	}
}

func (s *scrape) sums(prefix string, figures []figure, queues []queue) {
	for _, f := range figures {
		var sum uint64
		for _, q := range queues {
			sum += f.of(q)
		}
		s.gauge(prefix+f.name, f.help, float64(sum))
	}
}

func (s *scrape) queueTotals(queues []queue) {
	s.sums("rabbitmq_", slices.Concat(depths, consumers, sizes), queues)
	s.featureTotals(queues)

	var delayed uint64
	parked := map[string]uint64{}
	lags := map[cluster.NodeID]uint64{}
	for _, q := range queues {
		delayed += q.Delayed
		for reason, n := range q.ParkedFor {
			parked[reason] += n
		}
		for _, follower := range q.Followers {
			lags[follower.Node] = max(lags[follower.Node], follower.Lag)
		}
	}
	s.gauge("warren_messages_delayed", "Messages that wait for their time, in the queues that this node leads.", float64(delayed))
	for _, reason := range quorum.ParkReasons {
		s.gauge("warren_messages_parked", "Messages that have nowhere to go, in the queues that this node leads.", float64(parked[reason]), label{"reason", reason})
	}
	holders := slices.DeleteFunc(slices.Clone(queues), func(q queue) bool { return q.Parked == 0 })
	slices.SortFunc(holders, func(a, b queue) int { return cmp.Compare(b.Parked, a.Parked) })
	s.parked(holders[:min(len(holders), maxNamed)])
	for _, member := range s.Collector.Node.Members.List() {
		if member.ID != s.Collector.Node.ID() {
			s.gauge("warren_replica_lag_entries", "The most log entries that a follower lacks of a queue that this node leads.",
				float64(lags[member.ID]), label{"follower", member.Name})
		}
	}

	waiting := slices.DeleteFunc(queues, func(q queue) bool { return q.Head.IsZero() })
	slices.SortFunc(waiting, func(a, b queue) int { return a.Head.Compare(b.Head) })
	s.ages(waiting[:min(len(waiting), maxNamed)])
	s.backlogAges(waiting, maxNamed)
}

// backlogAges is ages for the first so many work queues. The others are meant to hold old messages, and must not crowd these out.
func (s *scrape) backlogAges(queues []queue, limit int) {
	roles, named := diagnosis.NewRoles(s.Collector.Router.View()), 0
	for _, q := range queues {
		if named < limit && roles.Of(q.record, q.Report) == diagnosis.WorkQueue {
			named++
			s.gauge("warren_queue_backlog_age_seconds", "Time since the next message for a consumer was published. Delay queues and dead-letter queues have none.",
				s.age(q.Head), q.labels()...)
		}
	}
}

func (s *scrape) ages(queues []queue) {
	for _, q := range queues {
		s.gauge("warren_queue_oldest_message_age_seconds", "Time since the message at the head of the queue was published.", s.age(q.Head), q.labels()...)
	}
}

func (s *scrape) parked(queues []queue) {
	for _, q := range queues {
		for reason, n := range q.ParkedFor {
			s.gauge("warren_queue_messages_parked", "Messages that the queue has nowhere to put.", float64(n), q.labels(label{"reason", reason})...)
		}
	}
}

func (s *scrape) queueDetails(_ string, queues []queue) {
	s.parked(queues)
	queues = slices.DeleteFunc(slices.Clone(queues), func(q queue) bool { return !q.led }) // its counters would seem to start again
	s.ages(queues)
	s.backlogAges(queues, len(queues))
	names := map[cluster.NodeID]string{}
	for _, member := range s.Collector.Node.Members.List() {
		names[member.ID] = member.Name
	}
	for _, q := range queues {
		s.gauge("warren_queue_messages_delayed", "Messages that wait for their time.", float64(q.Delayed), q.labels()...)
		s.counter("warren_queue_messages_published_total", "Messages that the queue has taken.", q.Published, q.labels()...)
		s.counter("warren_queue_messages_delivered_total", "Messages that the queue has handed out.", q.Delivered, q.labels()...)
		s.counter("warren_queue_messages_acked_total", "Messages that consumers have acked.", q.Acked, q.labels()...)
		s.counter("warren_queue_messages_refused_total", "Messages that were nacked because the queue was full.", q.Refused, q.labels()...)
		s.featureDetails(q)
		losses := nodestats.LossesOf(q.Report)
		for reason, n := range losses.Dropped {
			s.counter("warren_queue_messages_dropped_total", "Messages that the queue has dropped.", n, q.labels(label{"reason", reason})...)
		}
		for reason, n := range losses.DeadLettered {
			s.counter("warren_queue_messages_dead_lettered_total", "Messages that the queue has dead-lettered.", n, q.labels(label{"reason", reason})...)
		}
		for _, follower := range q.Followers {
			if name, ok := names[follower.Node]; ok {
				s.gauge("warren_queue_replica_lag_entries", "Log entries that a follower lacks.", float64(follower.Lag), q.labels(label{"follower", name})...)
			}
		}
	}
}
