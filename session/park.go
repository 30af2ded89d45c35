package session

import (
	"context"

	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// ParkProperty is a client property by which the link of a federated exchange asks that what it publishes be
// parked if it has no route. It counts only on a connection from within the process.
const ParkProperty = "warren_park_unroutable"

func (c *Connection) asksToPark() bool {
	_, asks := c.terms.ClientProperties.Get(ParkProperty)
	return asks && c.LocalDelegate() != nil
}

// park also samples the message as unroutable, so that an operator can see which binding is missing.
func (s *Session) park(ctx context.Context, view *router.View, x *router.Exchange, p *quorum.Publication) error {
	err := s.queues.Park(ctx, view, x, p)
	if p.Queues() > 0 {
		view.NoteUnroutable(s.vhost, &p.Message, &p.Properties, false, s.client, s.config.Node.Peers.Now())
	}
	return err
}
