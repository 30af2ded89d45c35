package mqttstate

import (
	"context"
	"sync"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// A command takes no further change once it has commandBytes, or commandChanges.
	commandBytes   = 512 << 10
	commandChanges = 2048
	// At maxPendingBytes of uncommitted changes, each client waits with its next. Releases do not, as
	// there is only one for each connection.
	maxPendingBytes = 4 << 20
	// pendingOverheadBytes is what a change costs while it waits, besides its encoding.
	pendingOverheadBytes = 192
)

// A Commit is a change on its way.
type Commit struct{ change *pendingChange }

type pendingChange struct {
	encoded []byte // nil once done
	done    chan struct{}
	outcome error
}

// Done is closed when Wait would not block.
func (c Commit) Done() <-chan struct{} { return c.change.done }

// Wait returns when every node has the change, or with its refusal. If ctx ends first, the change goes on.
func (c Commit) Wait(ctx context.Context) error {
	if !work.Closed(c.change.done) {
		select {
		case <-c.change.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return c.change.outcome
}

func refused(cause error) Commit {
	p := &pendingChange{done: make(chan struct{})}
	p.finish(cause)
	return Commit{p}
}

func (p *pendingChange) finish(outcome error) {
	p.encoded, p.outcome = nil, outcome
	close(p.done)
}

// A proposer commits this node's changes in order, with one command under way at a time. It gives none up
// while the node runs, so an outcome is never in doubt.
type proposer struct {
	store    *Store
	progress work.Signal

	mu           sync.Mutex
	waiting      []*pendingChange
	pendingBytes int // of those, and of the command under way
	closed       bool
}

func (p *proposer) pending() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pendingBytes
}

func (p *proposer) awaitCapacity(ctx context.Context) error {
	return p.progress.Await(ctx, func() bool { return p.pending() < maxPendingBytes })
}

func (p *proposer) awaitIdle(ctx context.Context) {
	_ = p.progress.Await(ctx, func() bool { return p.pending() == 0 }) // the caller goes on either way
}

// offer is submit, once there is capacity.
func (p *proposer) offer(ctx context.Context, ch *change) Commit {
	if err := p.awaitCapacity(ctx); err != nil {
		return refused(err)
	}
	return p.submit(ch)
}

// submit does not block, and keeps nothing of the change.
func (p *proposer) submit(ch *change) Commit {
	pending := &pendingChange{encoded: ch.encode(), done: make(chan struct{})}
	if _, err := decodeChange(pending.encoded); err != nil { // once committed, it would stop every node
		return refused(fault.Errorf(fault.PreconditionFailed, "the change cannot be stored: %v", err))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return refused(errStopping)
	}
	if p.pendingBytes == 0 {
		p.store.tasks.Go(p.run)
	}
	p.waiting = append(p.waiting, pending)
	p.pendingBytes += pending.bytes()
	return Commit{pending}
}

func (p *pendingChange) bytes() int { return pendingOverheadBytes + len(p.encoded) }

// run goes on until nothing is pending.
func (p *proposer) run() {
	for more := true; more; {
		batch, bytes := p.take()
		p.commit(batch)
		p.mu.Lock()
		p.pendingBytes -= bytes
		more = p.pendingBytes > 0
		p.mu.Unlock()
		p.progress.Notify()
	}
}

func (p *proposer) take() (batch []*pendingChange, bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	count := 0
	for ; count < min(len(p.waiting), commandChanges) && bytes < commandBytes; count++ {
		bytes += p.waiting[count].bytes()
	}
	batch, p.waiting = p.waiting[:count], p.waiting[count:]
	return batch, bytes
}

func (p *proposer) commit(batch []*pendingChange) {
	s, changes := p.store, make([][]byte, len(batch))
	for i, pending := range batch {
		changes[i] = pending.encoded
	}
	result, err := s.config.Node.Metadata.Propose(s.tasks.Context(), sectionName, encodeCommand(s.Now(), s.config.Limits, changes))
	outcomes := codec.NewReader(result)
	for _, pending := range batch {
		if err != nil { // nothing else makes Propose give up
			pending.finish(errStopping)
		} else {
			pending.finish(readOutcome(outcomes))
		}
	}
}

// close fails what has come since the store's tasks were stopped.
func (p *proposer) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pending := range p.waiting {
		pending.finish(errStopping)
	}
	p.waiting, p.pendingBytes, p.closed = nil, 0, true
	p.progress.Notify()
}
