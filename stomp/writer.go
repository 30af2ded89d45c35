package stomp

import (
	"bytes"
	"net"
	"strconv"
	"sync"

	"github.com/warrenmq/warren/internal/websocket"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

// maxPooledBytes keeps a batch that has grown unusually large out of the pool.
const maxPooledBytes = 1 << 20

// A batch is the frames of one write.
type batch struct {
	frames  []byte
	ends    []int         // of the frames
	headers frame.Headers // working space
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) free() {
	if cap(b.frames) <= maxPooledBytes {
		clear(b.headers[:cap(b.headers)])
		b.frames, b.ends = b.frames[:0], b.ends[:0]
		batches.Put(b)
	}
}

// A writer encodes what a connection sends. It is its session.EdgeWriter.
type writer struct {
	conn  *connection
	batch *batch
}

func newWriter(c *connection) *session.Writer {
	return c.NewWriter(&writer{conn: c}, session.WriterOptions{Heartbeat: frame.AppendHeartbeat(nil), MaxSilence: c.heartbeats.ours})
}

func (w *writer) Begin() { w.batch = batches.Get().(*batch) }

func (w *writer) Finish(bool) {
	if w.conn.receipts.hasRefusal.Load() {
		w.conn.Abort(errRefused)
	}
}

func (w *writer) Free() {
	w.batch.free()
	w.batch = nil
}

func (w *writer) Len() int { return len(w.batch.frames) }

func (w *writer) Add(frames []byte) (kept bool) {
	from := w.Len()
	w.batch.frames = append(w.batch.frames, frames...)
	w.markEnds(from)
	return false
}

func (w *writer) AddConfirm(_ uint16, confirm session.Confirm) {
	from := w.Len()
	w.batch.frames = w.conn.AppendConfirm(w.batch.frames, confirm)
	w.markEnds(from)
}

// markEnds is for frames that carry no message, and so end at their first NUL.
func (w *writer) markEnds(from int) {
	b := w.batch
	for f := range bytes.SplitAfterSeq(b.frames[from:], []byte(frame.End)) {
		if len(f) > 0 {
			from += len(f)
			b.ends = append(b.ends, from)
		}
	}
}

func (w *writer) addFrame(f *frame.Frame) {
	w.batch.frames = f.Append(w.batch.frames, w.conn.version)
	w.batch.ends = append(w.batch.ends, w.Len())
}

func (w *writer) AddDelivery(_ uint16, d session.Delivery) {
	c, m := w.conn, d.Message
	sub := c.subscriptions.delivered(d.ConsumerTag, d.Tag)
	id := d.ConsumerTag + idSeparator + c.sessionID + idSeparator + strconv.FormatUint(d.Tag, 10)
	headers := w.batch.headers[:0]
	if sub.hasID {
		headers = append(headers, frame.Header{Name: "subscription", Value: sub.name})
	}
	headers = append(headers,
		frame.Header{Name: "destination", Value: formatDestination(string(m.Exchange), string(m.RoutingKey), c.server.config.TopicExchange)},
		frame.Header{Name: "message-id", Value: id},
		frame.Header{Name: "redelivered", Value: strconv.FormatBool(d.Redelivered)})
	if sub.mode != ackAuto && c.version == frame.V12 {
		headers = append(headers, frame.Header{Name: "ack", Value: id})
	}
	w.batch.headers = appendMessageHeaders(headers, m)
	w.addFrame(&frame.Frame{Command: "MESSAGE", Headers: w.batch.headers, Body: m.Body})
}

// AddCancel leaves the connection open, as RabbitMQ does.
func (w *writer) AddCancel(_ uint16, consumerTag string) {
	if sub := w.conn.subscriptions.remove(consumerTag); sub != nil {
		e := refuse("Server cancelled subscription", "The server has canceled a subscription.\nNo more messages will be delivered for %s.\n", sub.subscriptionKey)
		w.addFrame(e.with("subscription", sub.name).frame())
	}
}

// Send gives each frame a WebSocket message of its own, which some clients count on. So a binary body
// also leaves its neighbours in text.
func (w *writer) Send(socket net.Conn) error {
	ends := w.batch.ends
	if _, inMessages := socket.(*websocket.Conn); !inMessages {
		ends = ends[len(ends)-1:]
	}
	start := 0
	for _, end := range ends {
		if _, err := socket.Write(w.batch.frames[start:end]); err != nil {
			return err
		}
		start = end
	}
	return nil
}
