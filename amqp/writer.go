package amqp

import (
	"net"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/session"
)

// A writer encodes what a connection sends. It is its session.EdgeWriter.
type writer struct {
	conn         *connection
	cancelNotify bool // the client understands basic.cancel
	batch        *netbuf.Batch
}

func newWriter(c *connection) *session.Writer {
	w := &writer{conn: c, cancelNotify: capable(c.terms.ClientProperties, "consumer_cancel_notify")}
	return c.NewWriter(w, session.WriterOptions{Heartbeat: wire.AppendHeartbeat(nil), MaxSilence: c.terms.Heartbeat})
}

func (w *writer) Begin() { w.batch = netbuf.NewBatch() }

func (w *writer) Free() {
	w.batch.Free()
	w.batch = nil
}

func (w *writer) Finish(bool)                   {}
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
