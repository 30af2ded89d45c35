package stomp

import (
	"context"

	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

// A reader handles a connection's frames in order. One goroutine owns it.
type reader struct {
	conn         *connection
	in           frame.Reader
	batch        *session.Batch // while frames are being handled
	knownQueues  map[string]struct{}
	transactions transactions
	ackReceipts  []string // that wait for the queues to commit their ACKs and NACKs
}

func newReader(c *connection) *reader {
	return &reader{conn: c, transactions: transactions{maxBytes: c.server.sessions.Limits().MaxTransactionBytes}}
}

// readAll handles frames until the connection must end, and returns why.
func (r *reader) readAll() error {
	for {
		if err := r.conn.Session().InBatch(r.handleBuffered); err != nil {
			return err
		}
		if err := netbuf.Await(r.conn, &r.in, 2*r.conn.heartbeats.clients); err != nil {
			return err
		}
	}
}

// handleBuffered handles the whole frames that are in the read buffer.
func (r *reader) handleBuffered(batch *session.Batch) error {
	c, ctx := r.conn, r.conn.Context()
	r.batch = batch
	for ctx.Err() == nil {
		if c.Alarmed() && r.in.Command() == "SEND" {
			if err := r.awaitAlarms(); err != nil {
				return err
			}
		}
		f, ok, err := r.in.Next()
		if err != nil {
			return malformed(err)
		}
		if !ok {
			return r.receiptAcks()
		}
		c.AwaitOutbox()
		if err := c.awaitReceipts(batch); err != nil {
			return err
		}
		if err := r.handle(&f); err != nil {
			return answering(&f, err)
		}
	}
	return ctx.Err()
}

func (r *reader) handle(f *frame.Frame) error {
	if f.Command != "ACK" && f.Command != "NACK" {
		if err := r.receiptAcks(); err != nil {
			return err
		}
	}
	switch f.Command {
	case "SEND":
		return r.send(f)
	case "ACK", "NACK":
		return r.acknowledge(f)
	case "SUBSCRIBE":
		return r.subscribe(f)
	case "UNSUBSCRIBE":
		return r.unsubscribe(f)
	case "BEGIN":
		return r.begin(f)
	case "COMMIT":
		return r.commit(f)
	case "ABORT":
		return r.abort(f)
	case "DISCONNECT":
		return r.disconnect(f)
	case "CONNECT", "STOMP":
		return refuse("Illegal command", "The client has logged in already\n")
	}
	return refuse("Bad command", "Could not interpret command %q\n", f.Command)
}

// disconnect stops the deliveries, and waits for the queues to answer all that the client has sent.
func (r *reader) disconnect(f *frame.Frame) error {
	c := r.conn
	if !c.channel.Close() {
		return errChannelClosed
	}
	ctx, cancel := context.WithTimeout(c.Context(), session.FinishTimeout)
	defer cancel()
	if c.Session().Drain(ctx) != nil {
		return errUnconfirmed
	}
	if err := c.Context().Err(); err != nil {
		return err
	}
	c.Leave() // so that a client which has seen the receipt finds its exclusive queues gone
	if id, asked := f.Headers.Lookup("receipt"); asked {
		c.Outbox.Send(c.receiptEncoder(id))
	}
	return errDisconnect
}

// awaitAlarms stops the reader until the cluster has no alarm. It may move the read buffer.
func (r *reader) awaitAlarms() error {
	if err := r.receiptAcks(); err != nil {
		return err
	}
	c := r.conn
	return c.AwaitAlarms(session.BlockedClient{Probe: c.NewProbe(&r.in, 2*c.heartbeats.clients, frame.AppendHeartbeat)})
}
