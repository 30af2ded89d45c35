// Package session is what a client may do, whatever protocol it speaks.
//
// Only package broker is a promise to Go programs. This one may change in any release.
package session

import (
	"context"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// Config is what the sessions of a node work with.
type Config struct {
	Node   *cluster.Node
	Router *router.Router
	Queues *quorum.Service
}

// A Session is one connection's use of a vhost's queues and exchanges. It is safe for concurrent use.
type Session struct {
	config Config
	vhost  string
	guard  *auth.Guard
	queues *quorum.Conn
}

// New starts a session in a vhost. The guard checks each of its operations; nil allows them all.
// lost is called if a queue has given up work of the session: the connection must then be closed with
// that error, since what it holds has been requeued.
func New(config Config, vhost string, guard *auth.Guard, lost func(error)) *Session {
	return &Session{config: config, vhost: vhost, guard: guard, queues: config.Queues.Client.Connect(lost)}
}

// Owner names the session as the owner of its exclusive queues.
func (s *Session) Owner() router.Owner { return s.queues.Owner() }

// Flush sends what the session has gathered. Call it before waiting for more input.
func (s *Session) Flush() { s.queues.Flush() }

// Drain waits until the queues have answered all that the session has sent so far.
func (s *Session) Drain(ctx context.Context) error { return s.queues.Drain(ctx) }

// Close deletes the session's exclusive queues. That goes on in the background if ctx ends first. Its
// consumers must be closed already. What it has published is still sent.
func (s *Session) Close(ctx context.Context) error { return s.queues.Close(ctx) }
