package admin

import (
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/session"
)

// callerSessions open sessions as a call's user, in the vhost of its path.
type callerSessions struct {
	sessions *sessions
	auth     *auth.Service
}

// with runs f in a new session, under the same permissions as over AMQP.
func (s callerSessions) with(c *call, f func(*session.Session) error) error {
	return s.sessions.with(c.ctx, s.owner(c), f)
}

// publish returns when every queue that m is routed to has committed it.
func (s callerSessions) publish(c *call, m message.Message, parsed message.Properties) (routed bool, err error) {
	return s.sessions.publish(c.ctx, s.owner(c), m, parsed)
}

func (s callerSessions) owner(c *call) sessionOwner {
	return sessionOwner{vhost: c.vhost(), guard: guardOf(c, s.auth, c.vhost()), client: c.asClient(c.user.Name)}
}

// guardOf returns the caller's permissions in a vhost. On the control socket that is nil, which allows everything.
func guardOf(c *call, users *auth.Service, vhost string) *auth.Guard {
	if c.user == operator {
		return nil
	}
	return users.Guard(c.user.Name, vhost)
}
