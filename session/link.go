package session

import (
	"context"

	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/quorum"
)

// TakesLinkTickets reports whether the cluster's queues give and take the tickets of package linkwire.
func (s *Service) TakesLinkTickets() bool {
	return s.config.Node.Features.Level() >= quorum.LinkTickets.Level
}

// InspectForLink is Inspect, but also counts the messages that the named link has not acked.
func (s *Session) InspectForLink(ctx context.Context, queue, link string) (QueueStatus, error) {
	q, err := s.find(ctx, queue)
	if err != nil {
		return QueueStatus{}, err
	}
	return s.queues.InspectForLink(ctx, q, link)
}

// newLinkChannel returns nil unless the client has said that it is a link.
func (c *Connection) newLinkChannel() *quorum.LinkChannel {
	given, _ := c.terms.ClientProperties.Get(linkwire.NameProperty)
	if name, ok := given.Text(); ok {
		return c.session.queues.NewLinkChannel(name)
	}
	return nil
}

// takeTicket starts a publish on a link's connection. It refuses a message that follows a returned one.
// A ticket counts only with a confirm, without which the link could not know what to send again.
func (p *publisher) takeTicket(pub *quorum.Publication) (refused bool, err error) {
	found, err := p.link.TakeTicket(pub)
	p.ticketed = found && p.confirms
	if p.ticketed && p.link.Stopped() {
		p.Confirm([]uint64{p.ch.Out.expectConfirm(1)}, false)
		return true, nil
	}
	return false, err
}
