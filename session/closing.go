package session

import (
	"errors"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/netbuf"
)

const (
	// FinishTimeout is how long frames that were read may still wait on the cluster once their connection is
	// ending. It outlasts a failover.
	FinishTimeout = 10 * time.Second
	// CloseTimeout is how long a client has to take the last frames, and to answer them or close its socket.
	CloseTimeout = 2 * time.Second
)

// unusualEnds are worth a warning, since the client is not told of them.
var unusualEnds = []error{netbuf.ErrSilent, errGoneWhileBlocked, ErrUnread, ErrTLS}

// LogEnd logs why the connection ends. told says that the cause is an error which the edge sends to the client.
func (c *Connection) LogEnd(cause error, told bool, args ...any) {
	level := slog.LevelDebug
	if told && !IsExpected(cause) || slices.ContainsFunc(unusualEnds, func(end error) bool { return errors.Is(cause, end) }) {
		level = slog.LevelWarn
	}
	c.Log(level, c.protocol+" connection closed", append(args, "reason", cause.Error())...)
}

// HangUp follows the last write, in a protocol whose client does not answer that. It discards input until the client
// closes its socket: to close it with input unread would reset it, and the client might never see the last frames.
// A WebSocket does the same when it is closed.
func (c *Connection) HangUp() {
	if socket, ok := c.Conn().(interface{ CloseWrite() error }); ok && socket.CloseWrite() == nil {
		_ = c.Conn().SetReadDeadline(time.Now().Add(CloseTimeout))
		_, _ = io.Copy(io.Discard, c.Conn())
	}
}
