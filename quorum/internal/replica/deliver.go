package replica

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

const (
	// frameBytes is where a frame stops taking deliveries, and so bounds the reading in one turn.
	frameBytes = 1 << 20
	// A node that has a replica reads bodies there, and need not be sent them. So a delivery of referenceBytes or more
	// waits for a follower that is about to store its body: for followerTimeout plus the time to write it. A follower
	// is about to if it is within followerLag entries, or keeps up with the flow control.
	followerTimeout = 20 * time.Millisecond
	referenceBytes  = 16 << 10
	followerLag     = 2 * maxEntries
)

// A cursor is how far a node has been sent its lane's deliveries. What is on its way is bounded by the
// consumers' credit.
type cursor struct {
	next    uint64
	pending bool // there may be more deliveries
	inline  bool
	waiting time.Time // since when the next delivery has waited for that node's replica
	stuck   uint64    // where that replica stood when it was last waited for in vain
	lost    uint64    // the latest delivery that was given up
}

func (l *leader) deliver() {
	for _, c := range l.clients {
		if c.pending {
			l.deliverTo(c)
		}
	}
}

func (l *leader) deliverTo(c *client) {
	f, bytes, stream := l.nextDeliveries(c)
	if f == nil {
		c.pending = false
		return
	}
	release, ok := l.host.Admit(c.node, l.id, int(bytes))
	if !ok {
		return
	}
	defer release()
	reader := l.Reader()
	pages := pager{replica: l.Replica, reader: reader}
	var stored uint64
	if !c.inline && c.node != l.host.ID() {
		stored = l.log.stored(c.node)
	}
	for i := range f.Items {
		d := &f.Items[i]
		var err error
		if stream {
			d.Message, err = pages.find(d.Offset)
		}
		index := d.Message.Index()
		if err == nil && index > stored && bytes >= referenceBytes && l.waitForFollower(c, stored, index, int(bytes)) {
			f.Items, f.Through = f.Items[:i], d.Number-1
			break
		}
		if err == nil && index > stored {
			d.Body, err = reader.Read(d.Message)
		}
		if stream && errors.Is(err, ErrLost) {
			l.logFault("a stream's reader skips messages of which no replica has a good copy", err)
			d.Message, err = 0, nil
		}
		if err != nil {
			l.unreadable(c, f.Items[i:], err)
			f.Items, f.Through = f.Items[:i], d.Number-1
			break
		}
	}
	if f.Through < f.From {
		return
	}
	if !stream { // its readers leave no backlog
		l.throttle.delivered(f.Items)
	}
	l.host.Send(c.node, l.id, f)
	c.next, c.waiting = f.Through+1, time.Time{}
	l.mu.Lock()
	c.pending = l.queue.Delivered(c.lane) >= c.next
	l.mu.Unlock()
	if c.pending {
		l.wakeUp()
	}
}

// nextDeliveries returns the client's next frame, without bodies, or nil.
func (l *leader) nextDeliveries(c *client) (f *frame.Deliveries, bytes uint64, stream bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f = &frame.Deliveries{Lane: c.lane, From: c.next, Through: l.queue.Delivered(c.lane)}
	// A lane that is over has lost its deliveries. It hears that from its answer: a frame without them
	// would tell a get that waits for one that it has come.
	if l.err != nil || f.Through < f.From || l.queue.Answer(c.lane).State >= machine.Ended {
		return nil, 0, false
	}
	f.Items = make([]frame.Delivery, 0, min(f.Through-f.From+1, 1024))
	for d := range l.queue.Deliveries(c.lane, c.next) {
		if bytes >= frameBytes {
			f.Through = d.Number - 1
			break
		}
		f.Items, bytes = append(f.Items, frame.Delivery{Delivery: d}), bytes+uint64(d.Cost)
		stream = d.Message == 0
	}
	return f, bytes, stream
}

