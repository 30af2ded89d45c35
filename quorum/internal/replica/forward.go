package replica

import (
	"errors"
	"iter"
	"slices"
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
	// No further batch is built while so many bytes are unanswered, however many targets there are.
	unansweredBytes = 4 << 20
	// An unanswered batch is sent again after resendPause. One that found its target full, or without a
	// leader, is after a pause that doubles from fullPause up to the same.
	resendPause = 500 * time.Millisecond
	fullPause   = 5 * time.Millisecond
)

// A forwarder takes dead letters to one target, a batch at a time.
type forwarder struct {
	committed  uint64       // by the target, as far as it has answered
	refused    []entry.Span // of those numbers; any up to logged may be missing
	logged     uint64       // as far as this queue's log knows of those answers
	sent       uint64       // the last number in the batch that is out
	unanswered uint64       // the bytes of that batch
	closed     bool
	limit      int           // letters in the next batch; few while the target is nearly full
	pause      time.Duration // after the next refusal
	notBefore  time.Time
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
	if record.AwaitsRoutes() {
		return m, nil
	}
	s := &record.Settings
	to := message.Destination{Exchange: s.DeadLetterExchange, RoutingKey: s.DeadLetterKey, HasRoutingKey: s.HasDeadLetterKey}
	return m.DeadLetter(record.DeclaredName(), letter.Reason.String(), time.UnixMicro(letter.Time), to)
}

// addLetter adds a letter to a batch for its target. A header that would have been refused from a publisher is
// only ignored here. A letter has no de-duplication key: a retry that comes back is no duplicate of itself.
func addLetter(b *entry.Builder, reader *Reader, record, target *router.Queue, letter machine.PendingForward) error {
	m, err := reader.message(letter.Message)
	if err != nil {
		return err
	}
	m.Modify(letter.Modified.Table())
	switch letter.Verb {
	case entry.Move:
	case entry.Rewind:
		if target.ID == record.ID {
			m.Annotate(func(a *message.Annotations) { a.RewoundInto = uint64(record.ID) })
		}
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
	publish.OrderKey = headers.OrderKey(target.Settings.OrderedBy, &m, &properties)
	if letter.Delayed {
		publish.Delay, m, _ = headers.Delay(m, &properties)
	}
	publish.DeliverAt = letter.Due // its header may name a time from which an operator has since released it
	publish.History = entry.History{Failures: letter.Failures, Moved: letter.Verb != 0, Rewound: letter.Verb == entry.Rewind}
	b.Add(&publish)
	b.AddMessage(&m)
	return nil
}

// noteForwarded commits what the forwarders have learnt. The caller holds Replica.mu.
func (l *leader) noteForwarded(b *entry.Builder, view *router.View) {
	if l.queue.Forwarding() > 0 && (view.Held(l.host.Now()) || l.heldForStandby()) {
		l.wakeIn(retryPause) // nothing wakes a leader when a hold ends
		return
	}
	for link := range l.queue.Links() {
		target := router.QueueID(link.Target)
		removed := view.Removed(target)
		done := entry.Forwarded{Target: link.Target, Through: link.Committed, Closed: removed, Removed: removed}
		if c := l.forwarders[target]; c != nil {
			done.Through, done.Closed = max(link.Committed, c.committed), removed || c.closed
			done.Refused = c.refused
		}
		if removed {
			delete(l.forwarders, target)
		}
		if removed || done.Through > link.Committed || done.Closed && link.Pending > 0 {
			b.Add(&done)
		}
	}
}

// A load is what the next batch for a target is to carry.
type load struct {
	target  router.QueueID
	letters []machine.PendingForward
	bytes   uint64
	recall  bool // their numbers are declined instead
}

func (l *leader) sendDeadLetters() {
	for _, each := range l.dueLoads() {
		c, pause := l.forwarders[each.target], resendPause
		if !l.sendBatch(c, each) {
			pause, c.pause = c.pause, min(2*c.pause, resendPause)
		}
		c.notBefore = time.Now().Add(pause)
		l.wakeIn(pause)
	}
}

// dueLoads chooses what to send now, up to unansweredBytes. The targets take turns at being the first.
func (l *leader) dueLoads() (loads []load) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var due []router.QueueID
	var unanswered uint64
	for link := range l.queue.Links() {
		c := l.forwarderFor(link)
		if c == nil {
			continue
		}
		if wait := time.Until(c.notBefore); wait > 0 {
			l.wakeIn(wait)
			unanswered += c.unanswered
		} else if !c.closed {
			due = append(due, router.QueueID(link.Target))
		}
	}
	next, _ := slices.BinarySearch(due, l.servedLast+1)
	for _, target := range slices.Concat(due[next:], due[:next]) {
		if unanswered >= unansweredBytes {
			l.wakeIn(retryPause) // or sooner, by an answer
			break
		}
		if each := l.loadFor(target); len(each.letters) > 0 {
			loads, unanswered, l.servedLast = append(loads, each), unanswered+each.bytes, target
		}
	}
	return loads
}

