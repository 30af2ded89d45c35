package replica

import (
	"errors"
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
	batchLetters = 1024
	batchBytes   = 256 << 10
	// An unanswered batch is sent again after resendPause. One that found its target full, or without a
	// leader, is after a pause that doubles from fullPause up to the same.
	resendPause = 500 * time.Millisecond
	fullPause   = 5 * time.Millisecond
)

// A forwarder takes dead letters to one target, a batch at a time.
type forwarder struct {
	committed uint64 // by the target
	sent      uint64 // the last number in the batch that is out
	closed    bool
	limit     int           // letters in the next batch; few while the target is nearly full
	pause     time.Duration // after the next refusal
	notBefore time.Time
}

// gather collects one batch's worth. The caller holds Replica.mu.
func gather(letters iter.Seq[machine.PendingForward], limit int) (list []machine.PendingForward) {
	var bytes uint64
	for letter := range letters {
		list = append(list, letter)
		bytes += uint64(letter.Size)
		if len(list) == limit || bytes >= batchBytes {
			break
		}
	}
	return list
}

// deadLetter returns a message with its death recorded, and addressed to the queue's dead-letter exchange.
func deadLetter(m message.Message, record *router.Queue, letter machine.PendingForward) (message.Message, error) {
	s := &record.Settings
	to := message.Destination{Exchange: s.DeadLetterExchange, RoutingKey: s.DeadLetterKey, HasRoutingKey: s.HasDeadLetterKey}
	return m.DeadLetter(record.Name, letter.Reason.String(), time.UnixMicro(letter.Time), to)
}

// routeOf finds where a letter goes.
func routeOf(reader *Reader, view *router.View, record *router.Queue, letter machine.PendingForward) (route entry.Route, err error) {
	m, err := reader.message(letter.Message)
	if err != nil {
		return route, err
	}
	if letter.Verb == entry.Replay {
		if death, ok := m.LatestDeath(); ok {
			if q, err := view.Queue(record.Vhost, death.Queue, router.Owner{}); err == nil {
				route.Targets = []entry.Target{{Queue: uint64(q.ID)}}
			}
		}
		return route, nil
	}
	dead, err := deadLetter(m, record, letter)
	if err != nil || !record.Settings.DeadLetter {
		return route, err
	}
	properties, err := dead.RoutingProperties()
	if err != nil {
		return route, err
	}
	targets, _ := view.Route(record.Vhost, &dead, &properties, nil) // a missing exchange is no route
	for _, t := range targets {
		if dead.Cycles(t.Queue.Name) {
			route.Cycle = true
		} else {
			route.Targets = append(route.Targets, entry.Target{Queue: uint64(t.Queue.ID), Delayed: t.Delayed})
		}
	}
	return route, nil
}

// addLetter adds a letter to a batch for its target. A header that would have been refused from a publisher is
// only ignored here. A letter has no de-duplication key: a retry that comes back is no duplicate of itself.
func addLetter(b *entry.Builder, reader *Reader, record *router.Queue, letter machine.PendingForward) error {
	m, err := reader.message(letter.Message)
	if err != nil {
		return err
	}
	switch letter.Verb {
	case entry.Move:
	case entry.Replay:
		m = m.BeforeDeath()
	default:
		if m, err = deadLetter(m, record, letter); err != nil {
			return err
		}
	}
	var properties message.Properties
	if err := properties.Parse(m.ForAMQP091().Properties); err != nil {
		return err
	}
	publish := entry.Publish{BodyBytes: uint32(len(m.Body))}
	publish.Attributes, _ = headers.Traits(&properties)
	if letter.Delayed {
		publish.Delay, m, _ = headers.Delay(m, &properties)
	}
	if letter.Verb != 0 { // its header may name a time from which an operator has since released it
		publish.DeliverAt, publish.History.Failures = letter.Due, letter.Failures
	}
	b.Add(&publish)
	b.AddMessage(&m)
	return nil
}

