package quorum

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"maps"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/router"
)

// LinkTickets is what a cluster needs before its queues give or take the tickets of package linkwire.
var LinkTickets = cluster.Feature{Name: "a link that carries each message once", Level: 1}

// linkKey names a link of the connection's user.
func (c *Conn) linkKey(name string) entry.LinkKey {
	user := sha256.Sum256([]byte(c.identity().User))
	link := sha256.Sum256(append(user[:], name...))
	return entry.LinkKey{User: binary.BigEndian.Uint32(user[:]), Name: binary.BigEndian.Uint64(link[:])}
}

// readLinkAttempt returns the zero value for a consumer that is no link's.
func (c *Conn) readLinkAttempt(q *router.Queue, sub *Subscription) (none entry.LinkAttempt, err error) {
	given, ok := sub.Arguments.Get(linkwire.NameArgument)
	if !ok {
		return none, nil
	}
	name, isText := given.Text()
	given, _ = sub.Arguments.Get(linkwire.AttemptArgument)
	attempt, _ := given.Int()
	if !isText || attempt < 1 || sub.NoAck {
		return none, fault.Errorf(fault.PreconditionFailed, "invalid arg '%s' for %s: it must be a string, with a positive integer in '%s', for a consumer that acks",
			linkwire.NameArgument, q, linkwire.AttemptArgument)
	}
	if err := c.client.node.Features.Require(LinkTickets); err != nil {
		return none, err
	}
	var series [8]byte
	_, _ = rand.Read(series[:]) // it never fails
	return entry.LinkAttempt{Key: c.linkKey(name), Attempt: uint64(attempt), Series: binary.BigEndian.Uint64(series[:]) | 1}, nil
}

// InspectForLink is Inspect, but also counts the messages that the named link of the connection's user has not acked.
func (c *Conn) InspectForLink(ctx context.Context, q *router.Queue, name string) (Status, error) {
	if err := c.client.node.Features.Require(LinkTickets); err != nil {
		return Status{}, err
	}
	status, err := c.inspect(ctx, q, &entry.Inspect{Link: c.linkKey(name)})
	return status, c.client.orRemoved(ctx, q, err)
}

// addTicket puts a delivery's ticket in its headers, in the place of any that its publisher or a consumer wrote.
func addTicket(m *message.Message, ticket linkwire.Ticket) error {
	if m.Annotations != nil && len(m.Annotations.Modified) > 0 {
		m.Annotate(func(a *message.Annotations) { a.Modified = a.Modified.Without(linkwire.TicketHeader) })
	}
	var p message.Properties
	if err := p.Parse(m.Properties); err != nil {
		return err
	}
	var encoded [linkwire.MaxTicketBytes]byte
	var space [256]byte
	headers, _ := field.AppendWithout(space[:0], p.Get(message.Headers), linkwire.TicketHeader)
	headers = field.AppendText(headers, linkwire.TicketHeader, ticket.Append(encoded[:0]))
	size := len(m.Properties) - len(p.Get(message.Headers)) + 4 + len(headers)
	p.Set(message.Headers, headers)
	m.Properties = p.Append(make([]byte, 0, size))
	return nil
}

// A LinkChannel keeps the order of what a link publishes on one channel. It is for one goroutine.
type LinkChannel struct {
	conn   *Conn
	key    entry.LinkKey
	latest linkwire.Ticket
	// These start afresh when the link goes back to an earlier number.
	sent    map[router.QueueID]uint64 // the latest number for each queue
	sweepAt int                       // the size of sent at which the settled numbers are dropped
	stopped bool
}

// NewLinkChannel is for a link of the connection's user.
func (c *Conn) NewLinkChannel(name string) *LinkChannel {
	return &LinkChannel{conn: c, key: c.linkKey(name), sent: map[router.QueueID]uint64{}}
}

// TakeTicket removes the ticket from a message's headers, and reports whether it had one. It goes before Route.
func (k *LinkChannel) TakeTicket(p *Publication) (found bool, err error) {
	headers, encoded := field.AppendWithout(p.unticketed[:0], p.Properties.Get(message.Headers), linkwire.TicketHeader)
	if encoded == nil {
		return false, nil
	}
	ticket, err := linkwire.ParseTicket(encoded)
	if err != nil {
		return false, fault.Errorf(fault.PreconditionFailed, "invalid header '%s': %v", linkwire.TicketHeader, err)
	}
	if err := k.conn.client.node.Features.Require(LinkTickets); err != nil {
		return false, err
	}
	if len(headers) > 0 {
		p.Properties.Set(message.Headers, headers)
	} else {
		p.Properties.Remove(message.Headers)
	}
	p.unticketed = p.Properties.Append(headers)
	p.Message.Properties = p.unticketed[len(headers):]
	if ticket.Series != k.latest.Series || ticket.Number <= k.latest.Number {
		clear(k.sent)
		k.stopped = false
	}
	k.latest = ticket
	return true, nil
}

// Stop says that the latest message has been returned, so that no later one may be taken before it.
func (k *LinkChannel) Stop() { k.stopped = true }

// Stopped reports whether the latest message follows one that has been returned.
func (k *LinkChannel) Stopped() bool { return k.stopped }

// Publish is Conn.Publish for the message that the latest ticket was taken from.
func (k *LinkChannel) Publish(ctx context.Context, p *Publication, confirmer Confirmer, tag uint64) error {
	p.link = k
	err := k.conn.Publish(ctx, p, confirmer, tag)
	p.link = nil
	return err
}

// ticketFor returns the latest ticket as it goes to one of its message's queues.
func (k *LinkChannel) ticketFor(q router.QueueID) entry.LinkTicket {
	if len(k.sent) >= k.sweepAt {
		maps.DeleteFunc(k.sent, func(_ router.QueueID, number uint64) bool { return number < k.latest.Floor })
		k.sweepAt = 2*len(k.sent) + 16
	}
	ticket := entry.LinkTicket{Key: k.key, Ticket: k.latest, After: k.sent[q]}
	k.sent[q] = k.latest.Number
	return ticket
}
