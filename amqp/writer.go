package amqp

import (
	"net"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/session"
)

// A writer sends a connection's outbox and its heartbeats. It is the session.WriteBatch of the write
// that it is putting together.
type writer struct {
	conn         *connection
	cancelNotify bool // the client understands basic.cancel
	batch        *netbuf.Batch
}

func newWriter(c *connection) *writer {
	return &writer{conn: c, cancelNotify: capable(c.terms.ClientProperties, "consumer_cancel_notify")}
}

// writeAll returns when the outbox is sealed and written, or the socket fails.
func (w *writer) writeAll() {
	var ticks <-chan time.Time
	if heartbeat := w.conn.terms.Heartbeat; heartbeat > 0 {
		ticker := time.NewTicker(heartbeat / 2)
		defer ticker.Stop()
		ticks = ticker.C
	}
	outbox := w.conn.NewWriter()
	for quiet, last := true, false; !last; {
		heartbeatDue := false
		select {
		case <-outbox.Wake():
		case <-ticks:
			heartbeatDue, quiet = quiet, true
		}
		w.batch = netbuf.NewBatch()
		last = outbox.Gather(w)
		if w.Len() > 0 {
			quiet = false
		} else if heartbeatDue {
			w.batch.Frames = wire.AppendHeartbeat(w.batch.Frames)
		}
		err := outbox.Send(w)
		w.batch.Free()
		w.batch = nil
		if err != nil {
			w.abortLater(err)
			return
		}
	}
}

// abortLater gives the reader time for the publishes that it has yet to handle. It then finds the
// socket's failure by itself.
func (w *writer) abortLater(err error) {
	time.AfterFunc(finishTimeout, func() { w.conn.Abort(err) })
}

func (w *writer) Len() int                      { return w.batch.Len() }
func (w *writer) Add(frames []byte) (kept bool) { return w.batch.Add(frames) }
func (w *writer) Send(socket net.Conn) error    { return w.batch.Send(socket) }

func (w *writer) AddConfirm(channel uint16, confirm session.Confirm) {
	w.batch.Frames = appendConfirm(w.batch.Frames, channel, confirm)
}

func (w *writer) AddDelivery(channel uint16, d session.Delivery) {
	m := wire.BasicDeliver{
		ConsumerTag: d.ConsumerTag, DeliveryTag: d.Tag, Redelivered: d.Redelivered,
		Exchange: d.Message.Exchange, RoutingKey: d.Message.RoutingKey,
	}
	w.batch.Frames = m.Append(w.batch.Frames, channel)
	wire.AddContent(w.batch, channel, d.Message.Properties, d.Message.Body, w.conn.terms.FrameMax)
}

func (w *writer) AddCancel(channel uint16, consumerTag string) {
	if w.cancelNotify {
		w.batch.Frames = wire.Append(w.batch.Frames, channel, &wire.BasicCancel{Tag: consumerTag, NoWait: true})
	}
}
