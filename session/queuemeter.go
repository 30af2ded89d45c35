package session

import (
	"maps"
	"sync"

	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// A meterSet adds up the meters of consumers, which come and go. A consumer's meter is in its channel's
// set and in its queue's, so a delivery is counted once and shows in both.
type meterSet struct {
	mu     sync.Mutex // no other lock is taken under it
	active map[*deliveryMeter]struct{}
	ended  connstats.Deliveries
}

func (s *meterSet) add(m *deliveryMeter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active == nil {
		s.active = map[*deliveryMeter]struct{}{}
	}
	s.active[m] = struct{}{}
}

// remove keeps the counts of a meter that will count no more.
func (s *meterSet) remove(m *deliveryMeter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.active, m)
	s.ended.Add(m.read())
}

func (s *meterSet) read() connstats.Deliveries {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := s.ended
	for m := range s.active {
		sum.Add(m.read())
	}
	return sum
}

// startMeter gives a queue's consumer a meter of its own, before its first delivery. Direct replies count
// on their channel's. The caller holds Channel.mu, as for stopMeter.
func (k *consumer) startMeter() {
	if k.source != nil {
		k.meter = new(deliveryMeter)
		for _, set := range k.meterSets() {
			set.add(k.meter)
		}
	}
}

func (k *consumer) stopMeter() {
	if k.source != nil {
		for _, set := range k.meterSets() {
			set.remove(k.meter)
		}
	}
}

func (k *consumer) meterSets() [2]*meterSet {
	q := k.source.Queue()
	return [2]*meterSet{&k.ch.meter.consumers[typeIndex(q.Type)], &k.ch.conn.service.queueMeters.of(q.ID).consumers}
}

// A queueMeter counts what this node's clients have been sent from one queue. It counts no acks.
type queueMeter struct {
	gets      deliveryMeter
	consumers meterSet
}

// queueMeters has one for each queue that a client of this node has consumed from, or asked with a get.
type queueMeters struct {
	mu      sync.Mutex
	byQueue map[router.QueueID]*queueMeter
}

func (ms *queueMeters) of(id router.QueueID) *queueMeter {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m := ms.byQueue[id]
	if m == nil {
		m = new(queueMeter)
		ms.byQueue[id] = m
	}
	return m
}

// find returns the meters that the given queues have, or with nil all.
func (ms *queueMeters) find(ids []router.QueueID) map[router.QueueID]*queueMeter {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ids == nil {
		return maps.Clone(ms.byQueue)
	}
	found := map[router.QueueID]*queueMeter{}
	for _, id := range ids {
		if m := ms.byQueue[id]; m != nil {
			found[id] = m
		}
	}
	return found
}

func (ms *queueMeters) forget(id router.QueueID) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	delete(ms.byQueue, id)
}

// QueueDeliveries counts what this node's clients have been sent from the given queues, or with nil from all.
// It forgets those that it finds deleted, so asking for all at intervals is what bounds the meters.
func (r *Registry) QueueDeliveries(ids []router.QueueID) map[router.QueueID]connstats.Deliveries {
	view, counts := r.config.Router.View(), map[router.QueueID]connstats.Deliveries{}
	for id, m := range r.queueMeters.find(ids) {
		if view.Removed(id) {
			r.queueMeters.forget(id)
			continue
		}
		sum := m.consumers.read()
		sum.Add(m.gets.read())
		counts[id] = sum
	}
	return counts
}
