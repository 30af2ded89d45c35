package quorum

import (
	"time"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/router"
)

const (
	// readAheadHold is the longest that a message waits in a buffer. Then all of them go back to the queue.
	readAheadHold         = 20 * time.Millisecond
	readAheadMessageBytes = 16 << 10
	// readAheadReserve is how many messages stay in the queue. A short queue would want its buffers back all the time.
	readAheadReserve = 64
	// readAheadTTL is far more than a message needs to get to a buffer and wait there.
	readAheadTTL = time.Second
	// A greater prefetch covers a commit by itself.
	readAheadPrefetch = 16
)

// A buffer reads ahead for one consumer, or for all of a lane's gets, so that a quick client does not wait for a commit
// before each message. Package machine has the queue's side. The lane's lock guards a buffer.
//
// While it has messages, acks and hand-overs wait in the lane's open batch. They go with its next request, or when its timer fires.
type buffer struct {
	lane     *lane
	consumer *Consumer // nil for gets
	prefetch int       // of consumer
	pace     pace

	number   uint64 // its key in lane.buffers, or 0. Giving back ends the number, so deliveries that are on their way are dropped
	messages []buffered
	request  *call // the latest ReadAhead, until its reply is read
	granted  bool  // messages have come for request
	timer    *time.Timer

	// For the count that a get reports: ready messages as of the latest reply, less those handed over since its request.
	ready            int64
	takenSinceAsking int64
	counted          bool // a reply has come
}

type buffered struct {
	Delivery
	keys    headers.Keys
	arrived time.Time
}

// readsAhead leaves out the queues whose owners have asked for priorities. Any quorum queue may have them, and
// the state machine looks at whether it does.
func readsAhead(q *router.Queue) bool {
	return q.Type == router.Quorum || q.Type == router.Classic && q.Settings.MaxPriority == 0
}

// readReply takes note of the reply to the latest request. It reports false while that, or any of its messages, is still to come.
func (b *buffer) readReply() bool {
	if b.request == nil {
		return true
	}
	select {
	case <-b.request.done:
	default:
		return false
	}
	b.ready = int64(b.request.reply.Messages) - b.takenSinceAsking
	b.request, b.counted = nil, true
	if !b.granted {
		b.pace.streak = 0 // the queue is short, or allows none
	}
	return true
}

// refill asks for more messages, if the client is quick and the buffer is running low.
func (b *buffer) refill(c *Conn) {
	if !b.readReply() {
		return
	}
	l, window := b.lane, b.pace.window()
	if window == 0 || len(b.messages) > window/2 || l.client.unwritten.Load() > nodeUnwrittenBytes {
		return
	}
	if b.number == 0 {
		l.consumed++
		b.number = l.consumed
		if l.buffers == nil {
			l.buffers = map[uint64]*buffer{}
		}
		l.buffers[b.number] = b
	}
	command := &entry.ReadAhead{
		Buffer: b.number, Count: uint64(window),
		Leave: readAheadReserve, MaxBytes: readAheadMessageBytes, MinTTL: readAheadTTL.Microseconds(),
	}
	if b.consumer != nil {
		command.Consumer = b.consumer.number
	}
	l.add(command)
	b.request, b.granted, b.takenSinceAsking = l.expectCall(c), false, 0
}

// fillBuffers takes those of a frame's deliveries that were read ahead.
func (l *lane) fillBuffers(items []frame.Delivery, deliveries []Delivery, keys []headers.Keys) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for i, item := range items {
		b := l.buffers[item.Consumer]
		if b == nil {
			continue
		}
		m := buffered{Delivery: deliveries[i], arrived: now}
		m.Ticket = Ticket{number: item.Number, cost: item.Cost}
		if len(keys) > 0 {
			m.keys = keys[i]
		}
		if len(b.messages) == 0 {
			b.expireIn(readAheadHold)
		}
		l.client.unwritten.Add(int64(item.Cost))
		b.messages, b.granted = append(b.messages, m), true
	}
	for _, b := range l.buffers {
		b.feed(now)
	}
	l.flush()
}

