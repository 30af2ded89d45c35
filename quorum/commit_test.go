package quorum

import (
	"context"
	"errors"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/commit"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// A commitCase has a connection on a node that leads neither of its queues, so that its lanes can stall.
type commitCase struct {
	*trioClient
	nodes  trio
	owner  *trioClient // on the node that leads them
	first  *router.Queue
	second *router.Queue
}

func TestCommitsThatAreLeftHalfDone(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	for name, run := range map[string]func(commitCase){
		"all have prepared":                       commitCase.allHavePrepared,
		"one has not prepared":                    commitCase.oneHasNotPrepared,
		"the client goes":                         commitCase.clientGoes,
		"a temporary queue misses the verdict":    commitCase.temporaryQueueMissesTheVerdict,
		"a temporary queue has acks":              commitCase.temporaryQueueHasAcks,
		"a commit is right behind its message":    commitCase.commitIsRightBehindItsMessage,
		"a decision overtakes a message":          commitCase.decisionOvertakesAMessage,
		"a decision reaches only the coordinator": commitCase.decisionReachesOnlyTheCoordinator,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			owner := nodes[1].connect(t)
			run(commitCase{nodes[0].connect(t), nodes, owner, owner.queue("1"), owner.queue("2")})
		})
	}
}

// stall returns the lane to a queue, which sends nothing until it is attached again.
func (c commitCase) stall(q *router.Queue) *lane {
	_, err := c.Inspect(c.ctx, q) // so that the lane has found its leader
	succeed(c.t, err)
	l := c.client.lane(q)
	stall(l)
	return l
}

// endLane does what a queue's leader does to a node that has been silent.
func (c commitCase) endLane(q *router.Queue) {
	l := c.client.lane(q)
	l.post(&frame.Answer{Lane: l.name, Answer: machine.Answer{State: machine.Ended}})
	waitUntil(c.t, "the lane has ended", l.over.Load)
	_, err := c.client.operator().Inspect(c.ctx, q) // the next lane takes its place
	succeed(c.t, err)
}

func (c commitCase) transaction(queues ...*router.Queue) *Transaction {
	tx := c.Begin()
	succeed(c.t, tx.Publish(toAll(queues, "m")))
	return tx
}

// prepared plans a transaction, and has so many of its queues prepare it.
func (c commitCase) prepared(tx *Transaction, queues int) entry.Prepare {
	prepare, _, err := tx.plan()
	succeed(c.t, err)
	sent := Transaction{conn: tx.conn, parts: tx.parts[:queues]}
	if v := sent.send(c.ctx, &prepare); v.taken != queues {
		c.t.Fatalf("the votes are %+v", v)
	}
	return prepare
}

func (c commitCase) awaitCounts(q *router.Queue, ready, prepared uint64) {
	c.t.Helper()
	c.nodes.awaitReport(c.t, q, "the counts are as expected", func(r Report) bool { return r.Ready == ready && r.Prepared == prepared })
}

func (c commitCase) vote(q *router.Queue, t entry.Prepare) machine.Result {
	reply, err := c.owner.call(c.ctx, q, func(*lane) entry.Command { return &entry.Vote{ID: t.ID} })
	succeed(c.t, err)
	return reply.Result
}

func (c commitCase) awaitForgotten(q *router.Queue, t entry.Prepare) {
	waitUntil(c.t, "the transaction is forgotten", func() bool { return c.vote(q, t) == machine.NotPrepared })
}

func (c commitCase) allHavePrepared() {
	prepare := c.prepared(c.transaction(c.first, c.second), 2)
	c.awaitCounts(c.second, 0, 1)
	c.endLane(c.first)
	for _, q := range []*router.Queue{c.first, c.second} {
		c.awaitCounts(q, 1, 0)
		c.awaitForgotten(q, prepare)
	}
}

func (c commitCase) oneHasNotPrepared() {
	c.owner.fill(c.first, 1)
	c.Conn = c.client.Connect(func(error) {})
	tx := c.transaction(c.first, c.second)
	tx.Settle(Ack, []Ticket{c.next(c.first).Ticket})
	prepare := c.prepared(tx, 1)
	c.endLane(c.first)
	c.awaitForgotten(c.first, prepare)
	wantBodies(c.t, c.owner.exported(c.first), "0")

	late := Transaction{conn: c.client.operator(), parts: tx.parts[1:]}
	if v := late.send(c.ctx, &prepare); !errors.Is(v.objection, errLost) {
		c.t.Errorf("a part that came after the rollback got %+v", v)
	}
	wantBodies(c.t, c.owner.exported(c.second))
}

