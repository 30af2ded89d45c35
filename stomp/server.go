// Package stomp is the edge for STOMP 1.0 to 1.2: it turns the frames of client connections into calls on
// package session, and what that has for the clients into frames. Destinations, headers and texts are RabbitMQ's.
//
// A connection has one channel, in confirm mode, and two goroutines. Its reader handles the frames one by one.
// Its writer takes all that became pending while it was busy, and writes it at once.
//
// Invariants:
//   - A RECEIPT follows the confirm of every message that was sent before it. None follows a refusal.
//   - A SEND, an ACK or a NACK that fails ends the connection, so no transaction commits without one of its parts.
//   - An ACK or a NACK settles only deliveries of one subscription, on the connection that got them.
//
// Only package broker is a promise to Go programs. This one may change in any release.
package stomp

import (
	"cmp"
	"net"

	"github.com/warrenmq/warren/internal/websocket"
	"github.com/warrenmq/warren/session"
)

// Config is how a Server differs from the default, which the zero value stands for.
type Config struct {
	// Vhost is for a client that names none. By default it is "/".
	Vhost string
	// AnonymousUser is who a client without a login is. By default it is the node's anonymous user, if there is one.
	AnonymousUser string
	// AnonymousPassword, if set, must be that user's.
	AnonymousPassword string
	// RefuseAnonymous refuses a client without a login, even if there is an anonymous user.
	RefuseAnonymous bool
	// CertificateLogin takes a client without a login for the user that its certificate names.
	CertificateLogin bool
	// TopicExchange carries the /topic destinations. By default it is amq.topic.
	TopicExchange string
	// MaxFrameBytes bounds a frame's body, if it is below the node's largest message.
	MaxFrameBytes int
	// NackDiscards makes a NACK without a requeue header dead-letter its messages.
	NackDiscards bool
}

// WebSocket is what a listener for ServeWebSocket needs, less its origins.
func WebSocket() websocket.Config {
	return websocket.Config{Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp"}, Text: true}
}

// A Server serves STOMP clients on any number of listeners.
type Server struct {
	sessions *session.Service
	config   Config
}

// NewServer makes a server.
func NewServer(sessions *session.Service, config Config) *Server {
	largest := sessions.Limits().MaxMessageBytes
	config.Vhost = cmp.Or(config.Vhost, "/")
	config.TopicExchange = cmp.Or(config.TopicExchange, "amq.topic")
	config.MaxFrameBytes = min(cmp.Or(config.MaxFrameBytes, largest), largest)
	return &Server{sessions: sessions, config: config}
}

// Serve accepts clients until the listener is closed. It returns nil after the session service's Shutdown.
func (s *Server) Serve(listener net.Listener) error { return s.serve(listener, "STOMP") }

// ServeWebSocket is Serve for a listener from websocket.Listen.
func (s *Server) ServeWebSocket(listener net.Listener) error { return s.serve(listener, "Web STOMP") }

func (s *Server) serve(listener net.Listener, protocol string) error {
	return s.sessions.Serve(listener, protocol, func(client *session.Connection) {
		c := &connection{Connection: client, server: s, protocol: protocol}
		c.serve()
	})
}
