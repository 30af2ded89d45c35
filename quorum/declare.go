package quorum

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

const (
	// forwardingTimeout is how long a closed queue's dead letters may keep its name from being free.
	forwardingTimeout = 2 * time.Second
	// deleteTimeout is how long an unconditional delete waits for a queue that has no leader.
	deleteTimeout = 10 * time.Second
)

// Status is what a declaration reports.
type Status struct {
	Name                string
	Messages, Consumers uint32
	Created             bool
}

func narrow(n uint64) uint32 { return uint32(min(n, math.MaxUint32)) }

// Declare makes a queue, or checks that an equivalent one exists.
func (c *Conn) Declare(ctx context.Context, d router.QueueDeclaration) (Status, error) {
	c.client.declarations.Add(1)
	for {
		var q *router.Queue
		var created bool
		// A queue that is made after its connection has gone must still be found, and deleted.
		err := c.client.finish(ctx, func(ctx context.Context) (err error) {
			if q, created, err = c.client.router.DeclareQueue(ctx, d, c.owner, c.client.planner.Place); err == nil && q.Exclusive {
				c.own(q.ID)
			}
			return err
		})
		if err != nil {
			return Status{}, err
		}
		if created {
			return Status{Name: q.Name, Created: true}, nil
		}
		if status, known := c.polledStatus(ctx, q); known {
			return status, nil
		}
		status, err := c.inspect(ctx, q, &entry.Inspect{Declares: true})
		if !errors.Is(err, errGone) {
			return status, err
		}
		if err := c.client.removeRecord(ctx, q); err != nil { // it has closed, so the name is free
			return Status{}, err
		}
	}
}

// finish runs a change that goes on if ctx ends, for the actor of ctx.
func (c *Client) finish(ctx context.Context, change func(context.Context) error) error {
	actor := event.ActorOf(ctx)
	return c.tasks.Finish(ctx, func(ctx context.Context) error { return change(event.WithActor(ctx, actor)) })
}

// orNotFound gives the client's name to errGone.
func orNotFound(q *router.Queue, err error) error {
	if errors.Is(err, errGone) {
		return fault.Errorf(fault.NotFound, "no %s", q)
	}
	return err
}

// orRemoved is orNotFound for a client, which may go on to declare the name anew. The closed queue's
// record would refuse that, so it goes first.
func (c *Client) orRemoved(ctx context.Context, q *router.Queue, err error) error {
	if errors.Is(err, errGone) {
		err = cmp.Or(c.removeRecord(ctx, q), err)
	}
	return orNotFound(q, err)
}

// Inspect is a passive declaration.
func (c *Conn) Inspect(ctx context.Context, q *router.Queue) (Status, error) {
	status, err := c.inspect(ctx, q, &entry.Inspect{})
	return status, c.client.orRemoved(ctx, q, err)
}

func (c *Conn) inspect(ctx context.Context, q *router.Queue, command *entry.Inspect) (Status, error) {
	r, err := c.call(ctx, q, func(*lane) entry.Command { return command })
	return Status{Name: q.Name, Messages: narrow(r.Messages), Consumers: narrow(r.Consumers)}, err
}

// Purge drops the messages that wait in a queue, delayed and parked ones too, and returns their number.
func (c *Conn) Purge(ctx context.Context, q *router.Queue) (uint32, error) {
	if q.Type == router.Stream {
		return 0, fault.Errorf(fault.NotImplemented, "queue.purge not supported by stream queues %s", q)
	}
	r, err := c.call(ctx, q, func(*lane) entry.Command { return &entry.Purge{Client: c.whoFor(q)} })
	if r.WasReadAhead {
		time.Sleep(readAheadHold) // until then, another node may hand over a purged message
	}
	return narrow(r.Messages), c.client.orRemoved(ctx, q, err)
}

// Delete deletes a queue and returns the number of messages that waited in it.
func (c *Conn) Delete(ctx context.Context, q *router.Queue, ifUnused, ifEmpty bool) (uint32, error) {
	if q.Deleted() && !ifEmpty { // it has closed already, and this gives up its dead letters
		return 0, c.client.router.RemoveQueues(ctx, q.ID)
	}
	return c.delete(ctx, q, &entry.Delete{IfUnused: ifUnused, IfEmpty: ifEmpty})
}

