package quorum

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/router"
)

// pollTimeout is how long a poll waits. It may have gone to a node that no longer leads, and is not sent again.
const pollTimeout = time.Second

// A get that finds nothing changes nothing. So once a queue has been found empty, the next get first polls its
// leader, which answers from memory. An idle poller thus writes nothing to disk. Nor does a redeclaration, which polls
// for the queue's counts. The zero value has no polls.
type polls struct {
	worthwhile atomic.Bool // the lane's latest get found nothing

	mu      sync.Mutex // may be taken under the lane's
	count   uint64
	waiting map[uint64]chan<- frame.Polled
}

func (p *polls) add() (number uint64, answer <-chan frame.Polled) {
	answers := make(chan frame.Polled, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == nil {
		p.waiting = map[uint64]chan<- frame.Polled{}
	}
	p.count++
	p.waiting[p.count] = answers
	return p.count, answers
}

func (p *polls) answer(f frame.Polled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answer := p.waiting[f.Number]; answer != nil {
		delete(p.waiting, f.Number)
		answer <- f
	}
}

// abandon is for when the leader or the stream has changed, so that no answer may come.
func (p *polls) abandon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, answer := range p.waiting {
		answer <- frame.Polled{}
	}
	p.waiting = nil
}

// polledEmpty reports whether a get is known to find nothing.
func (c *Conn) polledEmpty(ctx context.Context, q *router.Queue) bool {
	l := c.client.dispatcher.lanes.get(q.ID)
	return l != nil && l.polls.worthwhile.Load() && c.poll(ctx, l).Empty
}

// polledStatus returns what a redeclaration finds, if that is known without a command. A queue that ends by itself
// always gets the command, which decides whether it has ended. A temporary one has no sync to spare.
func (c *Conn) polledStatus(ctx context.Context, q *router.Queue) (status Status, known bool) {
	if q.AutoDelete || q.Settings.Expires >= 0 || temporary(q) {
		return Status{}, false
	}
	f := c.poll(ctx, c.client.lane(q))
	return Status{Name: q.Name, Messages: narrow(f.Messages), Consumers: narrow(f.Consumers)}, f.Counted
}

// poll returns the leader's answer, or one that says nothing. It does not ask while a command of this node is
// unanswered, since a poll would pass that. Gets do not count, or pollers would keep each other writing.
func (c *Conn) poll(ctx context.Context, l *lane) frame.Polled {
	if c.lost.Load() || c.steps.awaitDecisions(ctx) != nil {
		return frame.Polled{}
	}
	number, answer, sent := l.poll()
	if !sent {
		return frame.Polled{}
	}
	c.Flush() // what it has for other queues must not wait for this
	timeout := time.NewTimer(pollTimeout)
	defer timeout.Stop()
	select {
	case f := <-answer:
		return f
	case <-timeout.C:
	case <-ctx.Done():
	}
	l.polls.answer(frame.Polled{Number: number})
	return frame.Polled{}
}

func (l *lane) poll() (number uint64, answer <-chan frame.Polled, sent bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over.Load() || l.applied.Load() < l.lastChange || !l.out.local && l.out.stream == nil {
		return 0, nil, false
	}
	number, answer = l.polls.add()
	if f, d := (&frame.Poll{Lane: l.name, Number: number}), l.client.dispatcher; l.out.local {
		d.Receive(d.self, l.queue.ID, f)
	} else if pushed := l.out.stream.TryPush(l.queue.ID, f); !pushed {
		l.polls.answer(frame.Polled{Number: number})
	}
	return number, answer, true
}
