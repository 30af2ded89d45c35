package session

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/router"
)

// deleted returns the reason to close a connection whose user or vhost has been deleted, or nil.
func (id *identity) deleted(view *router.View) error {
	if id.principal.IsInternal() && id.principal.User(view.Access()) == nil {
		return fault.Errorf(fault.Unavailable, "user '%s' is deleted", id.user)
	}
	if !id.vhostExists(view) {
		return fault.Errorf(fault.Unavailable, "vhost '%s' is deleted", id.vhost)
	}
	return nil
}

func (id *identity) vhostExists(view *router.View) bool {
	vhost := view.Vhost(id.vhost)
	return vhost != nil && vhost.CreatedIndex == id.vhostCreatedIndex
}

// accessChanged runs where the metadata is applied, so before the change is answered. It leaves the
// matching of patterns to the connections' writers.
func (r *Registry) accessChanged(change auth.Change) {
	view := r.config.Router.View()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, vhost := range change.DeletedVhosts {
		delete(r.closedByVhost, vhost)
	}
	deletions := len(change.DeletedUsers)+len(change.DeletedVhosts) > 0
	for c := range r.connections {
		if deletions {
			if err := c.identity.deleted(view); err != nil {
				c.Abort(err)
			}
		}
		if c.usage.consumers.Load() > 0 {
			work.Wake(c.Outbox.wake)
		}
	}
}

// recheckAccess closes the channels that consume from a queue which the user may no longer read. All
// else is checked when it is asked for. It runs before each batch, so no delivery gets past.
func (w *Writer) recheckAccess() {
	c := w.conn
	if err := c.checkExpiry(); err != nil {
		c.expire(err)
		return
	}
	state := c.service.config.Router.View().Access()
	renewed := c.token.renewed.Load() && c.token.renewed.Swap(false)
	if state == w.checkedAccess && !renewed {
		return
	}
	w.checkedAccess = state
	for _, ch := range c.channels.all() {
		ch.Consumers.recheckAccess()
	}
}

func (cs *Consumers) recheckAccess() {
	cs.ch.mu.Lock()
	defer cs.ch.mu.Unlock()
	for _, k := range cs.active {
		if err := k.checkAccess(); err != nil {
			cs.ch.fail(err)
			return
		}
	}
}

// checkAccess returns why the consumer may not read its queue, or nil. It runs under the channel's lock, so it asks no
// outside source: one that must be asked has allowed the consumer when it began.
func (k *consumer) checkAccess() error {
	c := k.ch.conn
	if k.source == nil || c.session.guard.Asks() {
		return c.checkExpiry()
	}
	err := c.session.guard.Queue(auth.Read, k.source.Queue().Name)
	if err == nil {
		return nil
	}
	return cmp.Or(c.identity.deleted(c.service.config.Router.View()), err)
}

// askAgain is recheckAccess for a guard that asks its source. It holds no lock while it waits.
func (cs *Consumers) askAgain() {
	cs.ch.mu.Lock()
	consumers := slices.Collect(maps.Values(cs.active))
	cs.ch.mu.Unlock()
	for _, k := range consumers {
		if k.source == nil {
			continue
		}
		if err := cs.ch.conn.session.guard.Queue(auth.Read, k.source.Queue().Name); err != nil {
			cs.ch.Fail(err)
			return
		}
	}
}
