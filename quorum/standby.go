package quorum

import (
	"context"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/standbyformat"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// fatesAtOnce bounds a Reconcile.
const fatesAtOnce = 4096

// The reasons for which a queue cannot be a standby's copy.
var (
	ErrOtherStream = errors.New("the stream has had other messages, and its offsets cannot go back")
	ErrSuperseded  = errors.New("the standby has been promoted, or its link has moved")
)

// An OwnMessagesError says that a queue holds so many messages that are no copies.
type OwnMessagesError uint64

func (n OwnMessagesError) Error() string {
	return fmt.Sprintf("it holds messages that did not come from the first site (%d)", uint64(n))
}

// A Following says whose copy a queue is to be.
type Following struct {
	// Since is the vhost's View.StandbySince. An Attempt shuts out those with lower numbers.
	Since, Attempt uint64
	// These name the queue at the first site. If they are all zero, Follow changes nothing and only fails as it would.
	Site, Queue, Generation uint64
}

// A Copier keeps a queue as the copy of one at another site. It is not safe for concurrent use, nor after an error.
type Copier struct {
	conn    *Conn
	queue   *router.Queue
	attempt uint64
}

// HasLeader reports whether any node is known to lead a queue.
func (c *Client) HasLeader(q *router.Queue) bool { return c.browser.leaders.Of(q.ID) != 0 }

// Follow makes a queue a copy until its vhost is promoted, and returns where it stands. Until then nothing happens to
// its messages by itself. If it was the copy of another queue or generation, it keeps those messages until a Reconcile
// says that the new copy is complete.
func (c *Client) Follow(ctx context.Context, q *router.Queue, f Following) (*Copier, standbyformat.Cursor, error) {
	copier := &Copier{conn: c.operator(), queue: q, attempt: f.Attempt}
	command := &entry.Follow{Link: f.Since, Attempt: f.Attempt, Source: entry.Source{Site: f.Site, Queue: f.Queue, Generation: f.Generation}}
	r, err := copier.call(ctx, command)
	switch {
	case err != nil:
	case r.Result == machine.NotEmpty:
		err = OwnMessagesError(r.Messages)
	case r.Result == machine.InUse:
		err = errors.New("it is still in use")
	case r.Result == machine.Refused:
		err = ErrOtherStream
	}
	return copier, standbyformat.Cursor{Through: r.Messages, Index: r.Consumers}, err
}

func (c *Copier) call(ctx context.Context, command entry.Command) (machine.Reply, error) {
	r, err := c.conn.call(ctx, c.queue, func(*lane) entry.Command { return command })
	if err == nil && r.Result == machine.ExclusiveUse {
		err = ErrSuperseded
	}
	return r, orNotFound(c.queue, err)
}

// Add sends the messages of some changes. They are stored once the next Reconcile has succeeded.
func (c *Copier) Add(ctx context.Context, changes *standbyformat.Changes) error {
	if changes.FirstOffset != 0 {
		if _, err := c.call(ctx, &entry.Reconcile{Attempt: c.attempt, FirstOffset: changes.FirstOffset}); err != nil {
			return err
		}
	}
	for _, each := range changes.Messages {
		m := StoredFrom(each.Message)
		command, err := restoration(c.queue, &m)
		if err != nil {
			return err
		}
		command.History.Copy = entry.Copy{Attempt: c.attempt, Number: each.Number, Published: each.Published}
		if p := m.Preparation; p != nil {
			if err := headers.CheckPreparation(p); err != nil {
				return err
			}
			m.Message.Annotate(func(a *message.Annotations) { a.Prepared = p })
			command.Prepared = headers.PreparedID(p.User, p.ID)
		}
		l, err := c.conn.onLane(c.queue, func(l *lane) { l.addPublish(command, &m.Message, waiter{conn: c.conn}) })
		if err == nil {
			err = c.conn.awaitCapacity(ctx, l)
		}
		if err != nil {
			return orNotFound(c.queue, err)
		}
	}
	return nil
}

// Reconcile drops, parks, releases and commits copies as their fates say. index, unless it is 0, is that of the cursor
// that the next Follow is to return. complete says that every message of the first site's queue has been added.
func (c *Copier) Reconcile(ctx context.Context, fates []standbyformat.Fate, index uint64, complete bool) error {
	for {
		some := fates[:min(len(fates), fatesAtOnce)]
		command := &entry.Reconcile{Attempt: c.attempt}
		if len(some) == len(fates) {
			command.Index, command.Complete = index, complete
		}
		for _, f := range some {
			parked, known := entry.ParseParkReason(f.Parked)
			reason, dead := machine.ParseReason(f.Died)
			if !known || dead != (parked != entry.NotParked && parked != entry.DefaultLimit) {
				return fault.Errorf(fault.PreconditionFailed, "%.40q and %.40q are no reasons to park a message for", f.Parked, f.Died)
			}
			command.Fates = append(command.Fates, entry.Fate{First: f.First, Last: f.Last, Gone: f.Gone, Parked: parked, Reason: uint8(reason)})
		}
		switch r, err := c.call(ctx, command); {
		case err != nil:
			return err
		case r.Result == machine.NotEmpty: // it has more to drop
		case len(some) == len(fates):
			return nil
		default:
			fates = fates[len(some):]
		}
	}
}
