// Package federation plans and runs the links of federated exchanges and queues. Each has one link for every upstream
// that its policy names, and that link is an ordinary client of the upstream, which may be RabbitMQ.
//
// An exchange's link copies: it keeps a buffer upstream, binds that as the exchange is bound here, and publishes what
// arrives. A queue's link moves: it consumes from the upstream's queue while this one's consumers have nothing to do.
//
// Invariants:
//   - Once a binding has been repeated upstream, it leads to the buffer until it is removed here or the link is deleted.
//   - A buffer is deleted only with its link, and only if it is empty.
//   - A queue's link gives no message back unless it fails, since the upstream counts that toward its delivery limit.
package federation

import (
	"context"
	"fmt"
	"iter"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/bridge/internal/transfer"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
	"github.com/warrenmq/warren/session"
)

// A Planner has what federation's links need of their node.
type Planner struct {
	// ClusterName is the one that connection.start shows. It is random, whatever an administrator calls the
	// cluster, so no message is taken for a loop because two clusters share a name.
	ClusterName func() string
	Router      *router.Router
	Queues      *quorum.Browser
	Local       *session.LocalListener
	Budget      *transfer.Budget
}

// Plans is a link.Planner.
func (k Planner) Plans(view *router.View, vhost string) (plans []link.Plan) {
	for p := range k.plans(view, vhost) {
		if len(plans) == link.MaxPlans {
			last := &plans[len(plans)-1]
			last.Version, last.Run = "too many", func(context.Context, *link.Attempt) error { return errTooMany }
			break
		}
		plans = append(plans, p)
	}
	return plans
}

var errTooMany = fmt.Errorf("the vhost's policies ask for more than %d links, so this one and those after it do not run", link.MaxPlans)

func (k Planner) plans(view *router.View, vhost string) iter.Seq[link.Plan] {
	return func(yield func(link.Plan) bool) {
		known := view.Upstreams(vhost)
		if known.Empty() {
			return
		}
		for x := range view.Exchanges(vhost) {
			for _, u := range known.OfExchange(x) {
				if !yield(newExchangeLink(k, u, x).plan()) {
					return
				}
			}
		}
		for q := range view.QueuesIn(vhost) {
			for _, u := range known.OfQueue(q) {
				if !yield(newQueueLink(k, u, q).plan()) {
					return
				}
			}
		}
	}
}

// A pairing is what both kinds of link have: an exchange or a queue here, and one at an upstream.
type pairing struct {
	Planner
	kind          link.Kind
	upstream      router.Upstream
	vhost         string
	local, remote string
}

// basePlan lacks the names at the ends, and the functions.
func (p *pairing) basePlan() link.Plan {
	u := &p.upstream
	from := endpoint.End(u.URIs)
	return link.Plan{
		Kind: p.kind, Vhost: p.vhost, Name: u.Parameter.Name,
		// A link to another exchange or vhost has another buffer. One to another host may be to the same cluster.
		Key:     fmt.Sprintf("%q %q %q", p.local, from.Vhost, p.remote),
		Version: fmt.Sprintf("%d/%d", u.Parameter.ChangedIndex, u.SetIndex), Paused: u.Parameter.Paused, User: u.Parameter.Creator.Owner(),
		From: from, To: link.End{Vhost: p.vhost}, Secrets: endpoint.Secrets(u.URIs), ReconnectDelay: u.ReconnectDelay,
	}
}

func (p *pairing) dialer(attempt *link.Attempt) endpoint.Dialer {
	parameter := p.upstream.Parameter
	return endpoint.Dialer{Local: p.Local, Creator: parameter.Creator, Kind: p.kind, Name: parameter.Name, ID: attempt.ID}
}

// dialUpstream refuses an upstream that is the link's own end, as when all sites are given one list of upstreams.
func (p *pairing) dialUpstream(ctx context.Context, attempt *link.Attempt) (*endpoint.Conn, error) {
	dialer := p.dialer(attempt)
	dialer.SortsBindings = p.kind == link.FederatedExchange
	conn, err := dialer.Dial(ctx, p.upstream.URIs)
	if err == nil && conn.ClusterName() == p.ClusterName() && conn.URI.Vhost == p.vhost && p.remote == p.local {
		conn.Close()
		return nil, fmt.Errorf("the upstream is this same vhost, so '%s' would be federated with itself", p.local)
	}
	return conn, err
}

func (p *pairing) dialLocal(ctx context.Context, attempt *link.Attempt, properties field.Table) (*endpoint.Conn, error) {
	dialer := p.dialer(attempt)
	dialer.Properties = properties
	return dialer.Dial(ctx, []linkspec.URI{{Vhost: p.vhost}})
}

// whileOpen returns a context that also ends with any of the connections, and then has that as its cause.
func whileOpen(ctx context.Context, conns ...*endpoint.Conn) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	for _, conn := range conns {
		stop := context.AfterFunc(conn.Context(), func() {
			cancel(fmt.Errorf("the connection to %s has ended: %w", endpoint.Place(conn.URI), context.Cause(conn.Context())))
		})
		context.AfterFunc(ctx, func() { stop() })
	}
	return ctx, cancel
}
