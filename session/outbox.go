package amqp

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/reply"
)

const (
	// maxOutputBytes bounds the replies, returns and confirms that wait for the writer. Beyond it the
	// connection's commands pause. Deliveries are bounded by their queues, and pause nothing.
	maxOutputBytes = 1 << 20
	// unreadTimeout is the longest such pause. It is RabbitMQ's send_timeout.
	unreadTimeout = 30 * time.Second
	// confirmBytes is the size of a confirm's frame.
	confirmBytes = 21
)

// output is what waits for a connection's writer.
type output struct {
	wake chan struct{}
	full atomic.Bool // room != nil

	mu          sync.Mutex
	replies     []byte        // encoded frames
	ready       []*channel    // those with confirms or deliveries to write, next first
	confirms    int           // decided and not encoded, on all channels
	directBytes int           // of direct replies in inboxes
	room        chan struct{} // set while over maxOutputBytes, and closed when that ends
	sealed      bool          // the connection's last frame is in replies, or the socket has failed
}

// changed follows every addition, with mu held.
func (o *output) changed() {
	o.weigh()
	o.rouse()
}

func (o *output) rouse() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// weigh keeps room up to date. The caller holds mu.
func (o *output) weigh() {
	full := !o.sealed && len(o.replies)+o.confirms*confirmBytes > maxOutputBytes
	if full == (o.room != nil) {
		return
	}
	if o.full.Store(full); full {
		o.room = make(chan struct{})
	} else {
		close(o.room)
		o.room = nil
	}
}

// awaitRoom pauses a client that does not read what it has asked for, and in the end gives up on it.
func (c *connection) awaitRoom() {
	if !c.out.full.Load() {
		return
	}
	c.session.Flush()
	c.out.mu.Lock()
	room := c.out.room
	c.out.mu.Unlock()
	if room != nil {
		select {
		case <-room:
		case <-c.ctx.Done():
		case <-time.After(c.server.config.timeouts.unread):
			c.abort(errUnread)
		}
	}
}

// send queues a method whatever the state of its channel.
func (o *output) send(channel uint16, m wire.Method) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed {
		o.replies = wire.Append(o.replies, channel, m)
		o.changed()
	}
}

// beat queues a heartbeat, unless something else waits. It reports false if the socket has failed.
func (o *output) beat() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed && len(o.replies) == 0 {
		o.replies = wire.AppendHeartbeat(o.replies)
		o.changed()
	}
	return !o.sealed
}

// seal queues the connection's last method, if there is one, and so lets the writer end.
func (o *output) seal(last wire.Method) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed && last != nil {
		o.replies = wire.Append(o.replies, 0, last)
	}
	o.sealed = true
	o.changed()
}

// takeReplies moves the encoded frames to a batch. The caller holds mu.
func (o *output) takeReplies(batch *wire.Batch) {
	if borrowed := batch.Add(o.replies); borrowed {
		o.replies = nil
	} else {
		o.replies = o.replies[:0]
	}
	o.weigh()
}

// list asks the writer to visit a channel. The caller holds mu.
func (o *output) list(ch *channel) {
	if !ch.listed {
		ch.listed = true
		o.ready = append(o.ready, ch)
	}
	o.changed()
}

// send queues a method, with its content if it has any, unless the channel is sealed.
func (ch *channel) send(m wire.Method, content *message.Message) {
	o := &ch.conn.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sealed || ch.sealed {
		return
	}
	o.replies = wire.Append(o.replies, ch.number, m)
	if content != nil {
		o.replies = wire.AppendContent(o.replies, ch.number, content.Properties, content.Body, ch.conn.frameMax)
	}
	o.changed()
}

// seal queues the confirms that are decided and then the channel's last method, if there is one.
func (ch *channel) seal(last wire.Method) {
	o := &ch.conn.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed && !ch.sealed {
		o.replies = ch.appendConfirms(o.replies)
		if last != nil {
			o.replies = wire.Append(o.replies, ch.number, last)
		}
		o.changed()
	}
	ch.sealed = true
}

// checkFit refuses a message whose properties need a larger frame than was agreed: AMQP cannot split them.
func (c *connection) checkFit(m *message.Message) error {
	size := wire.HeaderOverhead + len(m.Properties)
	if size <= c.frameMax {
		return nil
	}
	return reply.Errorf(reply.PreconditionFailed,
		"a message's properties need a frame of %d bytes, but this connection's frame_max is %d; connect with a larger frame_max to receive it",
		size, c.frameMax)
}
