// Package amqp10 is the AMQP 1.0 edge: it turns the frames of client connections into calls on package session,
// and what that has for the clients into frames. It shares its ports with package amqp, which hands its clients over.
//
// What AMQP 1.0 calls a session is a channel here, as it is to package session and to operators. We answer on
// the channel numbers and link handles that the client has chosen.
//
// A connection has two goroutines. Its reader handles transfers and dispositions itself, straight from the read
// buffer. Its writer takes all that became pending while it was busy, and writes it at once. A frame that waits
// on the cluster moves its channel to a worker until the channel has caught up. Whichever of the reader and the
// worker handles a channel's frames is its owner.
//
// Invariants:
//   - A channel's frames take effect in their order, and a message that was read reaches its queues even if a
//     close follows it.
//   - Only the writer encodes transfers and flows, since both depend on the count of transfers before them.
//   - A link, channel or connection is marked as over before its last frame is queued, and nothing follows that.
//   - Package session is never called with connection.mu held, so its callbacks may take that lock.
//
// Only package broker is a promise to Go programs. This one may change in any release.
package amqp10

import (
	"cmp"
	"time"

	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/session"
)

// protocol is the name that operators are shown.
const protocol = "AMQP 1-0"

const defaultHeartbeat = time.Minute

// Config is what a server proposes in the handshake. A zero field stands for its default.
type Config struct {
	// Mechanisms are the only ways to log in. By default all are. Those that AMQP 1.0 lacks are ignored.
	Mechanisms []string
	// Heartbeat is the silence after which a client is closed. It is negative for no limit.
	Heartbeat time.Duration
	// FrameMax is the largest frame that a client may send. It is at most the default.
	FrameMax int
	// Vhost is for the clients that name none. By default it is "/".
	Vhost string
}

// A Server serves AMQP 1.0 clients.
type Server struct {
	sessions *session.Service
	version  string
	config   Config
}

// NewServer makes a server, which shows clients the version as warren_version.
func NewServer(sessions *session.Service, version string, config Config) *Server {
	config.Heartbeat = max(cmp.Or(config.Heartbeat, defaultHeartbeat), 0)
	config.FrameMax = cmp.Or(config.FrameMax, netbuf.MaxFrameBytes)
	config.Vhost = cmp.Or(config.Vhost, "/")
	return &Server{sessions: sessions, version: version, config: config}
}
