package quorum

import (
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// perform runs an action to its end, and checks its total, done and skipped.
func (nodes trio) perform(t *testing.T, q *router.Queue, a Action, want [3]uint64) Report {
	t.Helper()
	number, err := nodes[2].Client.operator().Act(bounded(t), q, a)
	succeed(t, err)
	return nodes.awaitEnd(t, q, number, want)
}

func (nodes trio) awaitEnd(t *testing.T, q *router.Queue, number uint64, want [3]uint64) Report {
	t.Helper()
	r := nodes.awaitReport(t, q, "the action ends", func(r Report) bool { return r.Action.Number == number && !r.Action.Running })
	if got := [3]uint64{r.Action.Total, r.Action.Done, r.Action.Skipped}; got != want {
		t.Fatalf("the action ended as %+v, want %v", r.Action, want)
	}
	return r
}

func moveChosenAndAll(t *testing.T, nodes trio) {
	c := nodes[0].connect(t)
	q, target := c.queue("q"), nodes[1].connect(t).queue("target")
	due := time.Now().Add(time.Hour).Truncate(time.Millisecond)
	c.fill(q, 6)
	c.send(q, "delayed", "x-deliver-at", due)
	held := c.next(q)
	c.finish(Return, c.next(q))

	ready := c.page(q, StateReady)
	chosen := []MessageID{ready[3].ID, ready[1].ID, c.page(q, StateUnacked)[0].ID}
	nodes.perform(t, q, Action{Verb: VerbMove, Target: target, Chosen: chosen}, [3]uint64{3, 2, 0})
	wantBodies(t, c.page(q, StateReady), "1", "3", "5")

	if r := nodes.perform(t, q, Action{Verb: VerbMove, Target: target, All: true}, [3]uint64{4, 4, 0}); r.Moved != 6 || r.Unacked != 1 {
		t.Errorf("got %+v", r)
	}
	moved := c.exported(target)
	wantBodies(t, moved, "2", "4", "1", "3", "5", "delayed")
	if string(moved[0].Message.RoutingKey) != q.Name || moved[2].Deliveries != 1 || !moved[5].Due.Equal(due) {
		t.Errorf("got %+v", moved)
	}
	c.finish(Ack, held)
	wantBodies(t, c.exported(q))
}

func replayDeadLetters(t *testing.T, nodes trio) {
	c := nodes[0].connect(t)
	dead := c.queue("dead")
	source := func(name string) *router.Queue {
		q := c.queue(name, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", dead.Name)
		c.send(q, name)
		c.finish(Reject, c.next(q))
		nodes.awaitReport(t, q, "the letter is forwarded", func(r Report) bool { return r.Forwarding == 0 })
		return q
	}
	orders, gone := source("orders"), source("gone")
	c.send(dead, "never died")
	c.confirmed()
	payments := source("payments")
	_, err := c.Delete(c.ctx, gone, false, false)
	succeed(t, err)

	nodes.perform(t, dead, Action{Verb: VerbReplay, All: true}, [3]uint64{4, 2, 2})
	wantBodies(t, c.exported(dead), "gone", "never died")
	wantBodies(t, c.exported(payments), "payments")
	d := c.next(orders)
	var p message.Properties
	succeed(t, p.Parse(d.Message.ForAMQP091().Properties))
	if _, died := p.Header("x-death"); !died || string(d.Message.RoutingKey) != orders.Name || d.Redelivered {
		t.Errorf("got %+v", d)
	}
}

func cancelAndRelease(t *testing.T, nodes trio) {
	c := nodes[0].connect(t)
	q, target := mixed(c, "q"), c.queue("target")
	fillMixed(c, q, time.Now().Add(time.Hour))
	nodes.perform(t, q, Action{Verb: VerbRelease, Chosen: []MessageID{c.page(q, StateDelayed)[1].ID}}, [3]uint64{1, 1, 0})
	if r := nodes.perform(t, q, Action{Verb: VerbDiscard, All: true, States: []State{StateDelayed}}, [3]uint64{1, 1, 0}); r.Discarded != 1 || r.Retrying != 1 {
		t.Errorf("got %+v", r)
	}
	nodes.perform(t, q, Action{Verb: VerbRelease, All: true}, [3]uint64{1, 1, 0})
	ready := c.page(q, StateReady)
	wantBodies(t, ready, "urgent", "retrying", "returned", "plain", "expiring", "later")

	// Its header does not delay it again.
	nodes.perform(t, q, Action{Verb: VerbMove, Target: target, Chosen: []MessageID{ready[5].ID}}, [3]uint64{1, 1, 0})
	wantBodies(t, c.page(target, StateReady), "later")
}

func moveToFullTarget(t *testing.T, nodes trio) {
	const count, room = machine.MaxMoving + 500, 100
	c := nodes[0].connect(t)
	q, target := c.queue("q"), c.queue("target", "x-max-length", room, "x-overflow", "reject-publish")
	bodies := c.fill(q, count)
	number, err := nodes[1].Client.operator().Act(c.ctx, q, Action{Verb: VerbMove, Target: target, All: true})
	succeed(t, err)
	nodes.awaitReport(t, q, "the target is full", func(r Report) bool { return r.Action.Done == room && r.Action.Moving == machine.MaxMoving })
	if _, err := nodes[1].Client.operator().Act(c.ctx, q, Action{Verb: VerbDiscard, All: true}); !fault.Is(err, fault.Locked) {
		t.Errorf("a second action: got %v", err)
	}
	wantBodies(t, c.exported(q), bodies[room:]...)

	succeed(t, nodes[2].Client.Halt(c.ctx, q, number))
	if r := nodes.awaitEnd(t, q, number, [3]uint64{count, room, machine.MaxMoving}); !r.Action.Halted || r.Action.TargetFull || r.Ready != count-room {
		t.Errorf("after a halt: got %+v", r)
	}
	wantBodies(t, c.exported(q), bodies[room:]...)
	wantBodies(t, c.exported(target), bodies[:room]...)

	number, err = nodes[1].Client.operator().Act(c.ctx, q, Action{Verb: VerbMove, Target: target, All: true})
	succeed(t, err)
	_, err = c.Delete(c.ctx, target, false, false)
	succeed(t, err)
	if r := nodes.awaitEnd(t, q, number, [3]uint64{count - room, 0, machine.MaxMoving}); !r.Action.TargetGone || r.Ready != count-room {
		t.Errorf("after the target's deletion: got %+v", r)
	}
	wantBodies(t, c.exported(q), bodies[room:]...)
}

func TestMoveOutlivesTheLeaderOfBothQueues(t *testing.T) {
	t.Parallel()
	const count, room = 3 * machine.MaxMoving, machine.MaxMoving
	nodes := startTrio(t)
	first, c := nodes[0].connect(t), nodes[1].connect(t)
	// The target's limit holds the move up midway, with messages in every stage of it.
	q, target := first.queue("q"), first.queue("target", "x-max-length", room, "x-overflow", "reject-publish")
	bodies := c.fill(q, count)
	number, err := nodes[1].Client.operator().Act(c.ctx, q, Action{Verb: VerbMove, Target: target, All: true})
	succeed(t, err)
	nodes.awaitReport(t, q, "the move is under way", func(r Report) bool { return r.Action.Done > 0 })
	nodes[0].stop()

	arrivals := &collector{conn: c.Conn, bodies: make(chan string, 2*count)}
	_, err = c.Consume(c.ctx, target, Subscription{NoAck: true, Prefetch: router.Unlimited}, arrivals)
	succeed(t, err)
	for _, want := range bodies {
		select {
		case got := <-arrivals.bodies:
			if got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		case <-c.ctx.Done():
			t.Fatalf("%s never came", want)
		}
	}
	nodes[1:].awaitEnd(t, q, number, [3]uint64{count, count, 0})
	if r := nodes[1:].awaitReport(t, target, "the target reports", func(Report) bool { return true }); r.Published != count {
		t.Errorf("the target has had %d messages", r.Published)
	}
	wantBodies(t, c.page(q, StateReady))
}

// A collector is a consumer that needs no acks.
type collector struct {
	conn   *Conn
	bodies chan string
}

func (c *collector) Deliver(deliveries []Delivery) {
	var tickets []Ticket
	for _, d := range deliveries {
		tickets = append(tickets, d.Ticket)
		c.bodies <- string(d.Message.Body)
	}
	c.conn.Sent(tickets)
}

func (*collector) Cancelled() {}
