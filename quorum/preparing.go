package quorum

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// preparing counts by ID a connection's prepared messages that their queues have yet to answer. A commit that a client
// sends right behind them waits for those answers. If it went ahead and the node died, the ID would be committed
// for good without some of its messages.
type preparing struct {
	mu       sync.Mutex
	counts   map[entry.PreparedID]int
	progress work.Signal
}

// track counts a message until the Requester that it returns has had so many answers, which go on to r.
func (p *preparing) track(id entry.PreparedID, answers int, r Requester) Requester {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counts == nil {
		p.counts = map[entry.PreparedID]int{}
	}
	p.counts[id]++
	m := &unansweredMessage{Requester: r, of: p, id: id}
	m.left.Store(int64(answers))
	return m
}

func (p *preparing) remove(id entry.PreparedID) {
	p.mu.Lock()
	p.counts[id]--
	if p.counts[id] == 0 {
		delete(p.counts, id)
	}
	p.mu.Unlock()
	p.progress.Notify()
}

// await returns when no message of an ID is unanswered.
func (p *preparing) await(ctx context.Context, id entry.PreparedID) error {
	return p.progress.Await(ctx, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.counts[id] == 0
	})
}

type unansweredMessage struct {
	Requester
	of   *preparing
	id   entry.PreparedID
	left atomic.Int64 // answers
}

func (m *unansweredMessage) Confirm(tags []uint64, accepted bool) {
	if m.left.Add(int64(-len(tags))) == 0 {
		m.of.remove(m.id)
	}
	m.Requester.Confirm(tags, accepted)
}

func (m *unansweredMessage) Fail(err error) {
	if m.left.Swap(0) > 0 {
		m.of.remove(m.id)
	}
	m.Requester.Fail(err)
}
