package quorum

import (
	"context"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// A get is one attempt to take a message. It is the Receiver of the consumer that holds that.
type get struct {
	consumer  *Consumer
	client    entry.Client
	delivery  Delivery // without a consumer in its ticket, if there is none
	remaining uint64

	command *call // its Get, if it has sent one
	refill  *call // or the buffer's request that it waits for
}

func (g *get) Deliver(deliveries []Delivery) { g.delivery = deliveries[0] }
func (*get) Cancelled()                      {}

// Get takes a queue's next message, if there is one, and says how many remain.
func (c *Conn) Get(ctx context.Context, q *router.Queue, noAck bool) (d Delivery, remaining uint32, ok bool, err error) {
	if q.Type == router.Stream {
		return d, 0, false, fault.Errorf(fault.NotImplemented, "basic.get not supported by stream queues %s", q)
	}
	if c.polledEmpty(ctx, q) {
		return d, 0, false, nil
	}
	for first := true; ; first = false {
		g := &get{client: c.whoFor(q)}
		g.consumer = &Consumer{conn: c, receiver: g, noAck: noAck, timeout: c.client.timeoutOf(q), cancelled: true}
		empty, err := g.run(ctx, q, first)
		switch {
		case err != nil:
			g.consumer.Close()
			return d, 0, false, c.client.orRemoved(ctx, q, err)
		case empty:
			return d, 0, false, nil
		case g.delivery.Ticket.consumer != nil:
			return g.delivery, narrow(g.remaining), true, nil
		}
		// The buffer has been filled, or the leader has dropped a message of which every copy was damaged.
	}
}

func (g *get) run(ctx context.Context, q *router.Queue, mayAwaitRefill bool) (empty bool, err error) {
	c := g.consumer.conn
	if err := c.steps.awaitDecisions(ctx); err != nil {
		return false, err
	}
	l, err := c.onLane(q, func(l *lane) { g.start(l, mayAwaitRefill) })
	if err != nil {
		return false, err
	}
	c.Flush()
	if g.refill != nil {
		_, err := c.await(ctx, g.refill)
		return false, err
	}
	if g.command != nil {
		l.awaitedGets.Add(1)
		reply, err := c.await(ctx, g.command)
		l.awaitedGets.Add(-1)
		if err != nil {
			return false, err
		}
		g.remaining, empty = reply.Messages, reply.Result == machine.Empty
	}
	l.polls.worthwhile.Store(empty && q.Settings.Expires < 0)
	if g.delivery.Ticket.consumer == nil {
		g.consumer.act(func(*lane) { g.consumer.settled(0) })
	}
	return empty, nil
}

// start takes a message that has been read ahead, or waits for one, or else sends a Get. That must not pass
// messages that are on their way to the buffer. It needs l.mu.
func (g *get) start(l *lane, mayAwaitRefill bool) {
	if l.gets == nil {
		l.gets = &buffer{lane: l}
	}
	b, now := l.gets, time.Now()
	b.pace.wantsMore(now)
	b.update(now)
	g.consumer.buffer = b
	switch {
	case len(b.messages) > 0 && b.ready.known:
		l.register(g.consumer)
		g.delivery = b.handOver(g.consumer, g.client, now)
		g.remaining = b.ready.value()
	case b.request != nil && mayAwaitRefill:
		g.refill = b.request
		return
	default:
		if b.request != nil {
			b.giveBack()
		}
		l.add(&entry.Get{Consumer: l.register(g.consumer), Client: g.client})
		g.command = l.expectCall(g.consumer.conn)
	}
	if readsAhead(l.queue) && l.awaitedGets.Load() < readAheadGets {
		b.refill(g.consumer.conn)
	}
}

// giveBackGets gives back what was read ahead for gets, and sends all that waits for a buffer.
func (l *lane) giveBackGets() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gets.giveBack()
	l.flushDue = true
	l.flush()
}
