package stomp

import (
	"strconv"
	"strings"

	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

// idSeparator joins the parts of a message-id: the consumer tag, the session and the delivery tag.
const idSeparator = "@@"

// A settlement is an ACK or a NACK.
type settlement struct {
	deliveryTag uint64
	outcome     session.Outcome
}

func (r *reader) acknowledge(f *frame.Frame) error {
	c := r.conn
	sessionID, tag, err := c.deliveryOf(f)
	if err != nil {
		return err
	}
	tx, err := r.transactions.joinedBy(f)
	if err != nil {
		return err
	}
	receiptID, wantsReceipt := f.Headers.Lookup("receipt")
	s := settlement{tag, c.outcomeOf(f)}
	switch {
	case sessionID != c.sessionID && tx == nil && !wantsReceipt:
		return nil // clients that reconnect by themselves send these, and the message has been requeued
	case sessionID != c.sessionID:
		return refuse("Invalid header", "The message was delivered on another connection, and has been requeued if that has ended\n")
	case tx != nil:
		err = r.transactions.addSettlement(tx, s)
	default:
		err = c.settle(s)
	}
	if err == nil && wantsReceipt {
		r.ackReceipts = append(r.ackReceipts, receiptID)
	}
	return err
}

// deliveryOf reads which message an ACK or a NACK is for.
func (c *connection) deliveryOf(f *frame.Frame) (sessionID string, tag uint64, err error) {
	header := "message-id"
	if c.version == frame.V12 {
		header = "id"
	}
	id, ok := f.Headers.Lookup(header)
	if !ok {
		return "", 0, refuse("Missing header", "%q must include the %q header\n", f.Command, header)
	}
	rest, number, _ := cutLast(id)
	_, sessionID, ok = cutLast(rest)
	if tag, err = strconv.ParseUint(number, 10, 64); err != nil || !ok {
		return "", 0, refuse("Invalid header", "%q must include a valid %q header\n", f.Command, header)
	}
	return sessionID, tag, nil
}

// cutLast splits off the last part of a message-id. Its first part is the client's text, and may hold the separator.
func cutLast(id string) (before, last string, ok bool) {
	i := strings.LastIndex(id, idSeparator)
	if i < 0 {
		return "", "", false
	}
	return id[:i], id[i+len(idSeparator):], true
}

func (c *connection) outcomeOf(f *frame.Frame) session.Outcome {
	switch {
	case f.Command == "ACK":
		return session.Ack
	case flag(f.Headers, "requeue", !c.server.config.NackDiscards):
		return session.Return
	}
	return session.Reject
}

func (c *connection) settle(s settlement) error {
	tags := append(c.subscriptions.takeEarlier(s.deliveryTag), s.deliveryTag)
	next := func() (session.Tags, bool) {
		if len(tags) == 0 {
			return session.Tags{}, false
		}
		tag := tags[0]
		tags = tags[1:]
		return session.Tags{Tag: tag}, true
	}
	first, _ := next()
	return c.channel.Unacked.Settle(s.outcome, first, next)
}

// receiptAcks answers the ACKs and NACKs that have asked for it, once the queues have committed them. It runs
// before any other frame and before the next read, so those that arrive together share one wait.
func (r *reader) receiptAcks() error {
	ids := r.ackReceipts
	if len(ids) == 0 {
		return nil
	}
	r.ackReceipts = nil
	if err := r.conn.Session().Drain(r.conn.Context()); err != nil {
		return err
	}
	return r.conn.sendReceipts(ids...)
}
