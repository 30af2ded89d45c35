package mqttstate

import (
	"context"
	"iter"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/tree"
)

// A SavedSession is a session as a backup holds it.
type SavedSession struct {
	ClientID, User string
	Expiry         time.Duration
	Queues         []string
	Subscriptions  []Subscription
}

// SessionsToSave is Sessions for a backup. It also has those that end with their connections, if they keep a durable
// queue, and gives them an expiry of a second. Once restored they expire, and that queue does not fill for ever.
func (s *Store) SessionsToSave(vhost string) iter.Seq[Session] {
	clients := tree.WithPrefix(s.stateOf(vhost).clients, keyOf(vhost, ""))
	return func(yield func(Session) bool) {
		for c := range clients {
			described := c.describe()
			described.Expiry = max(described.Expiry, time.Second)
			if (c.lasting || c.subscriptions.Len() > 0) && !yield(described) {
				return
			}
		}
	}
}

// RestoreSession adds a session, unless its client ID is in use. Its expiry counts from now.
func (s *Store) RestoreSession(ctx context.Context, vhost string, saved SavedSession) Commit {
	if err := checkClientID(saved.ClientID); err != nil {
		return refused(err)
	}
	if saved.Expiry < time.Millisecond {
		return refused(fault.Errorf(fault.PreconditionFailed, "the session of client ID '%s' has no expiry", saved.ClientID))
	}
	return s.proposer.offer(ctx, &change{
		kind: restoreSession, vhost: s.vhostNamed(vhost), clientID: saved.ClientID,
		user: saved.User, expiry: saved.Expiry, queues: saved.Queues, subscriptions: saved.Subscriptions,
	})
}

// RestoreRetained adds a retained message with the times that it had, unless its topic has one.
func (s *Store) RestoreRetained(ctx context.Context, vhost string, r Retained) Commit {
	if err := s.checkRetainedSize(&r); err != nil {
		return refused(err)
	}
	return s.proposer.offer(ctx, &change{kind: restoreRetained, vhost: s.vhostNamed(vhost), retained: &r})
}
