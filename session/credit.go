package session

import (
	"math"

	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// filterLookahead is how far beyond its credit a stream's reader with a filter is sent messages. Otherwise
// each one that it skips would cost a commit.
const filterLookahead = 1000

// A Credit is what a Credited consumer may be sent.
type Credit struct {
	// Limit is the count of deliveries, from 0 and wrapping, at which it gets no more.
	Limit uint32
	// Drain has the count advanced to the limit, as soon as the queue has nothing more.
	Drain bool
	// Report asks for a CreditState, which a Drain brings too.
	Report bool
}

// A CreditState says where a Credited consumer stands.
type CreditState struct {
	Count, Credit uint32 // of deliveries: those so far, and those that it may yet have
	Available     uint32 // messages that wait for it
	Drained       bool
}

// A CreditBatch is the WriteBatch of an edge that has Credited consumers.
type CreditBatch interface {
	WriteBatch
	// AddCredit answers a Drain or a Report. It follows the deliveries that it counts.
	AddCredit(channel uint16, consumerTag string, state CreditState)
}

// Grant replaces a Credited consumer's credit. An unknown tag is fine. It does not block.
func (cs *Consumers) Grant(tag string, credit Credit) {
	cs.ch.mu.Lock()
	defer cs.ch.mu.Unlock()
	if k := cs.active[tag]; k != nil && k.credit != nil {
		k.credit.grant(credit)
	}
}

// A linkCredit carries a client's credit to the queue, so that a consumer without any draws no message away from
// the others. The channel's lock guards it.
//
// Invariant: the queue's limit is what has left the inbox plus the credit that is left.
type linkCredit struct {
	consumer *consumer
	wanted   Credit
	count    uint32 // the client's count of deliveries

	taken      uint64 // deliveries that have left the inbox: written, skipped or given back
	queueLimit uint64 // what the queue was last told

	probing bool           // a goroutine is asking the queue
	drains  uint64         // tells an answer that was asked for before the latest drain
	supply  *quorum.Supply // the queue's answer, until it is acted on
	// halted says that there has been no credit since the queue was asked. No delivery then follows its answer.
	halted bool
}

// left compares as serial numbers do, since the client may have set its limit before it saw the latest deliveries.
func (c *linkCredit) left() uint32 {
	if left := c.wanted.Limit - c.count; left <= math.MaxInt32 {
		return left
	}
	return 0
}

func (c *linkCredit) spend(written bool) {
	c.taken++
	if written {
		c.count++
	}
}

func (c *linkCredit) grant(credit Credit) {
	credit.Report = credit.Report || c.wanted.Report // an earlier request is still owed its answer
	c.wanted, c.supply = credit, nil
	c.halted = c.halted && c.left() == 0
	c.tellQueue()
	if credit.Drain {
		c.drains++
	}
	if credit.Drain || credit.Report {
		c.probe()
	}
	c.consumer.ch.Out.resume()
}

func (c *linkCredit) readsStream() bool {
	source := c.consumer.source
	return source != nil && source.Queue().Type == router.Stream
}

func (c *linkCredit) tellQueue() {
	k, limit := c.consumer, c.taken+uint64(c.left())
	if k.filter != nil && c.readsStream() && c.left() > 0 {
		if c.queueLimit >= limit+filterLookahead/2 {
			return
		}
		limit += filterLookahead
	}
	if k.source != nil && limit != c.queueLimit {
		c.queueLimit = limit
		k.source.SetLimit(limit)
	}
}

// probe asks the queue what it has, and then brings the writer back. The goroutine ends with the connection at the latest.
func (c *linkCredit) probe() {
	k := c.consumer
	if k.source == nil {
		c.answer(quorum.Supply{Exhausted: true})
		return
	}
	if c.probing {
		return
	}
	c.probing, c.halted = true, c.left() == 0
	go func(drains uint64) {
		supply, err := k.source.Probe(k.ch.conn.Context())
		k.ch.mu.Lock()
		defer k.ch.mu.Unlock()
		c.probing = false
		switch {
		case err != nil: // the connection is ending
		case drains != c.drains: // a message that came before the latest drain could be missing
			c.probe()
		default:
			c.answer(supply)
		}
	}(c.drains)
}

func (c *linkCredit) answer(supply quorum.Supply) {
	k := c.consumer
	c.supply = &supply
	k.ch.conn.Outbox.mu.Lock()
	defer k.ch.conn.Outbox.mu.Unlock()
	k.probed = true
	k.schedule()
}

// afterVisit follows the writer's visit to the consumer.
func (c *linkCredit) afterVisit(batch WriteBatch) {
	k := c.consumer
	k.ch.conn.Outbox.mu.Lock()
	waiting := k.inbox.Len()
	k.probed = false
	k.ch.conn.Outbox.mu.Unlock()

	// The queue sent these before the credit was lowered. A stream would not send them again, and direct replies have no queue.
	hasSurplus := waiting > 0 && c.left() == 0 && k.source != nil && !c.readsStream()
	if waiting > 0 && c.left() > 0 { // the batch was full, or the filter has left some credit unspent
		k.ch.Out.resume()
	} else if supply := c.supply; supply != nil {
		if hasSurplus && c.halted {
			c.giveBackSurplus()
			hasSurplus = false
		}
		c.supply = nil
		c.conclude(batch, *supply, waiting)
	}
	c.tellQueue()
	if (c.wanted.Drain || hasSurplus) && c.supply == nil {
		c.probe()
	}
}

// giveBackSurplus returns the inbox to the queue. Nothing may be on its way, or that could overtake it under new credit.
func (c *linkCredit) giveBackSurplus() {
	k := c.consumer
	var surplus []quorum.Ticket
	k.ch.conn.Outbox.mu.Lock()
	for _, d := range k.inbox.Items() {
		surplus = append(surplus, d.Ticket)
	}
	k.inbox.Clear()
	k.ch.conn.Outbox.mu.Unlock()
	c.taken += uint64(len(surplus))
	k.ch.conn.session.Settle(quorum.Release, surplus)
}

// conclude tells the client where it stands, unless its drain has to go on.
func (c *linkCredit) conclude(batch WriteBatch, supply quorum.Supply, waiting int) {
	drain := c.wanted.Drain
	if drain && c.left() > 0 && !supply.Exhausted || !drain && !c.wanted.Report {
		return
	}
	if drain {
		c.count += c.left()
	}
	c.wanted.Drain, c.wanted.Report = false, false
	available := uint32(min(uint64(supply.Messages)+uint64(waiting), math.MaxUint32))
	if batch, ok := batch.(CreditBatch); ok {
		k := c.consumer
		batch.AddCredit(k.ch.number, k.tag, CreditState{Count: c.count, Credit: c.left(), Available: available, Drained: drain})
	}
}
