package mqttstate

import (
	"context"
	"iter"
	"time"

	"github.com/warrenmq/warren/internal/backupformat"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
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

// RetainedFrom reads a backup's record.
func RetainedFrom(r *backupformat.MQTTRetained) Retained {
	return Retained{
		Topic: string(r.Topic), Message: r.Message.Envelope(), QoS: r.QoS, Stored: message.Time(r.Stored), Expires: message.Time(r.Message.Expires),
	}
}

// SessionFrom reads a backup's record.
func SessionFrom(s *backupformat.MQTTSession) SavedSession {
	saved := SavedSession{ClientID: string(s.ClientID), User: string(s.User), Expiry: time.Duration(s.Expiry) * time.Second}
	for _, name := range s.Queues {
		saved.Queues = append(saved.Queues, string(name))
	}
	for _, sub := range s.Subscriptions {
		saved.Subscriptions = append(saved.Subscriptions, Subscription{
			Filter: string(sub.Filter), QoS: sub.QoS, NoLocal: sub.NoLocal, RetainAsPublished: sub.RetainAsPublished,
			RetainHandling: sub.RetainHandling, ID: sub.ID, SharedQueue: string(sub.SharedQueue),
		})
	}
	return saved
}
