package session

import (
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// writeBatchBytes is the size at which the writer stops gathering. One message may take it further.
	writeBatchBytes = 256 << 10
	// stallCheckInterval is how often a write that does not return is compared with the ack timeouts.
	stallCheckInterval = 500 * time.Millisecond
)

// A WriteBatch encodes what goes into one write to a client. Its methods run as an Encoder does.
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

// An EdgeWriter is a protocol's side of a Writer: the WriteBatch of one write after another.
type EdgeWriter interface {
	WriteBatch
	// Begin starts an empty batch.
	Begin()
	// Finish comes between gathering and sending, and may take locks and add frames. No batch follows the last.
	Finish(last bool)
	// Free lets go of the batch.
	Free()
}

// WriterOptions are what a Writer does besides emptying the outbox.
type WriterOptions struct {
	// Heartbeat is written often enough that the client never waits for longer than MaxSilence. 0 is no limit.
	Heartbeat  []byte
	MaxSilence time.Duration
	// Alarmed, if set, is told whether the cluster has an alarm: by NewWriter, and then after each change.
	Alarmed func(bool)
}

// A Writer empties a connection's outbox.
type Writer struct {
	conn          *Connection
	edge          EdgeWriter
	options       WriterOptions
	alarmsChanged <-chan struct{}
	checkedAccess *auth.State // what the consumers were last checked against

	writingSince atomic.Int64 // an instant; 0 between writes
	stallTimer   *time.Timer
}

// NewWriter returns the connection's writer. There must be only one.
func (c *Connection) NewWriter(edge EdgeWriter, options WriterOptions) *Writer {
	w := &Writer{conn: c, edge: edge, options: options}
	w.stallTimer = time.AfterFunc(time.Duration(never), w.checkStall)
	w.stallTimer.Stop()
	if options.Alarmed != nil {
		w.followAlarms()
	}
	return w
}

func (w *Writer) followAlarms() {
	w.alarmsChanged = w.conn.service.config.Alarms.Changed()
	w.options.Alarmed(w.conn.Alarmed())
}

// Run returns when the outbox is sealed and written, or the socket fails.
func (w *Writer) Run() {
	var ticks <-chan time.Time
	if limit := w.options.MaxSilence; limit > 0 { // two ticks may pass in silence
		ticker := time.NewTicker(limit / 2)
		defer ticker.Stop()
		ticks = ticker.C
	}
	for quiet, last := true, false; !last; {
		heartbeatDue := false
		select {
		case <-w.conn.Outbox.wake:
		case <-w.alarmsChanged:
			w.followAlarms()
		case <-ticks:
			heartbeatDue, quiet = quiet, true
		}
		w.edge.Begin()
		last = w.gather(w.edge)
		w.edge.Finish(last)
		if w.edge.Len() > 0 {
			quiet = false
		} else if heartbeatDue {
			w.edge.Add(w.options.Heartbeat)
		}
		err := w.send(w.edge)
		w.edge.Free()
		if err != nil {
			// The reader gets time for the publishes that it has yet to handle. It then finds the failure by itself.
			time.AfterFunc(FinishTimeout, func() { w.conn.Abort(err) })
			return
		}
	}
}

// Wake has the writer go through a batch, for an edge that has something to add in its Finish. It takes no lock.
func (o *Outbox) Wake() { work.Wake(o.wake) }

// gather fills a batch, visiting the ready channels in turn, and reports whether it is the last.
func (w *Writer) gather(batch WriteBatch) (last bool) {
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

// send writes a batch. If that fails, it seals the outbox.
func (w *Writer) send(batch WriteBatch) error {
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
