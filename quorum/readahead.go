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
	// So do more gets at a time, which would only wait for the buffer.
	readAheadGets = 16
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

	ready readyCount
}

// A readyCount is what gets report: the queue's count as of its latest reply, and this lane's changes since.
type readyCount struct {
	known        bool
	atRequest    int64 // when the latest request was made; its reply corrects this
	sinceRequest int64
}

func (r *readyCount) requested() { r.atRequest, r.sinceRequest = r.atRequest+r.sinceRequest, 0 }

func (r *readyCount) replied(messages uint64) { r.known, r.atRequest = true, int64(messages) }

func (r *readyCount) value() uint64 { return uint64(max(r.atRequest+r.sinceRequest, 0)) }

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

// update reads the reply to the latest request, if that has come with all its messages. Then it gives back what has
// waited too long.
func (b *buffer) update(now time.Time) {
	if b.request != nil && b.request.isDone() {
		b.ready.replied(b.request.reply.Messages)
		b.request = nil
		if !b.granted {
			b.pace.streak = 0 // the queue is short, or allows none
		}
	}
	if len(b.messages) > 0 && now.Sub(b.messages[0].arrived) >= readAheadHold {
		b.giveBack()
	}
}

// refill asks for more messages, if the client is quick and the buffer is running low.
func (b *buffer) refill(c *Conn) {
	l, window := b.lane, b.pace.window()
	if window == 0 || b.request != nil || len(b.messages) > window/2 || l.client.unwritten.Load() > nodeUnwrittenBytes {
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
	b.request, b.granted = l.expectCall(c), false
	b.ready.requested()
	b.ready.known = b.ready.known && len(b.messages) > 0 // else gets have gone to the queue meanwhile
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
	now := time.Now()
	b.update(now)
	if len(b.messages) > 0 {
		b.expireIn(readAheadHold - now.Sub(b.messages[0].arrived))
	}
	l.flushDue = true
	l.flush()
}

// handOver makes the oldest message a delivery to a consumer.
func (b *buffer) handOver(c *Consumer, client entry.Client, now time.Time) Delivery {
	l, m := b.lane, b.messages[0]
	b.remove(1)
	b.ready.sinceRequest--
	b.pace.given = now
	m.Ticket.consumer = c
	c.outstanding++
	c.countUnwritten(int64(m.Ticket.cost))
	if m.keys.Found && !c.noAck {
		l.held.add(m.Ticket, m.keys.Key)
	}
	b.report(func() { l.add(&entry.HandOver{Delivery: m.Ticket.number, Client: client}) })
	return m.Delivery
}

// report runs add, which tells the queue what the client has done. There is no hurry while the client has more to go on with.
func (b *buffer) report(add func()) {
	if len(b.messages) > 0 {
		b.lane.addUnhurried(add)
	} else {
		add()
	}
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
	b.update(now)
	var deliveries []Delivery
	for c := b.consumer; c != nil && c.outstanding < b.prefetch && len(b.messages) > 0; {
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
	if len(b.messages) > 0 || b.request != nil {
		b.lane.add(&entry.GiveBack{Buffer: b.number})
	}
	b.remove(len(b.messages))
	delete(b.lane.buffers, b.number)
	b.number, b.messages, b.request, b.pace.streak = 0, nil, nil, 0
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
	if s := &l.queue.Settings; min(p.Priority, s.MaxPriority) > s.DefaultPriority {
		l.giveBackAll()
	}
	if l.gets != nil {
		l.gets.ready.sinceRequest++
	}
}

// settle ends deliveries that do not come back, and hands over the next.
func (b *buffer) settle(outcome entry.Outcome, tickets []Ticket) {
	b.report(func() { b.lane.addSettle(outcome, tickets) })
	if c := b.consumer; c != nil {
		now := time.Now()
		b.pace.wantsMore(now)
		b.feed(now)
		b.refill(c.conn)
	}
}
