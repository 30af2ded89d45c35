package quorum

import (
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/router"
)

// heldKeys has the de-duplication keys of a lane's unsettled deliveries. It is guarded by the lane's lock.
//
// Some consumers retry by publishing a delivery again and then acking it. If that copy were dropped as a
// duplicate, the ack would destroy the message. The keys are kept by queue, since a consumer that passes
// a message on to another queue relies on that one to drop what it sends twice.
type heldKeys struct {
	byConsumer map[*Consumer]map[uint64]entry.Key // and then by the delivery's number
	counts     map[heldKey]int
}

type heldKey struct {
	conn *Conn
	key  entry.Key
}

// keysOf reads the keys of deliveries. It returns nil if neither their queue nor an exchange could go by any.
func (l *lane) keysOf(deliveries []Delivery) (keys []headers.Keys) {
	q := l.client.router.View().QueueByID(l.queue.ID)
	byMessageID := q != nil && q.Settings.DeduplicationWindow > 0
	for i := range deliveries {
		encoded := deliveries[i].Message.Properties
		if !byMessageID && !headers.MayHaveKeyHeader(encoded) {
			continue
		}
		if keys == nil {
			keys = make([]headers.Keys, len(deliveries))
		}
		var properties message.Properties
		if properties.Parse(encoded) == nil {
			keys[i] = headers.ReadKeys(&properties)
		}
	}
	return keys
}

func (h *heldKeys) add(t Ticket, key entry.Key) {
	if h.counts == nil {
		h.byConsumer, h.counts = map[*Consumer]map[uint64]entry.Key{}, map[heldKey]int{}
	}
	if h.byConsumer[t.consumer] == nil {
		h.byConsumer[t.consumer] = map[uint64]entry.Key{}
	}
	h.byConsumer[t.consumer][t.number] = key
	h.counts[heldKey{t.consumer.conn, key}]++
}

// remove takes tickets with or without keys.
func (h *heldKeys) remove(tickets []Ticket) {
	if len(h.counts) == 0 {
		return
	}
	for _, t := range tickets {
		h.removeDelivery(t.consumer, t.number)
	}
}

func (h *heldKeys) removeConsumer(c *Consumer) {
	for number := range h.byConsumer[c] {
		h.removeDelivery(c, number)
	}
}

func (h *heldKeys) removeDelivery(c *Consumer, number uint64) {
	keys := h.byConsumer[c]
	key, ok := keys[number]
	if !ok {
		return
	}
	delete(keys, number)
	if len(keys) == 0 {
		delete(h.byConsumer, c)
	}
	held := heldKey{c.conn, key}
	h.counts[held]--
	if h.counts[held] == 0 {
		delete(h.counts, held)
	}
}

// holdsKey reports whether the connection has an unsettled delivery of the queue with a key.
func (c *Conn) holdsKey(q *router.Queue, key entry.Key) bool {
	l := c.client.dispatcher.lanes.get(q.ID)
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held.counts[heldKey{c, key}] > 0
}
