package session

import (
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/internal/fifo"
)

// A Delivery is a message on its way to the client.
type Delivery struct {
	Tag         uint64
	ConsumerTag string // empty for Get
	MessageID   uint64 // the same at each delivery from its queue
	Redelivered bool
	// Message is as the edge's Render has left it. The pointer is valid during the call only, and the bytes may be kept.
	Message *message.Message
}

var outgoingPool fifo.Pool[outgoing]

// outgoing is a delivery that has left its inbox, and has no tag yet.
type outgoing struct {
	quorum.Delivery
	consumer *consumer
}

// A visit is what the writer takes from a channel at one time.
type visit struct {
	bytesLeft, prefetchLeft int // what may still be taken: in bytes, and in deliveries that need an ack
	taken                   fifo.Queue[outgoing]
	cancelled               []*consumer   // to end, after what was taken
	credited                []*linkCredit // to bring up to date, likewise
}

// visitChannel moves a channel's confirms and deliveries into the writer's batch.
func visitChannel(ch *Channel, batch WriteBatch) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	consumers := &ch.Consumers
	v := visit{bytesLeft: writeBatchBytes - batch.Len(), prefetchLeft: math.MaxInt, taken: fifo.New(&outgoingPool)}
	if consumers.sharedPrefetch > 0 {
		v.prefetchLeft = consumers.sharedPrefetch - consumers.inFlight
	}
	v.collect(ch, batch)
	if v.taken.Len() > 0 {
		err := deliver(ch, batch, v.taken.Items())
		v.taken.Clear()
		if err != nil {
			ch.fail(err)
			return
		}
		if consumers.sharedPrefetch > 0 {
			consumers.grantAll()
		}
	}
	for _, credit := range v.credited {
		credit.afterVisit(batch)
	}
	for _, k := range v.cancelled {
		consumers.retire(k)
		batch.AddCancel(ch.number, k.tag)
	}
}

// collect takes what is pending. The encoded frames go first, in the same step: so a return precedes its
// confirm, the answer to Start its deliveries, and the answer to Get the deliveries with higher tags.
func (v *visit) collect(ch *Channel, batch WriteBatch) {
	o, out := &ch.conn.Outbox, &ch.Out
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sealed || out.sealed {
		return
	}
	o.moveFrames(batch)
	out.takeConfirms(func(confirm Confirm) { batch.AddConfirm(ch.number, confirm) })
	if !ch.Open() || out.holdsDeliveries {
		return
	}
	// A consumer that was served goes to the back, and one that was not keeps its turn.
	var space [8]*consumer
	served := space[:0]
	out.ready = slices.DeleteFunc(out.ready, func(k *consumer) bool {
		took := v.takeFrom(k)
		if k.credit != nil {
			v.credited = append(v.credited, k.credit)
		}
		switch {
		case k.queueGone && (k.inbox.Len() == 0 || v.bytesLeft > 0):
			v.cancelled = append(v.cancelled, k)
		case k.inbox.Len() == 0:
		case took:
			served = append(served, k)
			return true
		default:
			return false
		}
		k.scheduled = false
		return true
	})
	out.ready = append(out.ready, served...)
	if len(out.ready) > 0 && v.bytesLeft <= 0 {
		out.schedule()
	}
}

// takeFrom takes what fits from the front of an inbox, and reports whether anything did.
func (v *visit) takeFrom(k *consumer) bool {
	inbox, n := k.inbox.Items(), 0
	if k.credit != nil {
		inbox = inbox[:min(uint64(len(inbox)), uint64(k.credit.left()))]
	}
	for ; n < len(inbox) && v.bytesLeft > 0 && (k.noAck || v.prefetchLeft > 0); n++ {
		bytes := weight(&inbox[n].Message)
		v.bytesLeft -= bytes
		if !k.noAck {
			v.prefetchLeft--
		} else if k.address != "" {
			k.ch.conn.Outbox.directBytes -= bytes
		}
		v.taken.Push(outgoing{inbox[n], k})
	}
	k.inbox.Drop(n)
	return n > 0
}

