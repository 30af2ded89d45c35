package federation

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/bridge/internal/transfer"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// lowPriority lets the upstream's own consumers come first, and keeps the link from counting as demand there.
var lowPriority = field.Table{{Name: "x-priority", Value: field.Int(-1)}}

// A queueLink federates one queue with one upstream.
type queueLink struct {
	pairing
	queue *router.Queue
}

func newQueueLink(k Planner, u router.Upstream, q *router.Queue) *queueLink {
	return &queueLink{pairing{k, link.FederatedQueue, u, q.Vhost, q.Name, cmp.Or(u.Queue, q.Name)}, q}
}

func (l *queueLink) plan() link.Plan {
	p := l.basePlan()
	p.From.Queue, p.From.ConsumerTag, p.To.Queue = l.remote, l.upstream.ConsumerTag, l.local
	p.Version, p.Run = fmt.Sprintf("%s %d", p.Version, l.queue.ID), l.run
	return p
}

// run connects at once, and not at the first demand, so that a wrong setting shows before a consumer depends on it.
func (l *queueLink) run(ctx context.Context, attempt *link.Attempt) error {
	from, err := l.dialUpstream(ctx, attempt)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := l.ensureUpstreamQueue(ctx, from); err != nil {
		return fmt.Errorf("at the upstream: %w", err)
	}
	to, err := l.dialLocal(ctx, attempt, nil)
	if err != nil {
		return err
	}
	defer to.Close()
	idle, cancel := whileOpen(ctx, from, to)
	defer cancel(nil)

	p := &puller{
		queueLink: l, attempt: attempt, from: from, to: to, pace: newPace(l.upstream.Prefetch, time.Now()),
		origin: origin{uri: bareURI(from.URI), name: l.remote, trustUserID: l.upstream.TrustUserID},
	}
	for {
		attempt.Running()
		attempt.SetLag(link.Lag{}) // what waits upstream is not asked for
		spare, err := l.Queues.AwaitDemand(idle, l.queue, p.pace.maxPrefetch)
		if err != nil {
			return cmp.Or(context.Cause(idle), err)
		}
		if err := p.pull(ctx, spare); err != nil {
			return err
		}
	}
}

// ensureUpstreamQueue declares the queue like the local one, if it is missing. It declares none that is auto-delete,
// which would go with all its messages when the link next cancels its consumer.
func (l *queueLink) ensureUpstreamQueue(ctx context.Context, from *endpoint.Conn) error {
	_, err := from.CountReady(ctx, l.remote)
	if !endpoint.Is(err, reply.NotFound) || l.queue.AutoDelete || l.queue.Exclusive {
		return err
	}
	return from.DeclareQueueAs(ctx, l.remote, l.queue.Durable, l.queue.Arguments)
}

// A puller takes a queue's messages from its upstream, in one attempt.
type puller struct {
	*queueLink
	attempt   *link.Attempt
	from, to  *endpoint.Conn
	origin    origin
	pace      *pace
	lingering transfer.LingeringChannel
}

// pull consumes until the demand has ended or the pace asks for another prefetch, and carries all that it has been sent by then.
func (p *puller) pull(ctx context.Context, spare int) error {
	latest := cmp.Or(p.Router.View().QueueByID(p.queue.ID), p.queue) // a policy may have changed its limits
	prefetch := p.pace.begin(spare, &latest.Settings, time.Now())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	pulling, stop := context.WithCancel(ctx)
	defer stop()
	watcher.Go(func() {
		defer stop()
		_ = p.Queues.AwaitDemandEnd(pulling, p.queue, prefetch) // the next AwaitDemand meets the same error
	})
	source := transfer.Queue{
		Conn: p.from, Name: p.remote, ConsumerTag: p.upstream.ConsumerTag, Prefetch: prefetch, Arguments: lowPriority, Lingering: &p.lingering,
	}
	return transfer.Run(ctx, source, transfer.Exchanges{Conn: p.to}, transfer.Options{
		Attempt: p.attempt, Budget: p.Budget, Stop: pulling.Done(),
		Rewrite: func(m *transfer.Message) bool {
			movedBefore := p.address(m)
			if goOn := p.pace.note(len(m.Body), movedBefore, time.Now()); !goOn {
				stop()
			}
			return true
		},
	})
}

// address sends a message to the local queue.
func (p *puller) address(m *transfer.Message) (movedBefore bool) {
	var exchange string
	if p.upstream.AsPublished {
		stampRestore(m)
		exchange = session.RestoreExchange
	} else {
		movedBefore = p.origin.stampMove(m)
	}
	m.Exchange, m.RoutingKey = exchange, p.local
	return movedBefore
}
