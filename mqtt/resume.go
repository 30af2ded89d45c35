package mqtt

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/mqttstate"
)

// optionsArgument is where RabbitMQ keeps a subscription's options, in its binding.
const optionsArgument = "x-mqtt-subscription-opts"

// resume attaches the subscriptions of a session that is present. That checks the user's rights to them, and
// makes again any queue or binding that is missing.
func (s *subscriber) resume() error {
	c := s.conn
	var bound [2]map[string]router.Binding // by sessionQueue and key
	for _, q := range []sessionQueue{qos0Queue, qos1Queue} {
		bindings, err := s.bindings(q)
		if err != nil {
			return err
		}
		bound[q] = map[string]router.Binding{}
		for _, b := range bindings {
			bound[q][b.Key] = b
		}
	}
	recorded := c.claim.Subscriptions
	c.claim.Subscriptions = nil // the table has them from here on
	if c.claim.Adopted {
		recorded = adopt(bound)
		if err := c.claim.Subscribe(c.Context(), recorded...); err != nil {
			return err
		}
	}
	for _, options := range recorded {
		sub, err := newSubscription(options)
		if err != nil {
			return err
		}
		if _, ok := bound[qos1Queue][sub.key]; ok {
			sub.queue = qos1Queue
		}
		c.subscriptions.chooseQueue(sub)
		_, wasInQoS0 := bound[qos0Queue][sub.key]
		if err := s.reattach(sub, wasInQoS0); err != nil {
			return err
		}
	}
	return s.consumeLeftovers()
}

// consumeLeftovers is for a queue that has no subscription any more, but may have deliveries that were never acknowledged.
func (s *subscriber) consumeLeftovers() error {
	if s.consuming[qos1Queue] {
		return nil
	}
	c := s.conn
	_, err := c.Session().Describe(c.Context(), qos1Queue.name(c.clientID))
	if err == nil {
		err = s.consumeOwn(qos1Queue)
	}
	if fault.Is(err, fault.NotFound) || fault.Is(err, fault.AccessRefused) { // a client that only publishes needs neither queue nor right
		return nil
	}
	return err
}

func (s *subscriber) reattach(sub *subscription, wasInQoS0 bool) error {
	if !sub.shared() {
		if err := s.consumeOwn(sub.queue); err != nil {
			return err
		}
	}
	if err := s.attach(sub); err != nil || !wasInQoS0 || !sub.in(qos1Queue) {
		return err
	}
	return s.unbind(qos0Queue, sub.key)
}

// adopt reads subscriptions from the bindings that RabbitMQ made for them.
func adopt(bound [2]map[string]router.Binding) []mqttstate.Subscription {
	byFilter := map[string]mqttstate.Subscription{}
	for qos, bindings := range bound {
		for key, b := range bindings {
			filter := filterOf(key)
			if _, shared, err := parseFilter(filter); err == nil && !shared && packet.ValidText([]byte(filter)) {
				byFilter[filter] = adoptBinding(filter, uint8(qos), &b)
			}
		}
	}
	return slices.Collect(maps.Values(byFilter))
}

func adoptBinding(filter string, qos uint8, b *router.Binding) mqttstate.Subscription {
	sub := mqttstate.Subscription{Filter: filter, QoS: qos}
	argument, _ := b.Arguments.Get(optionsArgument)
	options, _ := argument.Table()
	for _, option := range options {
		switch option.Name {
		case "no-local":
			sub.NoLocal, _ = option.Value.Bool()
		case "retain-as-published":
			sub.RetainAsPublished, _ = option.Value.Bool()
		case "id":
			if id, _ := option.Value.Int(); id > 0 && id <= packet.MaxSubscriptionID {
				sub.ID = uint32(id)
			}
		}
	}
	return sub
}
