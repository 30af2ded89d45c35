package amqp10

import (
	"sync"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/session"
)

const (
	// partialMessages is how many messages of the largest size a connection may have partly sent, on
	// different links. The bytes that this makes are kept in a range.
	partialMessages                  = 8
	minPartialBytes, maxPartialBytes = 8 << 20, 1 << 30
)

// A delivery is a message from the client, as its transfers describe it.
type delivery struct {
	id, format   uint32
	settled      bool
	settlesFirst bool // we settle it with its outcome, and do not wait for the client to
}

// A partial is a delivery whose last transfer has yet to come.
type partial struct {
	delivery
	payload []byte
}

var partials = sync.Pool{New: func() any { return new(partial) }}

func (ch *channel) handleTransfer(batch *session.Batch, f *frame) error {
	var t wire.Transfer
	if err := t.Decode(f.fields); err != nil {
		return err
	}
	l := ch.findLink(t.Handle)
	receives := l != nil && !l.closed && l.in != nil
	ch.conn.mu.Lock()
	if ch.windows.receive() {
		ch.requestFlow()
	}
	hasCredit := receives && (l.in.partial != nil || l.spendCredit())
	ch.conn.mu.Unlock()
	switch {
	case l == nil || l.closed:
	case !receives:
		l.closeOn(batch, wire.Errorf(wire.IllegalState, "a transfer came on a link whose receiver the client is"))
	case !hasCredit:
		l.closeOn(batch, wire.Errorf(wire.TransferLimitExceeded, "a message came on a link that has no credit"))
	default:
		l.closeOn(batch, l.receive(batch, &t, f.payload))
	}
	return nil
}

// receive takes a transfer. A message that is whole in it goes on without a copy. An error closes the link.
func (l *link) receive(batch *session.Batch, t *wire.Transfer, payload []byte) error {
	p := l.in.partial
	if t.Aborted {
		l.dropPartial()
		return nil
	}
	if err := l.checkTransfer(t, len(payload)); err != nil {
		return err
	}
	if p == nil {
		d := delivery{
			id: t.DeliveryID.Value, format: t.MessageFormat.Value, settled: t.Settled,
			settlesFirst: l.in.settleMode == wire.First || t.ReceiverSettleMode == wire.Some(wire.First),
		}
		if !t.More {
			return l.take(batch, d, payload)
		}
		p = l.beginPartial(d)
	}
	p.settled = p.settled || t.Settled
	if err := l.extendPartial(payload); err != nil || t.More {
		return err
	}
	l.in.partial = nil
	defer l.ch.conn.freePartial(p)
	return l.take(batch, p.delivery, p.payload)
}

func (l *link) checkTransfer(t *wire.Transfer, size int) error {
	p := l.in.partial
	if p != nil {
		size += len(p.payload)
	}
	switch limit := l.ch.conn.maxMessageBytes; {
	case t.Resume:
		return errLinkRecovery
	case t.State.Kind == wire.Transactional:
		return errTransactions
	case p == nil && !t.DeliveryID.Set:
		return wire.Errorf(wire.InvalidField, "the first transfer of a message has no delivery-id")
	case p != nil && t.DeliveryID.Or(p.id) != p.id:
		return wire.Errorf(wire.InvalidField, "delivery %d began before the last transfer of delivery %d", t.DeliveryID.Value, p.id)
	case size > limit:
		return wire.Errorf(wire.MessageSizeExceeded, "a message is larger than the maximum of %d bytes", limit)
	}
	return nil
}

// beginPartial gives only a connection's sole partial a used buffer, which may be as large as any message.
// Each counts for one byte more than it holds, so that an empty one is not overlooked.
func (l *link) beginPartial(d delivery) *partial {
	if l.ch.conn.partialBytes.Add(1) == 1 {
		l.in.partial = partials.Get().(*partial)
	} else {
		l.in.partial = new(partial)
	}
	l.in.partial.delivery = d
	return l.in.partial
}

// extendPartial doubles the buffer as bytes arrive.
func (l *link) extendPartial(data []byte) error {
	c, p := l.ch.conn, l.in.partial
	limit := min(max(partialMessages*int64(c.maxMessageBytes), minPartialBytes), maxPartialBytes)
	if c.partialBytes.Add(int64(len(data))) > limit {
		c.partialBytes.Add(-int64(len(data)))
		return wire.Errorf(wire.ResourceLimitExceeded, "the unfinished messages on this connection exceed %d bytes", limit)
	}
	if size := len(p.payload) + len(data); size > cap(p.payload) {
		p.payload = append(make([]byte, 0, min(2*size, c.maxMessageBytes)), p.payload...)
	}
	p.payload = append(p.payload, data...)
	return nil
}

// dropPartial forgets the link's unfinished message, if it has one.
func (l *link) dropPartial() {
	if l.in != nil && l.in.partial != nil {
		l.ch.conn.freePartial(l.in.partial)
		l.in.partial = nil
	}
}

func (c *connection) freePartial(p *partial) {
	c.partialBytes.Add(-int64(len(p.payload)) - 1)
	p.payload = p.payload[:0]
	partials.Put(p)
}
