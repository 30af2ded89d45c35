package mqttstate

import (
	"context"
	"iter"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/tree"
)

// A Session is what operators are shown of a session that outlives its connection.
type Session struct {
	Vhost, ClientID, User string
	// Node has its connection. It is 0 while the client is away.
	Node   cluster.NodeID
	Expiry time.Duration
	// Disconnected and Expires are zero while the client is connected.
	Disconnected, Expires time.Time
	// Queues are the names that its queues have, if they exist. They must not be changed.
	Queues []string
	// Will is nil if there is none, and must not be changed. WillDue is set while it is delayed.
	Will    *Will
	WillDue time.Time

	record *client
}

// Subscriptions returns them in order of filter.
func (s Session) Subscriptions() []Subscription { return s.record.listSubscriptions() }

// SubscriptionCount is the length of Subscriptions.
func (s Session) SubscriptionCount() int { return s.record.subscriptions.Len() }

func (c *client) describe() Session {
	s := Session{
		Vhost: c.vhost, ClientID: c.id, User: c.user, Expiry: c.expires.Sub(c.disconnected), Disconnected: c.disconnected, Expires: c.expires,
		Queues: c.queues, Will: c.delayedWill, WillDue: c.willDue, record: c,
	}
	if c.holder != nil {
		s.Node, s.Expiry, s.Will = c.holder.node, c.holder.expiry, c.holder.will
	}
	return s
}

// Sessions yields a vhost's sessions that outlive their connections, in order of client ID.
func (s *Store) Sessions(vhost string) iter.Seq[Session] {
	clients := tree.WithPrefix(s.stateOf(vhost).clients, keyOf(vhost, ""))
	return func(yield func(Session) bool) {
		for c := range clients {
			if c.lasting && !yield(c.describe()) {
				return
			}
		}
	}
}

// Session finds one of Sessions.
func (s *Store) Session(vhost, clientID string) (found Session, ok bool) {
	if c := s.stateOf(vhost).clients.Get(keyOf(vhost, clientID)); c != nil && c.lasting {
		return c.describe(), true
	}
	return found, false
}

// DeleteSession ends a session as if it had expired, and deletes its queues. It checks no right. If the client is
// connected, that happens when it has been evicted, which DeleteSession waits for as long as a takeover does.
func (s *Store) DeleteSession(ctx context.Context, session Session) error {
	ch := &change{kind: deleteSession, vhost: s.vhostNamed(session.Vhost), clientID: session.ClientID}
	if err := s.proposer.offer(ctx, ch).Wait(ctx); err != nil {
		return err
	}
	key := keyOf(session.Vhost, session.ClientID)
	s.awaitState(ctx, takeoverTimeout, func(now *state) bool {
		c := now.clients.Get(key)
		return c == nil || !c.deleted
	})
	return s.freeNames(ctx, session.Vhost, session.Queues)
}
