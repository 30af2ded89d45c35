package stomp

import (
	"bytes"
	"strings"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

// About what a transaction and its parts cost in memory, besides their texts and bodies.
const transactionBytes, sendBytes, settlementBytes = 256, 256, 32

// A transaction holds frames until its COMMIT. A client may have many open, and its channel only one.
type transaction struct {
	sends       []heldSend
	settlements []settlement
	receipts    []string // of its SENDs, which are answered after the commit
	bytes       int64
}

type heldSend struct {
	message    message.Message
	needsQueue bool
}

// transactions are those that a connection has open.
type transactions struct {
	open            map[string]*transaction
	bytes, maxBytes int64
}

func (ts *transactions) reserve(tx *transaction, bytes int) error {
	tx.bytes += int64(bytes)
	ts.bytes += int64(bytes)
	if ts.bytes > ts.maxBytes {
		return refuse("Bad transaction", "The open transactions on this connection exceed %d bytes\n", ts.maxBytes)
	}
	return nil
}

// joinedBy returns the transaction that a frame names, or nil if it names none.
func (ts *transactions) joinedBy(f *frame.Frame) (*transaction, error) {
	name, joins := f.Headers.Lookup("transaction")
	tx := ts.open[name]
	switch {
	case !joins:
		return nil, nil
	case tx == nil:
		return nil, refuse("Bad transaction", "Invalid transaction identifier: %q\n", name)
	}
	return tx, nil
}

// addSend copies the message's body out of the read buffer.
func (ts *transactions) addSend(tx *transaction, m message.Message, needsQueue bool, f *frame.Frame) error {
	id, wantsReceipt := f.Headers.Lookup("receipt")
	if err := ts.reserve(tx, sendBytes+len(id)+len(m.Exchange)+len(m.RoutingKey)+m.ContentBytes()); err != nil {
		return err
	}
	m.Body = bytes.Clone(m.Body)
	tx.sends = append(tx.sends, heldSend{m, needsQueue})
	if wantsReceipt {
		tx.receipts = append(tx.receipts, strings.Clone(id))
	}
	return nil
}

func (ts *transactions) addSettlement(tx *transaction, s settlement) error {
	tx.settlements = append(tx.settlements, s)
	return ts.reserve(tx, settlementBytes)
}

// end takes out the transaction of a COMMIT or an ABORT.
func (ts *transactions) end(f *frame.Frame) (*transaction, error) {
	tx, err := ts.joinedBy(f)
	if err != nil {
		return nil, err
	}
	if tx == nil {
		return nil, missingTransaction(f)
	}
	delete(ts.open, f.Headers.Get("transaction"))
	ts.bytes -= tx.bytes
	return tx, nil
}

func missingTransaction(f *frame.Frame) error {
	return refuse("Missing transaction", "%q must include a 'transaction' header\n", f.Command)
}

func (r *reader) begin(f *frame.Frame) error {
	ts := &r.transactions
	name, named := f.Headers.Lookup("transaction")
	switch {
	case !named:
		return missingTransaction(f)
	case ts.open[name] != nil:
		return refuse("Bad transaction", "The transaction %q has begun already\n", name)
	case ts.open == nil:
		ts.open = map[string]*transaction{}
	}
	tx := new(transaction)
	if err := ts.reserve(tx, transactionBytes+len(name)); err != nil {
		return err
	}
	ts.open[strings.Clone(name)] = tx
	return r.conn.receipt(f)
}

func (r *reader) abort(f *frame.Frame) error {
	if _, err := r.transactions.end(f); err != nil {
		return err
	}
	return r.conn.receipt(f)
}

func (r *reader) commit(f *frame.Frame) error {
	c := r.conn
	tx, err := r.transactions.end(f)
	if err != nil {
		return err
	}
	if len(tx.sends) > 0 && c.Alarmed() {
		if err := r.awaitAlarms(); err != nil {
			return err
		}
	}
	r.batch.Flush()
	// A commit that fails requeues what it has settled, and that must not come back to a client which is about to be closed.
	c.channel.Out.HoldDeliveries(len(tx.settlements) > 0)
	if err := c.channel.Atomically(func() error { return r.perform(tx) }); err != nil {
		return err
	}
	c.channel.Out.HoldDeliveries(false)
	if err := c.sendReceipts(tx.receipts...); err != nil {
		return err
	}
	return c.receipt(f)
}

func (r *reader) perform(tx *transaction) error {
	for i, s := range tx.sends {
		if err := r.publish(s.message, s.needsQueue); err != nil {
			return err
		}
		tx.sends[i] = heldSend{} // the channel has a copy now
	}
	for _, s := range tx.settlements {
		if err := r.conn.settle(s); err != nil {
			return err
		}
	}
	return nil
}
