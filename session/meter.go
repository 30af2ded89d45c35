package session

import (
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// A meter counts one channel's traffic. Nothing is shared with another channel, so counting never
// contends; the sums for a vhost or a node are made when someone asks.
type meter struct {
	sizes                     [len(connstats.SizeBounds) + 1]atomic.Uint64
	bodyBytes                 atomic.Uint64
	forConfirm, confirmed     atomic.Uint64
	routed, dropped, returned atomic.Uint64
	out                       [len(connstats.QueueTypes)]deliveryMeter // gets, acks and direct replies
	consumers                 [len(connstats.QueueTypes)]meterSet
}

type deliveryMeter struct {
	delivered, deliveredNoAck atomic.Uint64
	got, gotNoAck, getEmpty   atomic.Uint64
	redelivered, acked        atomic.Uint64
}

func (m *meter) published(bodyBytes int) {
	class := 0
	for class < len(connstats.SizeBounds) && uint64(bodyBytes) > connstats.SizeBounds[class] {
		class++
	}
	m.sizes[class].Add(1)
	m.bodyBytes.Add(uint64(bodyBytes))
}

// from returns the counters for a queue's type.
func (m *meter) from(kind router.QueueType) *deliveryMeter { return &m.out[typeIndex(kind)] }

func typeIndex(kind router.QueueType) int {
	return max(0, slices.Index(connstats.QueueTypes[:], string(kind)))
}

// sent counts a delivery, on one of two counters.
func (d *deliveryMeter) sent(withAck, withoutAck *atomic.Uint64, noAck, redelivered bool) {
	if noAck {
		withoutAck.Add(1)
	} else {
		withAck.Add(1)
	}
	if redelivered {
		d.redelivered.Add(1)
	}
}

func (d *deliveryMeter) read() connstats.Deliveries {
	return connstats.Deliveries{
		Delivered: d.delivered.Load(), DeliveredNoAck: d.deliveredNoAck.Load(),
		Got: d.got.Load(), GotNoAck: d.gotNoAck.Load(), GetEmpty: d.getEmpty.Load(),
		Redelivered: d.redelivered.Load(), Acked: d.acked.Load(),
	}
}

func (m *meter) read() connstats.Traffic {
	t := connstats.Traffic{Confirmed: m.confirmed.Load()} // first, so that it never exceeds the publishes
	t.PublishedForConfirm, t.BodyBytes = m.forConfirm.Load(), m.bodyBytes.Load()
	t.Routed, t.Dropped, t.Returned = m.routed.Load(), m.dropped.Load(), m.returned.Load()
	for i := range m.sizes {
		t.Sizes[i] = m.sizes[i].Load()
		t.Published += t.Sizes[i]
	}
	for i := range m.out {
		t.Out[i] = m.out[i].read()
		t.Out[i].Add(m.consumers[i].read())
	}
	return t
}

// settled counts acks, with one addition for each stretch of tickets from one queue.
func (m *meter) settled(outcome Outcome, tickets []quorum.Ticket) {
	for outcome == Ack && len(tickets) > 0 {
		q, n := tickets[0].Queue(), 1
		for n < len(tickets) && tickets[n].Queue() == q {
			n++
		}
		m.from(q.Type).acked.Add(uint64(n))
		tickets = tickets[n:]
	}
}
