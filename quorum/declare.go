package quorum

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

const (
	// forwardingPatience is how long a closed queue's dead letters may hold up its removal.
	forwardingPatience = 2 * time.Second
	// deletePatience is how long an unconditional delete waits for a queue that has no leader.
	deletePatience = 10 * time.Second
)

// Status is what a declaration reports.
type Status struct {
	Name                string
	Messages, Consumers uint32
	Created             bool
}

func narrow(n uint64) uint32 { return uint32(min(n, math.MaxUint32)) }

// Declare makes a queue, or checks that an equivalent one exists.
func (s *Session) Declare(ctx context.Context, d router.QueueDeclaration) (Status, error) {
	d.Vhost = s.vhost
	if err := s.mayDeclareQueue(ctx, &d); err != nil {
		return Status{}, err
	}
	s.s.declarations.Add(1)
	for {
		var q *router.Queue
		var created bool
		// A queue that is made after its connection has gone must still be found, and deleted.
		err := s.s.outlive(ctx, func(ctx context.Context) (err error) {
			if q, created, err = s.s.router.DeclareQueue(ctx, d, s.owner, s.s.Place); err == nil && q.Exclusive {
				s.own(q.ID)
			}
			return err
		})
		if err != nil {
			return Status{}, err
		}
		if created {
			return Status{Name: q.Name, Created: true}, nil
		}
		status, err := s.inspect(ctx, q)
		if !errors.Is(err, errGone) {
			return status, err
		}
		if err := s.s.bury(ctx, q); err != nil { // it has closed, so the name is free
			return Status{}, err
		}
	}
}

// Declarations counts the declarations of queues through this node, whether or not they made one.
func (s *Service) Declarations() uint64 { return s.declarations.Load() }

// find looks a queue up under the lease. By the time it refuses, every node would.
func (s *Session) find(ctx context.Context, name string) (*router.Queue, error) {
	view, err := s.s.router.Current(ctx)
	if err != nil {
		return nil, err
	}
	q, err := view.Queue(s.vhost, name, s.owner)
	if err != nil {
		return nil, cmp.Or(s.s.node.Metadata.Barrier(ctx), err)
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

// orNotFound gives the client's name to errGone.
func orNotFound(q *router.Queue, err error) error {
	if errors.Is(err, errGone) {
		return fault.Errorf(fault.NotFound, "no %s", q)
	}
	return err
}

// orBuried is orNotFound for a client, which may go on to declare the name anew. The closed queue's
// record would refuse that, so it goes first, unless that would cost dead letters.
func (s *Service) orBuried(ctx context.Context, q *router.Queue, err error) error {
	if errors.Is(err, errGone) && s.awaitForwarding(ctx, q) {
		err = cmp.Or(s.router.RemoveQueues(ctx, q.ID), err)
	}
	return orNotFound(q, err)
}

// Inspect is a passive declaration. Its answer holds on every node.
func (s *Session) Inspect(ctx context.Context, queue string) (Status, error) {
	q, err := s.find(ctx, queue)
	if err == nil {
		err = s.s.node.Metadata.Barrier(ctx)
	}
	if err != nil {
		return Status{}, err
	}
	status, err := s.inspect(ctx, q)
	return status, s.s.orBuried(ctx, q, err)
}

func (s *Session) inspect(ctx context.Context, q *router.Queue) (Status, error) {
	r, err := s.call(ctx, q, func(*lane) entry.Command { return &entry.Inspect{} })
	return Status{Name: q.Name, Messages: narrow(r.Messages), Consumers: narrow(r.Consumers)}, err
}

// Purge drops the messages that wait in a queue, delayed ones too, and returns their number.
func (s *Session) Purge(ctx context.Context, queue string) (uint32, error) {
	q, err := s.findFor(ctx, auth.Read, queue)
	if err != nil {
		return 0, err
	}
	if q.Type == router.Stream {
		return 0, fault.Errorf(fault.NotImplemented, "queue.purge not supported by stream queues %s", q)
	}
	r, err := s.call(ctx, q, func(*lane) entry.Command { return &entry.Purge{} })
	return narrow(r.Messages), s.s.orBuried(ctx, q, err)
}

// Delete deletes a queue and returns the number of messages that waited in it. An absent one is fine.
func (s *Session) Delete(ctx context.Context, queue string, ifUnused, ifEmpty bool) (uint32, error) {
	q, err := s.findFor(ctx, auth.Configure, queue)
	if fault.Is(err, fault.NotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return s.delete(ctx, q, &entry.Delete{IfUnused: ifUnused, IfEmpty: ifEmpty})
}

// delete closes the queue in its own log, where the conditions are decided, and removes its record.
func (s *Session) delete(ctx context.Context, q *router.Queue, command *entry.Delete) (uint32, error) {
	patience := ctx
	if !command.IfUnused && !command.IfEmpty {
		var cancel context.CancelFunc
		patience, cancel = context.WithTimeoutCause(ctx, deletePatience, errGone)
		defer cancel()
	}
	r, err := s.call(patience, q, func(*lane) entry.Command { return command })
	switch {
	case err != nil && !errors.Is(err, errGone):
		return 0, err
	case r.Result == machine.NotEmpty:
		return 0, fault.Errorf(fault.PreconditionFailed, "%s not empty", q)
	case r.Result == machine.InUse:
		return 0, fault.Errorf(fault.PreconditionFailed, "%s in use", q)
	}
	return narrow(r.Messages), s.s.bury(ctx, q)
}

// bury removes the record of a closed queue, even if its dead letters are not all forwarded in time.
func (s *Service) bury(ctx context.Context, q *router.Queue) error {
	if !s.awaitForwarding(ctx, q) && ctx.Err() == nil {
		s.logger.Warn("deleting a queue whose dead letters have not all reached their targets", "vhost", q.Vhost, "queue", q.Name)
	}
	return s.router.RemoveQueues(ctx, q.ID)
}

// awaitForwarding reports whether a closed queue is done with its dead letters. If it still has some,
// its leader gets some time to finish and to remove the record itself.
func (s *Service) awaitForwarding(ctx context.Context, q *router.Queue) bool {
	l := s.lane(q)
	l.mu.Lock()
	forwards := l.forwards
	l.mu.Unlock()
	if !forwards {
		return true
	}
	patience, cancel := context.WithTimeout(ctx, forwardingPatience)
	defer cancel()
	return s.reconciled.Await(patience, func() bool { return s.router.View().Removed(q.ID) }) == nil
}
