package session

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
)

// An expiredError ends a connection whose token has run out.
type expiredError struct{ error }

func (e expiredError) Unwrap() error { return e.error }

// IsExpiry reports whether a connection has ended because its token ran out.
func IsExpiry(cause error) bool {
	_, is := errors.AsType[expiredError](cause)
	return is
}

// A token is the expiry and the renewals of a connection's login.
type token struct {
	renewing sync.Mutex // held over a renewal or a lookup, so that the guard and the timer go by the same principal

	mu      sync.Mutex
	latest  *auth.Principal
	timer   *time.Timer // nil if the login does not expire
	lookup  *time.Timer // nil unless the rights follow a directory
	stopped bool

	renewed atomic.Bool // the writer has yet to check the consumers against the new rights
}

// watchExpiry follows the login and each renewal.
func (c *Connection) watchExpiry(p *auth.Principal) {
	t := &c.token
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest = p
	if t.timer != nil {
		t.timer.Stop()
	}
	if p.Expires.IsZero() || t.stopped {
		return
	}
	t.timer = time.AfterFunc(time.Until(p.Expires), func() {
		if err := c.checkExpiry(); err != nil {
			c.expire(err)
		} else { // it was renewed just now, or the clock was set back
			c.watchExpiry(c.Principal())
		}
	})
}

func (t *token) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	for _, timer := range []*time.Timer{t.timer, t.lookup} {
		if timer != nil {
			timer.Stop()
		}
	}
}

// Principal is who has logged in, as of the latest renewal. It is nil until Enter has succeeded.
func (c *Connection) Principal() *auth.Principal {
	c.token.mu.Lock()
	defer c.token.mu.Unlock()
	return c.token.latest
}

func (c *Connection) checkExpiry() error {
	if c.session == nil {
		return nil
	}
	return c.session.guard.CheckExpiry()
}

// expire takes every message from a client whose token has run out, so that other consumers get them. The writer
// calls it too, before a batch, as the timer may be late.
func (c *Connection) expire(cause error) {
	if !c.terms.OutlivesToken {
		c.Abort(expiredError{cause})
	}
	for _, ch := range c.channels.all() {
		ch.mu.Lock()
		switch {
		case len(ch.Consumers.active) == 0 && ch.Unacked.held.Len() == 0:
		case c.terms.OutlivesToken:
			ch.fail(cause)
		default:
			ch.close() // its client is told once, of the connection's end
		}
		ch.mu.Unlock()
	}
}

// Renew replaces the connection's token by one for the same user, whose rights then count for its consumers too. For
// a login by password it does nothing. It fails with NotAllowed or Overloaded, and then the old token stays in force.
// It may wait for an outside source, so the caller holds no lock.
func (c *Connection) Renew(ctx context.Context, secret string) error {
	c.token.renewing.Lock()
	defer c.token.renewing.Unlock()
	users, old := c.service.config.Router.Auth(), c.Principal()
	next, err := users.Renew(ctx, old, secret)
	if next == old {
		return nil
	}
	if err == nil {
		err = users.GuardOf(next, c.identity.vhost).ForClient(c.terms.ClientID).Enter()
	}
	if err != nil {
		reason := "the new token was refused: " + auth.Reason(err)
		c.Record(incident.Login, fault.Errorf(fault.AccessRefused, "%s", reason))
		c.Log(slog.LevelWarn, c.protocol+" renewal refused", "reason", reason)
		if !fault.Is(err, fault.Overloaded) {
			err = fault.Errorf(fault.NotAllowed, "the new token was refused: %v", err)
		}
		return expected{err}
	}
	c.replaceRights(next)
	return nil
}

// replaceRights makes the connection and its consumers go by another principal. The caller holds token.renewing.
func (c *Connection) replaceRights(next *auth.Principal) {
	guard := c.session.guard
	guard.Renew(next)
	c.watchExpiry(next)
	if guard.Asks() {
		for _, ch := range c.channels.all() {
			ch.Consumers.askAgain()
		}
	}
	c.token.renewed.Store(true)
	c.Outbox.Wake()
}
