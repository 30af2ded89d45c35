package stomp

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

const (
	// maxHeldBytes bounds the receipts and confirms that wait behind a slow queue. Beyond it the reader pauses.
	maxHeldBytes = 1 << 20
	// heldOverheadBytes is about what one of them costs, besides a receipt's ID.
	heldOverheadBytes = 32
	// stalledWriterInterval is how long a paused reader leaves the confirms to the writer.
	stalledWriterInterval = 100 * time.Millisecond
)

var (
	errRefused     = refuse("Message refused", "A queue has refused a message: it is full, or has gone with its node\n")
	errUnconfirmed = refuse("Unconfirmed", "The queues have not answered all that was sent before DISCONNECT\n")
)

// A receipt is one that the client has asked for.
type receipt struct {
	id    string
	after uint64 // the confirm tag of the latest message by then
}

// receipts puts a connection's receipts in the order of their frames, each behind the confirms of all earlier messages.
//
// The outbox's lock guards it: it is used only from an encoder, and where the outbox passes on a confirm.
type receipts struct {
	waiting   []receipt
	confirmed uint64              // all tags up to this one have been accepted
	early     map[uint64]struct{} // accepted ahead of a lower tag
	refused   uint64              // the lowest tag that was refused, or 0

	// These are read without the lock.
	hasRefusal atomic.Bool   // refused != 0
	heldBytes  atomic.Int64  // of waiting and early
	progress   chan struct{} // yields a value when that has fallen
}

func (rs *receipts) add(r receipt) {
	rs.waiting = append(rs.waiting, r)
	rs.heldBytes.Add(int64(heldOverheadBytes + len(r.id)))
}

func (rs *receipts) confirm(confirm session.Confirm) {
	switch {
	case !confirm.Accepted:
		if rs.refused == 0 || confirm.Tag < rs.refused {
			rs.refused = confirm.Tag
		}
		rs.hasRefusal.Store(true)
	case confirm.Multiple || confirm.Tag == rs.confirmed+1:
		rs.advance(confirm.Tag)
	case confirm.Tag > rs.confirmed:
		if rs.early == nil {
			rs.early = map[uint64]struct{}{}
		}
		rs.early[confirm.Tag] = struct{}{}
		rs.heldBytes.Add(heldOverheadBytes)
	}
}

// advance counts the tags up to the given one as accepted, and those behind it that came early. It never passes a refusal.
func (rs *receipts) advance(tag uint64) {
	for next := rs.confirmed + 1; next != rs.refused; next++ {
		if _, cameEarly := rs.early[next]; cameEarly {
			delete(rs.early, next)
			rs.heldBytes.Add(-heldOverheadBytes)
		} else if next > tag {
			return
		}
		rs.confirmed = next
	}
}

// appendDue encodes the receipts that wait for nothing more.
func (rs *receipts) appendDue(frames []byte, v frame.Version) []byte {
	for len(rs.waiting) > 0 && rs.waiting[0].after <= rs.confirmed {
		id := rs.waiting[0].id
		rs.waiting[0], rs.waiting = receipt{}, rs.waiting[1:]
		rs.heldBytes.Add(-int64(heldOverheadBytes + len(id)))
		f := frame.Frame{Command: "RECEIPT", Headers: frame.Headers{{Name: "receipt-id", Value: id}}}
		frames = f.Append(frames, v)
	}
	work.Wake(rs.progress)
	return frames
}

// shortfall returns why a connection that ends has receipts that were not sent, or else the given cause.
func (rs *receipts) shortfall(cause error) error {
	for _, r := range rs.waiting {
		if rs.refused != 0 && r.after >= rs.refused {
			return errRefused.with("receipt-id", r.id)
		}
	}
	switch {
	case rs.refused != 0:
		return errRefused
	case len(rs.waiting) > 0:
		return errUnconfirmed.with("receipt-id", rs.waiting[0].id)
	}
	return cause
}

// awaitReceipts pauses the reader while too many wait.
func (c *connection) awaitReceipts(batch *session.Batch) error {
	for c.receipts.heldBytes.Load() > maxHeldBytes {
		if c.receipts.hasRefusal.Load() {
			return errRefused
		}
		batch.Flush()
		select {
		case <-c.receipts.progress:
		case <-time.After(stalledWriterInterval):
			// A writer whose client does not read takes no confirms. This fills the outbox, which has a timeout for that.
			c.channel.Out.SendConfirms()
		case <-c.Context().Done():
			return c.Context().Err()
		}
	}
	return nil
}

// receiptEncoder sends a receipt, at once or when the messages so far have been confirmed. It is for the reader.
func (c *connection) receiptEncoder(id string) session.Encoder {
	r := receipt{id: strings.Clone(id), after: c.channel.NextConfirmTag() - 1} // or the ID would keep its frame's whole head
	return func(frames []byte) []byte {
		c.receipts.add(r)
		return c.receipts.appendDue(frames, c.version)
	}
}

// sendReceipts is for frames that have been handled without an error. A closed channel ignores what it
// is given, and a connection that has lost its queues' work is aborted, so both must be ruled out.
func (c *connection) sendReceipts(ids ...string) error {
	if !c.channel.Open() {
		return errChannelClosed
	}
	if err := c.Context().Err(); err != nil {
		return err
	}
	for _, id := range ids {
		c.Outbox.Send(c.receiptEncoder(id))
	}
	return nil
}

// receipt answers a frame that has been handled, if it asks for that.
func (c *connection) receipt(f *frame.Frame) error {
	if id, asked := f.Headers.Lookup("receipt"); asked {
		return c.sendReceipts(id)
	}
	return nil
}
