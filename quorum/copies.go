package quorum

import (
	"context"

	"github.com/warrenmq/warren/internal/backref"
)

// A message for many queues costs its client one upload, and the cluster a copy for each queue. So it is
// handed to its lanes step by step, as the earlier copies are answered. The publisher waits meanwhile, which
// keeps its messages in order in every queue.
const (
	// stepBytes is how much of one publish goes to the lanes between two looks at the bounds.
	stepBytes = 64 << 10
	// nodeCopyBytes bounds the unanswered copies on a node, not counting each message's first. It is well below
	// nodeBytes, since another client's message waits behind them on every disk. Past it a connection may
	// have one step unanswered, so queues that cannot answer do not stop it.
	nodeCopyBytes = 16 << 20
	// burstBytes is how much of one publish may pass the connection's bound, while the node is within its own.
	// Otherwise each answer would release one copy, which would have a packet and a sync to itself.
	burstBytes = 4 << 20
)

// CopyOverheadBytes is about what a transaction holds for each queue of a message, beside the message itself.
const CopyOverheadBytes = waiterBytes

// minSharingQueues is how many queues make it worth encoding a large message once, for their batches to share.
const minSharingQueues = 4

// sharedCopy returns the message as it is stored, or nil if each lane had better copy it.
func (p *Publication) sharedCopy() []byte {
	if len(p.targets) < minSharingQueues || len(p.Message.Body) < backref.MinBodyBytes {
		return nil
	}
	return p.Message.Append(nil)
}

// PauseWidePublishes makes a publish or commit whose copies exceed the connection's bound call await before
// each further step. That is where it waits for disk space. Call it before the connection is used.
func (c *Conn) PauseWidePublishes(await func(context.Context) error) { c.awaitDisk = await }

// A pacer follows the copies of one publish or commit.
type pacer struct {
	conn               *Conn
	step, burst, total int64 // in bytes
}

// before waits until a copy of that size may be handed to its lane.
func (p *pacer) before(ctx context.Context, bytes int64) error {
	if p.step >= stepBytes {
		p.step = 0
		if err := p.awaitStep(ctx); err != nil {
			return err
		}
	}
	p.step, p.burst, p.total = p.step+bytes, p.burst+bytes, p.total+bytes
	return nil
}

func (p *pacer) awaitStep(ctx context.Context) error {
	c := p.conn
	if p.total > connBytes && c.awaitDisk != nil {
		c.Flush()
		if err := c.awaitDisk(ctx); err != nil {
			return err
		}
	}
	if p.burst < burstBytes && c.client.copies.bytes.Load() <= nodeCopyBytes && c.client.unanswered.bytes.Load() <= nodeBytes {
		return nil
	}
	p.burst = 0
	return c.awaitCopyCapacity(ctx)
}

// awaitCopyCapacity returns when the connection may publish more copies.
func (c *Conn) awaitCopyCapacity(ctx context.Context) error {
	if c.hasCopyCapacity() {
		return nil
	}
	c.Flush()
	return c.progress.Await(ctx, c.hasCopyCapacity)
}

func (c *Conn) hasCopyCapacity() bool {
	if c.unanswered.bytes.Load() >= stepBytes && c.client.copies.holdsUp(c, nodeCopyBytes) {
		return false
	}
	return c.hasCapacity()
}