func (c commitCase) clientGoes() {
	l := c.stall(c.second)
	ctx, cancel := context.WithCancel(c.ctx)
	result := make(chan error)
	tx := c.transaction(c.first, c.second)
	go func() { result <- tx.Commit(ctx) }()
	c.awaitCounts(c.first, 0, 1)
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		c.t.Errorf("the commit returned %v", err)
	}
	c.awaitCounts(c.first, 0, 0)
	l.attach()
	c.confirmed()
	wantBodies(c.t, c.exported(c.second))
	c.awaitCounts(c.second, 0, 0)
}

func (c commitCase) temporaryQueueMissesTheVerdict() {
	temporary := c.owner.declared(router.QueueDeclaration{Name: c.t.Name()})
	prepare := c.prepared(c.transaction(temporary, c.first), 2)
	l, finished := c.stall(temporary), make(chan error, 1)
	go func() {
		_, err := commit.Finish(c.ctx, c.client.participants(), prepare, commit.Votes{For: 2}, nil)
		finished <- err
	}()
	waitUntil(c.t, "the commit has returned", func() bool { l.excuse(); return len(finished) > 0 })
	succeed(c.t, <-finished)

	// Notices keep their order, so a Forget that had been sent at once would be there before this one.
	later := c.prepared(c.transaction(c.first, c.second), 2)
	_, err := commit.Finish(c.ctx, c.client.participants(), later, commit.Votes{Against: true}, nil)
	succeed(c.t, err)
	c.awaitForgotten(c.first, later)
	if got := c.vote(c.first, prepare); got != machine.Committed {
		c.t.Fatalf("the durable queue answers %d while the other has no verdict", got)
	}
	c.endLane(temporary)
	c.awaitCounts(temporary, 1, 0)
	c.awaitForgotten(c.first, prepare)
}

func (c commitCase) temporaryQueueHasAcks() {
	temporary := c.owner.declared(router.QueueDeclaration{Name: c.t.Name()})
	c.owner.fill(temporary, 1)
	c.Conn = c.client.Connect(func(error) {})
	tx := c.transaction(c.first)
	tx.Settle(Ack, []Ticket{c.next(temporary).Ticket})
	l, result := c.stall(temporary), make(chan error)
	go func() { result <- tx.Commit(c.ctx) }()
	waitUntil(c.t, "the acks are on their lane", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.waiters) > 0
	})
	l.excuse()
	c.endLane(temporary)
	if err := <-result; err == nil {
		c.t.Error("a transaction has committed without its acks")
	}
	c.awaitCounts(temporary, 1, 0)
	wantBodies(c.t, c.owner.exported(c.first))
}

// Fail implements Requester.
func (c commitCase) Fail(err error) { c.t.Errorf("a request has failed: %v", err) }

func (c commitCase) prepare(q *router.Queue) {
	p := publication(q, "m", "x-prepare", c.t.Name())
	_, err := p.ReadPreparation("user")
	succeed(c.t, err)
	succeed(c.t, c.route(c.ctx, p))
	succeed(c.t, c.Prepare(c.ctx, "/", p, &c, 1))
	c.Flush()
}

func (c commitCase) commit(ctx context.Context, from *Conn) error {
	return from.Decide(ctx, Decision{Vhost: "/", User: "user", ID: c.t.Name(), Commit: true}, &c, 2)
}

// resolve gives the coordinator alone a commit.
func (c commitCase) resolve() machine.Reply {
	command := &entry.Resolve{ID: headers.PreparedID("user", c.t.Name()), Verdict: entry.Commit}
	reply, err := c.owner.call(c.ctx, c.client.router.View().Coordinator("/"), func(*lane) entry.Command { return command })
	succeed(c.t, err)
	return reply
}

func (c commitCase) commitIsRightBehindItsMessage() {
	l := c.stall(c.first)
	c.prepare(c.first)
	impatient, cancel := context.WithCancel(c.ctx)
	cancel()
	if err := c.commit(impatient, c.Conn); !errors.Is(err, context.Canceled) {
		c.t.Fatalf("a commit did not wait for its message to be stored: %v", err)
	}
	l.attach()
	succeed(c.t, c.commit(c.ctx, c.Conn))
	c.send(c.first, "next")
	c.confirmed()
	wantBodies(c.t, c.exported(c.first), "m", "next")
}

func (c commitCase) decisionOvertakesAMessage() {
	l := c.stall(c.first)
	c.prepare(c.first)
	succeed(c.t, c.steps.awaitAll(c.ctx))
	succeed(c.t, c.commit(c.ctx, c.owner.Conn))
	waitUntil(c.t, "the coordinator is done with the ID", func() bool { return c.resolve().Queues == "" })
	l.attach()
	c.awaitCounts(c.first, 1, 0)
}

func (c commitCase) decisionReachesOnlyTheCoordinator() {
	c.prepare(c.first)
	c.confirmed()
	c.resolve()
	c.awaitCounts(c.first, 1, 0)
	waitUntil(c.t, "the coordinator is done with the ID", func() bool { return c.resolve().Queues == "" })
}
