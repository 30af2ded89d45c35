package quorum

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/router"
)

// waiterBytes is what an unanswered message costs beside itself.
const waiterBytes = 128

// A Confirmer is told when a queue has committed, or refused, the messages with the given tags. The
// slice is valid during the call only.
type Confirmer interface {
	Confirm(tags []uint64, accepted bool)
}

// A Publication is a message on its way to its queues. It can be used again for the next, and its bytes
// may alias a read buffer: Publish copies them.
type Publication struct {
	Message    message.Message
	Properties message.Properties // parsed from Message.Properties
	Mandatory  bool

	targets []router.Target
	traits  entry.Traits
	key     entry.Key
	hasKey  bool
	delay   int64
	delayed message.Message // the form that it takes through a delayed exchange
}

// MayPublish checks the user's right to the exchange, the routing key and the user_id. Route includes it.
func (s *Session) MayPublish(p *Publication) error {
	if err := s.guard.Publish(p.Message.Exchange, p.Message.RoutingKey); err != nil || !p.Properties.Has(message.UserID) {
		return err
	}
	return s.guard.UserID(p.Properties.Get(message.UserID))
}

// mayCopy checks the keys in CC and BCC, which reach queues as the message's own does.
func (s *Session) mayCopy(x *router.Exchange, p *Publication) error {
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
func (s *Session) Route(ctx context.Context, p *Publication) (queues int, err error) {
	view, err := s.s.router.Current(ctx)
	if err != nil {
		return 0, err
	}
	if string(p.Message.Exchange) == RestoreExchange {
		return s.routeRestored(view, p)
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
	if p.traits, err = headers.Traits(&p.Properties); err != nil {
		return 0, err
	}
	if p.targets, err = view.Route(s.vhost, &p.Message, &p.Properties, p.targets[:0]); err != nil {
		return 0, err
	}
	if p.count(x.Counters); len(p.targets) == 0 {
		return 0, nil
	}
	headers.StripBCC(&p.Message, &p.Properties)
	var deduplicated, delayed bool
	for _, t := range p.targets {
		deduplicated, delayed = deduplicated || deduplicates(t.Queue), delayed || t.Delayed
	}
	if deduplicated {
		p.key, p.hasKey, err = headers.Key(&p.Properties)
	}
	if delayed && err == nil {
		p.delay, p.delayed, err = headers.Delay(p.Message, p.Properties)
	}
	return len(p.targets), err
}

func (p *Publication) count(counters *router.ExchangeCounters) {
	counters.In.Add(1)
	switch {
	case len(p.targets) > 0:
		counters.Out.Add(uint64(len(p.targets)))
	case p.Mandatory:
		counters.Returned.Add(1)
	default:
		counters.Dropped.Add(1)
	}
}

// Queues lists where Route found that the message goes.
func (p *Publication) Queues() iter.Seq[*router.Queue] {
	return func(yield func(*router.Queue) bool) {
		for _, t := range p.targets {
			if !yield(t.Queue) {
				return
			}
		}
	}
}

func deduplicates(q *router.Queue) bool {
	return q.Settings.DeduplicationWindow > 0 || q.Settings.DeduplicateWhileQueued
}

// form returns the command and the message for one of the targets.
func (p *Publication) form(t router.Target) (entry.Publish, *message.Message) {
	command := entry.Publish{BodyBytes: uint32(len(p.Message.Body)), Traits: p.traits}
	if deduplicates(t.Queue) {
		command.Key, command.HasKey = p.key, p.hasKey
	}
	if t.Delayed {
		command.Delay = p.delay
		return command, &p.delayed
	}
	return command, &p.Message
}

// addPublish needs l.mu, and a lane that is not over.
func (l *lane) addPublish(command entry.Publish, m *message.Message, w waiter) {
	l.publish = command
	l.add(&l.publish)
	if l.open.AddMessage(m); l.published.IsZero() {
		l.published = time.Now()
	}
	w.bytes = int64(len(m.Properties) + len(m.Body) + waiterBytes)
	l.expect(w)
}

// Publish hands a routed message to its queues, and then waits while the session or one of those has too
// much unanswered. The message goes on even if ctx ends. c, which may be nil, hears of tag once for each queue.
func (s *Session) Publish(ctx context.Context, p *Publication, c Confirmer, tag uint64) error {
	var crowded *lane
	for _, t := range p.targets {
		command, m := p.form(t)
		l, err := s.onLane(t.Queue, func(l *lane) { l.addPublish(command, m, waiter{session: s, confirmer: c, tag: tag}) })
		switch {
		case err == nil && !l.unanswered.within(laneBytes):
			crowded = l
		case err != nil && !errors.Is(err, errGone):
			return err
		case err != nil && c != nil:
			c.Confirm([]uint64{tag}, !s.s.orphaned(t.Queue))
		}
	}
	return s.awaitRoom(ctx, crowded)
}

func (s *Session) awaitRoom(ctx context.Context, crowded *lane) error {
	if crowded == nil && s.unanswered.within(sessionBytes) {
		return nil
	}
	s.Flush()
	if crowded != nil {
		if err := crowded.progress.Await(ctx, func() bool { return crowded.unanswered.within(laneBytes) }); err != nil {
			return err
		}
	}
	return s.progress.Await(ctx, func() bool { return s.unanswered.within(sessionBytes) })
}
