package session

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/session/internal/tagged"
)

const (
	// maxOutboxBytes bounds the replies, returns and confirms that wait for the writer. Beyond it the
	// connection's commands pause. Deliveries are bounded by their queues, and pause nothing.
	maxOutboxBytes = 1 << 20
	// confirmBytes is about the size of an encoded confirm.
	confirmBytes = 21
)

// An Encoder appends frames. It runs under the outbox's lock, so it may take only a lock of its edge
// under which nothing else is called.
type Encoder func(frames []byte) []byte

// An Outbox is what waits for a connection's writer: frames that the edge has encoded, and the
// channels that have confirms or deliveries.
type Outbox struct {
	wake chan struct{}
	full atomic.Bool // emptied != nil

	mu          sync.Mutex
	frames      []byte
	ready       []*Channel    // those with confirms or deliveries to write, next first
	confirms    int           // decided and not encoded, on all channels
	directBytes int           // of direct replies in inboxes
	emptied     chan struct{} // set while over maxOutboxBytes, and closed when that ends
	sealed      bool          // the connection's last frame is in frames, or the socket has failed
}

// Send queues frames, unless the outbox is sealed.
func (o *Outbox) Send(encode Encoder) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed {
		o.frames = encode(o.frames)
		o.changed()
	}
}

// SendIfEmpty is Send for a heartbeat, which other frames make needless. It reports false if the
// outbox is sealed.
func (o *Outbox) SendIfEmpty(encode Encoder) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed && len(o.frames) == 0 {
		o.frames = encode(o.frames)
		o.changed()
	}
	return !o.sealed
}

// Seal queues the connection's last frames, unless last is nil, and so lets the writer end.
func (o *Outbox) Seal(last Encoder) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed && last != nil {
		o.frames = last(o.frames)
	}
	o.sealed = true
	o.changed()
}

// changed follows every addition, with mu held.
func (o *Outbox) changed() {
	o.updateFull()
	work.Wake(o.wake)
}

// updateFull needs mu.
func (o *Outbox) updateFull() {
	full := !o.sealed && len(o.frames)+o.confirms*confirmBytes > maxOutboxBytes
	if full == (o.emptied != nil) {
		return
	}
	o.full.Store(full)
	if full {
		o.emptied = make(chan struct{})
	} else {
		close(o.emptied)
		o.emptied = nil
	}
}

// moveFrames moves the encoded frames to a batch. The caller holds mu.
func (o *Outbox) moveFrames(batch WriteBatch) {
	if kept := batch.Add(o.frames); kept {
		o.frames = nil
	} else {
		o.frames = o.frames[:0]
	}
	o.updateFull()
}

// AwaitOutbox pauses a client that does not read what it has asked for, and in the end aborts it. An
// edge calls it before each command.
func (c *Connection) AwaitOutbox() {
	if c.Outbox.full.Load() {
		c.awaitFullOutbox()
	}
}

func (c *Connection) awaitFullOutbox() {
	c.session.queues.Flush()
	c.Outbox.mu.Lock()
	emptied := c.Outbox.emptied
	c.Outbox.mu.Unlock()
	if emptied == nil {
		return
	}
	select {
	case <-emptied:
	case <-c.Context().Done():
	case <-time.After(c.service.config.UnreadTimeout):
		c.Abort(ErrUnread)
	}
}

// A ChannelOutbox is a channel's part of its connection's Outbox, whose lock guards it.
type ChannelOutbox struct {
	ch        *Channel
	confirms  *tagged.Confirms // nil outside confirm mode; the owner may compare it with nil unlocked
	ready     []*consumer      // those with something to write, next first
	scheduled bool             // in Outbox.ready
	sealed    bool             // the channel's last frame is in the outbox

	holdsDeliveries bool

	holdsCancels bool
	heldCancels  []*consumer // whose queues have ended since HoldCancels
}

// Send queues frames, unless the channel's output is sealed.
func (out *ChannelOutbox) Send(encode Encoder) {
	o := &out.ch.conn.Outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed && !out.sealed {
		o.frames = encode(o.frames)
		o.changed()
	}
}

// Seal queues the confirms that are decided and then, unless last is nil, the channel's last frames.
func (out *ChannelOutbox) Seal(last Encoder) {
	o := &out.ch.conn.Outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed && !out.sealed {
		out.encodeConfirms()
		if last != nil {
			o.frames = last(o.frames)
		}
		o.changed()
	}
	out.sealed = true
}

// SendConfirms queues the confirms that are decided, so that they precede the next frame.
func (out *ChannelOutbox) SendConfirms() {
	o := &out.ch.conn.Outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed && !out.sealed {
		out.encodeConfirms()
		o.changed()
	}
}

// encodeConfirms needs Outbox.mu.
func (out *ChannelOutbox) encodeConfirms() {
	o := &out.ch.conn.Outbox
	out.takeConfirms(func(confirm Confirm) { o.frames = out.ch.edge.AppendConfirm(o.frames, confirm) })
}

// HoldDeliveries keeps the writer from taking the channel's deliveries, or lets it go on. Confirms are not held.
func (out *ChannelOutbox) HoldDeliveries(hold bool) {
	o := &out.ch.conn.Outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	resumes := out.holdsDeliveries && !hold
	out.holdsDeliveries = hold
	if resumes && len(out.ready) > 0 {
		out.schedule()
	}
}

// HoldCancels keeps the client from learning that a consumer's queue has ended, until ReleaseCancels.
func (out *ChannelOutbox) HoldCancels() {
	o := &out.ch.conn.Outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	out.holdsCancels = true
}

// ReleaseCancels lets what HoldCancels has held follow the frames that are queued by now.
func (out *ChannelOutbox) ReleaseCancels() {
	o := &out.ch.conn.Outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, k := range out.heldCancels {
		k.queueGone = true
		k.schedule()
	}
	out.holdsCancels, out.heldCancels = false, nil
}

// schedule asks the writer to visit the channel. The caller holds Outbox.mu.
func (out *ChannelOutbox) schedule() {
	o := &out.ch.conn.Outbox
	if !out.scheduled {
		out.scheduled = true
		o.ready = append(o.ready, out.ch)
	}
	o.changed()
}

// resume brings the writer back to deliveries that it had to hold back.
func (out *ChannelOutbox) resume() {
	o := &out.ch.conn.Outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(out.ready) > 0 {
		out.schedule()
	}
}
