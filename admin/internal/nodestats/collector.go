// Package nodestats collects the statistics that live on one node only: the depths of
// the queues that it leads, its clients, and the rates of both. Any node can
// put a Question to all, and does not wait for one that has stopped answering pings.
//
// Invariant: a queue is reported only by a leader that is in touch with a
// majority of its replicas. Any other may have been replaced without knowing,
// and its depth would be a guess. The depth of a durable queue that has no such
// leader is reported apart, as the last known, by the one node that speaks for it.
package nodestats

import (
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/admin/internal/rate"
	"github.com/warrenmq/warren/admin/internal/reportpb"
	"github.com/warrenmq/warren/bridge"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/certificate"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// maxSilence is how long a peer may miss its pings before it counts as down.
// With time to spare, a list then comes within the 2 s that Flower allows.
const maxSilence = 1500 * time.Millisecond

// Clients is the registry of the node's client connections.
type Clients interface {
	Totals() connstats.Totals
	Exchanges() []connstats.Exchange
	QueueDeliveries([]router.QueueID) map[router.QueueID]connstats.Deliveries
	Connections(connstats.Query) []connstats.Connection
	CloseConnection(name, reason string) bool
	Incidents() *incident.Log
}

// Config names the parts of a node that a Collector reads.
type Config struct {
	Node      *cluster.Node
	Router    *router.Router
	Queues    *quorum.Service
	Clients   Clients
	Links     *bridge.Service
	Alarms    *alarm.Monitor
	Listeners []Listener
	// Certificates returns those that are in force.
	Certificates func() []certificate.Validity
	Version      string
}

// A Collector answers questions about its own node, and puts them to the others.
type Collector struct {
	Config
	started time.Time

	process    rate.Table[struct{}]
	churn      rate.Table[struct{}]
	vhosts     rate.Table[string]
	queues     rate.Table[router.QueueID]
	deliveries rate.Table[router.QueueID]
	exchanges  rate.Table[ExchangeName]
	clients    rate.Table[clientKey]
	depths     rate.Table[string] // of led, by vhost
	led        *depthTotals
	losses     *lossTotals
	// lastQueue is the newest queue of the last round. Later ones have counted from zero since then.
	lastQueue atomic.Uint64
}

// New serves the peers' questions. Call it before the node starts, and then Run.
func New(config Config) *Collector {
	s := &Collector{Config: config, started: time.Now(), led: newDepthTotals(), losses: newLossTotals()}
	s.vhosts.Clock, s.depths.Clock, s.queues.Clock, s.exchanges.Clock = s.Node.Peers.Now, s.Node.Peers.Now, s.Node.Peers.Now, s.Node.Peers.Now
	s.deliveries.Clock = s.Node.Peers.Now
	s.queues.Inherited = s.inherited
	s.lastQueue.Store(noQueueIsNew)
	reportpb.RegisterReportsServer(config.Node.Peers, &server{s: s})
	return s
}

// Local answers a question for this node alone.
func (s *Collector) Local(q Question) *Report {
	r, now := &Report{PastSince: s.pastSince()}, time.Now()
	if q.Status {
		r.Status = s.status(now)
	}
	if q.Queues {
		r.Queues = s.ledQueues(q, now)
		r.Leaderless = s.leaderlessQueues(q, r.Queues)
		for i := 0; i < len(r.Queues) && q.Lengths.Samples+q.Rates.Samples > 0; i++ {
			queue := &r.Queues[i]
			s.queues.FillPast(queue.Facts.Queue, q.Lengths, queue.lengths())
			s.queues.FillPast(queue.Facts.Queue, q.Rates, queue.rates())
		}
	}
	if q.QueueDetails {
		r.Deliveries = s.queueDeliveries(q, now)
		for i := range r.Queues {
			r.Queues[i].MemoryBytes = s.Queues.Reports.MemoryBytes(r.Queues[i].Facts.Queue)
		}
	}
	if position, running := s.Queues.Reports.Position(q.Replica); running {
		r.Replica = &position
	}
	if q.Totals || q.Status {
		counted := s.Clients.Totals()
		r.Churn = newChurn(counted.Churn)
		s.churn.Measure(struct{}{}, now, r.Churn.meters())
		if q.Totals {
			r.Totals = s.totals(q, counted.Vhosts, now)
		}
	}
	if q.Exchanges {
		r.Exchanges = s.usedExchanges(q, now)
	}
	if q.Incidents {
		r.Incidents = s.Clients.Incidents().Recent()
	}
	if q.LinkStatuses {
		r.LinkStatuses = s.Links.Statuses()
	}
	if q.Clients != nil {
		r.Connections = s.connections(q, now)
	}
	return r
}

func selects(filter *string, name string) bool { return filter == nil || *filter == name }

func (s *Collector) reachable(id cluster.NodeID) bool {
	peer := s.Node.Peers.Peer(id)
	return peer.Alive || peer.Silent < maxSilence
}

// HasMajority reports whether most of a queue's replicas are on nodes that are up. A queue in memory needs its home.
func HasMajority(q *router.Queue, up func(cluster.NodeID) bool) bool {
	if len(q.Replicas) == 0 {
		return up(q.Home)
	}
	count := 0
	for _, replica := range q.Replicas {
		if up(replica.Node) {
			count++
		}
	}
	return 2*count > len(q.Replicas)
}

func (s *Collector) ledQueues(q Question, now time.Time) (queues []Queue) {
	view, ids := s.Router.View(), q.QueueIDs
	if ids == nil {
		for id := range s.Queues.Reports.Led() {
			ids = append(ids, id)
		}
		queues = make([]Queue, 0, len(ids))
	}
	for _, id := range ids {
		record := view.QueueByID(id)
		if record == nil || !selects(q.Vhost, record.Vhost) || !HasMajority(record, s.reachable) {
			continue
		}
		if report, ok := s.Queues.Reports.Of(id); ok {
			queues = append(queues, newQueue(report, record.Type))
			queue := &queues[len(queues)-1]
			queue.IdleSince = s.queues.Measure(id, now, queue.meters())
		}
	}
	return queues
}

func (s *Collector) usedExchanges(q Question, now time.Time) (exchanges []Exchange) {
	view := s.Router.View()
	for _, counted := range s.Clients.Exchanges() {
		if !selects(q.Vhost, counted.Vhost) || !selects(q.Exchange, counted.Name) {
			continue
		}
		x := newExchange(counted)
		s.exchanges.Measure(x.ExchangeName, now, x.meters())
		s.exchanges.FillPast(x.ExchangeName, q.Rates, x.meters())
		if record, err := view.Exchange(x.Vhost, x.Name); err == nil && q.Unroutable {
			x.Unroutable = record.UnroutableSamples()
		}
		exchanges = append(exchanges, x)
	}
	if exchanges == nil && q.Vhost != nil && q.Exchange != nil && q.Rates.Samples > 0 { // a past of zeros is not an unknown one
		x := Exchange{ExchangeName: ExchangeName{Vhost: *q.Vhost, Name: *q.Exchange}}
		s.exchanges.FillPast(x.ExchangeName, q.Rates, x.meters())
		exchanges = append(exchanges, x)
	}
	return exchanges
}

func (s *Collector) totals(q Question, counted map[string]connstats.Clients, now time.Time) map[string]*Totals {
	totals := map[string]*Totals{}
	for vhost, clients := range counted {
		if selects(q.Vhost, vhost) {
			t := newTotals(&clients)
			s.vhosts.Measure(vhost, now, t.rates())
			totals[vhost] = t
		}
	}
	view := s.Router.View()
	for vhost := range view.Vhosts() {
		if selects(q.Vhost, vhost.Name) && totals[vhost.Name] == nil {
			totals[vhost.Name] = new(Totals)
		}
	}
	led := s.ledQueues(q, now)
	for _, r := range s.leaderlessQueues(q, led) {
		if record := view.QueueByID(r.Queue); record != nil {
			totals[record.Vhost].Add(&Totals{
				Ready: rate.Of(r.Ready), Unacked: rate.Of(r.Unacked), Delayed: rate.Of(r.Delayed), Parked: rate.Of(r.Parked), Prepared: r.Prepared,
			})
		}
	}
	for _, queue := range led {
		if record := view.QueueByID(queue.Facts.Queue); record != nil {
			totals[record.Vhost].Add(&Totals{
				Queues: 1, Ready: queue.Ready, Unacked: queue.Unacked, Delayed: queue.Delayed, Parked: queue.Parked,
				Prepared: queue.Facts.Prepared, Retained: queue.Facts.Retained, RetainedBytes: queue.Facts.RetainedBytes,
			})
		}
	}
	for vhost, t := range totals {
		s.vhosts.FillPast(vhost, q.Rates, t.rates())
		s.depths.FillPast(vhost, q.Lengths, t.lengths())
	}
	return totals
}

func (s *Collector) connections(q Question, now time.Time) (connections []Connection) {
	all := s.Clients.Connections(*q.Clients)
	if q.Holders {
		all = s.holders(all)
	}
	for _, facts := range all {
		if q.Consumed != nil {
			facts.Channels = consuming(facts.Channels, func(c connstats.Consumer) bool { return c.Queue == *q.Consumed })
			if len(facts.Channels) == 0 && !s.owns(&facts, *q.Consumed) {
				continue
			}
		}
		c := newConnection(facts)
		s.clients.Measure(c.key(), now, c.meters())
		for i, channel := range facts.Channels {
			meters := c.Traffic[i].meters()
			c.IdleSince = append(c.IdleSince, s.clients.Measure(c.channelKey(channel.Number), now, meters))
			for _, m := range meters {
				m.Rate = max(m.Rate, 0) // the number may have passed to a new channel
			}
		}
		connections = append(connections, c)
	}
	return connections
}
