package amqp

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/internal/quota"
	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/connstats"
)

const (
	// finishTimeout is how long commands that were read may still wait on the cluster once their
	// connection is ending. It outlasts a failover.
	finishTimeout = 10 * time.Second
	// drainTimeout is how long a close waits for the queues to answer. The work goes on without it.
	drainTimeout = 2 * time.Second
	// lingerTimeout is how long a client has to take the last frames and to answer a close.
	lingerTimeout = 2 * time.Second
)

// A connection ends with one of these, with an exception, or with an error of its socket.
var (
	errClientClose = errors.New("closed by the client")
	errSilent      = errors.New("missed heartbeats from the client")
	errUnread      = errors.New("the client does not read what it has asked for")
)

// unusualEnds are worth a warning, since the client is not told of them.
var unusualEnds = []error{errSilent, errUnread, errGoneWhileBlocked, errTLS}

// An exception is an error that the client is told of, with the method that caused it.
type exception struct {
	fault *reply.Error
	cause wire.ID
	whole error // the fault with what was wrapped around it
}

func (e exception) Error() string { return e.fault.Text }

// blame makes an exception of err. An error without a reply code is ours, not the client's.
func blame(err error, cause wire.ID) exception {
	fault, ok := reply.From(err)
	if !ok {
		return blame(reply.Errorf(reply.InternalError, "%v", err), cause)
	}
	return exception{fault, cause, err}
}

// asException tells the errors that a client can be told of from those of its socket.
func asException(err error) (exception, bool) {
	if fault, ok := reply.From(err); ok {
		return exception{fault: fault, whole: err}, true
	}
	return errors.AsType[exception](err)
}

type connection struct {
	server *Server
	socket net.Conn
	name   string
	out    output

	ctx    context.Context // ends every wait; its cause is why the connection ends
	cancel context.CancelCauseFunc
	ending sync.Once

	bytesIn, bytesOut atomic.Uint64
	consumers         atomic.Int64 // of queues
	transactionBytes  atomic.Int64 // that all channels hold until their commits
	blocked           atomic.Bool

	// Fixed by the handshake.
	connectedAt       time.Time
	encryption        *connstats.TLS
	mechanism         string
	properties        field.Table // the client's
	greeted           bool        // the client speaks AMQP 0-9-1
	user              auth.User
	client            incident.Client
	unserved          error // why the client will be refused at connection.open
	vhost             string
	vhostCreatedIndex uint64
	guard             *auth.Guard
	taken             []quota.Key
	channelMax        int
	frameMax          int
	heartbeat         time.Duration // 0: none
	cancelNotify      bool          // the client understands basic.cancel
	session           *session.Session

	// The reader's own.
	in           wire.Reader
	publication  quorum.Publication // reused for every publish that the reader handles
	partialBytes int                // of content that has begun to arrive, on all channels

	reviewed *auth.State // the writer's: what the consumers were last checked against

	workers sync.WaitGroup
	gets    chan struct{} // a slot for each basic.get under way

	mu            sync.Mutex
	channels      map[uint16]*channel
	backlogBytes  int               // of all channels
	closedTraffic connstats.Traffic // of the channels that are gone
}

