package router

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/tree"
)

const defaultVhost = "/"

var vhostLimits = []string{auth.MaxConnections, auth.MaxQueues}

// A Vhost is the immutable record of a namespace.
type Vhost struct {
	Name, Description string
	Tags              auth.Tags
	// DefaultQueueType is for queues that name none and can be of that type. "" means classic.
	DefaultQueueType QueueType
	Protected        bool // from deletion
	Limits           auth.Limits
	// CreatedIndex tells a vhost from a deleted one of the same name.
	CreatedIndex uint64
}

// sameSettings compares what a VhostChange can set.
func (h *Vhost) sameSettings(other *Vhost) bool {
	return h.Description == other.Description && h.DefaultQueueType == other.DefaultQueueType &&
		h.Protected == other.Protected && slices.Equal(h.Tags, other.Tags)
}

// A VhostChange makes or changes a vhost. What is nil stays as it is.
type VhostChange struct {
	Name             string
	Description      *string
	Tags             auth.Tags
	DefaultQueueType *QueueType
	Protected        *bool
	// Creator, if it is a user, gets full permissions in a vhost that is made.
	Creator string
	// MustExist fails with NotFound instead of making the vhost.
	MustExist bool
}

// A vhost is a namespace with its contents. It refers to queues by ID, so that
// a queue's record can change without touching its bindings.
type vhost struct {
	*Vhost
	exchanges tree.Map[string, *Exchange]
	queues    tree.Map[string, QueueID]
	// inbound holds every binding a second time, under its destination, so
	// that deleting a queue or an exchange finds them without a search.
	inbound    tree.Map[destinationID, bindingSet]
	policies   policySet
	parameters parameterSet
}

func newVhost(record *Vhost) *vhost {
	host := &vhost{Vhost: record}
	for _, d := range predeclared {
		d.Vhost, d.Durable = record.Name, true
		host.exchanges = host.exchanges.With(d.Name, newExchange(d, 0, record.CreatedIndex))
	}
	if record.Name == defaultVhost {
		host.exchanges = host.exchanges.With(EventExchange, newEventExchange(record.Name, record.CreatedIndex))
	}
	return host
}

func (h *vhost) exchange(name []byte) *Exchange { return tree.GetBytes(h.exchanges, name) }

// absentVhost lets a look-up in a vhost that does not exist find nothing.
var absentVhost vhost

func (v *View) vhost(name string) *vhost {
	if host := v.vhosts.Get(name); host != nil {
		return host
	}
	return &absentVhost
}

// HasVhost reports whether a vhost exists.
func (v *View) HasVhost(name string) bool { return v.vhosts.Get(name) != nil }

// Vhost returns a vhost, or nil.
func (v *View) Vhost(name string) *Vhost { return v.vhost(name).Vhost }

// Vhosts returns the vhosts in order of name.
func (v *View) Vhosts() iter.Seq[*Vhost] {
	return func(yield func(*Vhost) bool) {
		v.vhosts.All(func(_ string, host *vhost) bool { return yield(host.Vhost) })
	}
}

func (v *View) checkVhost(name string) error {
	if !v.HasVhost(name) {
		return fault.Errorf(fault.NotFound, "vhost '%s' not found", name)
	}
	return nil
}

// PutVhost makes or changes a vhost.
func (r *Router) PutVhost(ctx context.Context, c VhostChange) (created bool, err error) {
	c = r.withDefaultQueueType(c)
	return r.put(ctx, command{PutVhost: (*vhostChange)(&c)})
}

// DeleteVhost removes a vhost with its queues, exchanges, policies, links and
// permissions. It fails with NotFound, or with PreconditionFailed if the vhost is protected.
func (r *Router) DeleteVhost(ctx context.Context, name string) error {
	return r.change(ctx, command{DeleteVhost: &named{Name: name}})
}

// SetVhostLimits sets max-connections, max-queues or both, and keeps the one not given.
func (r *Router) SetVhostLimits(ctx context.Context, vhost string, limits auth.Limits) error {
	return r.change(ctx, command{VhostLimits: &auth.LimitsChange{Name: vhost, Set: limits}})
}

