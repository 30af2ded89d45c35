package router

import (
	"cmp"
	"context"

	"github.com/warrenmq/warren/internal/fault"
)

// A node's default queue type is written into each vhost that has none, and is not looked up at a declare.
// So every node gives a queue the same type, whatever its own setting.

// SetDefaultQueueType says, before the node starts, which type the vhosts get that name none.
func (r *Router) SetDefaultQueueType(kind QueueType) { r.defaultQueueType = kind }

// DefaultQueueType is the type that this node gives to vhosts that name none.
func (r *Router) DefaultQueueType() QueueType { return cmp.Or(r.defaultQueueType, Classic) }

// ApplyDefaultQueueType gives that type to the vhosts that exist and have none.
func (r *Router) ApplyDefaultQueueType(ctx context.Context) error {
	if r.DefaultQueueType() == Classic {
		return nil
	}
	for host := range r.View().Vhosts() {
		if host.DefaultQueueType != "" {
			continue
		}
		if _, err := r.PutVhost(ctx, VhostChange{Name: host.Name, MustExist: true}); err != nil && !fault.Is(err, fault.NotFound) {
			return err
		}
	}
	return nil
}

// withDefaultQueueType completes a change that would leave its vhost with no type.
func (r *Router) withDefaultQueueType(c VhostChange) VhostChange {
	if r.DefaultQueueType() == Classic {
		return c
	}
	var kind QueueType
	if host := r.View().Vhost(c.Name); host != nil {
		kind = host.DefaultQueueType
	}
	setIfGiven(&kind, c.DefaultQueueType)
	if kind == "" || kind == undefinedType {
		c.DefaultQueueType = new(r.defaultQueueType)
	}
	return c
}
