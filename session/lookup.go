package session

import (
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
)

// scheduleLookup makes a connection follow its user's entry in a directory, if that can be looked up. The wait
// varies, or clients that have connected together would go on asking together.
func (c *Connection) scheduleLookup() {
	t := &c.token
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.latest.CanLookup && !t.stopped {
		interval := c.service.config.Router.Auth().LookupInterval(t.latest)
		t.lookup = time.AfterFunc(interval-rand.N(interval/2), c.lookUpAgain)
	}
}

// lookUpAgain closes the connection of a user whom the directory refuses now. While that is down, the rights stay.
func (c *Connection) lookUpAgain() {
	c.token.renewing.Lock()
	defer c.token.renewing.Unlock()
	old := c.Principal()
	next, err := c.service.config.Router.Auth().LookUpAgain(c.Context(), old)
	if fault.Is(err, fault.AccessRefused) {
		c.Log(slog.LevelWarn, c.protocol+" user is now refused by its source", "reason", auth.Reason(err))
		c.Abort(fault.Errorf(fault.Unavailable, "user '%s' can no longer log in", c.User()))
		return
	}
	if err == nil && next != old {
		c.replaceRights(next)
	}
	c.scheduleLookup()
}
