package mqtt

import (
	"cmp"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
)

// A subscriber handles a client's SUBSCRIBE and UNSUBSCRIBE packets. It is a part of the reader.
//
// The session's record gains a subscription before its binding, and loses it after. So whatever a failure
// leaves half done, the next connection can complete from the record.
type subscriber struct {
	conn      *connection
	consuming [2]bool // by sessionQueue
}

// handleSubscribe returns the subscriptions that are owed their retained messages.
func (s *subscriber) handleSubscribe(f packet.Frame) (wantRetained []*subscription, err error) {
	c := s.conn
	request, err := packet.DecodeSubscribe(f, c.version)
	if err != nil {
		return nil, err
	}
	reasons := make([]packet.Reason, len(request.Subscriptions))
	for i, asked := range request.Subscriptions {
		isNew := c.subscriptions.get(asked.Filter) == nil
		sub, err := newSubscription(mqttstate.Subscription{
			Filter: asked.Filter, QoS: asked.QoS, RetainHandling: asked.RetainHandling,
			NoLocal: asked.NoLocal, RetainAsPublished: asked.RetainAsPublished, ID: request.SubscriptionID,
		})
		if err == nil {
			err = s.subscribe(sub)
		}
		if err != nil {
			if reasons[i], err = s.refuse(err, packet.V311); err != nil {
				return nil, err
			}
			continue
		}
		reasons[i] = packet.Reason(asked.QoS)
		if !sub.shared() && (asked.RetainHandling == packet.SendRetained || asked.RetainHandling == packet.SendRetainedIfNew && isNew) {
			wantRetained = append(wantRetained, sub)
		}
	}
	answer := packet.AppendSuback(nil, c.version, request.PacketID, reasons)
	c.Outbox.Send(func(frames []byte) []byte { return append(frames, answer...) })
	return wantRetained, nil
}

// refuse returns the code for a filter that has failed, or else the error that ends the connection. The answer has
// had such codes since a version.
func (s *subscriber) refuse(err error, since packet.Version) (packet.Reason, error) {
	reason, ok := reasonToGoOn(err)
	if !ok || s.conn.version < since {
		return reason, err
	}
	s.conn.Record(incident.Channel, err)
	return reason, nil
}

func (s *subscriber) subscribe(sub *subscription) error {
	c := s.conn
	isNew := c.subscriptions.get(sub.Filter) == nil
	switch {
	case sub.shared() && sub.NoLocal:
		return packet.Errorf(packet.ProtocolError, "the shared subscription '%s' may not have No Local", sub.Filter)
	case isNew && len(c.subscriptions.byFilter) >= maxSubscriptions:
		return fault.Errorf(fault.Overloaded, "a session may have at most %d subscriptions", maxSubscriptions)
	}
	c.subscriptions.chooseQueue(sub)
	if err := c.Session().MayBind(c.Context(), s.binding(s.queueOf(sub), sub.key)); err != nil {
		return err
	}
	if err := s.prepareQueue(sub); err != nil {
		return err
	}
	if err := c.claim.Subscribe(c.Context(), sub.Subscription); err != nil {
		return err
	}
	err := s.attach(sub)
	if err != nil && (!isNew || s.forget(sub) != nil) {
		c.Abort(err) // the record and the bindings disagree
	}
	return err
}

// prepareQueue comes before a subscription is recorded. A shared queue is deleted when its last member leaves, so one
// that exists is declared, which refuses a user who may not delete it.
func (s *subscriber) prepareQueue(sub *subscription) error {
	c := s.conn
	if !sub.shared() {
		return s.consumeOwn(sub.queue)
	}
	_, err := c.Session().Describe(c.Context(), sub.SharedQueue)
	if err == nil {
		_, err = s.declare(c.server.config.durableQueue(sub.SharedQueue))
	}
	if fault.Is(err, fault.NotFound) {
		return nil
	}
	return err
}

func (s *subscriber) queueOf(sub *subscription) string {
	return cmp.Or(sub.SharedQueue, sub.queue.name(s.conn.clientID))
}

// attach makes a subscription's messages flow. Unless it is shared, its queue has been chosen and has its consumer.
func (s *subscriber) attach(sub *subscription) error {
	c, queue := s.conn, s.queueOf(sub)
	joins := sub.shared() && c.subscriptions.get(sub.Filter) == nil
	moved := c.subscriptions.put(sub)
	if joins {
		if _, err := s.declare(c.server.config.durableQueue(queue)); err != nil {
			return err
		}
	}
	for _, key := range moved {
		// In this order, a message that comes in between is doubled and not lost.
		err := c.Session().Bind(c.Context(), s.binding(queue, key))
		if err == nil {
			err = s.unbind(qos0Queue, key)
		}
		if err != nil {
			c.Abort(err) // the table and the bindings disagree
			return err
		}
	}
	if err := c.Session().Bind(c.Context(), s.binding(queue, sub.key)); err != nil || !joins {
		return err
	}
	return c.channel.Consumers.Start(session.Subscription{Tag: sub.Filter, Queue: queue}, nil)
}

func (s *subscriber) handleUnsubscribe(f packet.Frame) error {
	c := s.conn
	request, err := packet.DecodeUnsubscribe(f, c.version)
	if err != nil {
		return err
	}
	reasons := make([]packet.Reason, len(request.Filters))
	for i, filter := range request.Filters {
		if sub := c.subscriptions.get(filter); sub == nil {
			reasons[i] = packet.NoSubscriptionExisted
		} else if err := s.unsubscribe(sub); err != nil {
			if reasons[i], err = s.refuse(err, packet.V5); err != nil {
				return err
			}
		}
	}
	answer := packet.AppendUnsuback(nil, c.version, request.PacketID, reasons)
	c.Outbox.Send(func(frames []byte) []byte { return append(frames, answer...) })
	return nil
}

func (s *subscriber) unsubscribe(sub *subscription) error {
	if !sub.shared() && !s.conn.subscriptions.sharesBinding(sub) {
		if err := s.unbind(sub.queue, sub.key); err != nil {
			return err
		}
	}
	return s.forget(sub)
}

// forget removes a subscription that has no binding of its own. A shared queue is the store's to delete.
func (s *subscriber) forget(sub *subscription) error {
	c := s.conn
	if sub.shared() { // first, or the other members' messages would be dropped as unwanted
		if err := c.channel.Consumers.Cancel(sub.Filter); err != nil {
			return err
		}
	}
	c.subscriptions.remove(sub)
	return c.claim.Unsubscribe(c.Context(), sub.Filter)
}