// delete closes the queue in its own log, where the conditions are decided, and removes its record.
func (c *Conn) delete(ctx context.Context, q *router.Queue, command *entry.Delete) (uint32, error) {
	bounded := ctx
	if !command.IfUnused && !command.IfEmpty {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeoutCause(ctx, deleteTimeout, errGone)
		defer cancel()
	}
	r, err := c.closeQueue(bounded, q, command)
	switch {
	case q.Deleted() && errors.Is(err, errGone):
		return 0, fault.Errorf(fault.PreconditionFailed, "%s not empty", q)
	case err != nil && !errors.Is(err, errGone):
		return 0, err
	case r.Result == machine.NotEmpty && q.Coordinates():
		return 0, fault.Errorf(fault.PreconditionFailed, "%s not empty: it has IDs of prepared messages that wait for a decision", q)
	case r.Result == machine.NotEmpty:
		return 0, fault.Errorf(fault.PreconditionFailed, "%s not empty", q)
	case r.Result == machine.InUse:
		return 0, fault.Errorf(fault.PreconditionFailed, "%s in use", q)
	}
	if err != nil { // the queue did not answer, or had closed before
		_, err := c.client.freeName(ctx, q, nil)
		return 0, err
	}
	first, err := c.client.freeName(ctx, q, &r.Messages)
	if !first { // whoever removes the record does not know who closed the queue
		c.client.audit.Amend(ctx, q.DeletedEvent(event.ActorOf(ctx).Via, &r.Messages))
	}
	return narrow(r.Messages), err
}

// closeQueue sends a Delete. Dead letters and unacked messages keep a queue from being empty, but often only
// for a moment, as when an ack comes through another node. So it asks again for a while if they are all that is left.
func (c *Conn) closeQueue(ctx context.Context, q *router.Queue, command *entry.Delete) (machine.Reply, error) {
	deadline := time.Now().Add(forwardingTimeout)
	for pause := time.Millisecond; ; pause *= 2 {
		r, err := c.call(ctx, q, func(*lane) entry.Command { return command })
		if err != nil || r.Result != machine.NotEmpty || r.Messages == 0 || time.Until(deadline) < pause {
			return r, err
		}
		select {
		case <-ctx.Done():
			return r, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// removeRecord is freeName for a client that has only come across the closed queue, and so is not who deleted it.
func (c *Client) removeRecord(ctx context.Context, q *router.Queue) error {
	_, err := c.freeName(event.WithActor(ctx, event.Actor{}), q, nil)
	return err
}

// freeName removes the record of a closed queue, and reports whether it was the first to. If the queue's dead
// letters are not all forwarded in time, it goes on with them under another name.
func (c *Client) freeName(ctx context.Context, q *router.Queue, messages *uint64) (first bool, err error) {
	forwarding := !c.awaitForwarding(ctx, q)
	first, err = c.router.DeleteQueue(ctx, router.Deletion{Queue: q.ID, Messages: messages, Forwarding: forwarding})
	if renamed := c.router.View().QueueByID(q.ID); err == nil && renamed != nil && !q.Deleted() {
		c.logger.Warn("a deleted queue still has dead letters to forward, and stays under another name until then",
			"vhost", q.Vhost, "queue", q.Name, "name", renamed.Name)
	}
	return first, err
}

// awaitForwarding reports whether a closed queue is done with its dead letters. If it still has some,
// its leader gets some time to finish and to remove the record itself.
func (c *Client) awaitForwarding(ctx context.Context, q *router.Queue) bool {
	l := c.lane(q)
	l.mu.Lock()
	forwards := l.forwards
	l.mu.Unlock()
	if !forwards {
		return true
	}
	bounded, cancel := context.WithTimeout(ctx, forwardingTimeout)
	defer cancel()
	return c.reconciler.AwaitRemoval(bounded, q.ID) == nil
}
