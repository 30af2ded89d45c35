package session

import (
	"context"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// MayPublish checks the user's right to the exchange, the routing key and the user_id. Route includes it.
func (s *Session) MayPublish(p *quorum.Publication) error {
	if err := s.guard.Publish(p.Message.Exchange, p.Message.RoutingKey); err != nil || !p.Properties.Has(message.UserID) {
		return err
	}
	return s.guard.UserID(p.Properties.Get(message.UserID))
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

// Route checks a message and finds its queues, whose number it returns.
func (s *Session) Route(ctx context.Context, p *quorum.Publication, mandatory bool) (queues int, err error) {
	view, err := s.config.Router.Current(ctx)
	if err != nil {
		return 0, err
	}
	if string(p.Message.Exchange) == RestoreExchange {
		return 1, s.routeRestored(view, p)
	}
	if err := s.MayPublish(p); err != nil {
		return 0, err
	}
	x, err := view.Publishable(s.vhost, p.Message.Exchange)
	if err != nil {
		return 0, err
	}
	if err := s.mayCopy(x, p); err != nil {
		return 0, err
	}
	if err := p.Route(view, s.vhost); err != nil {
		return 0, err
	}
	count(x.Counters, p.Queues(), mandatory)
	return p.Queues(), nil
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

// Publish hands a routed message to its queues, and then waits while too much is unanswered. The message
// goes on even if ctx ends. c, which may be nil, hears of tag once for each queue.
func (s *Session) Publish(ctx context.Context, p *quorum.Publication, c quorum.Confirmer, tag uint64) error {
	return s.queues.Publish(ctx, p, c, tag)
}
