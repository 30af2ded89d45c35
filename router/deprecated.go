package router

import (
	"context"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
)

// New is Mount for a cluster that stays at the first feature level.
//
// Deprecated: use Mount.
func New(metadata Metadata) *Router { return Mount(metadata, firstLevelOnly{}) }

type firstLevelOnly struct{}

func (firstLevelOnly) Require(f cluster.Feature) error {
	return fault.Errorf(fault.PreconditionFailed, "%s needs feature level %d, and this router was given no way to learn the cluster's", f.Name, f.Level)
}

// UserChange has moved.
//
// Deprecated: use auth.UserChange.
type UserChange = auth.UserChange

// AccessChange has moved.
//
// Deprecated: use auth.Change.
type AccessChange = auth.Change

// SessionKey has moved.
//
// Deprecated: use Access().SessionKey.
func (v *View) SessionKey() auth.SessionKey { return v.access.SessionKey() }

// Authenticator has moved.
//
// Deprecated: use Auth().Login and Auth().External.
func (r *Router) Authenticator() *auth.Authenticator { return r.auth.Authenticator }

// WatchAccess has moved.
//
// Deprecated: use Auth().Watch.
func (r *Router) WatchAccess(watcher func(auth.Change)) { r.auth.Watch(watcher) }

// Guard has moved.
//
// Deprecated: use Auth().Guard.
func (r *Router) Guard(user, vhost string) *auth.Guard {
	return r.auth.Guard(user, vhost)
}

// PutUser has moved.
//
// Deprecated: use Auth().PutUser.
func (r *Router) PutUser(ctx context.Context, c auth.UserChange) (bool, error) {
	return r.auth.PutUser(ctx, c)
}

// DeleteUser has moved.
//
// Deprecated: use Auth().DeleteUser.
func (r *Router) DeleteUser(ctx context.Context, name string) error {
	return r.auth.DeleteUser(ctx, name)
}

// SetUserLimits has moved.
//
// Deprecated: use Auth().SetUserLimits.
func (r *Router) SetUserLimits(ctx context.Context, user string, limits auth.Limits) error {
	return r.auth.SetUserLimits(ctx, user, limits)
}

// ClearUserLimits has moved.
//
// Deprecated: use Auth().ClearUserLimits.
func (r *Router) ClearUserLimits(ctx context.Context, user string, names ...string) error {
	return r.auth.ClearUserLimits(ctx, user, names...)
}

// PutPermission has moved.
//
// Deprecated: use Auth().PutPermission.
func (r *Router) PutPermission(ctx context.Context, p auth.Permission) (bool, error) {
	return r.auth.PutPermission(ctx, p)
}

// DeletePermission has moved.
//
// Deprecated: use Auth().DeletePermission.
func (r *Router) DeletePermission(ctx context.Context, user, vhost string) error {
	return r.auth.DeletePermission(ctx, user, vhost)
}

// PutTopicPermission has moved.
//
// Deprecated: use Auth().PutTopicPermission.
func (r *Router) PutTopicPermission(ctx context.Context, p auth.TopicPermission) (bool, error) {
	return r.auth.PutTopicPermission(ctx, p)
}

// DeleteTopicPermissions has moved.
//
// Deprecated: use Auth().DeleteTopicPermissions.
func (r *Router) DeleteTopicPermissions(ctx context.Context, user, vhost string, exchanges ...string) error {
	return r.auth.DeleteTopicPermissions(ctx, user, vhost, exchanges...)
}

// LogOut has moved.
//
// Deprecated: use Auth().LogOut.
func (r *Router) LogOut(ctx context.Context, user string, session auth.Session) error {
	return r.auth.LogOut(ctx, user, session)
}
