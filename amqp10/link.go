package amqp10

import (
	"log/slog"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// A link carries messages in one direction. One that was refused has neither.
type link struct {
	ch     *channel
	handle uint32
	in     *incoming // if the client sends
	out    *outgoing // if we do

	// The owner's.
	closed         bool   // it holds nothing more, and its frames are ignored
	temporaryQueue string // is deleted with the link

	detached bool // our detach has been sent, or is about to be; guarded by connection.mu
}

// findLink ends the channel if the client has no such link.
func (ch *channel) findLink(handle uint32) *link {
	l := ch.links[handle]
	if l == nil {
		ch.Fail(wire.Errorf(wire.UnattachedHandle, "no link has the handle %d", handle))
	}
	return l
}

func (ch *channel) handleAttach(batch *session.Batch, f *frame) error {
	request := new(wire.Attach)
	switch err := request.Decode(f.fields); {
	case err != nil:
		return err
	case request.Handle >= maxLinks:
		return wire.Errorf(wire.FramingError, "handle %d exceeds the handle-max of %d", request.Handle, maxLinks-1)
	case ch.links[request.Handle] != nil:
		ch.Fail(wire.Errorf(wire.HandleInUse, "a link has the handle %d already", request.Handle))
		return nil
	}
	l := &link{ch: ch, handle: request.Handle}
	ch.links[l.handle] = l
	ch.commands.finishSlowly(batch, func() { l.attach(request) })
	return nil
}

// attach answers the client's attach. A refusal is an attach without a terminus, and then a detach with the cause.
func (l *link) attach(request *wire.Attach) {
	answer := wire.Attach{
		Name: request.Name, Handle: l.handle, Role: !request.Role,
		SenderSettleMode: request.SenderSettleMode, ReceiverSettleMode: request.ReceiverSettleMode,
	}
	if answer.Role == wire.Sender {
		answer.InitialDeliveryCount = wire.Some[uint32](0)
	}
	var err error
	switch {
	case request.Coordinator:
		err = errTransactions
	case request.Resuming:
		err = errLinkRecovery
	case answer.Role == wire.Receiver:
		err = l.attachIncoming(request, answer)
	default:
		err = l.attachOutgoing(request, answer)
	}
	if err == nil {
		return
	}
	if !isFatal(err) {
		l.ch.send(&answer)
	}
	l.fail(err)
}

var (
	errTransactions = wire.Errorf(wire.NotImplemented, "transactions are not supported in AMQP 1.0")
	errLinkRecovery = wire.Errorf(wire.NotImplemented, "a link cannot be resumed: its unsettled messages have gone back to their queue")
)

func (ch *channel) handleDetach(batch *session.Batch, f *frame) error {
	var detach wire.Detach
	if err := detach.Decode(f.fields); err != nil {
		return err
	}
	if l := ch.findLink(detach.Handle); l != nil {
		delete(ch.links, l.handle)
		ch.commands.finishSlowly(batch, func() { l.close(&wire.Detach{Handle: l.handle, Closed: detach.Closed}) })
	}
	return nil
}

// closeOn is the last step of a frame's handling: it closes the link if there was an error.
func (l *link) closeOn(batch *session.Batch, err error) {
	if err != nil {
		l.ch.commands.finishSlowly(batch, func() { l.fail(err) })
	}
}

// fail closes the link, or the connection if the error is fatal. It waits on the cluster.
func (l *link) fail(err error) {
	if isFatal(err) {
		l.ch.Fail(err)
		return
	}
	l.close(l.detachFor(err))
}

// detachFor records an error, and returns the detach that tells the client of it.
func (l *link) detachFor(err error) *wire.Detach {
	c := l.ch.conn
	told := c.report(incident.Channel, err)
	c.Log(slog.LevelDebug, "AMQP 1.0 link detached", "channel", l.ch.number, "handle", l.handle, "reason", told.Error())
	return &wire.Detach{Handle: l.handle, Closed: true, Error: told}
}

// close gives back what the link holds, and then sends the detach unless one has been sent. It waits on the cluster.
func (l *link) close(detach *wire.Detach) {
	if l.closed {
		return
	}
	l.closed = true
	ch := l.ch
	if l.in != nil {
		l.dropPartial()
		ch.Drain()
		ch.Out.SendConfirms()
	}
	consumes := l.out != nil && l.out.replies == nil
	if consumes {
		l.cancelConsumer()
	}
	ch.conn.mu.Lock()
	first := l.markDetached()
	ch.conn.mu.Unlock()
	if consumes {
		l.requeue()
		ch.Drain()
	}
	l.dropReplies()
	l.deleteTemporaryQueue()
	if first {
		ch.send(detach)
	}
}

// markDetached stops the link's output, and reports whether it was still on. The caller holds connection.mu.
func (l *link) markDetached() (first bool) {
	first, l.detached = !l.detached, true
	l.ch.dropWaiting(func(other *link) bool { return other == l })
	return first
}

// declareTemporaryQueue makes an exclusive queue that ends with the link.
func (l *link) declareTemporaryQueue() (name string, err error) {
	c := l.ch.conn
	status, err := c.Session().Declare(c.Context(), router.QueueDeclaration{Exclusive: true})
	l.temporaryQueue = status.Name
	return status.Name, err
}

func (l *link) deleteTemporaryQueue() {
	if c := l.ch.conn; l.temporaryQueue != "" {
		_, _ = c.Session().Delete(c.Context(), l.temporaryQueue, false, false) // if that fails, it ends with the connection
		l.temporaryQueue = ""
	}
}

// dynamicTerminus describes a node that was made for a link.
func dynamicTerminus(request *wire.Terminus, address string) wire.Terminus {
	return wire.Terminus{
		Address: address, Dynamic: true, ExpiryPolicy: "link-detach", Capabilities: request.Capabilities,
		DynamicNodeProperties: wire.Map{wire.Named("lifetime-policy", wire.Described(wire.Ulong(uint64(wire.DeleteOnCloseCode)), wire.List()))},
	}
}
