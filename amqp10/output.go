package amqp10

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/session"
)

// output is what the writer has to encode for a channel. All that touches it needs connection.mu.
type output struct {
	due            bool // the channel is in connection.due
	nextDeliveryID uint32
	waiting        []item   // for the client's window, in order
	renewals       []*link  // the incoming ones that are owed a flow
	encoded        []uint64 // the tags of settled deliveries that are in the writer's batch, and are to be acked
}

// An item is a message to send on a link, or a report of the link's credit, which must not overtake one.
type item struct {
	link   *link
	report *session.CreditState

	tag                uint64 // the session.Delivery's, or 0 for a reply
	head, body, footer []byte // what is left of the payload
	begun              bool
}

func (it *item) bytes() int { return len(it.head) + len(it.body) + len(it.footer) }

// markDue brings the writer to the channel.
func (ch *channel) markDue() {
	if !ch.output.due {
		ch.output.due = true
		ch.conn.due = append(ch.conn.due, ch)
		ch.conn.Outbox.Wake()
	}
}

// wait queues an item behind those that wait for the window. Its body must not change.
func (ch *channel) wait(it item) {
	it.head, it.footer = bytes.Clone(it.head), bytes.Clone(it.footer)
	ch.output.waiting = append(ch.output.waiting, it)
	ch.conn.waitingBytes += it.bytes()
	ch.markDue()
}

// dropWaiting forgets the waiting items of some links.
func (ch *channel) dropWaiting(of func(*link) bool) {
	if len(ch.output.waiting) == 0 {
		return
	}
	ch.output.waiting = slices.DeleteFunc(ch.output.waiting, func(it item) bool {
		if of(it.link) {
			ch.conn.waitingBytes -= it.bytes()
			it.drop()
		}
		return of(it.link)
	})
	ch.markDue()
}

// drop keeps the tag of a message that will not be sent, to requeue it. An unsettled one that was begun is listed already.
func (it *item) drop() {
	if out := it.link.out; it.report == nil && out.fromQueue && (out.settled || !it.begun) {
		out.unsent = append(out.unsent, it.tag)
	}
}

// encodeDue adds the waiting items that the window now allows, and the flows that are owed.
func (ch *channel) encodeDue(batch *netbuf.Batch) {
	o := &ch.output
	o.due = false
	if ch.ended {
		return
	}
	for done := true; done && len(o.waiting) > 0; {
		it := &o.waiting[0]
		before := it.bytes()
		done = ch.encode(batch, it)
		ch.conn.waitingBytes -= before - it.bytes()
		if done {
			o.waiting[0] = item{}
			o.waiting = o.waiting[1:]
		}
	}
	for _, l := range o.renewals {
		if !l.detached {
			flow := ch.windows.announce(ch.conn.alarmed)
			l.announceCredit(&flow)
			ch.encodeFlow(batch, &flow)
		}
	}
	o.renewals = slices.Delete(o.renewals, 0, len(o.renewals))
	if ch.windows.flowDue {
		flow := ch.windows.announce(ch.conn.alarmed)
		ch.encodeFlow(batch, &flow)
	}
}

func (ch *channel) encodeFlow(batch *netbuf.Batch, flow *wire.Flow) {
	batch.Frames = wire.EndFrame(flow.Append(wire.BeginFrame(batch.Frames, ch.number)), len(batch.Frames))
}

// encode adds as much of an item as the client's window allows, and reports whether that was all.
func (ch *channel) encode(batch *netbuf.Batch, it *item) (done bool) {
	if state := it.report; state != nil {
		flow := ch.windows.announce(ch.conn.alarmed)
		flow.Handle, flow.DeliveryCount, flow.LinkCredit = wire.Some(it.link.handle), wire.Some(state.Count), wire.Some(state.Credit)
		flow.Available, flow.Drain = wire.Some(state.Available), state.Drained
		ch.encodeFlow(batch, &flow)
		return true
	}
	for !it.begun || it.bytes() > 0 {
		if ch.windows.remoteIncoming == 0 {
			return false
		}
		ch.windows.remoteIncoming--
		ch.windows.nextOutgoingID++
		ch.encodeTransfer(batch, it)
	}
	if out := it.link.out; out.settled && out.fromQueue {
		ch.output.encoded = append(ch.output.encoded, it.tag)
	}
	return true
}

// encodeTransfer adds the next frame of a message.
func (ch *channel) encodeTransfer(batch *netbuf.Batch, it *item) {
	size := min(it.bytes(), ch.conn.peerFrameMax-wire.MaxTransferBytes)
	t := wire.Transfer{Handle: it.link.handle, Settled: it.link.out.settled, More: size < it.bytes()}
	var deliveryTag [4]byte
	if !it.begun {
		id := ch.output.nextDeliveryID
		ch.output.nextDeliveryID++
		binary.BigEndian.PutUint32(deliveryTag[:], id)
		t.DeliveryID, t.DeliveryTag, t.MessageFormat = wire.Some(id), deliveryTag[:], wire.Some[uint32](0)
		if !t.Settled {
			ch.unsettled[id] = unsettled{it.link, it.tag, id}
		}
		it.begun = true
	}
	start := len(batch.Frames)
	batch.Frames = t.Append(wire.BeginFrame(batch.Frames, ch.number))
	binary.BigEndian.PutUint32(batch.Frames[start:], uint32(len(batch.Frames)-start+size))
	take := func(part *[]byte) (taken []byte) {
		n := min(size, len(*part))
		taken, *part, size = (*part)[:n], (*part)[n:], size-n
		return taken
	}
	batch.Frames = append(batch.Frames, take(&it.head)...)
	batch.Add(take(&it.body))
	batch.Frames = append(batch.Frames, take(&it.footer)...)
}
