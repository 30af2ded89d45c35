package quorum

import (
	"context"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// A prepared message and a decision each go first to the coordinator, and then to their queues. The connection
// does not wait in between. Its steps hold the second halves, and one goroutine takes those in order. So a decision
// reaches each queue behind the messages that it is for.
type steps struct {
	mailbox work.Mailbox[step]
	bytes   inFlight // of the steps that are not done, which bounds the mailbox
	// These count the decisions that have been added, and those of them that are done.
	decisions, announced atomic.Int64
	progress             work.Signal
}

// A step is what follows the coordinator's reply.
type step struct {
	first    *call
	bytes    int64 // never 0
	decision bool
	then     func(context.Context, machine.Reply) error
	fail     func(error)
}

// addStep waits while the connection has too many.
func (c *Conn) addStep(ctx context.Context, s step) error {
	c.steps.bytes.add(s.bytes)
	c.client.unanswered.add(s.bytes)
	if s.decision {
		c.steps.decisions.Add(1)
	}
	if idle := c.steps.mailbox.Put(s); idle {
		c.client.tasks.Go(c.takeSteps)
	}
	hasRoom := func() bool {
		nodeIsFull := c.steps.bytes.bytes.Load() > 0 && c.client.unanswered.bytes.Load() > nodeBytes
		return !nodeIsFull && c.steps.bytes.within(connBytes)
	}
	if hasRoom() {
		return nil
	}
	c.Flush()
	return c.steps.progress.Await(ctx, hasRoom)
}

func (c *Conn) takeSteps() {
	ctx := c.client.tasks.Context()
	for list := c.steps.mailbox.Take(); len(list) > 0; list = c.steps.mailbox.Take() {
		for i, s := range list {
			if !s.first.isDone() {
				c.Flush()
			}
			reply, err := c.await(ctx, s.first)
			if err == nil {
				err = s.then(ctx, reply)
			}
			if err != nil {
				s.fail(err)
			}
			list[i] = step{}
			c.endStep(s)
		}
		c.Flush()
	}
}

func (c *Conn) endStep(s step) {
	c.steps.bytes.remove(s.bytes)
	c.client.unanswered.remove(s.bytes, nodeBytes)
	if s.decision {
		c.steps.announced.Add(1)
	}
	c.steps.progress.Notify()
}

// awaitDecisions returns when the connection's decisions so far are on the lanes of their queues. What it does next
// therefore comes after the messages that it has committed.
func (s *steps) awaitDecisions(ctx context.Context) error {
	made := s.decisions.Load()
	if s.announced.Load() >= made {
		return nil
	}
	return s.progress.Await(ctx, func() bool { return s.announced.Load() >= made })
}

func (s *steps) awaitAll(ctx context.Context) error {
	return s.progress.Await(ctx, func() bool { return s.bytes.bytes.Load() == 0 })
}
