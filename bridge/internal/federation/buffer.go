package federation

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"math"
	"strings"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/router"
)

// purpose keeps the upstream's own policies from federating what a link declares there.
var purpose = field.Table{{Name: "x-internal-purpose", Value: field.String("federation")}}

// The suffixes of a buffer's two inlets.
const firstInlet, secondInlet = "A", "B"

// A buffer is the queue in which the upstream keeps an exchange's messages for a link. They come through an
// inlet: an internal exchange that is bound as the federated one is.
type buffer struct {
	link   *exchangeLink
	conn   *endpoint.Conn
	logger *slog.Logger
	name   string
}

func (l *exchangeLink) openBuffer(ctx context.Context, attempt *link.Attempt) (*buffer, error) {
	conn, err := l.dialUpstream(ctx, attempt)
	if err != nil {
		return nil, err
	}
	return &buffer{link: l, conn: conn, logger: attempt.Logger, name: l.bufferName(conn.URI.Vhost)}, nil
}

func (b *buffer) close() { b.conn.Close() }

// bufferName is RabbitMQ's with the upstream's name added, or two upstreams that lead to one broker would share a buffer
// and delete each other's inlets. It must never change, as a buffer outlives an upgrade.
func (l *exchangeLink) bufferName(upstreamVhost string) string {
	const prefix = "federation: "
	name := l.remote + " -> " + l.ClusterName()
	if upstreamVhost != l.vhost {
		name += ":" + l.vhost + ":" + l.local
	} else if l.local != l.remote {
		name += ":" + l.local
	}
	name += " (" + l.upstream.Parameter.Name + ")"
	// RabbitMQ takes line ends out of the names that it is given.
	if len(prefix+name+" "+firstInlet) > math.MaxUint8 || strings.ContainsAny(name, "\r\n") {
		name = fmt.Sprintf("%x -> %s", sha256.Sum256([]byte(name)), l.ClusterName())
	}
	return prefix + name
}

func (b *buffer) inlet(suffix string) string { return b.name + " " + suffix }

func (b *buffer) atWarren() bool {
	product, _ := b.conn.Product()
	return product == "Warren"
}

// declare keeps a buffer that has other arguments. It could not be replaced without missing messages.
func (b *buffer) declare(ctx context.Context) error {
	err := b.conn.DeclareQueue(ctx, b.name, b.arguments())
	if !endpoint.Is(err, reply.PreconditionFailed) {
		return err
	}
	if _, missing := b.conn.CountReady(ctx, b.name); missing != nil {
		return err
	}
	b.logger.Warn("the upstream's buffer keeps its earlier settings until it is deleted", "queue", b.name, "error", err)
	return nil
}

func (b *buffer) arguments() field.Table {
	u := &b.link.upstream
	arguments := purpose.With("x-queue-type", field.String(u.QueueType))
	if u.Expires > 0 {
		arguments = arguments.With("x-expires", field.Int(u.Expires.Milliseconds()))
	}
	if u.MessageTTL > 0 {
		arguments = arguments.With("x-message-ttl", field.Int(u.MessageTTL.Milliseconds()))
	}
	// Each lost connection counts as a failed delivery. RabbitMQ 3 has no default limit, and takes no negative one.
	if _, version := b.conn.Product(); u.QueueType == string(router.Quorum) && !strings.HasPrefix(version, "3.") {
		arguments = arguments.With("x-delivery-limit", field.Int(-1))
	}
	return arguments
}

// hasExchange reports whether the upstream has an exchange.
func (b *buffer) hasExchange(ctx context.Context, name string) (bool, error) {
	err := b.conn.DeclareExchange(ctx, endpoint.Exchange{Name: name, Type: "fanout", Passive: true})
	if endpoint.Is(err, reply.NotFound) {
		return false, nil
	}
	return err == nil, err
}

// ensureSource declares the upstream's exchange like the local one, if it is missing.
func (b *buffer) ensureSource(ctx context.Context, like *router.Exchange) error {
	if found, err := b.hasExchange(ctx, b.link.remote); found || err != nil {
		return err
	}
	return b.conn.DeclareExchange(ctx, endpoint.Exchange{
		Name: b.link.remote, Type: like.Type, Durable: like.Durable, AutoDelete: like.AutoDelete, Arguments: like.Arguments,
	})
}

// declareInlet makes an inlet that goes when the buffer does, be that by its expiry.
func (b *buffer) declareInlet(ctx context.Context, suffix string) error {
	limit := b.link.hopLimit()
	inlet := endpoint.Exchange{
		Name: b.inlet(suffix), Type: router.FederationUpstreamType, Durable: true, AutoDelete: true, Internal: true,
		Arguments: purpose.With(router.MaxHopsArgument, field.Int(limit.Max)).
			With(router.DownstreamNameArgument, field.String(limit.Cluster)).With(router.DownstreamVhostArgument, field.String(limit.Vhost)),
	}
	err := b.conn.DeclareExchange(ctx, inlet)
	// A RabbitMQ without its federation plugin does not know the type. Release 3 closes the connection over that.
	switch {
	case endpoint.Is(err, reply.CommandInvalid):
		next, err := b.conn.Another(ctx)
		if err != nil {
			return err
		}
		b.conn.Close()
		b.conn = next
	case !endpoint.Is(err, reply.PreconditionFailed):
		return err
	}
	inlet.Type, inlet.Arguments = "fanout", purpose
	return b.conn.DeclareExchange(ctx, inlet)
}

// attach binds the buffer to an inlet.
func (b *buffer) attach(ctx context.Context, suffix string) error {
	return b.conn.Bind(ctx, endpoint.Binding{Source: b.inlet(suffix), Destination: b.name})
}

// remove stops the buffer from growing, and deletes it unless it has messages. A link of the same names would get those.
func (b *buffer) remove(ctx context.Context) error {
	for _, suffix := range []string{firstInlet, secondInlet} {
		if err := b.conn.DeleteExchange(ctx, b.inlet(suffix)); err != nil {
			return err
		}
	}
	state, err := b.conn.Inspect(ctx, b.name)
	switch {
	case endpoint.Is(err, reply.NotFound):
		return nil
	case err != nil:
		return err
	case state.Consumers > 0: // the upstream may not have noticed yet that the last attempt is gone
		return fmt.Errorf("queue '%s' still has a consumer", b.name)
	case state.Messages > 0:
		b.logger.Warn("a deleted link's buffer stays at the upstream, since it has messages that were not carried", "queue", b.name, "messages", state.Messages)
		return nil
	}
	return b.conn.DeleteEmptyQueue(ctx, b.name)
}
