package quorum

import (
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// A message with x-prepare is first enlisted with its vhost's coordinator, which refuses an ID that has been
// decided. Only then does it go to its queues, which hold it hidden. A decision is committed by the coordinator,
// and then sent to the queues that were enlisted.
//
// Whatever a node leaves half done, a finisher completes: the coordinator repeats a decision until every queue has it,
// and a queue makes sure that the coordinator knows of each ID that it holds.

// A Requester is told what has come of a prepared message or a decision. Its methods must not block.
type Requester interface {
	Confirmer
	// Fail says that the request is refused, or cannot be completed. No confirm follows.
	Fail(error)
}

// ReadPreparation reads what a user's message asks with x-prepare. Call it before Route. It returns nil for
// an ordinary message. Any other must be given to Prepare instead of Publish.
func (p *Publication) ReadPreparation(user string) (*message.Preparation, error) {
	p.prepared = entry.PreparedID{}
	if p.Relayed {
		return nil, nil
	}
	asked, err := headers.Preparation(user, &p.Properties)
	if asked != nil {
		p.prepared = headers.PreparedID(user, asked.ID)
		p.Message.Annotate(func(a *message.Annotations) { a.Prepared = asked })
	}
	return asked, err
}

// Prepared reports whether the message has x-prepare.
func (p *Publication) Prepared() bool { return p.prepared != entry.PreparedID{} }

// clone returns a copy that shares no bytes with the publisher's buffer.
func (p *Publication) clone() *Publication {
	kept := *p
	kept.targets = slices.Clone(p.targets)
	kept.Message, _ = message.Decode(p.Message.Append(nil))
	_ = kept.Properties.Parse(kept.Message.Properties) // as they were before
	kept.delayed = kept.Message
	kept.delayed.Annotations = p.delayed.Annotations
	return &kept
}

// Prepare is Publish for a message that is Prepared, even if it has no queue. The requester hears of tag once
// for each queue, or once if there is none.
func (c *Conn) Prepare(ctx context.Context, vhost string, p *Publication, r Requester, tag uint64) error {
	queues := make([]uint64, len(p.targets))
	for i, t := range p.targets {
		queues[i] = uint64(t.Queue.ID)
	}
	enlisted, err := c.enlist(ctx, vhost, &p.Message, queues)
	if err != nil {
		return err
	}
	p, r = p.clone(), c.preparing.track(p.prepared, max(len(queues), 1), r)
	then := func(ctx context.Context, reply machine.Reply) error {
		switch id := p.Message.Annotations.Prepared.ID; {
		case reply.Result == machine.Refused:
			return fault.Errorf(fault.PreconditionFailed, "cannot prepare '%s': the vhost has %d IDs that wait for a decision", id, machine.MaxOpenIDs)
		case reply.Result != machine.OK:
			return fault.Errorf(fault.PreconditionFailed, "cannot prepare '%s': that ID has been %s, so use a new one", id, decided(reply.Result))
		case len(queues) == 0:
			r.Confirm([]uint64{tag}, true)
			return nil
		}
		return c.publish(ctx, p, r, tag)
	}
	return c.addStep(ctx, step{first: enlisted, bytes: costOf(&p.Message) + int64(len(queues))*waiterBytes, then: then, fail: failWith(r)})
}

// failWith gives a client's name to the loss of the coordinator.
func failWith(r Requester) func(error) {
	return func(err error) {
		if errors.Is(err, errGone) {
			err = fault.Errorf(fault.NotFound, "the queue that keeps this vhost's decisions has just been deleted")
		}
		r.Fail(err)
	}
}

// enlist tells the vhost's coordinator that some queues hold a prepared message, or are about to.
func (c *Conn) enlist(ctx context.Context, vhost string, m *message.Message, queues []uint64) (pending *call, err error) {
	coordinator, err := c.client.router.EnsureCoordinator(ctx, vhost, c.client.planner.Place)
	if err != nil {
		return nil, err
	}
	asked, head := m.Annotations.Prepared, *m
	head.Body = nil
	command := &entry.Enlist{
		ID: headers.PreparedID(asked.User, asked.ID), Queues: entry.ListQueues(queues), CheckAfter: asked.CheckAfter * 1000, Checked: asked.CheckQueue != "",
	}
	l, err := c.onLane(coordinator, func(l *lane) {
		l.add(command)
		l.open.AddMessage(&head)
		pending = &call{done: make(chan struct{})}
		l.expect(waiter{conn: c, call: pending, bytes: costOf(&head)})
	})
	if err != nil {
		return nil, c.client.orRemoved(ctx, coordinator, err)
	}
	return pending, c.awaitCapacity(ctx, l)
}

// followVerdict awaits the coordinator's reply to an enlist. If the ID has been decided, it sends a queue that verdict.
func (c *Conn) followVerdict(ctx context.Context, q *router.Queue, id entry.PreparedID, enlisted *call) (machine.Result, error) {
	reply, err := c.await(ctx, enlisted)
	if verdict := reply.Result.Verdict(); err == nil && verdict != entry.Undecided {
		_, err = c.onLane(q, func(l *lane) { l.add(&entry.Decide{ID: id, Verdict: verdict}) })
	}
	return reply.Result, err
}

func decided(r machine.Result) string {
	if r == machine.Committed {
		return "committed"
	}
	return "rolled back"
}

// A Decision commits or rolls back all that a user has prepared under an ID.
type Decision struct {
	Vhost, User, ID string
	Commit          bool
}

// Decide makes a decision, or repeats it. The requester hears of tag once, when it is durable and its queues have it.
// It is told of NotFound if nothing has been prepared under the ID, and of PreconditionFailed if the opposite has been decided.
func (c *Conn) Decide(ctx context.Context, d Decision, r Requester, tag uint64) error {
	verb, command := "roll back", &entry.Resolve{ID: headers.PreparedID(d.User, d.ID), Verdict: entry.RollBack}
	if d.Commit {
		verb, command.Verdict = "commit", entry.Commit
	}
	unknown := func() error {
		return fault.Errorf(fault.NotFound, "cannot %s '%s': user '%s' has prepared nothing under that ID in vhost '%s', or it was decided over %.0f hours ago",
			verb, d.ID, d.User, d.Vhost, router.DecisionMemory.Hours())
	}
	coordinator := c.client.router.View().Coordinator(d.Vhost)
	if coordinator == nil {
		return unknown()
	}
	if d.Commit {
		if err := c.preparing.await(ctx, command.ID); err != nil {
			return err
		}
	}
	then := func(ctx context.Context, reply machine.Reply) error {
		switch verdict := reply.Result.Verdict(); {
		case verdict == entry.Undecided:
			return unknown()
		case verdict != command.Verdict:
			return fault.Errorf(fault.PreconditionFailed, "cannot %s '%s': it has been %s, and the first decision is final", verb, d.ID, decided(reply.Result))
		}
		for _, id := range reply.Queues.IDs() { // another node may have learned of a new queue before this one
			if _, err := c.client.byID().record(ctx, router.QueueID(id)); err != nil {
				return err
			}
		}
		if err := c.announce(coordinator, entry.Decide(*command), reply.Queues, func() { r.Confirm([]uint64{tag}, true) }); err != nil {
			return err
		}
		return c.awaitCapacity(ctx, nil)
	}
	return c.addStep(ctx, step{first: c.start(coordinator, command, false), bytes: 4 * waiterBytes, decision: true, then: then, fail: failWith(r)})
}
