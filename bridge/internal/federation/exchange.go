package federation

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/bridge/internal/transfer"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// parking asks the node to park what has no route. If such a message waited in the link, one binding that is gone would stop all.
var parking = field.Table{{Name: session.ParkProperty, Value: field.Bool(true)}}

// An exchangeLink federates one exchange with one upstream.
type exchangeLink struct{ pairing }

func newExchangeLink(k Planner, u router.Upstream, x *router.Exchange) *exchangeLink {
	return &exchangeLink{pairing{k, link.FederatedExchange, u, x.Vhost, x.Name, cmp.Or(u.Exchange, x.Name)}}
}

func (l *exchangeLink) plan() link.Plan {
	p := l.basePlan()
	p.From.Exchange, p.To.Exchange, p.Run = l.remote, l.local, l.run
	if !l.upstream.KeepBuffer {
		p.CleanUp = l.cleanUp
	}
	return p
}

func (l *exchangeLink) hopLimit() router.HopLimit {
	return router.HopLimit{Max: int64(l.upstream.MaxHops), Cluster: l.ClusterName(), Vhost: l.vhost}
}

// run reports that it is running only when the upstream has the bindings, so that what is published from then on arrives.
func (l *exchangeLink) run(ctx context.Context, attempt *link.Attempt) error {
	to, err := l.dialLocal(ctx, attempt, parking)
	if err != nil {
		return err
	}
	defer to.Close()
	b, err := l.openBuffer(ctx, attempt)
	if err != nil {
		return err
	}
	defer b.close()
	binder := newBinder(b)
	if err := binder.start(ctx); err != nil {
		return fmt.Errorf("at the upstream: %w", err)
	}
	// Bindings have a connection of their own, as this one is not read while the node holds messages up.
	from, err := b.conn.Another(ctx)
	if err != nil {
		return err
	}
	defer from.Close()

	var follower sync.WaitGroup
	defer follower.Wait()
	ctx, stop := whileOpen(ctx, b.conn)
	defer stop(nil)
	follower.Go(func() { stop(fmt.Errorf("at the upstream: %w", binder.follow(ctx))) })

	limit := l.hopLimit()
	origin := origin{uri: bareURI(from.URI), cluster: from.ClusterName(), vhost: from.URI.Vhost, name: l.remote, trustUserID: l.upstream.TrustUserID}
	source := transfer.Queue{Conn: from, Name: b.name, ConsumerTag: l.upstream.ConsumerTag, Prefetch: l.upstream.Prefetch}
	return transfer.Run(ctx, source, transfer.Exchanges{Conn: to}, transfer.Options{
		Attempt: attempt, Budget: l.Budget, DropUnroutable: true, Obstacle: binder.obstacle,
		Rewrite: func(m *transfer.Message) bool {
			m.Exchange = l.local
			return origin.stampCopy(m, &limit)
		},
	})
}

func (l *exchangeLink) cleanUp(ctx context.Context, attempt *link.Attempt) error {
	b, err := l.openBuffer(ctx, attempt)
	if err != nil {
		return err
	}
	defer b.close()
	return b.remove(ctx)
}
