package quorum

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/quorum/internal/frame"
)

// Credit bounds each consumer, and lets one message of any size through. These bound the sum: the deliveries
// that are in memory and not yet written to a socket. Past them a lane defers its deliveries, and reads their
// bodies from this node's replica when the connection has caught up.
const (
	connUnwrittenBytes = 32 << 20
	// Past nodeUnwrittenBytes a connection is handed more only while it has under leastUnwrittenBytes. So
	// clients that do not read slow the node's other consumers down, and do not stop them.
	nodeUnwrittenBytes  = 64 << 20
	leastUnwrittenBytes = 256 << 10
)

// An Unwritten counts what some consumers of a connection have been handed and have not Sent. A connection has
// one, and the bounds for a connection apply to each.
type Unwritten struct {
	bytes     atomic.Int64
	nodeBytes *atomic.Int64 // the sum of all on the node

	mu        sync.Mutex // taken last
	waiting   []*lane    // that have deferred deliveries for these consumers, next first
	listed    map[*lane]bool
	anyListed atomic.Bool // spares resumeNext the lock
}

// NewUnwritten returns a separate count, for consumers whose deliveries may be held back until the client acks.
// On the connection's own count those would hold up the other consumers, whose messages the client may need first.
func (c *Conn) NewUnwritten() *Unwritten { return &Unwritten{nodeBytes: &c.client.unwritten} }

// A resumption gives a lane its turn to deliver. It goes through the lane's inbox like a frame.
type resumption struct {
	frame.Frame
	of *Unwritten
}

func (u *Unwritten) takesDeliveries() bool {
	bytes := u.bytes.Load()
	return bytes < leastUnwrittenBytes || bytes < connUnwrittenBytes && u.nodeBytes.Load() < nodeUnwrittenBytes
}

// awaitTurn lists a lane that has deferred deliveries.
func (u *Unwritten) awaitTurn(l *lane) {
	u.mu.Lock()
	if u.listed == nil {
		u.listed = map[*lane]bool{}
	}
	if !u.listed[l] {
		u.listed[l], u.waiting = true, append(u.waiting, l)
	}
	u.anyListed.Store(true)
	u.mu.Unlock()
	u.resumeNext() // the connection may have caught up before the lane was listed
}

// resumeNext gives the next lane its turn, if the connection takes deliveries. That lane calls it again.
func (u *Unwritten) resumeNext() {
	if !u.anyListed.Load() {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.waiting) > 0 && u.takesDeliveries() {
		l := u.waiting[0]
		u.waiting[0] = nil
		u.waiting = u.waiting[1:]
		delete(u.listed, l)
		u.anyListed.Store(len(u.waiting) > 0)
		l.post(resumption{of: u})
	}
}

// countUnwritten adds to what the consumer has been handed, or takes off it. It needs the lane's lock.
func (c *Consumer) countUnwritten(bytes int64) {
	bytes = max(bytes, -c.unwrittenBytes)
	if !c.counted || bytes == 0 {
		return
	}
	c.unwrittenBytes += bytes
	c.unwritten.bytes.Add(bytes)
	c.unwritten.nodeBytes.Add(bytes)
	if bytes < 0 {
		c.unwritten.resumeNext()
	}
}

// countUnwritten counts deliveries for their consumers, or with a sign of -1 takes that back. It needs l.mu.
func (l *lane) countUnwritten(items []frame.Delivery, sign int64) {
	for len(items) > 0 {
		number, bytes := items[0].Consumer, int64(0)
		for ; len(items) > 0 && items[0].Consumer == number; items = items[1:] {
			bytes += int64(items[0].Cost)
		}
		if c := l.consumers[number]; c != nil {
			c.countUnwritten(sign * bytes)
		}
	}
}

// deferred is the deliveries that a lane has received and not handed on. Its consumers' credit bounds them.
// Only the lane's drain touches it.
type deferred struct {
	frames []*frame.Deliveries
	last   map[uint64]uint64 // by consumer, the number of its last delivery in frames
	// keepBodies says that this node's replica has failed to give one back.
	keepBodies bool
}

// receive hands a frame's deliveries on, or defers them.
func (l *lane) receive(f *frame.Deliveries) {
	d, through := &l.deferred, l.received
	if len(d.frames) > 0 {
		through = d.frames[len(d.frames)-1].Through
	}
	if f.From > through+1 || f.Through <= through {
		return // a repeat, or from before an Attach that will bring the gap too
	}
	if len(d.frames) == 0 && (len(f.Items) == 0 || l.blockedBy(f.Items[0].Consumer) == nil) {
		l.deliver(f)
		return
	}
	if d.last == nil {
		d.last = map[uint64]uint64{}
	}
	for _, item := range f.Items {
		d.last[item.Consumer] = item.Number
	}
	l.dropBodies(f)
	d.frames = append(d.frames, f)
}

// dropBodies lets go of the bodies that this node's replica has.
func (l *lane) dropBodies(f *frame.Deliveries) {
	r := l.localReplica()
	if r == nil || l.deferred.keepBodies {
		return
	}
	applied := r.Applied()
	for i := range f.Items {
		if f.Items[i].Message.Index() <= applied {
			f.Items[i].Body = nil
		}
	}
}

// blockedBy returns the count that keeps a consumer from taking deliveries now, or nil.
func (l *lane) blockedBy(consumer uint64) *Unwritten {
	if l.client.unwritten.Load() < connUnwrittenBytes { // no bound can have been reached, which spares the lock
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.consumers[consumer]; c != nil && c.counted && !c.unwritten.takesDeliveries() {
		return c.unwritten
	}
	return nil
}

// deliverDeferred hands on deferred frames for as long as anybody waits who could take one. A lane's deliveries
// go in order, so a connection that does not read is handed its own rather than hold up another's, or a reply.
func (l *lane) deliverDeferred() {
	d := &l.deferred
	for len(d.frames) > 0 {
		if blocked := l.allBlocked(); len(blocked) > 0 && !l.replyWaits() {
			for _, u := range blocked {
				u.awaitTurn(l)
			}
			return
		}
		f := d.frames[0]
		d.frames[0] = nil
		d.frames = d.frames[1:]
		l.deliver(f)
		maps.DeleteFunc(d.last, func(_, number uint64) bool { return number <= l.received })
	}
}

// allBlocked returns what blocks the consumers of the deferred deliveries, or nil if one of them would take some.
func (l *lane) allBlocked() (blocked []*Unwritten) {
	for consumer := range l.deferred.last {
		u := l.blockedBy(consumer)
		if u == nil {
			return nil
		}
		blocked = append(blocked, u)
	}
	return blocked
}

func (l *lane) replyWaits() bool {
	return slices.ContainsFunc(l.early, func(c *call) bool { return c.reply.Delivered > l.received })
}
