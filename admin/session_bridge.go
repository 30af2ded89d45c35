package admin

import (
	"context"

	"github.com/warrenmq/warren/admin/internal/survey"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/connstats"
)

// Clients is the registry of the node's client connections.
type Clients interface {
	Totals() connstats.Totals
	Exchanges() []connstats.Exchange
	Connections(connstats.Query) []connstats.Connection
	CloseConnection(name, reason string) bool
	Incidents() *incident.Log
	// Refusal returns why the node takes no new clients, or nil.
	Refusal() error
	// Full reports whether the node is at its connection limit.
	Full() bool
}

// sessions is how the HTTP API reaches package session and the node's clients.
type sessions struct {
	node    *cluster.Node
	router  *router.Router
	queues  *quorum.Service
	clients Clients
}

func newSessions(parts Parts) *sessions {
	return &sessions{node: parts.Node, router: parts.Router, queues: parts.Queues, clients: parts.Clients}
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
	s := session.New(session.Config{Node: ss.node, Router: ss.router, Queues: ss.queues}, owner.vhost, owner.guard, func(error) {})
	defer s.Close(ctx) // it has no exclusive queue to delete
	err := f(s)
	ss.noteError(incident.Request, owner.vhost, owner.client, err)
	return err
}

// confirms collects the answers of a message's queues. It has capacity for all, so Confirm never blocks.
type confirms chan bool

func (c confirms) Confirm(_ []uint64, accepted bool) { c <- accepted }

// publish returns when every queue that m is routed to has committed it. parsed holds m's properties.
func (ss *sessions) publish(ctx context.Context, owner sessionOwner, m message.Message, parsed message.Properties) (routed bool, err error) {
	p := &quorum.Publication{Message: m, Properties: parsed}
	err = ss.with(ctx, owner, func(s *session.Session) error {
		queues, err := s.Route(ctx, p, false)
		if err != nil {
			return err
		}
		routed = queues > 0
		if !routed {
			ss.router.View().NoteUnroutable(owner.vhost, &p.Message, &p.Properties, owner.client, ss.node.Peers.Now())
		}
		answers := make(confirms, queues)
		if err := s.Publish(ctx, p, answers, 1); err != nil {
			return err
		}
		s.Flush()
		for range queues {
			select {
			case accepted := <-answers:
				if !accepted {
					return badRequest("a queue refused the message: it is full, or gone with its node")
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	return routed, err
}
