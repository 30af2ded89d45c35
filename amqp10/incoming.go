package amqp10

import (
	"cmp"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/session"
)

// publisherCredit is how many messages a client may send ahead on a link. It is renewed at half, but not while
// more than that many are unconfirmed, so that small messages for a slow queue stop their link before they stop
// the reading of the socket.
const publisherCredit = 4096

// incoming is the part of a link on which the client sends.
type incoming struct {
	settleMode wire.ReceiverSettleMode
	anonymous  bool   // each message names its own destination
	requests   bool   // its messages are for the management node
	pairName   string // the name of the link that takes the replies to those

	// The owner's.
	destination destination // of the latest message, if the link is anonymous
	partial     *partial

	// Guarded by connection.mu.
	count, limit uint32 // of deliveries
	unconfirmed  int
	flowDue      bool // it is in output.renewals
}

// attachIncoming sends the answer if it accepts the link.
func (l *link) attachIncoming(request *wire.Attach, answer wire.Attach) (err error) {
	c := l.ch.conn
	in := &incoming{settleMode: request.ReceiverSettleMode, count: request.InitialDeliveryCount.Value}
	in.limit = in.count
	target := cmp.Or(request.Target, new(wire.Target))
	switch {
	case target.Dynamic:
		var name string
		name, err = l.declareTemporaryQueue()
		in.destination = newDestination("", address{key: name})
		target = &wire.Target{Terminus: dynamicTerminus(&target.Terminus, convert.QueueAddress(name))}
	case target.Address == "":
		in.anonymous = true
	case target.Address == managementAddress:
		in.requests, in.pairName = true, request.Name
		err = pair(request, &answer)
	default:
		in.destination, err = c.resolveTarget(target.Address)
	}
	if err != nil {
		return err
	}
	l.in = in
	answer.Source, answer.Target, answer.MaxMessageSize = request.Source, target, uint64(c.maxMessageBytes)
	l.ch.send(&answer)
	c.mu.Lock()
	defer c.mu.Unlock()
	l.requestFlow()
	return nil
}

// resolveTarget checks that the client may publish to an address, and that it exists.
func (c *connection) resolveTarget(text string) (destination, error) {
	a, err := parseAddress(text)
	if err == nil && !a.keyless {
		err = c.Session().MayPublish(a.exchange, a.key)
	}
	switch {
	case err != nil:
	case a.isQueue():
		if err = c.ensureQueue(&a); err == nil {
			err = c.checkQueue(a.key)
		}
	case a.exchange != "":
		err = c.Session().InspectExchange(c.Context(), a.exchange)
	}
	return newDestination(text, a), err
}

// checkQueue fails if there is no such queue to publish to. One that is exclusive to another client will do.
func (c *connection) checkQueue(name string) (err error) {
	if session.IsReplyQueue(name) {
		_, err = c.InspectReplyQueue(name)
	} else if _, err = c.Session().Describe(c.Context(), name); fault.Is(err, fault.Locked) {
		return nil
	}
	return err
}

// answerSender handles a flow from the client, which can only ask for ours.
func (l *link) answerSender(flow *wire.Flow) {
	l.ch.conn.mu.Lock()
	defer l.ch.conn.mu.Unlock()
	if flow.Echo {
		l.requestFlow()
	}
}

// spendCredit counts a delivery that begins, and reports whether it had credit. The caller holds connection.mu.
func (l *link) spendCredit() bool {
	if l.in.count == l.in.limit {
		return false
	}
	l.in.count++
	l.renewCreditIfLow()
	return true
}

// renewCreditIfLow needs connection.mu.
func (l *link) renewCreditIfLow() {
	if in := l.in; in.limit-in.count <= publisherCredit/2 && in.unconfirmed <= publisherCredit {
		l.requestFlow()
	}
}

// requestFlow has the writer tell the client its credit. The caller holds connection.mu.
func (l *link) requestFlow() {
	if !l.in.flowDue {
		l.in.flowDue = true
		l.ch.output.renewals = append(l.ch.output.renewals, l)
		l.ch.markDue()
	}
}

// announceCredit fills in the link's part of a flow. The caller holds connection.mu.
func (l *link) announceCredit(flow *wire.Flow) {
	in := l.in
	in.flowDue = false
	if in.unconfirmed <= publisherCredit {
		in.limit = in.count + publisherCredit
	}
	flow.Handle, flow.DeliveryCount, flow.LinkCredit = wire.Some(l.handle), wire.Some(in.count), wire.Some(in.limit-in.count)
}
