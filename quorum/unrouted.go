package quorum

import (
	"context"

	"github.com/warrenmq/warren/router"
)

// Park is for a message from an upstream exchange that Route has found no queue for. It is given the exchange's
// UnroutedQueue, unless it was only bound for a further broker that it may not reach.
func (c *Conn) Park(ctx context.Context, view *router.View, x *router.Exchange, p *Publication) error {
	if view.MeetsHopLimit(x, &p.Message, &p.Properties) {
		return nil
	}
	q, err := c.client.router.UnroutedQueue(ctx, x, c.client.planner.Place)
	if err == nil {
		p.targets, p.NeedsQueue = append(p.targets, router.Target{Queue: q}), true
	}
	return err
}
