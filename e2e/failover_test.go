//go:build unix

package e2e

import (
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// underLoad returns an endless flow through a queue that node 0 leads, with its clients on the other two.
func underLoad(e *Env) *flow {
	f := newFlow(e, e.Chan(0).Queue(nil), kib)
	f.consume(e.Chan(2))
	f.publish(e.Chan(1), math.MaxInt32)
	f.advance(2000)
	return f
}

func TestKilledLeaderIsOnlyAPause(t *testing.T) {
	e, c := own(t)
	f := underLoad(e)
	c.Nodes[0].Kill()
	f.advance(2000)
	c.Nodes[0].Start()
	f.advance(2000)
	f.stop()
}

func TestFrozenLeaderIsOnlyAPause(t *testing.T) {
	e, c := own(t)
	f := underLoad(e)
	c.Nodes[0].Freeze()
	f.advance(2000)
	c.Nodes[0].Thaw() // it wakes believing that it leads
	f.advance(2000)
	c.Nodes[0].AwaitReady()
	f.stop()
}

func TestNothingIsConfirmedWithTwoNodesDown(t *testing.T) {
	e, c := own(t)
	ch := e.Chan(0)
	q := ch.Queue(nil)
	ch.Pub("", q, "before")
	c.Nodes[1].Kill()
	c.Nodes[2].Kill()

	confirm, err := ch.PublishWithDeferredConfirm("", q, false, false, Text("alone"))
	e.Must(err)
	e.Eventually("the last node says that it is not ready", func() bool {
		err := c.Nodes[0].Ready()
		return err != nil && strings.Contains(err.Error(), "503 out of touch with a majority")
	})
	e.Must(c.Nodes[0].Healthy())
	e.True(!confirm.Acked(), "one node of three confirmed a message")

	c.Nodes[1].Start()
	select {
	case <-confirm.Done():
	case <-time.After(Patience):
		e.Fatal("the publish was left unanswered after a majority returned")
	}
	// Past the grace period the publisher's connection closes, and the message may go either way.
	reader := e.Chan(1).Sub(q, nil)
	reader.Gets("before")
	if confirm.Acked() {
		reader.Gets("alone")
	} else {
		e.True(ch.IsClosed(), "the publish was nacked")
	}
}

func TestAllNodesKilledKeepWhatWasConfirmedAndNotAcked(t *testing.T) {
	e, c := own(t)
	ch := e.Chan(0)
	x := ch.Exchange("direct", nil)
	q := ch.BoundQueue(x, "key", nil)
	worker := e.Chan(1)
	worker.Pub(x, "key", Numbers(1, 500)...)
	sub := worker.Prefetch(200).Sub(q, nil)
	held := sub.Gets(Numbers(1, 200)...)
	e.Must(worker.Cancel(sub.Tag, false))
	e.Must(held[99].Ack(true))
	e.Must(held[149].Ack(false))
	worker.Pub(x, "key", "501") // its confirm shows that the acks before it are committed

	c.Kill()
	c.Start()

	ch = e.Chan(2)
	ch.Pub(x, "key", "502")
	sub = ch.Sub(q, nil)
	for _, d := range sub.Gets(slices.Concat(Numbers(101, 149), Numbers(151, 200))...) {
		e.True(d.Redelivered, "message %s was delivered before, and is not flagged", d.Body)
	}
	sub.Gets(Numbers(201, 502)...)
	sub.Quiet()
}

func TestDeadNodesDeliveriesAreRedelivered(t *testing.T) {
	e, c := own(t)
	// The first queue loses only its consumer, and the second its leader too.
	queues := []string{e.Chan(0).Queue(nil), e.Chan(2).Queue(nil)}
	ch := e.Chan(1)
	for _, q := range queues {
		ch.Pub("", q, Numbers(1, 5)...)
		e.Chan(2).Prefetch(3).Sub(q, nil).Gets("1", "2", "3")
	}
	var heirs []*Consumer
	for _, q := range queues {
		heir := ch.Sub(q, nil)
		heir.Gets("4", "5")
		heirs = append(heirs, heir)
	}
	c.Nodes[2].Kill()
	time.Sleep(5 * time.Second) // half of the grace period, which leaves Patience to spare
	for _, heir := range heirs {
		for _, d := range heir.Gets("1", "2", "3") {
			e.True(d.Redelivered, "message %s is not flagged", d.Body)
		}
		heir.Quiet()
	}
}

// The queue is idle, and its consumer's node stops being a member before it has been silent for long.
func TestReplacedNodesDeliveriesAreRedelivered(t *testing.T) {
	e, c := own(t)
	ch := e.Chan(0)
	q := ch.Queue(nil)
	ch.Pub("", q, "held")
	e.Chan(1).Prefetch(1).Sub(q, nil).Gets("held")
	heir := e.Chan(2).Prefetch(1).Sub(q, nil)

	c.Nodes[1].Kill()
	c.Nodes[1].Wipe()
	c.Nodes[1].Start()
	select {
	case d := <-heir.C:
		e.True(string(d.Body) == "held" && d.Redelivered, "got %q, redelivered: %t", d.Body, d.Redelivered)
	case <-time.After(stallLimit):
		e.Fatalf("the message is still held by a node that is gone")
	}
}

func TestSignalsStopNodesCleanly(t *testing.T) {
	e, c := own(t)
	ch := e.Chan(0)
	q := ch.Queue(nil)
	ch.Pub("", q, "kept")
	c.Nodes[0].Stop(syscall.SIGTERM)
	ch.FailsHard(nil, amqp.ConnectionForced, "CONNECTION_FORCED")
	c.Nodes[1].Stop(syscall.SIGINT)
	c.Nodes[2].Stop(syscall.SIGTERM) // with no majority left to talk to
	c.Start()
	e.Chan(1).Holds(q, "kept")
}

func TestKilledLeaderLosesNoTimerOrKey(t *testing.T) {
	const wait = 4 * time.Second
	e, c := own(t)
	declarer, ch, bodies := e.Chan(0), e.Chan(1), Numbers(1, 20)
	delayed := declarer.Queue(nil)
	retried := declarer.Queue(Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": wait.Milliseconds()})
	expiring, expired := declarer.DeadLettering(Table{"x-message-ttl": wait.Milliseconds()})
	full := declarer.Queue(Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	blocked := declarer.Queue(Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": full})
	windowed := declarer.Queue(Table{"x-deduplication-window": time.Hour.Milliseconds()})
	unique := declarer.Queue(Table{"x-message-deduplication": true})
	sendKeyed := func() {
		for _, body := range bodies {
			ch.Send("", windowed, body, Msg{MessageId: body})
			ch.Send("", unique, body, keyed(body))
		}
	}
	sendKeyed()
	ch.Holds(windowed, bodies...)
	ch.Pub("", blocked, bodies...)
	ch.Pub("", retried, bodies...)
	retries := ch.Sub(retried, nil)
	failed := retries.Gets(bodies...)
	timed := map[string]<-chan arrival{
		"delayed": arrivals(e.Chan(2).Sub(delayed, nil), len(bodies)),
		"expired": arrivals(e.Chan(2).Sub(expired, nil), len(bodies)),
		"retried": arrivals(retries, len(bodies)),
	}

	due := time.Now().Add(wait)
	e.Must(failed[len(failed)-1].Nack(true, true))
	ch.Pub("", expiring, bodies...)
	for _, body := range bodies {
		ch.Send("", delayed, body, deliverAt(due))
	}
	c.Nodes[0].Kill()

	sendKeyed()
	ch.Holds(windowed)
	ch.Holds(unique, bodies...)
	ch.Holds(full, bodies...)
	for what, c := range timed {
		var got []string
		for range bodies {
			a := Receive(e, "a "+what+" message", c)
			e.True(due.Sub(a.at) <= clockError, "%s message %s came %v early", what, a.body, due.Sub(a.at))
			got = append(got, a.body)
		}
		e.Equal(what+" messages", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(bodies)))
	}
	time.Sleep(Silence)
	for what, c := range timed {
		e.True(len(c) == 0, "a %s message was doubled", what)
	}
	ch.Holds(full)
}

type arrival struct {
	body string
	at   time.Time
}

// arrivals notes when each delivery comes, whatever the test is doing then. It has room for one more than expected.
func arrivals(sub *Consumer, expected int) <-chan arrival {
	noted := make(chan arrival, expected+1)
	go func() {
		for d := range sub.C {
			select {
			case noted <- arrival{string(d.Body), time.Now()}:
			default:
			}
		}
	}()
	return noted
}
