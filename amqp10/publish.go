package amqp10

import (
	"sync"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/session"
)

var decoders = sync.Pool{New: func() any { return new(convert.Decoder) }}

// A destination is an address, ready to be published to.
type destination struct {
	address
	text                      string
	exchangeBytes, routingKey []byte
}

func newDestination(text string, a address) destination {
	return destination{address: a, text: text, exchangeBytes: []byte(a.exchange), routingKey: []byte(a.key)}
}

// take handles a whole message, and keeps none of its bytes. An error closes the link.
func (l *link) take(batch *session.Batch, d delivery, payload []byte) error {
	if l.in.requests {
		return l.takeRequest(batch, d, payload)
	}
	routed, err := l.publish(batch, d, payload)
	switch {
	case err != nil && (d.settled || l.endsWith(err)):
		return err
	case err != nil:
		l.answer(d, wire.DeliveryState{Kind: wire.Rejected, Error: l.ch.conn.report(incident.Channel, err)})
	case routed:
	case !l.in.anonymous && l.in.destination.isQueue() && !session.IsReplyQueue(l.in.destination.key):
		l.ch.commands.finishSlowly(batch, func() { l.releaseUnlessDeleted(d) })
	default:
		l.answer(d, wire.DeliveryState{Kind: wire.Released})
	}
	return nil
}

// endsWith reports whether the refusal of a message shows that the link can carry none.
func (l *link) endsWith(err error) bool {
	return isFatal(err) || !l.in.anonymous && (fault.Is(err, fault.NotFound) || fault.Is(err, fault.AccessRefused))
}

// releaseUnlessDeleted answers a message that has not reached the link's queue. If that is gone, so is the link.
func (l *link) releaseUnlessDeleted(d delivery) {
	if err := l.ch.conn.checkQueue(l.in.destination.key); fault.Is(err, fault.NotFound) {
		l.fail(wire.Errorf(wire.ResourceDeleted, "the link's queue has been deleted: %v", err))
		return
	}
	l.answer(d, wire.DeliveryState{Kind: wire.Released})
}

// answer gives the outcome of a delivery that no queue will confirm.
func (l *link) answer(d delivery, state wire.DeliveryState) {
	if !d.settled {
		l.ch.send(&wire.Disposition{Role: wire.Receiver, First: d.id, Last: d.id, Settled: d.settlesFirst, State: state})
	}
}

// publish hands a message to its queues. If it has any, its outcome follows with their confirms.
func (l *link) publish(batch *session.Batch, d delivery, payload []byte) (routed bool, err error) {
	if d.format != 0 {
		return false, wire.Errorf(wire.NotImplemented, "message-format %#x is not supported", d.format)
	}
	decoder := decoders.Get().(*convert.Decoder)
	defer decoders.Put(decoder)
	published, err := decoder.Decode(payload)
	if err == nil {
		err = l.in.direct(&published)
	}
	if err != nil {
		return false, err
	}
	ch := l.ch
	tag := ch.NextConfirmTag()
	if !d.settled {
		ch.awaitConfirm(tag, l, d) // first, since the confirm may come before Publish returns
	}
	options := session.PublishOptions{Channel: ch.Channel, Batch: batch, Reported: true, Unconfirmed: d.settled}
	receipt, err := ch.conn.Session().Publish(ch.conn.Context(), published.Message, options)
	if d.settled {
		return receipt.Routed, err
	}
	confirmed := ch.NextConfirmTag() != tag && err == nil
	if !confirmed {
		ch.forgetConfirm(tag)
	}
	return confirmed, err
}

// direct gives a message its exchange and routing key.
func (in *incoming) direct(p *convert.Published) error {
	if in.anonymous {
		if err := in.follow(p.To); err != nil {
			return err
		}
	}
	p.Message.Exchange, p.Message.RoutingKey = in.destination.exchangeBytes, in.destination.routingKey
	if !in.destination.keyless {
		return nil
	}
	if len(p.Subject) > maxNameBytes {
		return wire.Errorf(wire.InvalidField, "a subject that is a routing key may have %d bytes, not %d", maxNameBytes, len(p.Subject))
	}
	p.Message.RoutingKey = p.Subject
	return nil
}

// follow makes a message's to the destination of an anonymous link.
func (in *incoming) follow(to []byte) error {
	if len(to) == 0 {
		return wire.Errorf(wire.PreconditionFailed, "a message on a link without a target address must have one in its 'to'")
	}
	if string(to) == in.destination.text {
		return nil
	}
	text := string(to)
	a, err := parseAddress(text)
	if err != nil {
		return err
	}
	if a.v1 {
		return wire.Errorf(wire.InvalidField, "a message's 'to' must begin with /queues/ or /exchanges/, and %.300q does not", text)
	}
	in.destination = newDestination(text, a)
	return nil
}