func newConnection(server *Server, socket net.Conn) *connection {
	c := &connection{
		server:   server,
		socket:   socket,
		name:     addrPort(socket.RemoteAddr()).String() + " -> " + addrPort(socket.LocalAddr()).String(),
		frameMax: handshakeFrameMax,
		gets:     make(chan struct{}, maxConcurrentGets),
		channels: map[uint16]*channel{},
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.client = incident.Client{Connection: c.name, From: addrPort(socket.RemoteAddr())}
	c.out.wake = make(chan struct{}, 1)
	return c
}

// Read reads from the socket, and counts.
func (c *connection) Read(p []byte) (int, error) {
	n, err := c.socket.Read(p)
	c.bytesIn.Add(uint64(n))
	return n, err
}

// cut closes the socket without TLS's farewell, which could wait for the client.
func (c *connection) cut() {
	socket := c.socket
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	_ = socket.Close()
}

// run is the connection's life, on the goroutine called its reader.
func (c *connection) run(leaveLobby func()) {
	defer leaveLobby()
	err := c.handshake()
	var writer sync.WaitGroup
	writer.Go(c.write)
	if err == nil {
		leaveLobby()
		c.session = session.New(session.Config{Node: c.server.config.Node, Router: c.server.config.Router, Queues: c.server.config.Queues}, c.vhost, c.guard, func(err error) { c.abort(blame(err, 0)) })
		c.finish(c.read())
	} else {
		c.abort(err)
	}
	c.server.discharge(c) // before the client hears of it, and so may count on its place being free
	c.takeLeave(context.Cause(c.ctx))
	writer.Wait()
	_ = c.socket.Close()
}

// abort makes the reader end the connection. It does not block, and only the first cause counts.
func (c *connection) abort(cause error) {
	c.ending.Do(func() {
		c.cancel(cause)
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
	})
}

// finish lets the commands that were read take effect, and gives back all that the connection holds.
func (c *connection) finish(cause error) {
	c.session.Flush()
	patience := time.Duration(0)
	for _, ch := range c.allChannels() {
		if !ch.busy.Load() {
			ch.end()
		} else if ch.hasBacklog() || errors.Is(cause, errClientClose) {
			patience = finishTimeout
		}
	}
	timer := time.AfterFunc(patience, func() { c.abort(cause) })
	c.workers.Wait()
	timer.Stop()
	c.abort(cause)

	channels := c.allChannels()
	for _, ch := range channels {
		ch.end()
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	// The only failure that matters to either call is the timeout, after which its work goes on.
	_ = c.session.Drain(ctx)
	_ = c.session.Close(ctx)
	for _, ch := range channels {
		ch.seal(nil)
		ch.forget()
	}
}

// takeLeave sends the last frame, and waits for its answer if it needs one.
func (c *connection) takeLeave(cause error) {
	_ = c.socket.SetDeadline(time.Now().Add(lingerTimeout))
	e, told := asException(cause)
	c.logEnd(cause, told)
	if told && e.fault.Code != reply.ConnectionForced && !dismissed(cause) {
		c.note(incident.Connection, e.whole)
	}
	switch {
	case errors.Is(cause, errClientClose):
		c.out.seal(&wire.ConnectionCloseOk{})
	case told && c.greeted:
		c.out.seal(&wire.ConnectionClose{Code: uint16(e.fault.Code), Text: e.fault.Text, Cause: e.cause})
		c.awaitCloseOk()
	default:
		c.out.seal(nil)
		c.cut()
	}
}

// awaitCloseOk discards input. To close the socket with input unread would reset it, and the client
// might never see why it was closed.
func (c *connection) awaitCloseOk() {
	for {
		f, ok, err := c.in.Next(wire.MaxFrameMax)
		switch id := wire.MethodID(f.Payload); {
		case err != nil:
			_, _ = io.Copy(io.Discard, c.socket)
			return
		case !ok && c.in.Fill(c) != nil:
			return
		case f.Type == wire.FrameMethod && (id == wire.ConnectionCloseOkID || id == wire.ConnectionCloseID):
			return
		}
	}
}

func (c *connection) logEnd(cause error, told bool) {
	level := slog.LevelDebug
	if told && !dismissed(cause) || slices.ContainsFunc(unusualEnds, func(end error) bool { return errors.Is(cause, end) }) {
		level = slog.LevelWarn
	}
	c.log(level, "AMQP connection closed", "reason", cause.Error())
}

// note adds a refusal to the node's recent errors.
func (c *connection) note(kind incident.Kind, err error) {
	c.server.incidents.Note(kind, c.vhost, c.client, err, c.server.config.Node.Peers.Now())
}

func (c *connection) log(level slog.Level, text string, args ...any) {
	c.server.config.Logger.Log(context.Background(), level, text,
		append([]any{"client", c.socket.RemoteAddr().String(), "user", c.user.Name, "vhost", c.vhost}, args...)...)
}

func (c *connection) channel(number uint16) *channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.channels[number]
}

func (c *connection) channelCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.channels)
}

func (c *connection) allChannels() []*channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.channels))
}
