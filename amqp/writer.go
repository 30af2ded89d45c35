package amqp

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
)

const (
	// batchBytes is the size at which the writer stops gathering. One message may take it further.
	batchBytes = 256 << 10
	// stallCheckInterval is how often a write that does not return is held against the ack timeouts.
	stallCheckInterval = 500 * time.Millisecond
)

// write is the connection's writer. It ends when the output is sealed and written, or the socket fails.
func (c *connection) write() {
	var beats <-chan time.Time
	if c.heartbeat > 0 {
		ticker := time.NewTicker(c.heartbeat / 2)
		defer ticker.Stop()
		beats = ticker.C
	}
	watch := c.newStallWatch()
	for quiet, last := true, false; !last; {
		beat := false
		select {
		case <-c.out.wake:
		case <-beats:
			beat, quiet = quiet, true
		}
		c.reviewConsumers()
		batch := wire.NewBatch()
		if last = c.gather(batch); beat && batch.Len() == 0 {
			batch.Frames = wire.AppendHeartbeat(batch.Frames)
		} else if batch.Len() > 0 {
			quiet = false
		}
		if err := watch.send(batch); err != nil {
			// The reader finds the failure too, after the publishes that it has yet to handle.
			c.out.seal(nil)
			time.AfterFunc(finishTimeout, func() { c.abort(err) })
			return
		}
	}
}

// gather fills a batch, visiting the ready channels in turn, and reports whether it is the last.
func (c *connection) gather(batch *wire.Batch) (last bool) {
	o := &c.out
	o.mu.Lock()
	defer o.mu.Unlock()
	visited := 0
	for ; visited < len(o.ready) && !o.sealed && batch.Len() < batchBytes; visited++ {
		ch := o.ready[visited]
		ch.listed = false
		o.mu.Unlock()
		ch.pump(batch)
		o.mu.Lock()
	}
	o.ready = slices.Delete(o.ready, 0, visited)
	o.takeReplies(batch)
	if len(o.ready) > 0 {
		o.changed()
	}
	return o.sealed
}

// A stallWatch notices a client that has stopped reading. Deliveries that are stuck behind a write
// are not unacked yet, but must not be held for longer than if they were.
type stallWatch struct {
	conn  *connection
	since atomic.Int64 // the instant at which the current write began; 0 between writes
	timer *time.Timer
}

func (c *connection) newStallWatch() *stallWatch {
	w := &stallWatch{conn: c}
	w.timer = time.AfterFunc(time.Duration(never), w.check)
	w.timer.Stop()
	return w
}

// send writes and frees a batch.
func (w *stallWatch) send(batch *wire.Batch) error {
	defer batch.Free()
	if batch.Len() == 0 {
		return nil
	}
	w.conn.bytesOut.Add(uint64(batch.Len()))
	w.since.Store(int64(now()))
	w.timer.Reset(stallCheckInterval)
	err := batch.Send(w.conn.socket)
	w.since.Store(0)
	w.timer.Stop()
	return err
}

func (w *stallWatch) check() {
	since := instant(w.since.Load())
	if since == 0 {
		return
	}
	stalled := time.Duration(now() - since)
	for _, ch := range w.conn.allChannels() {
		ch.expireUnsent(stalled)
	}
	w.timer.Reset(stallCheckInterval)
}
