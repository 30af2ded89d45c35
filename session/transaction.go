package amqp

import (
	"github.com/warrenmq/warren/amqp/internal/ledger"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
)

// minTransactionBytes is the least that a connection's open transactions may hold together.
const minTransactionBytes = 128 << 20

var errNotTransactional = reply.Errorf(reply.PreconditionFailed, "channel is not transactional")

// A transaction holds a channel's publishes until the commit. Its acks are in channel.uncommitted.
type transaction struct {
	queues        *quorum.Transaction
	deferred      []func() error // returns and direct replies, which no queue holds
	deferredBytes int
	bytes         int64 // its share of conn.transactionBytes
}

// A settlement is an ack, nack or reject that waits for the commit.
type settlement struct {
	outcome quorum.Outcome
	entries []ledger.Entry[unacked]
}

func (ch *channel) begin() {
	ch.dropTransaction()
	ch.tx = &transaction{queues: ch.conn.session.Begin()}
}

func (ch *channel) dropTransaction() {
	if ch.tx != nil {
		ch.conn.transactionBytes.Add(-ch.tx.bytes)
		ch.tx = nil
	}
}

// reserve counts a message that the transaction is about to hold. Each transaction has its own limit,
// and this one keeps a connection from multiplying it by its channels.
func (ch *channel) reserve(m *message.Message) error {
	bytes := int64(weight(m))
	ch.tx.bytes += bytes
	if limit := max(ch.conn.server.partialLimit(), minTransactionBytes); ch.conn.transactionBytes.Add(bytes) > limit {
		return reply.Errorf(reply.PreconditionFailed,
			"the open transactions on this connection exceed %d bytes", limit)
	}
	return nil
}

func (ch *channel) selectTransactions() error {
	if ch.confirms != nil {
		return reply.Errorf(reply.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		ch.begin()
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.transactional = true
	return nil
}

// onCommit calls act with m at once, or in a transaction with a copy of m after the commit.
func (ch *channel) onCommit(m *message.Message, act func(*message.Message) error) error {
	tx := ch.tx
	if tx == nil {
		return act(m)
	}
	if limit := ch.conn.server.config.MaxMessageBytes; tx.deferredBytes > limit {
		return reply.Errorf(reply.PreconditionFailed, "the unroutable messages and direct replies of this transaction exceed %d bytes", limit)
	}
	if err := ch.reserve(m); err != nil {
		return err
	}
	kept := clone(m)
	tx.deferredBytes += weight(&kept)
	tx.deferred = append(tx.deferred, func() error { return act(&kept) })
	return nil
}

func (ch *channel) commit() error {
	tx := ch.tx
	if tx == nil {
		return errNotTransactional
	}
	if !ch.startCommit() {
		return nil
	}
	err := tx.queues.Commit(ch.conn.ctx)
	if ch.endCommit(err == nil); err != nil {
		return err
	}
	ch.begin()
	for _, act := range tx.deferred {
		if err := act(); err != nil {
			return err
		}
	}
	return nil
}

// startCommit adds the settlements to the transaction, unless the channel has closed meanwhile.
func (ch *channel) startCommit() bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if !ch.is(channelOpen) {
		return false
	}
	for _, s := range ch.uncommitted {
		tickets := make([]quorum.Ticket, len(s.entries))
		for i, e := range s.entries {
			tickets[i] = e.Value.ticket
		}
		ch.countAcks(s.outcome, tickets)
		ch.tx.queues.Settle(s.outcome, tickets)
	}
	ch.committing = true
	return true
}

func (ch *channel) endCommit(committed bool) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.committing = false
	if committed {
		for _, s := range ch.uncommitted {
			for _, e := range s.entries {
				ch.discharge(e.Value)
			}
		}
		ch.uncommitted = nil
		ch.afterSettling()
	}
	if !ch.is(channelOpen) {
		ch.release()
	}
}

func (ch *channel) rollBack() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	ch.begin()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.restoreUncommitted()
	return nil
}

// restoreUncommitted makes the transaction's deliveries unacked again. The caller holds mu.
func (ch *channel) restoreUncommitted() {
	var entries []ledger.Entry[unacked]
	for _, s := range ch.uncommitted {
		entries = append(entries, s.entries...)
	}
	if ch.uncommitted = nil; len(entries) > 0 {
		ch.unacked.Restore(entries)
	}
	for _, e := range entries {
		ch.setAlarm(e.Value.deadline)
	}
}

func clone(m *message.Message) message.Message {
	own := func(b []byte) []byte { return append([]byte(nil), b...) }
	return message.Message{Exchange: own(m.Exchange), RoutingKey: own(m.RoutingKey), Properties: own(m.Properties), Body: own(m.Body)}
}

// weight is about what a message costs in memory or on the wire. It is never 0.
func weight(m *message.Message) int {
	const overheadBytes = 128
	return overheadBytes + len(m.Exchange) + len(m.RoutingKey) + len(m.Properties) + len(m.Body)
}
