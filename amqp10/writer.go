package amqp10

import (
	"net"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/session"
)

const (
	// maxWaitingBytes bounds a connection's messages that wait for its windows. A channel takes no more
	// deliveries while it has any, and beyond this bound none does.
	maxWaitingBytes = 32 << 20
	// minHeartbeatInterval keeps a client from having us spin.
	minHeartbeatInterval = 10 * time.Millisecond
	// maxKeptHeadBytes keeps the working space for an unusual message from staying.
	maxKeptHeadBytes = 16 << 10
)

// A writer encodes what a connection sends, and adds its transfers and flows. It is its session.EdgeWriter and session.CreditBatch.
type writer struct {
	conn  *connection
	batch *netbuf.Batch
	head  []byte // working space

	gathering bool       // from Begin to Finish
	postponed int        // the bytes that were to be in the batch, and wait for a window
	visited   []*channel // those that the batch has something of
	overfull  bool       // maxWaitingBytes is exceeded
}

// newWriter precedes the first begin, so that a session which starts in an alarm has its window shut.
func newWriter(c *connection) *session.Writer {
	options := session.WriterOptions{Heartbeat: appendHeartbeat(nil), Alarmed: c.setAlarmed}
	if c.peerIdleTimeout > 0 {
		options.MaxSilence = max(c.peerIdleTimeout/2, 2*minHeartbeatInterval)
	}
	return c.NewWriter(&writer{conn: c}, options)
}

func (w *writer) Begin() { w.batch, w.gathering = netbuf.NewBatch(), true }

func (w *writer) Free() {
	w.batch.Free()
	w.batch = nil
}

// Finish does what the methods of a batch may not: it acks the deliveries that are sent settled, and holds
// back further ones where they would only wait.
func (w *writer) Finish(bool) {
	w.gathering = false
	c := w.conn
	c.mu.Lock()
	overfull := c.waitingBytes > maxWaitingBytes
	c.mu.Unlock()
	if overfull != w.overfull {
		w.overfull, w.visited = overfull, append(w.visited, c.allChannels()...)
	}
	for _, ch := range w.visited {
		c.mu.Lock()
		encoded, hold := ch.output.encoded, overfull || len(ch.output.waiting) > 0
		ch.output.encoded = encoded[:0] // only the writer adds to it
		c.mu.Unlock()
		ch.settle(session.Ack, encoded)
		ch.Out.HoldDeliveries(hold)
	}
	w.postponed, w.visited = 0, slices.Delete(w.visited, 0, len(w.visited))
	if cap(w.head) > maxKeptHeadBytes {
		w.head = nil
	}
}

func (w *writer) visit(ch *channel) {
	if n := len(w.visited); n == 0 || w.visited[n-1] != ch {
		w.visited = append(w.visited, ch)
	}
}

// Len counts what was postponed too, so that gathering ends as soon as it would have.
func (w *writer) Len() int { return w.batch.Len() + w.postponed }

func (w *writer) Send(socket net.Conn) error { return w.batch.Send(socket) }

// Add follows the queued frames with what is due. The outbox is locked, so every begin and attach that this
// refers to is in the batch by now. That does not hold for a heartbeat, which comes after Finish.
func (w *writer) Add(frames []byte) (kept bool) {
	kept = w.batch.Add(frames)
	if !w.gathering {
		return kept
	}
	c := w.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range c.due {
		ch.encodeDue(w.batch)
		w.visit(ch)
	}
	c.due = slices.Delete(c.due, 0, len(c.due))
	return kept
}

func (w *writer) AddConfirm(channel uint16, confirm session.Confirm) {
	w.batch.Frames = w.conn.findChannel(channel).AppendConfirm(w.batch.Frames, confirm)
}

func (w *writer) AddDelivery(channel uint16, d session.Delivery) {
	it := item{tag: d.Tag, body: d.Message.Body}
	it.head, it.footer = convert.AppendHead(w.head[:0], d.Message, d.Redelivered)
	w.head = it.head
	c := w.conn
	c.mu.Lock()
	it.link = c.channels[channel].consumers[d.ConsumerTag]
	out := it.link.out
	out.count++
	if limit, size := out.maxMessageBytes, it.bytes(); limit > 0 && uint64(size) > limit {
		c.mu.Unlock()
		w.detach(it.link, wire.Errorf(wire.MessageSizeExceeded, "a message has %d bytes, and the link's max-message-size is %d", size, limit))
		c.mu.Lock()
	}
	w.add(&it)
	c.mu.Unlock()
}

func (w *writer) AddCredit(channel uint16, consumerTag string, state session.CreditState) {
	w.conn.mu.Lock()
	defer w.conn.mu.Unlock()
	if l := w.conn.channels[channel].consumers[consumerTag]; l != nil {
		l.out.count = state.Count
		w.add(&item{link: l, report: &state})
	}
}

func (w *writer) AddCancel(channel uint16, consumerTag string) {
	w.conn.mu.Lock()
	l := w.conn.channels[channel].consumers[consumerTag]
	w.conn.mu.Unlock()
	if l != nil {
		w.detach(l, wire.Errorf(wire.ResourceDeleted, "the link's queue has been deleted"))
	}
}

// add encodes an item, or leaves it to wait for the window. The caller holds connection.mu.
func (w *writer) add(it *item) {
	ch := it.link.ch
	w.visit(ch)
	switch {
	case ch.ended || it.link.detached:
		it.drop()
	case len(ch.output.waiting) > 0 || !ch.encode(w.batch, it):
		w.postponed += it.bytes()
		ch.wait(*it)
	}
}

// detach ends a link from the writer's side. The owner gives back what it holds when the client answers.
func (w *writer) detach(l *link, cause error) {
	w.conn.mu.Lock()
	first := l.markDetached() && !l.ch.ended
	w.conn.mu.Unlock()
	if first {
		w.batch.Frames = wire.AppendFrame(w.batch.Frames, l.ch.number, l.detachFor(cause))
	}
}
