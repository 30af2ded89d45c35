package amqp

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/session"
)

const (
	// hangUpTimeout is how long a client that has sent a close has to take the last frames, and to close
	// its socket.
	hangUpTimeout = 10 * time.Second
	// stoppingHangUpTimeout takes its place on a node that is stopping.
	stoppingHangUpTimeout = 500 * time.Millisecond
)

// A closing takes a connection whose context has ended to where its socket may be closed.
//
// It reads and discards input all the while. To close the socket with input unread would reset it, and the
// client might never see the last frames.
type closing struct {
	conn    *connection
	in      *wire.Reader
	writing *sync.WaitGroup // ends when the outbox is sealed and written

	greeted, tuned bool // how far the handshake came
	clientClosed   bool // its connection.close has been read
}

// perform sends the last frames. A client that was not greeted does not speak AMQP 0-9-1, and is sent nothing.
func (cl *closing) perform(listening context.Context) {
	c := cl.conn
	defer cl.writing.Wait()
	_ = c.Conn().SetDeadline(time.Now().Add(session.CloseTimeout))
	cause := context.Cause(c.Context())
	e, isException := asException(cause)
	c.LogEnd(cause, isException)
	if isException {
		c.Record(incident.Connection, e.source)
	}
	var last []byte
	if isException && cl.greeted {
		last = cl.appendClose(last, e)
	}
	if cl.clientClosed {
		last = wire.Append(last, 0, &wire.ConnectionCloseOk{})
	}
	c.Outbox.Seal(func(frames []byte) []byte { return append(frames, last...) })
	switch {
	case last == nil:
		c.Cut()
	case cl.clientClosed:
		cl.awaitHangUp(listening)
	case cl.awaitAnswer() == wire.ConnectionCloseID: // the closes crossed, and the client waits for its answer too
		cl.writing.Wait()
		if _, err := c.Write(wire.Append(nil, 0, &wire.ConnectionCloseOk{})); err == nil {
			cl.awaitHangUp(listening)
		}
	}
}

// appendClose encodes our close. Client libraries take any that comes before connection.tune for a wrong
// password, and some then give up for good. So one that only says to try again comes behind a tune.
func (cl *closing) appendClose(frames []byte, e exception) []byte {
	if !cl.tuned && fault.Is(e.source, fault.Unavailable) {
		frames = wire.Append(frames, 0, new(Offer{}.tune())) // its terms never come into force
	}
	return wire.Append(frames, 0, &wire.ConnectionClose{Code: uint16(e.reply.Code), Text: e.reply.Text, Cause: e.method})
}

// awaitAnswer returns the ID of the client's close-ok or close, or 0 if it sends neither in time.
func (cl *closing) awaitAnswer() wire.ID {
	for {
		f, ok, err := cl.in.Next(wire.MaxFrameMax)
		switch id := wire.MethodID(f.Payload); {
		case err != nil:
			_, _ = io.Copy(io.Discard, cl.conn.Conn())
			return 0
		case !ok:
			if err := cl.in.Fill(cl.conn); err != nil {
				return 0
			}
		case f.Type == wire.FrameMethod && (id == wire.ConnectionCloseOkID || id == wire.ConnectionCloseID):
			return id
		}
	}
}

// awaitHangUp leaves it to the client to close the socket, as RabbitMQ does. A client that found it closed
// right behind close-ok could report that as a failure.
func (cl *closing) awaitHangUp(listening context.Context) {
	socket := cl.conn.Conn()
	_ = socket.SetDeadline(time.Now().Add(hangUpTimeout))
	stop := context.AfterFunc(listening, func() { _ = socket.SetDeadline(time.Now().Add(stoppingHangUpTimeout)) })
	defer stop()
	_, _ = io.Copy(io.Discard, socket)
}
