package session

import (
	"context"
	"sync"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// A Session is one client's use of a vhost's queues and exchanges, with its rights checked. It is safe
// for concurrent use.
type Session struct {
	config *Config
	vhost  string
	client incident.Client
	actor  event.Actor
	guard  *auth.Guard // nil allows everything
	queues *quorum.Conn
	// restoring has the ID of each queue that the session has sent a message from another broker to.
	restoring sync.Map
	parks     bool // see ParkProperty
}

// newSession starts a session. lost is called if a queue has given up work of the session: its client
// must then be closed with that error, since what it holds has been requeued.
func newSession(config *Config, vhost string, client incident.Client, actor event.Actor, guard *auth.Guard, lost func(error)) *Session {
	s := &Session{config: config, vhost: vhost, client: client, actor: actor, guard: guard, queues: config.Queues.Client.Connect(lost)}
	s.queues.Identify(client.User, client.Name)
	s.queues.PauseWidePublishes(s.awaitDiskSpace)
	return s
}

// Vhost is the name of the session's vhost.
func (s *Session) Vhost() string { return s.vhost }

// Owner names the session as the owner of its exclusive queues.
func (s *Session) Owner() router.Owner { return s.queues.Owner() }

// Drain waits until the queues have answered all that the session has sent so far. It fails if one has given up some of that.
func (s *Session) Drain(ctx context.Context) error { return s.queues.Drain(ctx) }

// Close deletes the session's exclusive queues. That goes on in the background if ctx ends first. Its
// consumers must be closed already. What it has published is still sent.
func (s *Session) Close(ctx context.Context) error { return s.queues.Close(s.acting(ctx)) }
