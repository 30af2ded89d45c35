//go:build unix

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestTransactionAcrossQueues(t *testing.T) {
	e := New(t)
	// begin takes a message from a new queue, and publishes one to each of some others.
	begin := func(e *Env, mandatory bool, queues ...string) (tx *Chan, input string) {
		ch := e.Chan(2)
		input = ch.Queue(nil)
		ch.Pub("", input, "input")
		tx = e.Chan(0)
		e.Must(tx.Tx())
		e.Must(tx.Take(input).Ack(false))
		for _, q := range queues {
			e.Must(tx.Publish("", q, mandatory, false, Text("output")))
		}
		tx.Sync()
		return tx, input
	}
	e.Case("every node sees it after commit-ok", func(e *Env) {
		ch := e.Chan(1)
		first, second, stream := ch.Queue(nil), e.Chan(2).Queue(nil), ch.Queue(Table{"x-queue-type": "stream"})
		temporary, err := ch.QueueDeclare("", false, false, true, false, nil)
		e.Must(err)
		tx, input := begin(e, true, first, second, stream, temporary.Name, e.Unique("none"))
		e.Equal("returns before the commit", len(tx.Returns), 0)
		e.Must(tx.TxCommit())
		for _, q := range []string{first, second, temporary.Name} {
			holdsNow(e, ch, q, "output")
		}
		ch.Prefetch(1).Sub(stream, Table{"x-stream-offset": "first"}).Gets("output")
		Receive(e, "a return", tx.Returns)
		e.Must(tx.Close())
		holdsNow(e, ch, input)
	})
	for _, overflow := range []string{"reject-publish", "reject-publish-dlx"} {
		e.Case("a full queue keeps it from all/"+overflow, func(e *Env) {
			ch := e.Chan(1)
			before := ch.Queue(nil)
			full, dead := ch.DeadLettering(Table{"x-max-length": 1, "x-overflow": overflow})
			after := ch.Queue(Table{"x-max-length": 1, "x-overflow": overflow})
			ch.Pub("", full, "earlier")
			tx, input := begin(e, false, before, full, after)
			tx.Fails(tx.TxCommit(), 406, "rolled back", full, "is full")
			e.True(ch.Holds(input, "input")[0].Redelivered, "the input is not flagged as redelivered")
			ch.Pub("", after, "has room again")
			holdsNow(e, ch, full, "earlier")
			holdsNow(e, ch, before)
			holdsNow(e, ch, dead)
		})
	}
	e.Case("a deleted queue takes its part with it", func(e *Env) {
		ch := e.Chan(1)
		deleted, kept := ch.Queue(nil), ch.Queue(nil)
		tx, input := begin(e, false, deleted, kept)
		e.Must(Err(ch.QueueDelete(deleted, false, false, false)))
		e.Must(tx.TxCommit())
		e.Must(tx.Close())
		holdsNow(e, ch, kept, "output")
		holdsNow(e, ch, input)
	})
	e.Case("a mandatory message that has lost its queue keeps it from all", func(e *Env) {
		ch := e.Chan(1)
		deleted, kept := ch.Queue(nil), ch.Queue(nil)
		tx, input := begin(e, true, deleted, kept)
		e.Must(Err(ch.QueueDelete(deleted, false, false, false)))
		tx.Fails(tx.TxCommit(), 406, "rolled back", deleted)
		ch.Holds(input, "input")
		holdsNow(e, ch, kept)
	})
}

// relayOnce takes messages from a queue and publishes them to an exchange, each in a transaction, until its connection ends.
func relayOnce(ctx context.Context, url, queue, exchange string, commits *atomic.Int64) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := cmp.Or(ch.Qos(2, 0, false), ch.Tx()); err != nil {
		return err
	}
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for d := range deliveries {
		if err := cmp.Or(ch.Publish(exchange, "", false, false, Msg{CorrelationId: d.CorrelationId, Body: d.Body}), d.Ack(false), ch.TxCommit()); err != nil {
			return err
		}
		commits.Add(1)
	}
	return nil
}

// The workers spend nearly all their time in tx.commit, so that is where the death of their node finds them.
func TestTakePublishAckIsExactlyOnceAndInOrderThroughKills(t *testing.T) {
	t.Parallel()
	const keys, workers, commitsBetweenKills = 8, 9, 40
	e, c := own(t)
	ch := e.Chan(0)
	input, x := ch.Queue(Table{"x-ordered-by": "correlation-id"}), ch.Exchange("fanout", nil)
	outputs := []string{e.Chan(1).BoundQueue(x, "", nil), e.Chan(2).BoundQueue(x, "", nil)}

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var commits atomic.Int64
	sent := 0
	for _, node := range c.Nodes {
		ch, enough := e.Chan(0), commits.Load()+commitsBetweenKills
		for range 3 * commitsBetweenKills {
			e.Must(ch.Publish("", input, false, false, Msg{CorrelationId: strconv.Itoa(sent % keys), Body: fmt.Append(nil, sent/keys)}))
			sent++
		}
		ch.Inspect(input) // which is answered behind them
		for range workers {
			running.Go(func() { _ = relayOnce(ctx, node.URL(), input, x, &commits) }) // it ends with its node
		}
		e.Eventually("the workers are busy", func() bool { return commits.Load() >= enough })
		node.Kill()
		node.Start()
	}
	running.Go(func() { _ = relayOnce(ctx, c.Nodes[0].URL(), input, x, &commits) })

	ch = e.Chan(1)
	for _, q := range outputs {
		sub, next := ch.SubNoAck(q), map[string]int{}
		for range sent {
			d := sub.Next()
			e.Equal("the next of key "+d.CorrelationId, string(d.Body), strconv.Itoa(next[d.CorrelationId]))
			next[d.CorrelationId]++
		}
		sub.Quiet()
	}
	stop()
	running.Wait()
	e.Must(Err(ch.QueueDelete(input, false, true, false)))
}
