package mqttstate

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/backupformat"
)

// Mirror makes a standby's sessions and retained messages those of the site that it follows. It deletes no queue, as
// those follow by themselves. A standby's sessions do not expire.
func (s *Store) Mirror(ctx context.Context, vhost string, records []*backupformat.MQTTRecord) error {
	sessions, retained := map[string]SavedSession{}, map[string]Retained{}
	for old := range s.SessionsToSave(vhost) {
		sessions[old.ClientID] = old.saved()
	}
	for old := range s.AllRetained(vhost) {
		retained[old.Topic] = old
	}
	var commits []Commit
	for _, record := range records {
		if record.Session != nil {
			next := SessionFrom(record.Session)
			if !next.equal(sessions[next.ClientID]) {
				commits = append(commits, s.mirrorSession(ctx, vhost, next))
			}
			delete(sessions, next.ClientID)
			continue
		}
		if err := record.Retained.Check(); err != nil {
			return fmt.Errorf("a retained message: %w", err)
		}
		next := RetainedFrom(record.Retained)
		if old := retained[next.Topic]; !old.Stored.Equal(next.Stored) || !bytes.Equal(old.Message.Body, next.Message.Body) {
			commits = append(commits, s.mirrorRetained(ctx, vhost, next))
		}
		delete(retained, next.Topic)
	}
	for id := range sessions {
		commits = append(commits, s.mirrorSession(ctx, vhost, SavedSession{ClientID: id}))
	}
	for topic := range retained {
		commits = append(commits, s.mirrorRetained(ctx, vhost, Retained{Topic: topic}))
	}
	return awaitAll(ctx, commits)
}

// RestartExpiry gives each session of a standby its whole expiry from now on. It comes just before a promotion.
func (s *Store) RestartExpiry(ctx context.Context, vhost string) error {
	var commits []Commit
	for each := range s.Sessions(vhost) {
		commits = append(commits, s.mirrorSession(ctx, vhost, each.saved()))
	}
	return awaitAll(ctx, commits)
}

func awaitAll(ctx context.Context, commits []Commit) (first error) {
	for _, commit := range commits {
		if err := commit.Wait(ctx); first == nil {
			first = err
		}
	}
	return first
}

func (s Session) saved() SavedSession {
	return SavedSession{ClientID: s.ClientID, User: s.User, Expiry: s.Expiry.Truncate(time.Second), Queues: s.Queues, Subscriptions: s.Subscriptions()}
}

func (s SavedSession) equal(other SavedSession) bool {
	return s.User == other.User && s.Expiry == other.Expiry && slices.Equal(s.Queues, other.Queues) && slices.Equal(s.Subscriptions, other.Subscriptions)
}

// mirrorSession removes the session if it has no expiry.
func (s *Store) mirrorSession(ctx context.Context, vhost string, saved SavedSession) Commit {
	if err := checkClientID(saved.ClientID); err != nil {
		return refused(err)
	}
	return s.proposer.offer(ctx, &change{
		kind: mirrorSession, vhost: s.vhostNamed(vhost), clientID: saved.ClientID,
		user: saved.User, expiry: saved.Expiry, queues: saved.Queues, subscriptions: saved.Subscriptions,
	})
}

// mirrorRetained removes the topic's message if this one has no body.
func (s *Store) mirrorRetained(ctx context.Context, vhost string, r Retained) Commit {
	if err := s.checkRetainedSize(&r); err != nil {
		return refused(err)
	}
	return s.proposer.offer(ctx, &change{kind: mirrorRetained, vhost: s.vhostNamed(vhost), retained: &r})
}

// mirrorSession and mirrorRetained do nothing once the vhost has been promoted.
func (tx *txn) mirrorSession(c *client, ch *change) error {
	if c.holder != nil || !tx.topology.isStandby(c.vhost) {
		return nil
	}
	for sub := range c.subscriptions.Values() {
		tx.countSubscription(c.vhost, sub, -1)
	}
	*c = client{vhost: c.vhost, id: c.id}
	if ch.expiry == 0 {
		return nil
	}
	tx.store(c) // so that the old session does not count against the limit
	return tx.restoreSession(c, ch)
}

func (tx *txn) mirrorRetained(vhost string, r *Retained) error {
	if !tx.topology.isStandby(vhost) {
		return nil
	}
	tx.putRetained(keyOf(vhost, r.Topic), nil)
	return tx.retain(vhost, r)
}

func (t viewTopology) isStandby(vhost string) bool { return t.view.Standby(vhost) != nil }
