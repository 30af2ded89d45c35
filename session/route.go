package session

import (
	"context"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// mayPublish checks the user's right to the exchange, the routing key and the user_id.
func (s *Session) mayPublish(p *quorum.Publication) error {
	if err := s.guard.Publish(p.Message.Exchange, p.Message.RoutingKey); err != nil || !p.Properties.Has(message.UserID) {
		return err
	}
	return s.guard.UserID(p.Properties.Get(message.UserID))
}

// MayPublish checks the user's right to an exchange and a routing key, for a message that is kept to be published later.
func (s *Session) MayPublish(exchange, key string) error {
	return s.guard.Publish([]byte(exchange), []byte(key))
}

// mayCopy checks the keys in CC and BCC, which reach queues as the message's own does.
func (s *Session) mayCopy(x *router.Exchange, p *quorum.Publication) error {
	if !x.Topical() || !s.guard.LimitsTopics(x.Name) {
		return nil
	}
	keys, err := router.CarbonCopies(&p.Properties)
	for i := 0; i < len(keys) && err == nil; i++ {
		err = s.guard.Publish(p.Message.Exchange, keys[i])
	}
	return err
}

// route checks a message and finds its queues, whose number it returns. It records one that has none.
// reported says that the publisher is told of that even though the message is not mandatory.
func (s *Session) route(ctx context.Context, p *quorum.Publication, mandatory, reported bool) (queues int, err error) {
	view, err := s.config.Router.Current(ctx)
	if err != nil {
		return 0, err
	}
	if string(p.Message.Exchange) == RestoreExchange {
		p.NeedsQueue = true
		return 1, s.routeRestored(view, p)
	}
	if err := s.mayPublish(p); err != nil {
		return 0, err
	}
	x, err := view.Publishable(s.vhost, p.Message.Exchange)
	if err != nil {
		return 0, err
	}
	if err := s.mayCopy(x, p); err != nil {
		return 0, err
	}
	if err := s.readPreparation(p); err != nil {
		return 0, err
	}
	if err := p.Route(view, s.vhost); err != nil {
		return 0, err
	}
	_, hasAlternate := x.Alternate()
	p.NeedsQueue = mandatory || reported || hasAlternate
	if p.NeedsQueue && s.queues.OutOfReach(p) {
		if err := s.routeAround(view, x, p, mandatory || reported); err != nil {
			return 0, err
		}
	}
	if p.Queues() == 0 && !mandatory && !reported {
		if err := s.queues.RouteLater(ctx, view, x, p); err != nil {
			return 0, err
		}
	}
	if p.Queues() == 0 && s.parks {
		if err := s.park(ctx, view, x, p); err != nil {
			return 0, err
		}
	}
	count(x.Counters, p.Queues(), mandatory)
	if p.Queues() == 0 {
		view.NoteUnroutable(s.vhost, &p.Message, &p.Properties, mandatory, s.client, s.config.Node.Peers.Now())
	}
	return p.Queues(), nil
}

// routeTo gives a message one queue, without any check of rights.
func (s *Session) routeTo(ctx context.Context, p *quorum.Publication, queue string) error {
	q, err := s.find(ctx, queue)
	if err != nil {
		return err
	}
	p.NeedsQueue = true
	return p.RouteTo(q)
}

// routeAround treats a message whose queues are all out of reach as one that matched no binding, which it will
// be once they have ended with their nodes. If that leaves it no queue and its publisher would not be told, it
// goes to those queues after all, as their nodes may return.
func (s *Session) routeAround(view *router.View, x *router.Exchange, p *quorum.Publication, told bool) error {
	if alternate, has := x.Alternate(); has {
		err := p.RouteFrom(view, s.vhost, []byte(alternate))
		if err != nil && !fault.Is(err, fault.NotFound) {
			return err
		}
		if err == nil && p.Queues() > 0 && !s.queues.OutOfReach(p) {
			return nil
		}
	}
	if told {
		p.Unroute()
		return nil
	}
	p.NeedsQueue = false
	return p.Route(view, s.vhost)
}

func count(counters *router.ExchangeCounters, queues int, mandatory bool) {
	counters.In.Add(1)
	switch {
	case queues > 0:
		counters.Out.Add(uint64(queues))
	case mandatory:
		counters.Returned.Add(1)
	default:
		counters.Dropped.Add(1)
	}
}
