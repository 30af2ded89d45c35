package session

import (
	"bytes"
	"errors"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/session/internal/tagged"
)

var (
	errNotTransactional = fault.Errorf(fault.PreconditionFailed, "channel is not transactional")
	errChannelClosed    = fault.Errorf(fault.PreconditionFailed, "the transaction is rolled back: its channel has closed")
)

// A Transaction holds a channel's publishes and settlements until its commit. Once it is selected, the
// end of one begins the next.
type Transaction struct {
	ch        *Channel
	open      *uncommitted // nil before Select; the owner's
	published atomic.Int64 // messages that wait for the commit; for statistics

	// Guarded by Channel.mu.
	selected    bool
	settlements []settlement // taken from the channel's unacked deliveries
	committing  bool         // the settlements are in use, so a closed channel cannot release them yet
}

// uncommitted are the publishes of a transaction.
type uncommitted struct {
	queues        *quorum.Transaction
	deferred      []func() error // returns and direct replies, which no queue holds
	deferredBytes int
	bytes         int64 // its share of usage.transactionBytes
}

// A settlement is the end of some deliveries, which waits for the commit.
type settlement struct {
	outcome Outcome
	entries []tagged.Entry[held]
}

// Select makes the channel transactional.
func (t *Transaction) Select() error {
	if t.ch.Out.confirms != nil {
		return fault.Errorf(fault.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	if t.open == nil {
		t.begin()
	}
	t.ch.mu.Lock()
	defer t.ch.mu.Unlock()
	t.selected = true
	return nil
}

func (t *Transaction) begin() {
	t.discard()
	t.open = &uncommitted{queues: t.ch.conn.session.queues.Begin()}
}

func (t *Transaction) discard() {
	if t.open != nil {
		t.ch.conn.usage.transactionBytes.Add(-t.open.bytes)
		t.open = nil
		t.published.Store(0)
	}
}

// reserve counts a message that the transaction is about to hold for so many queues. Each transaction has its
// own limit, and this one keeps a connection from multiplying it by its channels.
func (t *Transaction) reserve(m *message.Message, queues int) error {
	c, size := t.ch.conn, int64(weight(m)+max(queues-1, 0)*quorum.CopyOverheadBytes)
	t.open.bytes += size
	total := c.usage.transactionBytes.Add(size)
	if limit := c.service.config.MaxTransactionBytes; total > limit {
		return fault.Errorf(fault.PreconditionFailed, "the open transactions on this connection exceed %d bytes", limit)
	}
	t.published.Add(1)
	return nil
}

func (t *Transaction) publish(p *quorum.Publication) error {
	if err := t.reserve(&p.Message, p.Queues()); err != nil {
		return err
	}
	return t.open.queues.Publish(p)
}

// onCommit calls act with a copy of m after the commit, or with m at once if there is no transaction.
func (t *Transaction) onCommit(m *message.Message, act func(*message.Message) error) error {
	open := t.open
	if open == nil {
		return act(m)
	}
	if limit := t.ch.conn.service.config.MaxMessageBytes; open.deferredBytes > limit {
		return fault.Errorf(fault.PreconditionFailed, "the unroutable messages and direct replies of this transaction exceed %d bytes", limit)
	}
	if err := t.reserve(m, 0); err != nil {
		return err
	}
	kept := clone(m)
	open.deferredBytes += weight(&kept)
	open.deferred = append(open.deferred, func() error { return act(&kept) })
	return nil
}

// settle moves unacked deliveries into the transaction. The caller holds Channel.mu.
func (t *Transaction) settle(outcome Outcome, tags Tags) {
	s := settlement{outcome: outcome}
	t.ch.Unacked.take(tags, func(tag uint64, h held) { s.entries = append(s.entries, tagged.Entry[held]{Tag: tag, Value: h}) })
	if len(s.entries) > 0 {
		t.settlements = append(t.settlements, s)
	}
}

// Commit returns when every queue has committed its part. If it fails, either none has or, unless the fault
// is PreconditionFailed, all will.
func (t *Transaction) Commit() error {
	if t.open == nil {
		return errNotTransactional
	}
	if err := t.ch.conn.checkExpiry(); err != nil {
		return err
	}
	if err := t.commit(); !errors.Is(err, errChannelClosed) { // of which its client has been told
		return err
	}
	return nil
}

func (t *Transaction) commit() error {
	open := t.open
	if !t.startCommit() {
		return errChannelClosed
	}
	err := open.queues.Commit(t.ch.conn.Context())
	t.endCommit()
	if err != nil {
		return err
	}
	t.begin()
	for _, act := range open.deferred {
		if err := act(); err != nil {
			return err
		}
	}
	return nil
}

// startCommit adds the settlements to the queues' transaction, unless the channel has closed meanwhile.
func (t *Transaction) startCommit() bool {
	t.ch.mu.Lock()
	defer t.ch.mu.Unlock()
	if !t.ch.Open() {
		return false
	}
	for _, s := range t.settlements {
		tickets := make([]quorum.Ticket, len(s.entries))
		for i, e := range s.entries {
			tickets[i] = e.Value.ticket
		}
		t.ch.meter.settled(s.outcome, tickets)
		t.open.queues.Settle(s.outcome, tickets)
	}
	t.committing = true
	return true
}

// endCommit lets go of the settled deliveries. If the commit has failed, their queues have taken them back.
func (t *Transaction) endCommit() {
	ch := t.ch
	ch.mu.Lock()
	defer ch.mu.Unlock()
	t.committing = false
	for _, s := range t.settlements {
		for _, e := range s.entries {
			ch.Consumers.countUnacked(e.Value.consumer, -1)
		}
	}
	t.settlements = nil
	ch.Unacked.afterSettling()
	if !ch.Open() {
		ch.release()
	}
}

// Atomically makes one transaction of what f publishes and settles on the channel, which may be in confirm mode
// but not transactional. None of those publishes is confirmed: it returns once they are committed.
//
// If f fails, nothing has happened, and what it settled is unacked again. If the commit fails, what f settled
// has gone back to its queues, and all else is as for Commit. Either way the channel stays open.
func (ch *Channel) Atomically(f func() error) error {
	t := &ch.Transaction
	t.begin()
	defer t.discard()
	if err := f(); err != nil {
		_ = t.RollBack() // it is open
		return err
	}
	return t.commit()
}

// RollBack drops the publishes, and makes the settled deliveries unacked again.
func (t *Transaction) RollBack() error {
	if t.open == nil {
		return errNotTransactional
	}
	t.begin()
	t.ch.mu.Lock()
	defer t.ch.mu.Unlock()
	t.restoreSettled()
	return nil
}

// restoreSettled needs Channel.mu.
func (t *Transaction) restoreSettled() {
	var entries []tagged.Entry[held]
	for _, s := range t.settlements {
		entries = append(entries, s.entries...)
	}
	t.settlements = nil
	t.ch.Unacked.restore(entries)
}

// clone copies a message that has no annotations out of its publisher's buffer.
func clone(m *message.Message) message.Message {
	return message.Message{
		Format: m.Format, Exchange: bytes.Clone(m.Exchange), RoutingKey: bytes.Clone(m.RoutingKey),
		Properties: bytes.Clone(m.Properties), Original: bytes.Clone(m.Original), Body: bytes.Clone(m.Body),
	}
}

// weight is about what a message costs in memory or on the wire. It is never 0.
func weight(m *message.Message) int {
	const overheadBytes = 128
	return overheadBytes + len(m.Exchange) + len(m.RoutingKey) + m.ContentBytes()
}
