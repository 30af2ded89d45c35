// Package amqp is the AMQP 0-9-1 edge: it turns the frames of client connections into calls on package
// session, and what that has for the clients into frames. Codes and texts are RabbitMQ's.
//
// A connection has two goroutines. Its reader handles publishes and acks itself, straight from the
// read buffer. Its writer takes all that became pending while it was busy, and writes it at once. A
// method that waits on the cluster moves its channel to a worker until the channel has caught up.
//
// Invariants:
//   - A channel's commands take effect in the order of their frames, and a publish that was read
//     reaches its queues even if a close follows it.
//   - Nothing follows a channel's close or close-ok.
//   - No frame exceeds the agreed size, but a content header for a library that is known to read it.
//
// Only package broker is a promise to Go programs. This one may change in any release.
package amqp

import (
	"context"
	"net"

	"github.com/warrenmq/warren/session"
)

// A Server serves AMQP clients on any number of listeners.
type Server struct {
	sessions *session.Service
	version  string
	offer    Offer
	handOver HandOver
}

// A HandOver serves a client of AMQP 1.0 to its end. read is all that the client has sent so far.
type HandOver func(client *session.Connection, read []byte)

// NewServer makes a server, which shows clients the version as warren_version. The offer must have passed its Check.
func NewServer(sessions *session.Service, version string, offer Offer, handOver HandOver) *Server {
	return &Server{sessions: sessions, version: version, offer: offer, handOver: handOver}
}

// Serve accepts clients until the listener is closed. It returns nil after the session service's Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	listening, stop := context.WithCancel(context.Background())
	defer stop()
	return s.sessions.Serve(listener, "AMQP", func(client *session.Connection) { s.serveConnection(listening, client) })
}
