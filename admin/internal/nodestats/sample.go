package nodestats

import (
	"context"
	"math"
	"time"

	"github.com/warrenmq/warren/admin/internal/rate"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// noQueueIsNew is the value of lastQueue while the node has no lease, and so may not know of every queue.
const noQueueIsNew = math.MaxUint64

// Run samples the node's counts until ctx ends. All nodes do so at the same moments of the
// cluster's clock, with no coordination, so their samples can be added up.
func (s *Collector) Run(ctx context.Context) {
	for {
		s.sample(time.Now())
		now := s.Node.Peers.Now()
		select {
		case <-time.After(now.Round(rate.Interval).Add(rate.Interval).Sub(now)):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Collector) sample(now time.Time) {
	s.sampleQueues(now)
	s.sampleDeliveries(now)

	s.process.Record(struct{}{}, now, 0, new(readProcess(s.Alarms.Local())).meters())
	s.process.EndRound(now)

	totals := s.Clients.Totals()
	s.churn.Record(struct{}{}, now, 0, new(newChurn(totals.Churn)).meters())
	s.churn.EndRound(now)
	for vhost, clients := range totals.Vhosts {
		s.vhosts.Record(vhost, now, 0, newTotals(&clients).rates())
	}
	s.vhosts.EndRound(now)

	for _, counted := range s.Clients.Exchanges() {
		x := newExchange(counted)
		s.exchanges.Record(x.ExchangeName, now, 0, x.meters())
	}
	s.exchanges.EndRound(now)

	for _, facts := range s.Clients.Connections(connstats.Query{Channels: true}) {
		c := newConnection(facts)
		s.clients.Record(c.key(), now, 0, c.meters())
		for i, channel := range facts.Channels {
			s.clients.Record(c.channelKey(channel.Number), now, 0, c.Traffic[i].meters())
		}
	}
	s.clients.EndRound(now)
}

// sampleQueues reads only the queues that have changed. An idle one costs a few look-ups.
func (s *Collector) sampleQueues(now time.Time) {
	lastQueue := uint64(noQueueIsNew)
	if s.Node.Metadata.InTouch() {
		lastQueue = uint64(s.Router.View().LastQueueID())
	}
	view := s.Router.View()
	for id, version := range s.Queues.Reports.Led() {
		if s.queues.Repeat(id, now, version) {
			continue
		}
		record := view.QueueByID(id)
		if report, ok := s.Queues.Reports.Of(id); ok && record != nil {
			queue := newQueue(report, record.Type)
			s.queues.Record(id, now, version, queue.meters())
			s.losses.update(&report, s.inherited(id))
			s.led.update(record.Vhost, &queue.Facts)
		}
	}
	for _, id := range s.queues.EndRound(now) {
		s.losses.forget(id)
		s.led.forget(id)
	}
	leaderless := s.sampleLeaderless()
	s.led.record(&s.depths, view, now)
	for _, id := range leaderless {
		s.led.forget(id)
	}
	s.lastQueue.Store(lastQueue)
}

// inherited reports whether a queue that this node sees for the first time may
// have had another leader. Its counts are replicated, and so hold that one's too.
func (s *Collector) inherited(id router.QueueID) bool { return uint64(id) <= s.lastQueue.Load() }
