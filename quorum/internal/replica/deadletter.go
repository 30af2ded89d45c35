package replica

import (
	"iter"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

const (
	// A batch of dead letters holds at most so many, and stops at so many bytes.
	parcelLetters = 1024
	parcelBytes   = 256 << 10
	// An unanswered batch is sent again after resendPause. One that found its target full is, after a
	// pause that doubles from fullPause up to the same.
	resendPause = 500 * time.Millisecond
	fullPause   = 5 * time.Millisecond
)

// A courier takes dead letters to one target, a batch at a time.
type courier struct {
	committed uint64 // by the target
	sent      uint64 // the last number in the batch that is out
	closed    bool
	limit     int           // letters in the next batch; few while the target is nearly full
	pause     time.Duration // after the next refusal
	notBefore time.Time
}

// parcel collects one batch's worth. The caller holds Replica.mu.
func parcel(letters iter.Seq[machine.Letter], limit int) (list []machine.Letter) {
	var bytes uint64
	for letter := range letters {
		list = append(list, letter)
		if bytes += uint64(letter.Size); len(list) == limit || bytes >= parcelBytes {
			break
		}
	}
	return list
}

func (l *leader) bury(reader *Reader, record *router.Queue, letter machine.Letter) (*headers.DeadLetter, error) {
	body, err := reader.Read(letter.Message)
	if err != nil {
		return nil, err
	}
	m, err := message.Decode(body)
	if err != nil {
		return nil, err
	}
	s := &record.Settings
	return headers.Bury(m, headers.Death{
		Queue: record.Name, Reason: letter.Reason.String(), Time: time.UnixMicro(letter.Time),
		Exchange: s.DeadLetterExchange, Key: s.DeadLetterKey, HasKey: s.HasDeadLetterKey,
	})
}

// addressDeadLetters routes the oldest dead letters that have no targets yet.
func (l *leader) addressDeadLetters(b *entry.Builder, view *router.View, record *router.Queue) {
	if !l.host.Leased() {
		l.wakeIn(retryPause)
		return
	}
	l.mu.Lock()
	after, unaddressed := l.queue.Unaddressed()
	letters := parcel(unaddressed, parcelLetters)
	l.mu.Unlock()

	command, reader := entry.Address{After: after}, l.Reader()
	var targets []router.Target
	for _, letter := range letters {
		dead, err := l.bury(reader, record, letter)
		if err != nil {
			l.complain("a dead letter cannot be read", err)
			l.wakeIn(retryPause)
			break
		}
		var route entry.Route
		if targets = targets[:0]; record.Settings.DeadLetter {
			targets, _ = view.Route(record.Vhost, &dead.Message, &dead.Properties, targets) // a missing exchange is no route
		}
		for _, t := range targets {
			if dead.Cycles(t.Queue.Name) {
				route.Cycle = true
			} else {
				route.Targets = append(route.Targets, entry.Target{Queue: uint64(t.Queue.ID), Delayed: t.Delayed})
			}
		}
		command.Routes = append(command.Routes, route)
	}
	if len(command.Routes) > 0 {
		b.Add(&command)
	}
}

// noteForwarded commits what the couriers have learnt. The caller holds Replica.mu.
func (l *leader) noteForwarded(b *entry.Builder, view *router.View) {
	for target, committed := range l.queue.Targets() {
		done := entry.Forwarded{Target: target, Through: committed, Gone: view.Removed(router.QueueID(target))}
		if c := l.couriers[router.QueueID(target)]; c != nil {
			done.Through, done.Gone = max(committed, c.committed), done.Gone || c.closed
		}
		if done.Gone {
			delete(l.couriers, router.QueueID(target))
		}
		if done.Gone || done.Through > committed {
			b.Add(&done)
		}
	}
}

func (l *leader) sendDeadLetters() {
	type load struct {
		target  router.QueueID
		letters []machine.Letter
	}
	var loads []load
	l.mu.Lock()
	for target, committed := range l.queue.Targets() {
		c := l.couriers[router.QueueID(target)]
		if c == nil {
			c = &courier{limit: parcelLetters, pause: fullPause}
			l.couriers[router.QueueID(target)] = c
		}
		c.committed = max(c.committed, committed)
		if wait := time.Until(c.notBefore); wait > 0 {
			l.wakeIn(wait)
		} else if letters := parcel(l.queue.Pending(target, c.committed), c.limit); len(letters) > 0 && !c.closed {
			loads = append(loads, load{router.QueueID(target), letters})
		}
	}
	l.mu.Unlock()
	for _, each := range loads {
		c, pause := l.couriers[each.target], resendPause
		if !l.sendParcel(each.target, c, each.letters) {
			pause = fullPause
		}
		c.notBefore = time.Now().Add(pause)
		l.wakeIn(pause)
	}
}

func (l *leader) sendParcel(target router.QueueID, c *courier, letters []machine.Letter) bool {
	node, record := l.host.Leader(target), l.host.View().QueueByID(l.id)
	if node == 0 || record == nil {
		return false
	}
	var b entry.Builder
	reader := l.Reader()
	for _, letter := range letters {
		dead, err := l.bury(reader, record, letter)
		if err != nil {
			l.complain("a dead letter cannot be read", err)
			return false
		}
		// A header that would have been refused from a publisher is only ignored here. A dead letter has
		// no de-duplication key: a retry that comes back is not a duplicate of itself.
		publish, m := entry.Publish{BodyBytes: uint32(len(dead.Message.Body))}, dead.Message
		if publish.Traits, _ = headers.Traits(&dead.Properties); letter.Delayed {
			publish.Delay, m, _ = headers.Delay(m, dead.Properties)
		}
		b.Add(&publish)
		b.AddMessage(&m)
	}
	c.sent = c.committed + b.Count()
	header := entry.Header{Lane: entry.Lane{Origin: entry.Origin{Queue: uint64(l.id)}}, First: c.committed + 1, Acknowledged: c.committed}
	l.host.Send(node, target, &frame.Commands{Batch: b.Seal(header)})
	return true
}

func (l *leader) courierAnswered(target router.QueueID, a machine.Answer) {
	c := l.couriers[target]
	if c == nil {
		return
	}
	taken := a.Applied - min(a.Applied, c.committed)
	c.committed += taken
	switch {
	case a.State >= machine.Closing:
		c.closed = true
	case c.committed >= c.sent:
		c.limit, c.pause, c.notBefore = min(2*c.limit, parcelLetters), fullPause, time.Time{}
	case a.State == machine.Stalled:
		if taken > 0 {
			c.pause = fullPause
		}
		c.notBefore = time.Now().Add(c.pause)
		c.limit, c.pause = int(taken)+1, min(2*c.pause, resendPause)
	}
}
