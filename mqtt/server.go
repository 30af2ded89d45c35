// Package mqtt is the edge for MQTT 3.1, 3.1.1 and 5: it turns the packets of client connections into calls on
// packages session and mqttstate, and what those have for the clients into packets. Topics, queue names and
// vhosts are RabbitMQ's.
//
// A connection has one channel and two goroutines. Its reader owns the channel, and does all that waits on the
// cluster. Its writer takes all that became pending while it was busy, and writes it at once.
//
// Invariants:
//   - A PUBACK or PUBREC follows the confirms of the message's queues, and the answers to all earlier publishes.
//   - In a session that outlasts its connection, each step of a QoS 2 exchange is committed before the client
//     hears of it.
//   - Bindings may match more than their filters do, never less. The writer drops the surplus.
//   - The locks of this package are leaves: nothing that locks is called with one held. So session may call
//     back into it under its own.
//
// Only package broker is a promise to Go programs. This one may change in any release.
package mqtt

import (
	"net"

	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
)

// A Server serves MQTT clients on any number of listeners.
type Server struct {
	sessions *session.Service
	state    *mqttstate.Store
	config   Config
	exchange []byte
}

// NewServer makes a server. The config must have passed its Check.
func NewServer(sessions *session.Service, state *mqttstate.Store, config Config) *Server {
	config = config.withDefaults(sessions.Limits().MaxMessageBytes)
	return &Server{sessions: sessions, state: state, config: config, exchange: []byte(config.Exchange)}
}

// Serve accepts clients until the listener is closed. It returns nil after the session service's Shutdown.
func (s *Server) Serve(listener net.Listener) error { return s.serve(listener, "MQTT") }

// ServeWebSocket is Serve for a listener of package websocket.
func (s *Server) ServeWebSocket(listener net.Listener) error { return s.serve(listener, "Web MQTT") }

func (s *Server) serve(listener net.Listener, protocol string) error {
	return s.sessions.Serve(listener, protocol, func(client *session.Connection) { newConnection(s, client).serve(protocol) })
}
