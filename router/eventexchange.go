package router

import (
	"fmt"
	"iter"
)

// EventExchange is the exchange to which the cluster's events are published. The vhost "/" has it from the
// start. Any other gets it with the first binding from it, as RabbitMQ can be set up to have it in any vhost.
//
// No policy applies to it: one with an alternate-exchange would pass events on to users who may not bind to it.
const EventExchange = "amq.rabbitmq.event"

func newEventExchange(vhost string, createdIndex uint64) *Exchange {
	return newExchange(ExchangeDeclaration{Vhost: vhost, Name: EventExchange, Type: topicType, Durable: true, Internal: true}, 0, createdIndex)
}

// checkForgesNoEvents refuses a policy that passes clients' messages on to the EventExchange, whose consumers would take them for events.
func (p *Policy) checkForgesNoEvents() error {
	for _, key := range []string{"dead-letter-exchange", "alternate-exchange"} {
		value, _ := p.Definition.Get(key)
		if target, _ := value.Text(); target == EventExchange {
			return fmt.Errorf("'%s' cannot be %s, which carries only the cluster's events", key, EventExchange)
		}
	}
	return nil
}

// bindingSource is Exchange for the source of a new binding. An EventExchange that the vhost lacks
// becomes a part of the view with its binding.
func (tx *txn) bindingSource(b *Binding) (*Exchange, error) {
	source, err := tx.Exchange(b.Vhost, b.Source)
	if err != nil && b.Source == EventExchange && tx.HasVhost(b.Vhost) {
		return newEventExchange(b.Vhost, tx.index), nil
	}
	return source, err
}

// BoundEventExchanges returns each EventExchange that has a binding. It leaves out a standby's, whose queues are to hold
// the first site's events and no others.
func (v *View) BoundEventExchanges() iter.Seq[*Exchange] {
	return func(yield func(*Exchange) bool) {
		v.eventVhosts.All(func(vhost string, _ struct{}) bool {
			x := v.vhost(vhost).exchanges.Get(EventExchange)
			return x.bindings.Len() == 0 || v.Standby(vhost) != nil || yield(x)
		})
	}
}

// WantsEvents reports whether anything is bound to an EventExchange.
func (v *View) WantsEvents() bool {
	for range v.BoundEventExchanges() {
		return true
	}
	return false
}