// waitForFollower reports whether to hold a delivery back until the edge's replica has its entry.
func (l *leader) waitForFollower(c *client, stored, index uint64, bytes int) bool {
	if stored == 0 || stored == c.stuck || index-stored > followerLag && !l.flow.keepsUp(stored) {
		return false
	}
	if c.waiting.IsZero() {
		c.waiting = time.Now()
	}
	left := followerTimeout + timeFor(bytes) - time.Since(c.waiting)
	if left <= 0 {
		c.stuck = stored
		return false
	}
	l.wakeIn(left)
	l.awaitsFollower.Store(true)
	if l.log.stored(c.node) > stored {
		l.wakeUp() // it has just arrived, unnoticed
	}
	return true
}

// unreadable handles the first of items, whose body could not be read. That is no fault if its message
// has died since.
func (l *leader) unreadable(c *client, items []frame.Delivery, err error) {
	if errors.Is(err, ErrLost) {
		l.dropLost(c, items)
		return
	}
	number := items[0].Number
	l.wakeIn(retryPause)
	l.mu.Lock()
	defer l.mu.Unlock()
	for d := range l.queue.Deliveries(c.lane, number) {
		if _, _, retained := l.queue.Locate(d.Offset); d.Number == number && (d.Message != 0 || retained) {
			l.logFault("a message cannot be read, and holds up its consumer", err)
		}
		break
	}
}

// dropLost has the queue drop the first of items, whose entry is lost, and the others from that entry. The
// deliveries go on when that is committed.
func (l *leader) dropLost(c *client, items []frame.Delivery) {
	for _, d := range items {
		if d.Message.Index() != items[0].Message.Index() {
			break
		}
		if d.Number > c.lost {
			c.lost, l.losses = d.Number, append(l.losses, entry.Lose{Lane: c.lane, Delivery: d.Number})
			l.logLoss(d.Message)
			l.wakeUp()
		}
	}
}

// logLoss logs a message that is about to be dropped.
func (l *leader) logLoss(id entry.ID) {
	if record := l.host.View().QueueByID(l.id); record != nil {
		l.host.Logger().Error("a message is lost: no replica has a good copy",
			"vhost", record.Vhost, "queue", record.Name, "entry", id.Index(), "position", id.Position())
	}
}

// A pager finds a stream's messages by offset. It keeps the last page and extent that it used.
type pager struct {
	replica *Replica
	reader  *Reader
	page    machine.Page
	extent  machine.Extent
}

// find returns 0 for a message that retention has dropped.
func (p *pager) find(offset uint64) (entry.ID, error) {
	if offset-p.extent.Offset >= p.extent.Count {
		extent, ok := p.page.Holding(offset)
		if !ok {
			var paged bool
			extent, paged, ok = p.locate(offset)
			if !ok {
				return 0, nil
			}
			if paged {
				if err := p.load(extent.ID); err != nil {
					return 0, err
				}
				extent, _ = p.page.Holding(offset)
			}
		}
		p.extent = extent
	}
	return p.extent.ID + entry.ID(offset-p.extent.Offset), nil
}

func (p *pager) locate(offset uint64) (e machine.Extent, paged, ok bool) {
	p.replica.mu.Lock()
	defer p.replica.mu.Unlock()
	return p.replica.queue.Locate(offset)
}

func (p *pager) load(id entry.ID) error {
	body, err := p.reader.Read(id)
	if err == nil {
		p.page, err = machine.DecodePage(body)
	}
	return err
}

// seekReaders places the readers whose starting time lies within a sealed page.
func (l *leader) seekReaders(b *entry.Builder) {
	var seekers []machine.Seeker
	l.mu.Lock()
	for s := range l.queue.Seekers() {
		seekers = append(seekers, s)
	}
	l.mu.Unlock()
	for _, s := range seekers {
		p := pager{replica: l.Replica, reader: l.Reader()}
		if _, err := p.find(s.Seek.Offset); err != nil && !errors.Is(err, ErrLost) {
			l.logFault("a page of a stream's index cannot be read", err)
			l.wakeIn(retryPause)
			continue
		}
		if extent, ok := p.page.Since(s.Time); ok {
			s.Seek.Offset = extent.Offset
		}
		b.Add(&s.Seek)
	}
}
