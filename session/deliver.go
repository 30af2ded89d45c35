package amqp

import (
	"math"
	"slices"

	"github.com/warrenmq/warren/amqp/internal/ledger"
	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// maxConcurrentGets bounds the messages that a connection's channels can be fetching at once.
const maxConcurrentGets = 16

var (
	parcelPool ledger.Pool[parcel]
	ticketPool ledger.Pool[quorum.Ticket]
)

// A parcel is a delivery that the writer has taken from an inbox.
type parcel struct {
	quorum.Delivery
	consumer *consumer
}

// A load is what the writer takes from a channel in one visit.
type load struct {
	bytes, room int // what may still be taken: in bytes, and in deliveries that need an ack
	parcels     ledger.Queue[parcel]
	gone        []*consumer // to cancel, after the parcels
}

// pump moves the channel's confirms and deliveries into the writer's batch.
func (ch *channel) pump(batch *wire.Batch) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	l := load{bytes: batchBytes - batch.Len(), room: math.MaxInt, parcels: ledger.NewQueue(&parcelPool)}
	if ch.sharedPrefetch > 0 {
		l.room = ch.sharedPrefetch - ch.inFlight
	}
	ch.collect(batch, &l)
	if l.parcels.Len() > 0 {
		err := ch.deliver(batch, l.parcels.Items())
		if l.parcels.Clear(); err != nil {
			ch.fail(blame(err, 0))
			return
		}
		if ch.sharedPrefetch > 0 {
			ch.grantAll()
		}
	}
	for _, k := range l.gone {
		if ch.retire(k); ch.conn.cancelNotify {
			batch.Frames = wire.Append(batch.Frames, ch.number, &wire.BasicCancel{Tag: k.tag, NoWait: true})
		}
	}
}

// collect takes what is pending. The replies go first, in the same step: so a return precedes its
// confirm, consume-ok its deliveries, and get-ok the deliveries with higher tags.
func (ch *channel) collect(batch *wire.Batch, l *load) {
	o := &ch.conn.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sealed || ch.sealed {
		return
	}
	o.takeReplies(batch)
	batch.Frames = ch.appendConfirms(batch.Frames)
	if !ch.is(channelOpen) {
		return
	}
	// A consumer that was served goes to the back, and one that was not keeps its turn.
	var space [8]*consumer
	served := space[:0]
	ch.ready = slices.DeleteFunc(ch.ready, func(k *consumer) bool {
		took := l.takeFrom(k)
		switch {
		case k.gone && (k.inbox.Len() == 0 || l.bytes > 0):
			l.gone = append(l.gone, k)
		case k.inbox.Len() == 0:
		case took:
			served = append(served, k)
			return true
		default:
			return false
		}
		k.listed = false
		return true
	})
	if ch.ready = append(ch.ready, served...); len(ch.ready) > 0 && l.bytes <= 0 {
		o.list(ch)
	}
}

// takeFrom takes what fits from the front of an inbox, and reports whether anything did.
func (l *load) takeFrom(k *consumer) bool {
	inbox, n := k.inbox.Items(), 0
	for ; n < len(inbox) && l.bytes > 0 && (k.noAck || l.room > 0); n++ {
		bytes := weight(&inbox[n].Message)
		if l.bytes -= bytes; !k.noAck {
			l.room--
		} else if k.address != "" {
			k.ch.conn.out.directBytes -= bytes
		}
		l.parcels.Push(parcel{inbox[n], k})
	}
	k.inbox.Drop(n)
	return n > 0
}

// deliver numbers and encodes parcels. It stops at one that cannot be sent, which stays its
// queue's. The caller holds mu.
func (ch *channel) deliver(batch *wire.Batch, parcels []parcel) (err error) {
	c, at := ch.conn, now()
	sent := ledger.NewQueue(&ticketPool)
	for i := range parcels {
		p := &parcels[i]
		if err = c.checkFit(&p.Message); err != nil {
			break
		}
		ch.lastTag++
		if !p.consumer.noAck {
			ch.hold(p.Ticket, p.consumer, at)
		}
		if p.consumer.source != nil {
			sent.Push(p.Ticket)
		}
		meter := p.consumer.meter
		meter.sent(&meter.delivered, &meter.deliveredNoAck, p.consumer.noAck, p.Redelivered)
		m := wire.BasicDeliver{
			ConsumerTag: p.consumer.tag, DeliveryTag: ch.lastTag, Redelivered: p.Redelivered,
			Exchange: p.Message.Exchange, RoutingKey: p.Message.RoutingKey,
		}
		batch.Frames = m.Append(batch.Frames, ch.number)
		batch.AddContent(ch.number, p.Message.Properties, p.Message.Body, c.frameMax)
	}
	if sent.Len() > 0 {
		c.session.Sent(sent.Items())
		sent.Clear()
	}
	return err
}

func (c *connection) queueType(name string) router.QueueType {
	if q, err := c.server.config.Router.View().Queue(c.vhost, name, c.session.Owner()); err == nil {
		return q.Type
	}
	return router.Classic
}

func (ch *channel) get(m *wire.BasicGet) error {
	c := ch.conn
	queue, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	c.gets <- struct{}{} // those who hold a slot end with the connection
	defer func() { <-c.gets }()
	c.awaitRoom()
	ch.used = true
	d, remaining, ok, err := c.session.Get(c.ctx, queue, m.NoAck)
	if err != nil {
		return err
	}
	meter := ch.meter.from(c.queueType(queue))
	if !ok {
		meter.getEmpty.Add(1)
		return ch.answer(false, &wire.BasicGetEmpty{}, nil)
	}

	d.Message = d.Message.ForAMQP091()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	tickets := []quorum.Ticket{d.Ticket}
	if err := c.checkFit(&d.Message); err != nil || !ch.is(channelOpen) || c.ctx.Err() != nil {
		c.session.Settle(quorum.Release, tickets)
		return err
	}
	if ch.lastTag++; !m.NoAck {
		ch.hold(d.Ticket, nil, now())
	}
	c.session.Sent(tickets)
	meter.sent(&meter.got, &meter.gotNoAck, m.NoAck, d.Redelivered)
	ch.send(&wire.BasicGetOk{
		DeliveryTag: ch.lastTag, Redelivered: d.Redelivered,
		Exchange: d.Message.Exchange, RoutingKey: d.Message.RoutingKey, Messages: remaining,
	}, &d.Message)
	return nil
}
