package quorum

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// A Subscription is what a consumer asks for.
type Subscription struct {
	NoAck, Exclusive bool
	Prefetch         int  // router.Unlimited, or 0 to start paused
	Limited          bool // it gets only the deliveries that SetLimit allows
	Arguments        field.Table
	Unwritten        *Unwritten // where its deliveries count; nil for the connection's own
}

// A Receiver is the protocol's side of a consumer.
type Receiver interface {
	// Deliver brings messages in order, possibly before Consume has returned. The slice is valid during
	// the call only. The messages' bytes never change and may be kept. It may run under the connection's locks, inside
	// the receiver's own Settle, so it must neither block nor call this package.
	Deliver([]Delivery)
	// Cancelled says that the queue is gone.
	Cancelled()
}

// A Delivery is a message that the queue holds until its Ticket is settled.
type Delivery struct {
	Ticket      Ticket
	ID          MessageID // the same at each delivery from its queue
	Message     message.Message
	Redelivered bool
}

// A Consumer is a subscription to a queue, or what is left of a Get.
type Consumer struct {
	conn      *Conn
	lane      *lane
	number    uint64
	receiver  Receiver
	noAck     bool
	timeout   time.Duration
	limited   bool
	unwritten *Unwritten // nil for a Get

	// Guarded by the lane's lock.
	cancelled      bool // no more deliveries will come
	counted        bool // in conn.consumers
	outstanding    int
	sent           uint64 // the last delivery that may have reached the client
	credit         credit
	limit, dropped uint64  // see limit.go
	unwrittenBytes int64   // its part of unwritten
	buffer         *buffer // nil if nothing is ever read ahead for it

	arrived []Delivery // only the lane's drain touches it
}

// Consume starts a consumer.
func (c *Conn) Consume(ctx context.Context, q *router.Queue, sub Subscription, r Receiver) (*Consumer, error) {
	command := &entry.Consume{Prefetch: int64(sub.Prefetch), Exclusive: sub.Exclusive, Limited: sub.Limited, Client: c.identity()} // a policy may yet make the queue retain
	consumer := &Consumer{conn: c, receiver: r, noAck: sub.NoAck, limited: sub.Limited, timeout: c.client.timeoutOf(q), unwritten: cmp.Or(sub.Unwritten, c.unwritten)}
	if err := readConsumerArguments(q, sub.Arguments, command, &consumer.timeout); err != nil {
		return nil, err
	}
	link, err := c.readLinkAttempt(q, &sub)
	if err != nil {
		return nil, err
	}
	command.Link = link
	if sub.NoAck {
		command.Prefetch = entry.Unlimited
	}
	answer, err := c.call(ctx, q, func(l *lane) entry.Command {
		consumer.counted, consumer.credit = true, newCredit(c.consumers.Add(1), &c.client.burstCredit)
		command.Consumer, command.Credit = l.register(consumer), consumer.credit.total
		if readsAhead(q) && 0 < command.Prefetch && command.Prefetch <= readAheadPrefetch && sub.Unwritten == nil && !sub.Limited && link.Series == 0 {
			consumer.buffer = &buffer{lane: l, consumer: consumer, prefetch: sub.Prefetch}
		}
		return command
	})
	if err == nil && answer.Result == machine.ExclusiveUse {
		err = fault.Errorf(fault.AccessRefused, "%s in exclusive use", q)
	}
	if err == nil && answer.Result == machine.InUse {
		err = fault.Errorf(fault.Locked, "%s already has a consumer for this attempt of the link, or for a later one", q)
	}
	if err != nil {
		consumer.Close()
		return nil, c.client.orRemoved(ctx, q, err)
	}
	return consumer, nil
}

// A ConsumerID names a consumer among those of its queue.
type ConsumerID struct {
	Node   cluster.NodeID
	Number uint64
}

// ID names the consumer as its queue's Report does.
func (c *Consumer) ID() ConsumerID { return ConsumerID{c.conn.owner.Node, c.number} }

// Queue is the consumer's queue. Its settings may have changed since.
func (c *Consumer) Queue() *router.Queue { return c.lane.queue }

// Timeout is how long a delivery may stay unsettled. It is negative if there is no limit.
func (c *Consumer) Timeout() time.Duration { return c.timeout }

// register gives a consumer its number on the lane. It needs l.mu.
func (l *lane) register(c *Consumer) uint64 {
	l.consumed++
	c.lane, c.number = l, l.consumed
	l.consumers[c.number] = c
	return c.number
}

// act runs f, which adds commands, under the lock of the consumer's lane, unless the consumer is over.
func (c *Consumer) act(f func(*lane)) {
	conn, l := c.conn, c.lane
	conn.mu.Lock()
	defer conn.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.consumers[c.number] == c {
		f(l)
		conn.used(conn.uses[l.queue.ID]) // a lane that is not over is the one that the connection uses
	}
}

// SetPrefetch changes how many unsettled deliveries the consumer may have.
func (c *Consumer) SetPrefetch(n int) {
	c.act(func(l *lane) {
		c.stopReadingAhead()
		l.add(&entry.Prefetch{Consumer: c.number, Count: int64(n)})
	})
	c.conn.Flush()
}

// Cancel stops the deliveries: none follows its return. Those that are outstanding can still be settled.
func (c *Consumer) Cancel(ctx context.Context) error {
	var cancel *call
	c.act(func(l *lane) {
		c.stopReadingAhead()
		l.add(&entry.Cancel{Consumer: c.number})
		cancel = l.expectCall(c.conn)
	})
	if cancel == nil {
		return nil
	}
	c.conn.Flush()
	if _, err := c.conn.await(ctx, cancel); err != nil && !errors.Is(err, errGone) {
		return err
	}
	c.act(func(*lane) { c.cancelled = true; c.settled(0) })
	return nil
}

// Close ends the consumer, cancelled or not, and requeues all that it holds. What was never Sent is not
// flagged as redelivered. It does not block.
func (c *Consumer) Close() {
	if c.lane == nil {
		return
	}
	c.act(func(l *lane) {
		l.giveBackAll()
		l.add(&entry.Abandon{Consumer: c.number, Sent: c.sent})
		delete(l.consumers, c.number)
		l.held.removeConsumer(c)
	})
	c.lane.mu.Lock()
	c.uncount()
	c.lane.mu.Unlock()
	c.conn.Flush()
}

func (c *Consumer) stopReadingAhead() {
	c.buffer.giveBack()
	c.buffer = nil
}

// settled counts deliveries off. A cancelled consumer leaves its lane with the last.
func (c *Consumer) settled(n int) {
	c.outstanding -= n
	if c.cancelled && c.outstanding == 0 {
		delete(c.lane.consumers, c.number)
		c.uncount()
	}
}

func (c *Consumer) uncount() {
	if c.counted {
		c.countUnwritten(-c.unwrittenBytes)
		c.counted = false
		c.conn.consumers.Add(-1)
		c.credit.close()
	}
}

// timeoutOf returns how long a consumer of a queue may leave a delivery unacked, unless it sets a time itself.
func (c *Client) timeoutOf(q *router.Queue) time.Duration {
	if q.Settings.HasConsumerTimeout {
		return q.Settings.ConsumerTimeout
	}
	return cmp.Or(c.consumerTimeout, q.Settings.ConsumerTimeout)
}
