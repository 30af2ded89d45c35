package federation

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/router"
)

const (
	// The bindings are all repeated now and then, since the upstream drops them unannounced when its exchange is deleted.
	// That is after minRefreshInterval, or after refreshPerBinding for each if they are many.
	minRefreshInterval, refreshPerBinding = 30 * time.Second, 50 * time.Millisecond
	// callsAtOnce is how many bindings may be on their way, each on a channel of its own.
	callsAtOnce = 8
	// restFactor is how many times as long as it took to compare the bindings a binder then rests.
	restFactor = 10
)

// A binder keeps an inlet bound as the federated exchange is.
//
// AMQP cannot list bindings, and some may have gone here while the link was down. So each attempt fills a new inlet,
// and only then deletes the old one. A message that passes both reaches the buffer once.
type binder struct {
	*buffer
	translation translation
	suffix      string           // of the inlet in use
	exchange    *router.Exchange // the record that bound is from
	bound       bindingSet
	refusal     atomic.Pointer[string] // of a binding that is not in bound
}

func newBinder(b *buffer) *binder {
	l := b.link
	return &binder{buffer: b, translation: translation{
		cluster: l.ClusterName(), vhost: l.vhost, exchange: l.local, maxHops: int64(l.upstream.MaxHops),
		upstreamCluster: b.conn.ClusterName(), upstreamVhost: b.conn.URI.Vhost, matchesBoundFrom: !b.atWarren(),
	}}
}

// start declares all that the link needs upstream.
func (b *binder) start(ctx context.Context) error {
	if err := b.declare(ctx); err != nil {
		return err
	}
	hasFirst, err := b.hasExchange(ctx, b.inlet(firstInlet))
	if err != nil {
		return err
	}
	if !hasFirst {
		return b.replace(ctx, secondInlet, firstInlet)
	}
	hasSecond, err := b.hasExchange(ctx, b.inlet(secondInlet))
	if err != nil {
		return err
	}
	if !hasSecond {
		return b.replace(ctx, firstInlet, secondInlet)
	}
	// An attempt ended halfway, and either inlet may be the complete one. So one is completed before the other goes.
	if err := b.switchTo(ctx, secondInlet, firstInlet); err != nil {
		return err
	}
	return b.replace(ctx, secondInlet, firstInlet)
}

// replace makes the next inlet, which must not exist, and switches to it.
func (b *binder) replace(ctx context.Context, old, next string) error {
	if err := b.declareInlet(ctx, next); err != nil {
		return err
	}
	return b.switchTo(ctx, next, old)
}

func (b *binder) switchTo(ctx context.Context, next, old string) error {
	b.suffix, b.bound = next, bindingSet{}
	if err := b.update(ctx, true); err != nil {
		return err
	}
	return b.conn.DeleteExchange(ctx, b.inlet(old))
}

// follow repeats each change of the bindings, until it fails or ctx ends.
func (b *binder) follow(ctx context.Context) error {
	for {
		due := time.Now().Add(max(minRefreshInterval, time.Duration(len(b.bound))*refreshPerBinding))
		for b.awaitChange(ctx, due) {
			if err := b.update(ctx, false); err != nil {
				return err
			}
		}
		if err := b.update(ctx, true); err != nil {
			return err
		}
	}
}

// awaitChange reports false at the deadline.
func (b *binder) awaitChange(ctx context.Context, deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := b.link.Router.AwaitView(ctx, func(view *router.View) bool {
		x, _ := view.Exchange(b.link.vhost, b.link.local)
		return x != b.exchange
	})
	return err == nil && ctx.Err() == nil
}

// update adds bindings before it removes any, since one may take the place of another. With refresh it takes nothing for granted.
func (b *binder) update(ctx context.Context, refresh bool) error {
	if refresh {
		if err := b.attach(ctx, b.suffix); err != nil {
			return err
		}
	}
	view, err := b.link.Router.Current(ctx)
	if err != nil {
		return err
	}
	b.exchange, _ = view.Exchange(b.link.vhost, b.link.local)
	if b.exchange == nil {
		return nil // the link is about to end, unless the exchange is declared again first
	}
	began := time.Now()
	wanted := b.translation.of(b.exchange.Bindings(), b.suffix)
	missing, stale := wanted.without(b.bound), b.bound.without(wanted)
	rested := time.After(restFactor * time.Since(began))
	if refresh {
		missing = wanted
	}
	if refresh || len(b.bound) == 0 { // an auto-delete exchange has gone with the last binding
		if err := b.ensureSource(ctx, b.exchange); err != nil {
			return err
		}
	}
	refused, err := b.send(ctx, missing, b.conn.Bind)
	if err != nil {
		return err
	}
	b.bound = wanted.without(refused.bindings)
	b.refusal.Store(refused.reason)
	if _, err := b.send(ctx, stale, b.conn.Unbind); err != nil { // one that is refused goes with the inlet
		return err
	}
	select {
	case <-rested:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// refusals are the bindings that the upstream does not allow, and the reason for one of them.
type refusals struct {
	bindings bindingSet
	reason   *string
}

// send makes one call for each binding. One that is refused does not stop the others, as any client may have made it.
func (b *binder) send(ctx context.Context, set bindingSet, call func(context.Context, endpoint.Binding) error) (refusals, error) {
	var mu sync.Mutex
	refused := refusals{bindings: bindingSet{}}
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(callsAtOnce)
	for id, each := range set {
		calls.Go(func() error {
			err := call(ctx, endpoint.Binding{Source: b.link.remote, Destination: b.inlet(b.suffix), ToExchange: true, Key: each.key, Arguments: each.arguments})
			if !endpoint.Is(err, reply.AccessRefused) && !endpoint.Is(err, reply.PreconditionFailed) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			refused.bindings[id], refused.reason = each, new(fmt.Sprintf("the upstream refuses the binding with the key '%s': %v", each.key, err))
			return nil
		})
	}
	err := calls.Wait()
	return refused, err
}

// obstacle says why some messages do not come, or is "".
func (b *binder) obstacle() string {
	if reason := b.refusal.Load(); reason != nil {
		return *reason
	}
	return ""
}
