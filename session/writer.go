package session

import (
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/auth"
)

const (
	// writeBatchBytes is the size at which the writer stops gathering. One message may take it further.
	writeBatchBytes = 256 << 10
	// stallCheckInterval is how often a write that does not return is compared with the ack timeouts.
	stallCheckInterval = 500 * time.Millisecond
)

// A WriteBatch encodes what goes into one write to a client. Its methods must take no lock.
type WriteBatch interface {
	// Len is the number of bytes so far.
	Len() int
	// Add appends encoded frames, and reports whether it has kept the slice instead of copying it.
	Add(frames []byte) (kept bool)
	AddConfirm(channel uint16, confirm Confirm)
	AddDelivery(channel uint16, delivery Delivery)
	// AddCancel tells of a consumer that has ended with its queue.
	AddCancel(channel uint16, consumerTag string)
	// Send writes the batch.
	Send(net.Conn) error
}

// A Writer empties a connection's outbox. One goroutine of the edge drives it: it waits for Wake, and
// then calls Gather and Send.
type Writer struct {
	conn          *Connection
	checkedAccess *auth.State // what the consumers were last checked against

	writingSince atomic.Int64 // an instant; 0 between writes
	stallTimer   *time.Timer
}

// NewWriter returns the connection's writer. There must be only one.
func (c *Connection) NewWriter() *Writer {
	w := &Writer{conn: c}
	w.stallTimer = time.AfterFunc(time.Duration(never), w.checkStall)
	w.stallTimer.Stop()
	return w
}

// Wake yields a value when Gather may have something to do.
func (w *Writer) Wake() <-chan struct{} { return w.conn.Outbox.wake }

// Gather fills a batch, visiting the ready channels in turn, and reports whether it is the last.
func (w *Writer) Gather(batch WriteBatch) (last bool) {
	w.recheckAccess()
	o := &w.conn.Outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	visited := 0
	for ; visited < len(o.ready) && !o.sealed && batch.Len() < writeBatchBytes; visited++ {
		ch := o.ready[visited]
		ch.Out.scheduled = false
		o.mu.Unlock()
		visitChannel(ch, batch)
		o.mu.Lock()
	}
	o.ready = slices.Delete(o.ready, 0, visited)
	o.moveFrames(batch)
	if len(o.ready) > 0 {
		o.changed()
	}
	return o.sealed
}

// Send writes a batch. If that fails, it seals the outbox.
func (w *Writer) Send(batch WriteBatch) error {
	if batch.Len() == 0 {
		return nil
	}
	w.conn.CountWritten(batch.Len())
	w.writingSince.Store(int64(now()))
	w.stallTimer.Reset(stallCheckInterval)
	err := batch.Send(w.conn.Conn())
	w.writingSince.Store(0)
	w.stallTimer.Stop()
	if err != nil {
		w.conn.Outbox.Seal(nil)
	}
	return err
}

// checkStall notices a client that has stopped reading. Deliveries that are stuck behind a write are
// not unacked yet, but must not be held for longer than if they were.
func (w *Writer) checkStall() {
	since := instant(w.writingSince.Load())
	if since == 0 {
		return
	}
	stalled := time.Duration(now() - since)
	for _, ch := range w.conn.channels.all() {
		ch.Unacked.timer.checkUnsent(stalled)
	}
	w.stallTimer.Reset(stallCheckInterval)
}
