package admin

import (
	"context"

	"github.com/warrenmq/warren/admin/internal/survey"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/session"
)

// Clients serves the node's clients, and knows their connections.
type Clients = *session.Service

// sessions is how the HTTP API reaches package session and the node's clients.
type sessions struct {
	node    *cluster.Node
	clients Clients
}

func newSessions(parts Parts) *sessions {
	return &sessions{node: parts.Node, clients: parts.Clients}
}

// connections returns the source of the connections' statistics.
func (ss *sessions) connections() survey.Clients { return ss.clients }

// refusal returns why the node takes no new clients, or nil.
func (ss *sessions) refusal() error { return ss.clients.Refusal() }

// full reports whether the node is at its connection limit.
func (ss *sessions) full() bool { return ss.clients.Full() }

// noteError adds err to the node's recent errors, if it is a client's mistake.
func (ss *sessions) noteError(kind incident.Kind, vhost string, client incident.Client, err error) {
	ss.clients.Incidents().Note(kind, vhost, client, err, ss.node.Peers.Now())
}

// A sessionOwner says who a session acts for, and where.
type sessionOwner struct {
	vhost  string
	guard  *auth.Guard // nil on the control socket, which has every permission
	client incident.Client
}

// with runs f in a new session, under the same permissions as over AMQP.
func (ss *sessions) with(ctx context.Context, owner sessionOwner, f func(*session.Session) error) error {
	return ss.clients.Request(ctx, owner.vhost, owner.client, owner.guard, f)
}

// publish returns when every queue that m is routed to has committed it.
func (ss *sessions) publish(ctx context.Context, owner sessionOwner, m message.Message, _ message.Properties) (routed bool, err error) {
	var receipt session.Receipt
	err = ss.with(ctx, owner, func(s *session.Session) (err error) {
		receipt, err = s.Publish(ctx, m, session.PublishOptions{})
		return err
	})
	if receipt.Refused {
		err = badRequest("a queue refused the message: it is full, or gone with its node")
	}
	return receipt.Routed, err
}
