package quorum

import (
	"testing"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

func TestRefusalsLoseNoMessage(t *testing.T) {
	nodes := startTrio(t)
	t.Run("QueueIsDeletedAfterRouting", func(t *testing.T) { deleteAfterRouting(t, nodes) })
	t.Run("TransactionKeepsItsInput", func(t *testing.T) { keepInputOfRefusedTransaction(t, nodes) })
}

func deleteAfterRouting(t *testing.T, nodes trio) {
	c, cleaner := nodes[0].connect(t), nodes[1].connect(t)
	deleted, kept := c.queue("deleted"), c.queue("kept")
	routed := func(needsQueue bool, queues ...*router.Queue) *Publication {
		p := toAll(queues, "m")
		p.NeedsQueue = needsQueue
		return p
	}
	_, err := cleaner.Delete(c.ctx, deleted, false, true)
	succeed(t, err)

	succeed(t, c.Publish(c.ctx, routed(false, deleted), c, 1))
	succeed(t, c.Publish(c.ctx, routed(true, deleted, kept), c, 2))
	c.confirmed()

	tx := c.Begin()
	succeed(t, tx.Publish(routed(true, deleted)))
	if err := tx.Commit(c.ctx); !fault.Is(err, fault.PreconditionFailed) {
		t.Errorf("a commit whose mandatory message has no queue left: got %v", err)
	}
	succeed(t, c.Publish(c.ctx, routed(true, deleted), c, 3))
	succeed(t, c.Drain(c.ctx))
	if c.refused.Load() != 1 {
		t.Error("a mandatory message that no queue has was confirmed")
	}
}

func keepInputOfRefusedTransaction(t *testing.T, nodes trio) {
	c := nodes[0].connect(t)
	work, full := c.queue("work"), c.queue("full", "x-max-length", 1, "x-overflow", "reject-publish")
	c.send(work, "input")
	c.fill(full, 1)

	tx := c.Begin()
	tx.Settle(Ack, []Ticket{c.next(work).Ticket})
	succeed(t, tx.Publish(toAll([]*router.Queue{work}, "next step")))
	succeed(t, tx.Publish(toAll([]*router.Queue{full}, "output")))
	if err := tx.Commit(c.ctx); !fault.Is(err, fault.PreconditionFailed) {
		t.Fatalf("a commit to a full queue: got %v", err)
	}
	c.confirmed()
	wantBodies(t, c.exported(work), "input")
}
