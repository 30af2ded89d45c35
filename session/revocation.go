package amqp

import (
	"context"
	"time"

	"github.com/warrenmq/warren/amqp/internal/quota"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/router"
)

// quotaTimeout bounds the wait for a place under a cluster-wide limit.
const quotaTimeout = 5 * time.Second

// enter opens a vhost for the user who has logged in.
func (c *connection) enter(name string) error {
	routes := c.server.config.Router
	vhost := routes.View().Vhost(name)
	if vhost == nil {
		return reply.Errorf(reply.NotAllowed, "vhost %s not found", name)
	}
	c.vhost, c.vhostCreatedIndex, c.guard = name, vhost.CreatedIndex, routes.Guard(c.user.Name, name)
	if err := c.guard.Enter(); err != nil {
		return err
	}
	key := quota.Key{Kind: quota.VhostConnections, Name: name}
	if limit, ok := c.take(key, vhost.Limits, auth.MaxConnections); !ok {
		return reply.Errorf(reply.NotAllowed,
			"access to vhost '%s' refused for user '%s': connection limit (%d) is reached", name, c.user.Name, limit)
	}
	c.taken = append(c.taken, key)
	key = quota.Key{Kind: quota.UserConnections, Name: c.user.Name}
	if limit, ok := c.take(key, c.userLimits(), auth.MaxConnections); !ok {
		return reply.Errorf(reply.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached", c.user.Name, limit)
	}
	c.taken = append(c.taken, key)
	return c.server.admit(c)
}

func (c *connection) userLimits() auth.Limits {
	if user := c.server.config.Router.View().Access().User(c.user.Name); user != nil {
		return user.Limits
	}
	return nil
}

// take counts one more under the named limit, and reports whether there was room.
func (c *connection) take(key quota.Key, limits auth.Limits, name string) (limit int64, ok bool) {
	limit, limited := limits.Get(name)
	if !limited {
		c.server.quotas.Add(key)
		return 0, true
	}
	ctx, cancel := context.WithTimeout(c.ctx, quotaTimeout)
	defer cancel()
	return limit, c.server.quotas.Take(ctx, key, limit)
}

func (c *connection) channelKey() quota.Key {
	return quota.Key{Kind: quota.UserChannels, Name: c.user.Name}
}

func (c *connection) takeChannel() error {
	c.session.Flush() // it may have to wait
	if limit, ok := c.take(c.channelKey(), c.userLimits(), auth.MaxChannels); !ok {
		return reply.Errorf(reply.NotAllowed,
			"number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", c.user.Name, limit)
	}
	return nil
}

// orphaned returns the reason to close a connection whose user or vhost has been deleted, or nil.
func (c *connection) orphaned(view *router.View) error {
	if user := view.Access().User(c.user.Name); user == nil || user.CreatedIndex != c.user.CreatedIndex {
		return reply.Errorf(reply.ConnectionForced, "user '%s' is deleted", c.user.Name)
	}
	if vhost := view.Vhost(c.vhost); vhost == nil || vhost.CreatedIndex != c.vhostCreatedIndex {
		return reply.Errorf(reply.ConnectionForced, "vhost '%s' is deleted", c.vhost)
	}
	return nil
}

// accessChanged runs where the metadata is applied, so before the change is answered. It leaves the
// matching of patterns to the connections' writers.
func (s *Server) accessChanged(change router.AccessChange) {
	view := s.config.Router.View()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, vhost := range change.DeletedVhosts {
		delete(s.departedFrom, vhost)
	}
	deletions := len(change.DeletedUsers)+len(change.DeletedVhosts) > 0
	for c := range s.admitted {
		if deletions {
			if err := c.orphaned(view); err != nil {
				c.abort(err)
			}
		}
		if c.consumers.Load() > 0 {
			c.out.rouse()
		}
	}
}

// reviewConsumers closes the channels that consume from a queue which the user may no longer read. All
// else is checked when it is asked for. The writer calls it before each batch, so no delivery gets past.
func (c *connection) reviewConsumers() {
	state := c.server.config.Router.View().Access()
	if state == c.reviewed {
		return
	}
	c.reviewed = state
	for _, ch := range c.allChannels() {
		ch.mu.Lock()
		for _, k := range ch.consumers {
			if !k.mayRead() {
				break
			}
		}
		ch.mu.Unlock()
	}
}

// mayRead closes the channel if the answer is no. The caller holds ch.mu.
func (k *consumer) mayRead() bool {
	if k.source == nil {
		return true
	}
	c := k.ch.conn
	err := c.guard.Queue(auth.Read, k.source.Queue().Name)
	if err != nil {
		if gone := c.orphaned(c.server.config.Router.View()); gone != nil {
			err = gone
		}
		k.ch.fail(blame(err, 0))
	}
	return err == nil
}
