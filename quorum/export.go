package quorum

import (
	"context"
	"errors"
	"math"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// Position returns a point in a queue's log that follows all that was confirmed before the call. It waits
// while the queue has no majority.
func (c *Client) Position(ctx context.Context, q *router.Queue) (uint64, error) {
	index, err := c.operator().mark(ctx, q)
	if fault.Is(err, fault.NotFound) && !c.router.View().Removed(q.ID) {
		return math.MaxUint64, nil // it has closed, so nothing comes in any more, but it may still have dead letters
	}
	return index, err
}

// Export calls each with every message that came into a queue after one Position, or 0, and up to another.
// A message that leaves the queue meanwhile may be left out. The queue goes on, and nothing in it changes.
//
// Importing the messages in this order makes the same queue again. First come those that it retains; then the
// ready ones, with those that are unacked back in their places; then those that are not due yet; then the parked
// ones; the dead letters that still wait for a target; and last the prepared ones. Their bytes must not be
// changed. Keeping them keeps a whole log entry in memory.
//
// Export waits while the queue has no leader. If it fails midway, as when the leader's node dies, it
// must be done again from the start.
func (c *Client) Export(ctx context.Context, q *router.Queue, since, through uint64, each func(Stored) error) (err error) {
	_, listErr := c.browser.list(ctx, q, replica.Query{Since: since, Through: through}, func(l *replica.Listed) bool {
		m := stored(l)
		m.Story = eventsOf(l.Story, c.router.View())
		m.Rewound = l.Content.Annotations != nil && l.Content.Annotations.RewoundInto == uint64(q.ID)
		err = each(m)
		return err == nil
	})
	if err != nil {
		return err
	}
	return listErr
}

// Count returns the number of messages in a queue, in whatever state. Those that it only retains are not in it.
func (c *Client) Count(ctx context.Context, q *router.Queue) (count uint64, err error) {
	counts, err := c.browser.list(ctx, q, replica.Query{}, func(*replica.Listed) bool { return false })
	for _, n := range counts {
		count += n
	}
	return count, err
}

// mark returns the index of an entry that follows all that the connection has sent to the queue.
func (c *Conn) mark(ctx context.Context, q *router.Queue) (index uint64, err error) {
	r, err := c.call(ctx, q, func(*lane) entry.Command { return &entry.Mark{} })
	return r.Messages, orNotFound(q, err)
}

// An Import appends exported messages to a queue, in order. It is not safe for concurrent use.
type Import struct {
	conn     *Conn
	queue    *router.Queue
	enlisted []enlistment // since the last Confirm
}

// An enlistment is the coordinator's awaited word on the ID of an imported message.
type enlistment struct {
	id    entry.PreparedID
	reply *call
}

// Import starts an import.
func (c *Client) Import(q *router.Queue) *Import { return &Import{conn: c.operator(), queue: q} }

// Add appends a copy of a message, and waits only while too much is unconfirmed. It heeds Message, Due,
// Expires, Deliveries, Died, ParkedFor, Preparation, Story and Rewound. No exchange is involved, and the message keeps
// its own and its routing key.
//
// The queue has had the message before, so it is neither refused as one too many nor dropped as a duplicate.
// A time of expiry that has passed takes effect at once. A message that is Settled goes to the queue's past, or
// nowhere if the queue does not retain.
func (i *Import) Add(ctx context.Context, m Stored) error {
	command, err := restoration(i.queue, &m)
	if err != nil {
		return err
	}
	story, err := storyOf(m.Story, i.conn.client.router.View(), i.queue.Vhost)
	if err == nil && story.Ended() && m.Preparation != nil {
		err = errors.New("it is prepared, and its story has ended")
	}
	if err != nil {
		return fault.Errorf(fault.PreconditionFailed, "invalid message for %s: %v", i.queue, err)
	}
	command.History.Story = story.Encode()
	if m.Rewound {
		m.Message.Annotate(func(a *message.Annotations) { a.RewoundInto = uint64(i.queue.ID) })
	}
	if m.Preparation != nil {
		if command.Prepared, err = i.enlist(ctx, &m); err != nil {
			return err
		}
	}
	l, err := i.conn.onLane(i.queue, func(l *lane) {
		l.identify(i.conn, i.queue)
		l.addPublish(command, &m.Message, waiter{conn: i.conn})
	})
	if err != nil {
		return orNotFound(i.queue, err)
	}
	return i.conn.awaitCapacity(ctx, l)
}

// enlist tells the coordinator of a prepared message.
func (i *Import) enlist(ctx context.Context, m *Stored) (id entry.PreparedID, err error) {
	if err := headers.CheckPreparation(m.Preparation); err != nil {
		return id, err
	}
	m.Message.Annotate(func(a *message.Annotations) { a.Prepared = m.Preparation })
	id = headers.PreparedID(m.Preparation.User, m.Preparation.ID)
	pending, err := i.conn.enlist(ctx, i.queue.Vhost, &m.Message, []uint64{uint64(i.queue.ID)})
	if err == nil {
		i.enlisted = append(i.enlisted, enlistment{id, pending})
	}
	return id, err
}

// Confirm returns nil once the queue has committed all that was added so far. More may follow.
func (i *Import) Confirm(ctx context.Context) error {
	if err := i.followDecisions(ctx); err != nil {
		return err
	}
	_, err := i.conn.mark(ctx, i.queue)
	return err
}

// followDecisions commits or rolls back the prepared messages whose IDs have been decided since they were exported.
func (i *Import) followDecisions(ctx context.Context) error {
	i.conn.Flush()
	for ; len(i.enlisted) > 0; i.enlisted = i.enlisted[1:] {
		if _, err := i.conn.followVerdict(ctx, i.queue, i.enlisted[0].id, i.enlisted[0].reply); err != nil {
			return orNotFound(i.queue, err)
		}
	}
	return nil
}

func restoration(q *router.Queue, m *Stored) (command entry.Publish, err error) {
	var properties message.Properties
	if err := properties.Parse(m.Message.ForAMQP091().Properties); err != nil {
		return command, fault.Errorf(fault.PreconditionFailed, "invalid message for %s: %v", q, err)
	}
	if max(len(m.Message.Exchange), len(m.Message.RoutingKey)) > math.MaxUint8 {
		return command, fault.Errorf(fault.PreconditionFailed, "invalid message for %s: its exchange or routing key is longer than 255 bytes", q)
	}
	reason, dead := machine.ParseReason(m.Died)
	if !dead && m.Died != "" {
		return command, fault.Errorf(fault.PreconditionFailed, "invalid message for %s: %.40q is no reason to die for", q, m.Died)
	}
	parked, known := entry.ParseParkReason(m.ParkedFor)
	if !known || parked != entry.NotParked && dead == (parked == entry.DefaultLimit) {
		return command, fault.Errorf(fault.PreconditionFailed, "invalid message for %s: %.40q is no reason to park it for", q, m.ParkedFor)
	}
	command.BodyBytes = uint32(len(m.Message.Body))
	if command.Attributes, err = headers.Traits(&properties); err != nil {
		return command, err
	}
	keys := headers.ReadKeys(&properties)
	keys.AddTo(&command.Attributes, router.Target{Queue: q})
	command.OrderKey = headers.OrderKey(q.Settings.OrderedBy, &m.Message, &properties)
	command.DeliverAt = 0
	if !m.Due.IsZero() {
		command.DeliverAt = m.Due.UnixMicro()
	}
	command.History = entry.History{Restored: true, Failures: m.Deliveries, Dead: dead, Reason: uint8(reason), Parked: parked}
	if !m.Expires.IsZero() {
		command.History.Expires = max(m.Expires.UnixMicro(), 1)
	}
	return command, nil
}
