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
// leader, which answers from memory. An idle poller thus writes nothing to disk. The zero value has no polls.
type polls struct {
	worthwhile atomic.Bool // the lane's latest get found nothing

	mu      sync.Mutex // may be taken under the lane's
	count   uint64
	waiting map[uint64]chan<- bool
}

func (p *polls) add() (number uint64, empty <-chan bool) {
	answer := make(chan bool, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == nil {
		p.waiting = map[uint64]chan<- bool{}
	}
	p.count++
	p.waiting[p.count] = answer
	return p.count, answer
}

func (p *polls) answer(number uint64, empty bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answer := p.waiting[number]; answer != nil {
		delete(p.waiting, number)
		answer <- empty
	}
}

// abandon is for when the leader or the stream has changed, so that no answer may come.
func (p *polls) abandon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, answer := range p.waiting {
		answer <- false
	}
	p.waiting = nil
}

// polledEmpty reports whether a get is known to find nothing. It does not ask while a command of this node
// is unanswered, since a poll would pass that. Other gets do not count, or pollers would keep each other writing.
func (c *Conn) polledEmpty(ctx context.Context, q *router.Queue) bool {
	l := c.client.dispatcher.lanes.get(q.ID)
	if l == nil || !l.polls.worthwhile.Load() || c.lost.Load() || c.steps.awaitDecisions(ctx) != nil {
		return false
	}
	number, answer, sent := l.poll()
	if !sent {
		return false
	}
	c.Flush() // what it has for other queues must not wait for this
	timeout := time.NewTimer(pollTimeout)
	defer timeout.Stop()
	select {
	case empty := <-answer:
		return empty
	case <-timeout.C:
	case <-ctx.Done():
	}
	l.polls.answer(number, false)
	return false
}

func (l *lane) poll() (number uint64, empty <-chan bool, sent bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over.Load() || l.applied.Load() < l.lastChange || !l.out.local && l.out.stream == nil {
		return 0, nil, false
	}
	number, empty = l.polls.add()
	if f, d := (&frame.Poll{Lane: l.name, Number: number}), l.client.dispatcher; l.out.local {
		d.Receive(d.self, l.queue.ID, f)
	} else if pushed := l.out.stream.TryPush(l.queue.ID, f); !pushed {
		l.polls.answer(number, false)
	}
	return number, empty, true
}
