package session

import (
	"cmp"
	"context"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// A QueueStatus is the answer to a declaration.
type QueueStatus = quorum.Status

// find looks a queue up under the lease. By the time it refuses, every node would.
func (s *Session) find(ctx context.Context, name string) (*router.Queue, error) {
	view, err := s.config.Router.Current(ctx)
	if err := cmp.Or(err, s.guard.CheckExpiry()); err != nil {
		return nil, err
	}
	q, err := view.Queue(s.vhost, name, s.Owner())
	if err != nil {
		return nil, cmp.Or(s.config.Node.Metadata.Barrier(ctx), err)
	}
	return q, nil
}

// findFor is find for someone who needs a right on the queue, and without it learns nothing of it.
func (s *Session) findFor(ctx context.Context, right auth.Right, name string) (*router.Queue, error) {
	if err := s.may(ctx, s.guard.Queue, right, name); err != nil {
		return nil, err
	}
	return s.find(ctx, name)
}

// Declare makes a queue, or checks that an equivalent one exists.
func (s *Session) Declare(ctx context.Context, d router.QueueDeclaration) (QueueStatus, error) {
	d.Vhost = s.vhost
	if err := s.mayDeclareQueue(ctx, &d); err != nil {
		return QueueStatus{}, err
	}
	return s.queues.Declare(s.acting(ctx), d)
}

// Inspect is a passive declaration. Its answer holds on every node.
func (s *Session) Inspect(ctx context.Context, queue string) (QueueStatus, error) {
	q, err := s.find(ctx, queue)
	if err == nil {
		err = s.config.Node.Metadata.Barrier(ctx)
	}
	if err != nil {
		return QueueStatus{}, err
	}
	return s.queues.Inspect(ctx, q)
}

// A QueueDescription is a queue's record, with the names of its nodes.
type QueueDescription struct {
	Queue    *router.Queue
	Leader   string // its preferred leader, while it has none
	Replicas []string
}

// Describe looks a queue up, without asking its leader.
func (s *Session) Describe(ctx context.Context, queue string) (QueueDescription, error) {
	q, err := s.find(ctx, queue)
	if err != nil {
		return QueueDescription{}, err
	}
	d, leader := QueueDescription{Queue: q}, cmp.Or(s.config.Queues.Leaders.Of(q.ID), q.Home)
	for _, member := range s.config.Node.Members.List() {
		if member.ID == leader {
			d.Leader = member.Name
		}
		if _, holds := q.ReplicaOn(member.ID); holds || member.ID == leader {
			d.Replicas = append(d.Replicas, member.Name)
		}
	}
	return d, nil
}

// Purge drops the messages that wait in a queue, delayed ones too, and returns their number.
func (s *Session) Purge(ctx context.Context, queue string) (uint32, error) {
	q, err := s.findFor(ctx, auth.Read, queue)
	if err != nil {
		return 0, err
	}
	messages, err := s.queues.Purge(ctx, q)
	switch purged := event.Number("messages", int64(messages)); {
	case err == nil && messages == 0: // some applications purge whenever they start
		s.record(event.QueuePurged, event.Unaudited, q, purged)
	case err == nil:
		s.record(event.QueuePurged, q.RemovalClass(), q, purged)
	case ctx.Err() != nil: // the command is on its way all the same
		s.record(event.QueuePurged, q.RemovalClass(), q, event.Flag("unanswered", true))
	}
	return messages, err
}

// Delete deletes a queue and returns the number of messages that waited in it. An absent one is fine.
func (s *Session) Delete(ctx context.Context, queue string, ifUnused, ifEmpty bool) (uint32, error) {
	q, err := s.findFor(ctx, auth.Configure, queue)
	if fault.Is(err, fault.NotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return s.queues.Delete(s.acting(ctx), q, ifUnused, ifEmpty)
}

// Get takes a queue's next message, if there is one, and says how many remain.
func (s *Session) Get(ctx context.Context, queue string, noAck bool) (d quorum.Delivery, remaining uint32, ok bool, err error) {
	q, err := s.findFor(ctx, auth.Read, queue)
	if err != nil {
		return d, 0, false, err
	}
	return s.queues.Get(ctx, q, noAck)
}

// Sent says, in each consumer's order, that deliveries are about to be written to the client.
func (s *Session) Sent(tickets []quorum.Ticket) { s.queues.Sent(tickets) }

// Settle ends deliveries. It does not block.
func (s *Session) Settle(outcome quorum.Outcome, tickets []quorum.Ticket) {
	s.queues.Settle(outcome, tickets)
}
