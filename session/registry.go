package amqp

import (
	"errors"

	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session/connstats"
)

// Refuse closes every client, and refuses new ones until it is called with nil. They get reply code
// 320 and the reason's text, or the reason itself if that is a *reply.Error.
func (s *Server) Refuse(reason error) {
	if _, coded := reply.From(reason); reason != nil && !coded {
		reason = reply.Errorf(reply.ConnectionForced, "%v", reason)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refusal = reason; reason != nil {
		for c := range s.admitted {
			c.abort(dismissal{reason})
		}
	}
}

// A dismissal is a cause to close a client that needs no warning in the log, as it has been logged already.
type dismissal struct{ error }

func (d dismissal) Unwrap() error { return d.error }

func dismissed(cause error) bool {
	_, is := errors.AsType[dismissal](cause)
	return is
}

// Refusal returns why clients are refused, or nil.
func (s *Server) Refusal() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusal
}

// Full reports whether the node has as many connections as it may.
func (s *Server) Full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.admitted) >= s.config.MaxConnections
}

// CloseConnection closes a client with 320 and the reason, and reports whether it was found.
func (s *Server) CloseConnection(name, reason string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.named[name]
	if c != nil {
		c.abort(reply.Errorf(reply.ConnectionForced, "%s", reason))
	}
	return c != nil
}

// admit makes a connection one of the node's clients, until discharge.
func (s *Server) admit(c *connection) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.refusal != nil:
		return s.refusal
	case len(s.admitted) >= s.config.MaxConnections:
		return reply.Errorf(reply.NotAllowed, "connection refused: node connection limit (%d) is reached", s.config.MaxConnections)
	}
	// A deletion that this view lacks will find the connection admitted.
	if err := c.orphaned(s.config.Router.View()); err != nil {
		return err
	}
	s.admitted[c], s.named[c.name] = struct{}{}, c
	s.admissions++
	return nil
}

// discharge takes a connection that has no channels left off the books, and keeps its counts.
func (s *Server) discharge(c *connection) {
	for _, key := range c.taken {
		s.quotas.Release(key)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.admitted[c]; !ok {
		return
	}
	if delete(s.admitted, c); s.named[c.name] == c { // a client may have its port again by now
		delete(s.named, c.name)
	}
	s.departed.Add(&c.closedTraffic)
	if vhost := s.config.Router.View().Vhost(c.vhost); vhost == nil || vhost.CreatedIndex != c.vhostCreatedIndex {
		return
	}
	if s.departedFrom[c.vhost] == nil {
		s.departedFrom[c.vhost] = new(connstats.Traffic)
	}
	s.departedFrom[c.vhost].Add(&c.closedTraffic)
}