// ReplaceVhostLimits sets the given limits and removes the others, in one command.
func (r *Router) ReplaceVhostLimits(ctx context.Context, vhost string, limits auth.Limits) error {
	return r.change(ctx, command{VhostLimits: &auth.LimitsChange{Name: vhost, Set: limits, ClearAll: true}})
}

// ClearVhostLimits removes the named limits, or all if none is named.
func (r *Router) ClearVhostLimits(ctx context.Context, vhost string, names ...string) error {
	return r.change(ctx, command{VhostLimits: &auth.LimitsChange{Name: vhost, Clear: names, ClearAll: len(names) == 0}})
}

func (tx *txn) putVhost(c *vhostChange) error {
	old := tx.Vhost(c.Name)
	next := Vhost{Name: c.Name, CreatedIndex: tx.index}
	if old != nil {
		next = *old
	} else if c.MustExist {
		return tx.checkVhost(c.Name)
	}
	setIfGiven(&next.Description, c.Description)
	setIfGiven(&next.DefaultQueueType, c.DefaultQueueType)
	setIfGiven(&next.Protected, c.Protected)
	if c.Tags != nil {
		next.Tags = c.Tags
	}
	if next.DefaultQueueType == undefinedType {
		next.DefaultQueueType = ""
	}
	if err := tx.validateVhost(&next); err != nil {
		return err
	}
	switch {
	case old == nil:
		tx.vhosts, tx.modified, tx.created = tx.vhosts.With(c.Name, newVhost(&next)), true, true
		tx.setAccess(tx.access.WithVhost(c.Name, c.Creator))
	case !old.sameSettings(&next):
		tx.edit(c.Name).Vhost = &next
	}
	return nil
}

func setIfGiven[T any](to, given *T) {
	if given != nil {
		*to = *given
	}
}

func (tx *txn) validateVhost(h *Vhost) error {
	if !tx.isDryRun() {
		return nil
	}
	if checkQueueTypeKnown(h.DefaultQueueType) != nil {
		return fault.Errorf(fault.PreconditionFailed, "invalid default queue type %s: expected classic, quorum or stream", quote(string(h.DefaultQueueType)))
	}
	_, err := tx.require(feature{queueTypeFeature, string(h.DefaultQueueType)})
	return cmp.Or(checkName("vhost", h.Name), err)
}

func (tx *txn) deleteVhost(name string) error {
	if err := tx.checkVhost(name); err != nil {
		return err
	}
	host := tx.vhost(name)
	if host.Protected {
		return fault.Errorf(fault.PreconditionFailed, "Refusing to delete virtual host '%s' because it is protected from deletion", name)
	}
	for id := range host.queues.Values() {
		tx.queues, tx.changed = tx.queues.Without(id), append(tx.changed, id)
	}
	tx.vhosts, tx.modified, tx.vhostDeleted = tx.vhosts.Without(name), true, true
	tx.eventVhosts, tx.standbys = tx.eventVhosts.Without(name), tx.standbys.Without(name)
	tx.parameterLoad = tx.parameterLoad.replacing(host.parameters.load, parameterLoad{})
	tx.setAccess(tx.access.WithoutVhost(name))
	return nil
}

func (tx *txn) changeVhostLimits(c *auth.LimitsChange) error {
	if err := tx.checkVhost(c.Name); err != nil {
		return err
	}
	if tx.isDryRun() {
		if err := c.CheckNames(vhostLimits...); err != nil {
			return err
		}
	}
	next := *tx.Vhost(c.Name)
	tx.created = next.Limits == nil
	if limits := c.ApplyTo(next.Limits); !maps.Equal(limits, next.Limits) {
		next.Limits = limits
		tx.edit(c.Name).Vhost = &next
	}
	return nil
}

func (h *vhost) checkQueueLimit(name string) error {
	count := int64(h.queues.Len())
	if h.queues.Get(coordinatorName) != 0 { // no client has asked for that one
		count--
	}
	if limit, limited := h.Limits.Get(auth.MaxQueues); limited && count >= limit && name != coordinatorName {
		return fault.Errorf(fault.PreconditionFailed, "cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", name, h.Name, limit)
	}
	return nil
}
