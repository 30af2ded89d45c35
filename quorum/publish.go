package quorum

import (
	"context"
	"errors"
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
	// NeedsQueue has the message refused if every one of its queues is deleted, or goes with its node, before it has answered.
	NeedsQueue bool
	// Relayed says that a link has published it. Its x-prepare is then only a header, since no link would decide it.
	Relayed bool

	targets    []router.Target
	traits     entry.Attributes
	keys       headers.Keys
	delay      int64
	delayed    message.Message  // the form that it takes through a delayed exchange
	prepared   entry.PreparedID // see ReadPreparation
	link       *LinkChannel     // only within its Publish
	unticketed []byte           // working space for TakeTicket
}

// Route finds the message's queues, and reads what its properties ask of them.
func (p *Publication) Route(view *router.View, vhost string) error {
	return p.RouteFrom(view, vhost, p.Message.Exchange)
}

// RouteFrom is Route from another exchange than the one that the message names.
func (p *Publication) RouteFrom(view *router.View, vhost string, exchange []byte) (err error) {
	if p.traits, err = headers.Traits(&p.Properties); err != nil {
		return err
	}
	named := p.Message.Exchange
	p.Message.Exchange = exchange
	p.targets, err = view.Route(vhost, &p.Message, &p.Properties, p.targets[:0])
	p.Message.Exchange = named
	if err != nil || len(p.targets) == 0 {
		return err
	}
	p.Message.NoteBlindCopies(&p.Properties)
	var deduplicated, delayed bool
	for _, t := range p.targets {
		deduplicated, delayed = deduplicated || headers.Deduplicates(t), delayed || t.Delayed
	}
	if deduplicated {
		p.keys = headers.ReadKeys(&p.Properties)
	}
	if delayed {
		p.delay, p.delayed, err = headers.Delay(p.Message, &p.Properties)
	}
	return err
}

// RouteLater is for a message that Route has found no queue for. If an exchange on its way delays it, it is given
// a queue in which it waits until it is due, to be routed again then.
func (c *Conn) RouteLater(ctx context.Context, view *router.View, x *router.Exchange, p *Publication) (err error) {
	if _, asks := p.Properties.Header("x-delay"); !asks || !view.PassesDelay(x, &p.Message, &p.Properties) {
		return nil
	}
	p.Message.NoteBlindCopies(&p.Properties)
	if p.delay, p.delayed, err = headers.Delay(p.Message, &p.Properties); err != nil || p.delay == 0 {
		return err
	}
	q, err := c.client.router.DelayQueue(ctx, x, c.client.planner.Place)
	if err == nil {
		p.targets, p.NeedsQueue = append(p.targets, router.Target{Queue: q, Delayed: true}), true
	}
	return err
}

// RouteTo takes the place of Route for a message that goes to one given queue.
func (p *Publication) RouteTo(q *router.Queue) (err error) {
	p.traits, err = headers.Traits(&p.Properties)
	p.keys, p.prepared, p.targets = headers.Keys{}, entry.PreparedID{}, append(p.targets[:0], router.Target{Queue: q})
	return err
}

// RouteRestored takes the place of Route for a message that the queue had on another broker, where so many
// of its deliveries failed. It is neither refused as one too many nor dropped as a duplicate.
func (p *Publication) RouteRestored(q *router.Queue, failures uint32) (err error) {
	if p.traits, err = headers.Traits(&p.Properties); err != nil {
		return err
	}
	p.Message.Annotate(func(a *message.Annotations) { a.Restored = true })
	p.prepared = entry.PreparedID{}
	p.keys = headers.ReadKeys(&p.Properties)
	p.targets, p.traits.History = append(p.targets[:0], router.Target{Queue: q}), entry.History{Restored: true, Failures: failures}
	return nil
}

// Reset lets go of the message and its queues, and keeps the working space.
func (p *Publication) Reset() {
	clear(p.targets)
	*p = Publication{targets: p.targets[:0], unticketed: p.unticketed[:0]}
}