// addressDeadLetters routes the oldest dead letters that have no targets yet.
func (l *leader) addressDeadLetters(b *entry.Builder, view *router.View, record *router.Queue) {
	if !l.host.Leased() {
		l.wakeIn(retryPause)
		return
	}
	l.mu.Lock()
	after, unaddressed := l.queue.Unaddressed()
	letters := gather(unaddressed, batchLetters)
	l.mu.Unlock()

	command, reader := entry.Address{After: after}, l.Reader()
	for _, letter := range letters {
		route, err := routeOf(reader, view, record, letter)
		if errors.Is(err, ErrLost) {
			l.logLoss(letter.Message)
		} else if err != nil {
			l.logFault("a dead letter cannot be read", err)
			l.wakeIn(retryPause)
			break
		}
		command.Routes = append(command.Routes, route)
	}
	if len(command.Routes) > 0 {
		b.Add(&command)
	}
}

// noteForwarded commits what the forwarders have learnt. The caller holds Replica.mu.
func (l *leader) noteForwarded(b *entry.Builder, view *router.View) {
	for link := range l.queue.Links() {
		target := router.QueueID(link.Target)
		removed := view.Removed(target)
		done := entry.Forwarded{Target: link.Target, Through: link.Committed, Closed: removed, Removed: removed}
		if c := l.forwarders[target]; c != nil {
			done.Through, done.Closed = max(link.Committed, c.committed), removed || c.closed
		}
		if removed {
			delete(l.forwarders, target)
		}
		if removed || done.Through > link.Committed || done.Closed && link.Pending > 0 {
			b.Add(&done)
		}
	}
}

func (l *leader) sendDeadLetters() {
	type load struct {
		target  router.QueueID
		letters []machine.PendingForward
	}
	var loads []load
	l.mu.Lock()
	for link := range l.queue.Links() {
		if link.Pending == 0 {
			continue
		}
		target := router.QueueID(link.Target)
		c := l.forwarders[target]
		if c == nil {
			if l.host.View().Removed(target) {
				continue
			}
			c = &forwarder{limit: batchLetters, pause: fullPause}
			l.forwarders[target] = c
		}
		c.committed = max(c.committed, link.Committed)
		if wait := time.Until(c.notBefore); wait > 0 {
			l.wakeIn(wait)
		} else if letters := gather(l.queue.Pending(link.Target, c.committed), c.limit); len(letters) > 0 && !c.closed {
			loads = append(loads, load{target, letters})
		}
	}
	l.mu.Unlock()
	for _, each := range loads {
		c, pause := l.forwarders[each.target], resendPause
		if !l.sendBatch(each.target, c, each.letters) {
			pause, c.pause = c.pause, min(2*c.pause, resendPause)
		}
		c.notBefore = time.Now().Add(pause)
		l.wakeIn(pause)
	}
}

func (l *leader) sendBatch(target router.QueueID, c *forwarder, letters []machine.PendingForward) bool {
	node, record := l.host.Leader(target), l.host.View().QueueByID(l.id)
	if node == 0 || record == nil {
		return false
	}
	var b entry.Builder
	reader := l.Reader()
	for _, letter := range letters {
		if err := addLetter(&b, reader, record, letter); errors.Is(err, ErrLost) {
			l.logLoss(letter.Message)
			b.Add(&entry.Mark{}) // it has its number already, and a lane allows no gap
		} else if err != nil {
			l.logFault("a dead letter cannot be read", err)
			return false
		}
	}
	c.sent = c.committed + b.Count()
	header := entry.Header{Lane: entry.Lane{Origin: entry.Origin{Queue: uint64(l.id)}}, First: c.committed + 1, Acknowledged: c.committed}
	l.host.Send(node, target, &frame.Commands{Batch: b.Seal(header)})
	return true
}

func (l *leader) targetAnswered(target router.QueueID, a machine.Answer) {
	c := l.forwarders[target]
	if c == nil {
		return
	}
	taken := a.Applied - min(a.Applied, c.committed)
	c.committed += taken
	switch {
	case a.State >= machine.Closing:
		c.closed = true
	case c.committed >= c.sent:
		c.limit, c.pause, c.notBefore = min(2*c.limit, batchLetters), fullPause, time.Time{}
	case a.State == machine.Stalled:
		if taken > 0 {
			c.pause = fullPause
		}
		c.notBefore = time.Now().Add(c.pause)
		c.limit, c.pause = int(taken)+1, min(2*c.pause, resendPause)
	}
}