// forwarderFor returns nil for a link that has nothing to send.
func (l *leader) forwarderFor(link machine.Link) *forwarder {
	target := router.QueueID(link.Target)
	c := l.forwarders[target]
	if link.Pending == 0 || c == nil && l.host.View().Removed(target) {
		return nil
	}
	if c == nil {
		c = &forwarder{limit: batchLetters, pause: fullPause}
		l.forwarders[target] = c
	}
	c.committed, c.logged = max(c.committed, link.Committed), link.Committed
	return c
}

// loadFor needs Replica.mu.
func (l *leader) loadFor(target router.QueueID) load {
	c := l.forwarders[target]
	pending := l.queue.Pending(uint64(target), c.committed)
	if l.queue.Recalls(uint64(target)) {
		return load{target: target, letters: gather(pending, batchLetters), recall: true}
	}
	each := load{target: target, letters: gather(pending, c.limit)}
	for _, letter := range each.letters {
		each.bytes += uint64(letter.Size)
	}
	return each
}

func (l *leader) sendBatch(c *forwarder, each load) bool {
	c.unanswered = 0
	view := l.host.View()
	node, record, target := l.host.Leader(each.target), view.QueueByID(l.id), view.QueueByID(each.target)
	if node == 0 || record == nil || target == nil {
		return false
	}
	var b entry.Builder
	reader := l.Reader()
	for _, letter := range each.letters {
		if each.recall {
			b.Add(&entry.Decline{})
		} else if err := addLetter(&b, reader, record, target, letter); errors.Is(err, ErrLost) || letter.Verb == entry.Rewind && isGone(err) {
			l.logLoss(letter.Message)
			b.Add(&entry.Mark{}) // it has its number already, and a lane allows no gap
		} else if err != nil {
			l.logFault("a dead letter cannot be read", err)
			return false
		}
	}
	c.sent, c.unanswered = c.committed+b.Count(), each.bytes
	// The target must keep its refusals until they are in this queue's log. A later leader would take one that
	// it does not hear of for an arrival.
	header := entry.Header{Lane: l.laneTo(target), First: c.committed + 1, Acknowledged: c.logged}
	l.host.Send(node, each.target, &frame.Commands{Batch: entry.Sealed{Data: b.Seal(header)}})
	return true
}

func (l *leader) laneTo(target *router.Queue) entry.Lane {
	return entry.SourceLane(uint64(l.id), l.generation, target.Revival.Generation)
}

func (l *leader) targetAnswered(target router.QueueID, a machine.Answer) {
	c := l.forwarders[target]
	if c == nil {
		return
	}
	taken := a.Applied - min(a.Applied, c.committed)
	c.committed, c.unanswered = c.committed+taken, 0
	if taken > 0 {
		c.refused = refusals(a)
	}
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

func refusals(a machine.Answer) (spans []entry.Span) {
	for _, r := range a.Replies {
		if r.Result == machine.Refused {
			spans = append(spans, entry.Span{First: r.First, Last: r.Last})
		}
	}
	return spans
}
