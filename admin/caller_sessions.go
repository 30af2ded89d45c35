package admin

import (
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/session"
)

// callerSessions open sessions as a call's user, in the vhost of its path.
type callerSessions struct {
	clients *session.Service
	auth    *auth.Service
}

// with runs f in a new session, under the same permissions as over AMQP.
func (s callerSessions) with(c *call, f func(*session.Session) error) error {
	return s.clients.Request(c.ctx, c.vhost(), c.asClient(c.user.Owner()), guardOf(c, s.auth, c.vhost()), f)
}

// guardOf returns the caller's permissions in a vhost. On the control socket that is nil, which allows everything.
func guardOf(c *call, users *auth.Service, vhost string) *auth.Guard {
	return users.GuardOf(c.user, vhost)
}
