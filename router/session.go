package router

import (
	"context"

	"github.com/warrenmq/warren/auth"
)

// SessionKey returns the cluster's key for logins to the console. It comes with the Seed, and is in no export.
func (v *View) SessionKey() auth.SessionKey { return v.sessionKey }

// LogOut ends a session on every node.
func (r *Router) LogOut(ctx context.Context, user string, session auth.Session) error {
	return r.change(ctx, command{LogOut: &logOut{User: user, Session: session}})
}

func (d *draft) logOut(c *logOut) {
	if old := d.access.User(c.User); old != nil {
		u := *old
		u.Logouts = u.Logouts.With(c.Session)
		d.setAccess(d.access.WithUser(u))
	}
}
