package router

import (
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router/internal/match"
)

// The names that exchange federation shares with RabbitMQ's.
const (
	// FederationUpstreamType is that of the exchange that a downstream broker puts in front of its buffer. It routes
	// to every binding, but stops a message that has made its last hop or has been there.
	FederationUpstreamType = "x-federation-upstream"

	// The arguments of such an exchange.
	MaxHopsArgument         = "x-max-hops"
	DownstreamNameArgument  = "x-downstream-name"
	DownstreamVhostArgument = "x-downstream-vhost"

	// ReceivedFromHeader has a table for each link that a message has crossed, latest first.
	ReceivedFromHeader = "x-received-from"
	// BoundFromArgument has a table for each link that a binding has crossed, latest first.
	BoundFromArgument = match.BoundFrom
)

// A HopLimit says which messages may not go on to a downstream vhost.
type HopLimit struct {
	Max            int64
	Cluster, Vhost string
}

func (l *HopLimit) stops(p *message.Properties) bool {
	if l.Max == 0 { // the exchange is of another type
		return false
	}
	header, _ := p.Header(ReceivedFromHeader)
	hops, _ := header.Array()
	return l.Stops(hops)
}

// Stops reports whether a message with this ReceivedFromHeader has crossed its last link, or has been downstream already.
func (l *HopLimit) Stops(hops []field.Value) bool {
	if int64(len(hops)) >= l.Max {
		return true
	}
	for _, hop := range hops {
		if from, _ := hop.Table(); hasText(from, "cluster-name", l.Cluster) && hasText(from, "vhost", l.Vhost) {
			return true
		}
	}
	return false
}

func hasText(t field.Table, name, want string) bool {
	value, _ := t.Get(name)
	text, ok := value.Text()
	return ok && text == want
}

// MeetsHopLimit reports whether a message's way from an exchange leads to one of FederationUpstreamType that stops it.
func (v *View) MeetsHopLimit(x *Exchange, m *message.Message, p *message.Properties) (meets bool) {
	copies, _ := CarbonCopies(p) // Route has refused what is invalid
	v.walk(v.vhost(x.Vhost), x, m.RoutingKey, copies, p, func(visited *Exchange, _ []*match.Group) {
		meets = meets || visited.settings.hops.stops(p)
	}).release()
	return meets
}
