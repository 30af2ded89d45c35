package mqttstate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// publishDueWill publishes a will if it is this node's to publish, and then has it forgotten.
func (s *Store) publishDueWill(ctx context.Context, key string) {
	if err := s.config.Node.Metadata.AwaitLease(ctx); err != nil { // without one, another node may have taken it
		return
	}
	current := s.state.Load()
	w := current.dueWills.Get(key)
	if w == nil || w.publisher != s.self {
		return
	}
	v := *current.vhosts.Get(w.vhost)
	if s.topology().hasVhost(v) {
		switch err := s.publishWill(ctx, w); {
		case err == nil:
			s.counters.willsPublished.Add(1)
		case isFinal(err):
			s.counters.willsRefused.Add(1)
		default:
			s.pauseAfter(ctx, "cannot yet publish an MQTT will", err)
			return
		}
	}
	// It fails only if the node stops or the vhost is gone.
	_ = s.proposer.submit(&change{kind: forgetWill, vhost: v, clientID: w.clientID, willNumber: w.number}).Wait(ctx)
}

func (s *Store) routesToAny(w *dueWill, queues map[router.QueueID]bool) bool {
	m := w.will.Message
	var properties message.Properties
	if properties.Parse(m.Properties) != nil {
		return false
	}
	targets, _ := s.config.Router.View().Route(w.vhost, &m, &properties, nil) // the publish reports any error
	return slices.ContainsFunc(targets, func(t router.Target) bool { return queues[t.Queue.ID] })
}

// isFinal reports whether a publish would be refused again.
func isFinal(err error) bool {
	refusal, ok := errors.AsType[*fault.Error](err)
	return ok && !slices.Contains([]fault.Kind{fault.Unavailable, fault.Overloaded, fault.Internal}, refusal.Kind)
}

// publishWill acts with the rights that the will's user has now. A refusal is recorded in the node's errors.
func (s *Store) publishWill(ctx context.Context, w *dueWill) error {
	client := incident.Client{User: incident.Cut(w.user), Name: incident.Cut(w.clientID)}
	guard, err := s.guardOf(ctx, w)
	if err != nil {
		s.config.Sessions.Incidents().Note(incident.Request, w.vhost, client, err, s.Now())
		return err
	}
	m := w.will.Message
	return s.config.Sessions.Request(ctx, w.vhost, client, guard, func(as *session.Session) error {
		if err := cmp.Or(guard.Enter(), guard.Publish(m.Exchange, m.RoutingKey)); err != nil {
			return err
		}
		// A will that was held up must not replace what its client has retained since it came back.
		if w.will.Retain && !s.state.Load().retained.Get(keyOf(w.vhost, w.will.Topic)).supersedes(w.since) {
			if err := s.retainWill(ctx, w, client); err != nil {
				return err
			}
		}
		receipt, err := as.Publish(ctx, m, session.PublishOptions{})
		if receipt.Refused {
			return fault.Errorf(fault.PreconditionFailed, "a queue has refused the will on topic '%.200s', as it is full or out of reach", w.will.Topic)
		}
		return err
	})
}

// guardOf does not heed a token's expiry, which may be the very reason why the will is due.
func (s *Store) guardOf(ctx context.Context, w *dueWill) (*auth.Guard, error) {
	users := s.config.Router.Auth()
	if w.will.Delegate == "" {
		return users.Guard(w.user, w.vhost).ForClient(w.clientID), nil
	}
	delegate, err := auth.DecodeDelegate(w.will.Delegate)
	if err != nil {
		return nil, fault.Errorf(fault.PreconditionFailed, "the will's user cannot be read: %v", err)
	}
	p, err := users.Assume(ctx, delegate)
	if err != nil {
		return nil, err
	}
	return users.GuardOf(p, w.vhost).ForClient(w.clientID), nil
}

// retainWill only records a refusal, so that the will's subscribers get it even if it cannot be retained.
func (s *Store) retainWill(ctx context.Context, w *dueWill, client incident.Client) error {
	r := Retained{Topic: w.will.Topic, Message: w.will.Message, QoS: w.will.QoS}
	if w.will.Expiry > 0 {
		r.Expires = s.Now().Add(w.will.Expiry)
	}
	err := s.Retain(ctx, w.vhost, r).Wait(ctx)
	if fault.Is(err, fault.Overloaded) || isFinal(err) {
		s.config.Sessions.Incidents().Note(incident.Request, w.vhost, client, err, s.Now())
		return nil
	}
	return err
}
