package router

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/tree"
	"github.com/warrenmq/warren/router/linkspec"
)

// A vhost is a standby for as long as it has a parameter of that component. Deleting the parameter promotes it.

var standbyID = parameterIDOf(linkspec.StandbyComponent, linkspec.StandbyName)

// A Standby is the immutable record of how far a vhost has followed another site. Times are Unix microseconds by this
// cluster's clock, or 0 for never.
type Standby struct {
	Vhost string `cbor:"1,keyasint"`
	// Since is the CreatedIndex of its parameter.
	Since uint64 `cbor:"2,keyasint"`
	// Site is the one that it has accepted, or 0. It follows no other, so that an empty cluster at the same address cannot empty it.
	Site uint64 `cbor:"3,keyasint,omitempty"`
	// Started is what the lag counts from while Through is 0, and Contact is when it last had an answer from that site.
	Started int64 `cbor:"4,keyasint,omitempty"`
	Contact int64 `cbor:"5,keyasint,omitempty"`
	// Through is the latest instant such that every message that was confirmed before it is here, or has been acked.
	Through int64 `cbor:"6,keyasint,omitempty"`
	// Missing counts the messages that it knew to be lacking at Contact.
	Missing uint64 `cbor:"7,keyasint,omitempty"`
	// Administrators are those that it has brought from the site. It changes no others.
	Administrators []string `cbor:"8,keyasint,omitempty"`
}

// A standbyReference names one spell of a vhost as a standby.
type standbyReference struct {
	Vhost string `cbor:"1,keyasint"`
	Since uint64 `cbor:"2,keyasint"`
}

// Standby returns nil for a vhost that is none.
func (v *View) Standby(vhost string) *Standby { return v.standbys.Get(vhost) }

// StandbySince is the Since of a standby, or 0 for any other vhost.
func (v *View) StandbySince(vhost string) uint64 {
	if s := v.Standby(vhost); s != nil {
		return s.Since
	}
	return 0
}

// CheckActive fails with NotAllowed for a standby, which is closed to clients.
func (v *View) CheckActive(vhost string) error {
	if v.Standby(vhost) == nil {
		return nil
	}
	return fault.Errorf(fault.NotAllowed,
		"vhost '%s' is a standby of another site, and takes no clients and no changes until it is promoted with warren ctl promote", vhost)
}

// WatchStandbys registers, before the node starts, a callback that must not block. It runs when a vhost has become a standby.
func (r *Router) WatchStandbys(watcher func(vhost string)) {
	r.standbyWatchers = append(r.standbyWatchers, watcher)
}

func (r *Router) announceStandbys(old, next *View) {
	for d := range tree.Diff(old.standbys, next.standbys) {
		if d.New != nil && (d.Old == nil || d.Old.Since != d.New.Since) {
			for _, watcher := range r.standbyWatchers {
				watcher(d.Key)
			}
		}
	}
}

type standbyKey struct{}

// WhileStandby returns a context in which every change fails with PreconditionFailed once the vhost has been promoted.
// That is decided in the log, so a link that has stood still cannot touch a vhost that is in use.
func WhileStandby(ctx context.Context, vhost string, since uint64) context.Context {
	return context.WithValue(ctx, standbyKey{}, &standbyReference{vhost, since})
}

func standbyOf(ctx context.Context) *standbyReference {
	r, _ := ctx.Value(standbyKey{}).(*standbyReference)
	return r
}

func (tx *txn) checkStandby(r *standbyReference) error {
	if r != nil && (r.Since == 0 || tx.StandbySince(r.Vhost) != r.Since) {
		return fault.Errorf(fault.PreconditionFailed, "vhost '%s' is no longer a standby", r.Vhost)
	}
	return nil
}

// NoteStandby replaces a standby's record. When it returns, every node with a lease knows of the standby.
func (r *Router) NoteStandby(ctx context.Context, s Standby) error {
	return r.change(ctx, command{NoteStandby: &s})
}

func (tx *txn) noteStandby(s *Standby) error {
	err := tx.checkStandby(&standbyReference{s.Vhost, s.Since})
	if err == nil {
		tx.standbys, tx.modified = tx.standbys.With(s.Vhost, s), true
	}
	return err
}

// followParameter starts or ends a standby with its parameter. old is nil for a new one, and next for a deleted one.
func (tx *txn) followParameter(old, next *Parameter) {
	switch {
	case old == nil && next.id() == standbyID:
		tx.standbys = tx.standbys.With(next.Vhost, &Standby{Vhost: next.Vhost, Since: next.CreatedIndex})
	case next == nil && old.id() == standbyID:
		tx.standbys = tx.standbys.Without(old.Vhost)
		tx.changed = slices.AppendSeq(tx.changed, tx.vhost(old.Vhost).queues.Values()) // their leaders must hear of it
	}
}

// Followed reports whether a standby copies the queue.
func (q *Queue) Followed() bool {
	return !q.Exclusive && (q.Durable || !Reserved(q.Name)) && !q.Coordinates()
}

// ExportForStandby returns a vhost with all that it holds, and the users who have permissions in it. It fails with NotFound.
func (v *View) ExportForStandby(name string) (*Definitions, error) {
	if err := v.checkVhost(name); err != nil {
		return nil, err
	}
	host := v.vhost(name)
	defs := &Definitions{Origin: ThisRelease, Vhosts: []VhostChange{host.change()}}
	v.exportContents(host, (*Queue).Followed, defs)
	for u := range v.access.Users() {
		if p, has := v.access.Permission(u.Name, name); has {
			defs.Users, defs.Permissions = append(defs.Users, userChange(u)), append(defs.Permissions, p)
		}
	}
	for p := range v.access.TopicPermissions() {
		if _, has := v.access.Permission(p.User, name); has && p.Vhost == name {
			defs.TopicPermissions = append(defs.TopicPermissions, p)
		}
	}
	return defs, nil
}

func userChange(u *auth.User) auth.UserChange {
	return auth.UserChange{Name: u.Name, Hash: new(u.Password), Tags: u.Tags, Limits: u.Limits}
}

func (h *Vhost) change() VhostChange {
	return VhostChange{Name: h.Name, Description: new(h.Description), Tags: h.Tags, DefaultQueueType: new(h.DefaultQueueType), Protected: new(h.Protected)}
}

// SameDefinitions is true only if ExportForStandby gives the same in another view, which may be nil. It takes constant time.
func (v *View) SameDefinitions(other *View, vhost string) bool {
	return other != nil && v.access == other.access && v.vhost(vhost) == other.vhost(vhost)
}
