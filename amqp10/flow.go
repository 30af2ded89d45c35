package amqp10

import (
	"math"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/session"
)

// incomingWindow is how many transfer frames a client may send ahead on a channel. It is renewed at half, and
// serves only to stop publishers in an alarm: memory is bounded by not reading their sockets.
const incomingWindow = 4096

// windows count a channel's transfer frames in both directions.
type windows struct {
	nextIncomingID, nextOutgoingID uint32
	received                       uint32 // since we last announced our window
	remoteIncoming                 uint32 // how many we may send
	flowDue                        bool
}

// announce returns the channel's part of a flow, which renews our incoming window or shuts it.
func (w *windows) announce(shut bool) wire.Flow {
	w.received, w.flowDue = 0, false
	flow := wire.Flow{NextIncomingID: wire.Some(w.nextIncomingID), NextOutgoingID: w.nextOutgoingID, OutgoingWindow: math.MaxInt32}
	if !shut {
		flow.IncomingWindow = incomingWindow
	}
	return flow
}

// receive counts a transfer frame, and reports whether it is time to renew the window.
func (w *windows) receive() (renew bool) {
	w.nextIncomingID++
	w.received++
	return w.received == incomingWindow/2
}

// learn takes in the client's window, less the frames that it had not seen when it said so.
func (w *windows) learn(flow *wire.Flow) {
	unseen := ahead(w.nextOutgoingID, flow.NextIncomingID.Value)
	w.remoteIncoming = flow.IncomingWindow - min(unseen, flow.IncomingWindow)
}

// ahead is how far one serial number is beyond another, or 0 if it is not.
func ahead(a, b uint32) uint32 { return uint32(max(int32(a-b), 0)) }

// requestFlow has the writer announce the channel's windows. The caller holds connection.mu.
func (ch *channel) requestFlow() {
	ch.windows.flowDue = true
	ch.markDue()
}

// setAlarmed shuts the incoming windows of all channels, or opens them. Dispositions and flows are not bound by
// those, so that consumers can relieve the cluster.
func (c *connection) setAlarmed(alarmed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alarmed == alarmed {
		return
	}
	c.alarmed = alarmed
	for _, ch := range c.channels {
		ch.requestFlow()
	}
}

func (ch *channel) handleFlow(batch *session.Batch, f *frame) error {
	var flow wire.Flow
	if err := flow.Decode(f.fields); err != nil {
		return err
	}
	ch.conn.mu.Lock()
	ch.windows.learn(&flow)
	if flow.Echo && !flow.Handle.Set {
		ch.requestFlow()
	} else if len(ch.output.waiting) > 0 {
		ch.markDue()
	}
	ch.conn.mu.Unlock()
	if !flow.Handle.Set {
		return nil
	}
	switch l := ch.findLink(flow.Handle.Value); {
	case l == nil || l.closed:
	case l.in != nil:
		l.answerSender(&flow)
	case l.out.replies != nil:
		l.closeOn(batch, l.creditReplies(&flow))
	default:
		l.creditConsumer(&flow)
	}
	return nil
}

// learnCredit takes in a receiver's flow. One that gives no link-credit changes nothing.
func (out *outgoing) learnCredit(flow *wire.Flow) {
	if flow.LinkCredit.Set {
		out.limit = flow.DeliveryCount.Value + min(flow.LinkCredit.Value, math.MaxInt32)
	}
}
