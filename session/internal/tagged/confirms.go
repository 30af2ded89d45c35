package tagged

import "github.com/warrenmq/warren/session/internal/fifo"

var (
	openPool fifo.Pool[Entry[publish]]
	tagPool  fifo.Pool[uint64]
)

type publish struct {
	waiting int32 // queues that have not answered
	refused bool
}

// Confirms turns the answers of queues into as few publisher confirms as will do. A publish whose
// queue is slow does not hold back the confirms of later ones.
type Confirms struct {
	open        Map[publish]
	acks, nacks fifo.Queue[uint64] // decided, and not yet flushed
	last        uint64             // the latest tag
	told        uint64             // the client has been told of all tags up to this one
	highestNack uint64
}

// NewConfirms returns the state of a channel whose next publish has tag 1.
func NewConfirms() *Confirms {
	return &Confirms{open: NewMap(&openPool), acks: fifo.New(&tagPool), nacks: fifo.New(&tagPool)}
}

// Expect numbers a publish that goes to so many queues. With none, it is accepted at once.
func (c *Confirms) Expect(queues int) (tag uint64) {
	c.last++
	if queues == 0 {
		c.acks.Push(c.last)
	} else {
		c.open.Add(c.last, publish{waiting: int32(queues)})
	}
	return c.last
}

// Answer records one queue's answer. A publish is nacked if any of its queues refuses it.
func (c *Confirms) Answer(tag uint64, accepted bool) {
	p := c.open.Find(tag)
	if p == nil {
		return
	}
	p.refused = p.refused || !accepted
	p.waiting--
	if p.waiting > 0 {
		return
	}
	if p.refused {
		c.nacks.Push(tag)
	} else {
		c.acks.Push(tag)
	}
	c.open.Remove(tag)
}

// Withdraw forgets a publish whose answers will not come. A later multiple ack may span its tag.
func (c *Confirms) Withdraw(tag uint64) { c.open.Remove(tag) }

// Decided is the number of publishes that the next Flush will cover.
func (c *Confirms) Decided() int { return c.acks.Len() + c.nacks.Len() }

// Flush passes on the confirms to send, in order.
func (c *Confirms) Flush(send func(tag uint64, accepted, multiple bool)) {
	for _, tag := range c.nacks.Items() {
		c.highestNack = max(c.highestNack, tag)
		send(tag, false, false)
	}
	decided := c.last
	if first, ok := c.open.First(); ok {
		decided = first - 1
	}
	// Some clients let a multiple ack overrule a nack that came ahead of its turn, so none may span one.
	mayJoin := c.highestNack <= c.told
	var joined, highest uint64
	for _, tag := range c.acks.Items() {
		if mayJoin && tag <= decided {
			joined, highest = joined+1, max(highest, tag)
		}
	}
	if joined > 0 {
		send(highest, true, joined > 1)
	}
	for _, tag := range c.acks.Items() {
		if tag > highest {
			send(tag, true, false)
		}
	}
	c.told = decided
	c.acks.Clear()
	c.nacks.Clear()
}
