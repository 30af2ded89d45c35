package mqttstate

import (
	"context"
	"iter"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/tree"
)

// Retain replaces a topic's retained message, or clears it if the body is empty. It checks no right, and keeps none
// of r's bytes. Calls on one node take effect in order. It waits only while too much is uncommitted.
//
// The commit fails with PreconditionFailed if the message is too large, and with Overloaded if the store is full.
// The topic then keeps the message that it had.
func (s *Store) Retain(ctx context.Context, vhost string, r Retained) Commit {
	if len(r.Message.Body) == 0 {
		r = Retained{Topic: r.Topic}
	}
	if err := s.checkRetainedSize(&r); err != nil {
		return refused(err)
	}
	r.Stored = s.Now()
	if old := s.stateOf(vhost).retained.Get(keyOf(vhost, r.Topic)); old != nil && old.Stored.After(r.Stored) { // the clock has been set back
		r.Stored = old.Stored
	}
	return s.proposer.offer(ctx, &change{kind: retain, vhost: s.vhostNamed(vhost), retained: &r})
}

func (s *Store) checkRetainedSize(r *Retained) error {
	if limit := s.config.MaxRetainedMessageBytes; len(r.Message.Body) > 0 && r.Bytes() > limit {
		return fault.Errorf(fault.PreconditionFailed,
			"cannot retain a message on topic '%.200s': it takes %d bytes, and the limit for a retained message is %d", r.Topic, r.Bytes(), limit)
	}
	return nil
}

// Retained yields the unexpired messages whose topics match a filter, in order of topic. It takes no lock, and
// sees the messages as they were at the call, so the caller may be slow. They must not be changed.
func (s *Store) Retained(vhost, filter string) iter.Seq[Retained] {
	prefix, hasWildcard := literalPrefix(filter)
	candidates := s.retainedFrom(vhost, prefix)
	return func(yield func(Retained) bool) {
		for r := range candidates {
			// A topic comes first among those that begin with it.
			if Matches(filter, r.Topic) && !yield(r) || !hasWildcard {
				return
			}
		}
	}
}

// AllRetained is Retained for every topic, those that begin with $ too.
func (s *Store) AllRetained(vhost string) iter.Seq[Retained] { return s.retainedFrom(vhost, "") }

func (s *Store) retainedFrom(vhost, topicPrefix string) iter.Seq[Retained] {
	all := tree.WithPrefix(s.stateOf(vhost).retained, keyOf(vhost, topicPrefix))
	return func(yield func(Retained) bool) {
		for r := range all {
			if (r.Expires.IsZero() || !r.expired(s.Now())) && !yield(*r) {
				return
			}
		}
	}
}