// noteDelivery notes a message that has come the usual way. b may be nil.
func (b *buffer) noteDelivery() {
	if b != nil {
		b.pace.given = time.Now()
	}
}

func (b *buffer) expireIn(d time.Duration) {
	if b.timer == nil {
		b.timer = time.AfterFunc(d, b.expire)
	} else {
		b.timer.Reset(d)
	}
}

// expire gives the messages back if the oldest has waited too long.
func (b *buffer) expire() {
	l := b.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); b.hasFresh(now) {
		b.expireIn(readAheadHold - now.Sub(b.messages[0].arrived))
	}
	l.flushDue = true
	l.flush()
}

// hasFresh reports whether there is a message to hand over. It gives back those that have waited too long.
func (b *buffer) hasFresh(now time.Time) bool {
	if len(b.messages) > 0 && now.Sub(b.messages[0].arrived) >= readAheadHold {
		b.giveBack()
	}
	return len(b.messages) > 0
}

// handOver makes the oldest message a delivery to a consumer.
func (b *buffer) handOver(c *Consumer, client entry.Client, now time.Time) Delivery {
	l, m := b.lane, b.messages[0]
	b.remove(1)
	b.ready, b.takenSinceAsking, b.pace.given = b.ready-1, b.takenSinceAsking+1, now
	m.Ticket.consumer = c
	c.outstanding++
	c.countUnwritten(int64(m.Ticket.cost))
	if m.keys.Found && !c.noAck {
		l.held.add(m.Ticket, m.keys.Key)
	}
	due := l.flushDue
	l.add(&entry.HandOver{Delivery: m.Ticket.number, Client: client})
	l.flushDue = due || len(b.messages) == 0
	return m.Delivery
}

// remove takes out the oldest messages.
func (b *buffer) remove(count int) {
	for i := range count {
		b.lane.client.unwritten.Add(-int64(b.messages[i].Ticket.cost))
	}
	clear(b.messages[:count])
	b.messages = b.messages[count:]
}

// feed hands the buffer's consumer all that its prefetch allows.
func (b *buffer) feed(now time.Time) {
	var deliveries []Delivery
	for c := b.consumer; c != nil && c.outstanding < b.prefetch && b.hasFresh(now); {
		deliveries = append(deliveries, b.handOver(c, entry.Client{}, now))
	}
	if len(deliveries) > 0 {
		b.consumer.receiver.Deliver(deliveries)
	}
}

// giveBack returns all that was read ahead, and waits for the client to prove quick again. b may be nil.
func (b *buffer) giveBack() {
	if b == nil || b.number == 0 {
		return
	}
	if len(b.messages) > 0 || !b.readReply() {
		b.lane.add(&entry.GiveBack{Buffer: b.number})
	}
	b.remove(len(b.messages))
	delete(b.lane.buffers, b.number)
	b.number, b.messages, b.request, b.counted, b.pace.streak = 0, nil, nil, false, 0
}

// giveBackAll precedes a command after which a client of this node could tell that messages were read ahead. It needs l.mu.
func (l *lane) giveBackAll() {
	for _, b := range l.buffers {
		b.giveBack()
	}
}

// giveBackNow is giveBackAll for when the queue asks.
func (l *lane) giveBackNow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.giveBackAll()
	l.flush()
}

// beforePublish keeps buffers from delaying a message of higher priority, and counts it for gets. It needs l.mu.
func (l *lane) beforePublish(p *entry.Publish) {
	if p.Priority > 0 && l.queue.Settings.MaxPriority > 0 {
		l.giveBackAll()
	}
	if b := l.gets; b != nil && b.number != 0 {
		b.ready, b.takenSinceAsking = b.ready+1, b.takenSinceAsking-1
	}
}

// settle ends deliveries that do not come back, and hands over the next.
func (b *buffer) settle(outcome entry.Outcome, tickets []Ticket) {
	l, due := b.lane, b.lane.flushDue
	l.addSettle(outcome, tickets)
	if len(b.messages) > 0 {
		l.flushDue = due
	}
	if c := b.consumer; c != nil {
		now := time.Now()
		b.pace.wantsMore(now)
		b.feed(now)
		b.refill(c.conn)
	}
}