// deliver numbers and encodes deliveries. It stops at one that cannot be sent, which stays its
// queue's. The caller holds Channel.mu.
func deliver(ch *Channel, batch WriteBatch, deliveries []outgoing) (err error) {
	at, sent, skipped := now(), fifo.New(&ticketPool), fifo.New(&ticketPool)
	for i := range deliveries {
		d, k := &deliveries[i], deliveries[i].consumer
		wanted := k.filter == nil || k.filter(&d.Message)
		if wanted {
			if err = ch.edge.Render(&d.Message); err != nil {
				break
			}
			tag := ch.Unacked.add(d.Ticket, k, k.noAck, at)
			k.meter.sent(&k.meter.delivered, &k.meter.deliveredNoAck, k.noAck, d.Redelivered)
			batch.AddDelivery(ch.number, Delivery{
				Tag: tag, ConsumerTag: k.tag, MessageID: uint64(d.ID), Redelivered: d.Redelivered, Message: &d.Message,
			})
		} else if k.source != nil && !k.noAck {
			skipped.Push(d.Ticket)
		}
		if k.source != nil {
			sent.Push(d.Ticket)
		}
		if k.credit != nil {
			k.credit.spend(wanted)
		}
	}
	if sent.Len() > 0 {
		ch.conn.session.Sent(sent.Items())
		sent.Clear()
	}
	if skipped.Len() > 0 {
		ch.conn.session.Settle(quorum.Ack, skipped.Items())
		skipped.Clear()
		ch.Out.resume() // they have left room under the shared prefetch
	}
	return err
}

// Get takes a queue's next message, and queues what encode makes of it and of the number that remain.
// encode runs as an Encoder does. If the queue has no message, Get reports that and sends nothing.
func (ch *Channel) Get(queue string, noAck bool, encode func(frames []byte, d Delivery, remaining uint32) []byte) (empty bool, err error) {
	c := ch.conn
	c.usage.gets <- struct{}{} // those who hold a slot end with the connection
	defer func() { <-c.usage.gets }()
	c.AwaitOutbox()
	ch.used = true
	got, remaining, ok, err := c.session.Get(c.Context(), queue, noAck)
	if err != nil {
		return false, err
	}
	ofChannel, ofQueue := ch.getMeters(queue)
	if !ok {
		ofChannel.getEmpty.Add(1)
		ofQueue.getEmpty.Add(1)
		return true, nil
	}
	// The edge is given a pointer, which to a local variable would cost an allocation.
	pooled := fifo.New(&inboxPool)
	pooled.Push(got)
	defer pooled.Clear()
	d := &pooled.Items()[0]
	err = ch.edge.Render(&d.Message)

	ch.mu.Lock()
	defer ch.mu.Unlock()
	tickets := []quorum.Ticket{d.Ticket}
	if err != nil || !ch.Open() || c.Context().Err() != nil {
		c.session.Settle(quorum.Release, tickets)
		return false, err
	}
	tag := ch.Unacked.add(d.Ticket, nil, noAck, now())
	c.session.Sent(tickets)
	ofChannel.sent(&ofChannel.got, &ofChannel.gotNoAck, noAck, d.Redelivered)
	ofQueue.sent(&ofQueue.got, &ofQueue.gotNoAck, noAck, d.Redelivered)
	ch.Out.Send(func(frames []byte) []byte {
		return encode(frames, Delivery{Tag: tag, MessageID: uint64(d.ID), Redelivered: d.Redelivered, Message: &d.Message}, remaining)
	})
	return false, nil
}

// getMeters returns the meters on which a get from a queue counts.
func (ch *Channel) getMeters(queue string) (ofChannel, ofQueue *deliveryMeter) {
	s := ch.conn.session
	q, err := s.config.Router.View().Queue(s.vhost, queue, s.Owner())
	if err != nil { // it has just been deleted
		return ch.meter.from(router.Classic), new(deliveryMeter)
	}
	return ch.meter.from(q.Type), &ch.conn.service.queueMeters.of(q.ID).gets
}
