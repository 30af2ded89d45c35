//go:build unix

package e2e

import (
	"errors"
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func awaitReplicas(c *testcluster.Cluster, want int) {
	for _, n := range c.Nodes {
		n.Await(fmt.Sprintf("it runs %d queue replicas", want), func() error {
			if got := n.QueueReplicas(); got != want {
				return fmt.Errorf("it runs %d", got)
			}
			return nil
		})
	}
}

func TestDeletesRaceADeclare(t *testing.T) {
	const q = "contested"
	e, c := own(t)
	channels := []*Chan{e.Chan(0), e.Chan(1), e.Chan(2)}
	for round := range 30 {
		declarer := channels[round%3]
		declarer.NamedQueue(q, nil)
		declarer.Pub("", q, "old")

		var race errgroup.Group
		race.Go(func() error { return Err(declarer.QueueDeclare(q, true, false, false, false, e.Typed(nil))) })
		for _, deleter := range []*Chan{channels[(round+1)%3], channels[(round+2)%3]} {
			race.Go(func() error { return Err(deleter.QueueDelete(q, false, false, false)) })
		}
		e.Must(race.Wait())

		// In every serial order the old queue is gone, and the name is usable.
		declarer.NamedQueue(q, nil)
		channels[(round+1)%3].Pub("", q, "new")
		channels[(round+2)%3].Holds(q, "new")
	}
	awaitReplicas(c, 1)
	e.Must(Err(channels[0].QueueDelete(q, false, false, false)))
	awaitReplicas(c, 0)
}

func TestQueueIsDeletedAndDeclaredWhileANodeIsDown(t *testing.T) {
	const q = "reborn"
	e, c := own(t)
	e.Chan(2).NamedQueue(q, nil)
	ch := e.Chan(0)
	ch.Pub("", q, "old")
	awaitReplicas(c, 1)
	c.Nodes[2].Kill()

	e.Must(Err(ch.QueueDelete(q, false, false, false)))
	ch.NamedQueue(q, Table{"x-max-length": 100})
	ch.Pub("", q, "1")

	c.Nodes[2].Start()
	awaitReplicas(c, 1)
	c.Nodes[0].Kill() // the new queue now needs the node that returned
	ch = e.Chan(2)
	ch.Pub("", q, "2")
	ch.Holds(q, "1", "2")
}

func TestLateCleanUpSparesARedeclaredExchange(t *testing.T) {
	e := New(t)
	x := e.Unique("x")
	// subscribe fails with 404 if the clean-up comes between its declare and its bind, which is a serial order too.
	subscribe := func(ch *Chan) (string, error) {
		e.Must(ch.ExchangeDeclare(x, "fanout", false, true, false, false, nil))
		q, err := ch.QueueDeclare("", false, true, true, false, nil)
		e.Must(err)
		return q.Name, ch.QueueBind(q.Name, "", x, false, nil)
	}
	observer, old := e.Conn(0), ""
	for round := range 20 {
		conn := e.Conn(round)
		q, err := subscribe(conn.Chan())
		if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.NotFound {
			q, err = subscribe(conn.Chan())
		}
		e.Must(err)
		if old != "" {
			observer.WaitQueueGone(old)
		}
		ch := conn.Chan()
		ch.Pub(x, "", "hello")
		ch.Holds(q, "hello")
		conn.Drop()
		old = q
	}
	observer.WaitExchangeGone(x)
}

func TestEqualIntegersAreEquivalentAtEveryWidth(t *testing.T) {
	const q, dead = "ttl", "expired"
	e, c := own(t)
	e.Chan(0).NamedQueue(dead, nil)
	declare := func(r *Raw, tag byte, ttl any) {
		arguments := Encode("x-message-ttl", tag, ttl,
			"x-dead-letter-exchange", byte('S'), Long(""), "x-dead-letter-routing-key", byte('S'), Long(dead))
		r.Send(1, QueueDeclare, Ticket, q, Bits(0, 1), Long(arguments))
	}
	check := func() {
		r := e.Raw()
		declare(r, 'L', uint64(100))
		r.Expect(1, QueueDeclare+1)
		for tag, ttl := range map[byte]any{
			'b': int8(100), 'B': uint8(100), 's': int16(100), 'u': uint16(100), 'I': int32(100), 'i': uint32(100), 'l': int64(100),
		} {
			declare(r, tag, ttl)
			r.Expect(1, QueueDeclare+1)
		}
		declare(r, 'L', uint64(101))
		r.Closed(1, amqp.PreconditionFailed, "x-message-ttl")

		ch := e.Chan(1)
		ch.Pub("", q, "m")
		ch.Holds(dead, "m")
		ch.Pub("", dead, "sync") // its confirm shows that the ack before it is committed
		e.Must(Err(ch.QueuePurge(dead, false)))
	}
	check()
	c.Kill()
	c.Start()
	check()
}
