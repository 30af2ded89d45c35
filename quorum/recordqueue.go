package quorum

import (
	"context"

	"github.com/warrenmq/warren/router"
)

// EnsureRecordQueue returns the queue for a protocol's records, and makes it if need be.
func (c *Conn) EnsureRecordQueue(ctx context.Context, vhost, name string) (*router.Queue, error) {
	return c.client.router.EnsureRecordQueue(ctx, vhost, name, c.client.planner.Place)
}