// Unroute takes the message's queues away.
func (p *Publication) Unroute() {
	clear(p.targets)
	p.targets = p.targets[:0]
}

// Queues is the number of queues that the message was routed to.
func (p *Publication) Queues() int { return len(p.targets) }

// form returns the command and the message for one of the targets.
func (p *Publication) form(from *Conn, t router.Target) (entry.Publish, *message.Message) {
	command := entry.Publish{BodyBytes: uint32(len(p.Message.Body)), Attributes: p.traits}
	command.Prepared = p.prepared
	if by := t.Queue.Settings.OrderedBy; by.Source != router.Unordered {
		command.OrderKey = headers.OrderKey(by, &p.Message, &p.Properties)
	}
	if p.keys.Found && headers.Deduplicates(t) {
		p.keys.AddTo(&command.Attributes, t)
		command.Retried = from.holdsKey(t.Queue, p.keys.Key)
	}
	if t.Delayed {
		command.Delay = p.delay
		return command, &p.delayed
	}
	return command, &p.Message
}

// identify tells a queue that retains whose publishes follow, unless it knows. It needs l.mu.
func (l *lane) identify(c *Conn, q *router.Queue) {
	var who *entry.Client
	if q.Retains() {
		who = c.who
	}
	if who != l.publisher {
		l.publisher = who
		l.add(&entry.Identify{Client: c.whoFor(q)})
	}
}

// addPublish needs l.mu, and a lane that is not over.
func (l *lane) addPublish(command entry.Publish, m *message.Message, w waiter) {
	l.beginPublish(command, m, w)
	l.open.AddMessage(m)
}

// beginPublish is addPublish, except that the caller must add the message to l.open.
func (l *lane) beginPublish(command entry.Publish, m *message.Message, w waiter) {
	l.publish = command
	if len(l.buffers) > 0 {
		l.beforePublish(&l.publish)
	}
	l.add(&l.publish)
	if l.published.IsZero() {
		l.published = time.Now()
	}
	w.bytes = costOf(m)
	l.expect(w)
}

// costOf is what one copy of a message counts for while it is unanswered.
func costOf(m *message.Message) int64 { return int64(m.ContentBytes() + waiterBytes) }

// Publish hands a routed message to its queues, and waits while too much is unanswered. What has been handed
// over goes on even if ctx ends, but it may wait for the next Flush. With an error, a message for many queues
// may have reached only some. confirmer, which may be nil, hears of tag once for each queue.
func (c *Conn) Publish(ctx context.Context, p *Publication, confirmer Confirmer, tag uint64) error {
	if err := c.steps.awaitDecisions(ctx); err != nil {
		return err
	}
	return c.publish(ctx, p, confirmer, tag)
}

func (c *Conn) publish(ctx context.Context, p *Publication, confirmer Confirmer, tag uint64) error {
	w := waiter{conn: c, confirmer: confirmer, tag: tag, takers: takersOf(p), excusable: true}
	pace, shared := pacer{conn: c}, p.sharedCopy()
	var full *lane
	for i, t := range p.targets {
		command, m := p.form(c, t)
		if p.link != nil {
			command.Link = p.link.ticketFor(t.Queue.ID)
		}
		if err := pace.before(ctx, costOf(m)); err != nil {
			return err
		}
		w.extraCopy = i > 0
		l, err := c.onLane(t.Queue, func(l *lane) {
			l.identify(c, t.Queue)
			l.beginPublish(command, m, w)
			if shared != nil && m == &p.Message {
				l.open.AddShared(shared)
			} else {
				l.open.AddMessage(m)
			}
		})
		if err == nil && l.absent() {
			l.excuse()
		}
		switch {
		case err == nil && !l.hasCapacity():
			full = l
		case err != nil && !errors.Is(err, errGone):
			return err
		case err != nil && confirmer != nil:
			confirmer.Confirm([]uint64{tag}, w.takers.withdraw())
		}
	}
	if err := c.awaitCapacity(ctx, full); err != nil || len(p.targets) < 2 {
		return err
	}
	return c.awaitCopyCapacity(ctx)
}
