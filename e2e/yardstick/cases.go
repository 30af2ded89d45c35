//go:build linux

package main

import (
	"cmp"
	"errors"
	"log"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The hard cases are those that a pipelined load on bare loopback hides: distance between the nodes, a flood,
// a wide fanout and a node's death.
var hardCases = []workload{
	{name: "far-confirm", roundTrip: 10 * time.Millisecond, run: farConfirm},
	{name: "flooded-drain", roundTrip: time.Millisecond, run: floodedDrain},
	{name: "far-churn", roundTrip: 10 * time.Millisecond, run: farChurn},
	{name: "wide-fanout", run: wideFanout},
	{name: "declare-after-kill", run: declareAfterKill},
}

// farConfirm publishes through a follower. That takes two round trips at least: to the leader, and to a majority.
func farConfirm(c *cluster) []figure {
	l := timeSteadyTraffic(c)
	return []figure{
		{"confirm p50, round trips of 10 ms", l.confirms.ms(0.5) / (c.roundTrip.Seconds() * 1e3), lower, limit(2.3)},
		{"confirm p99 ms", l.confirms.ms(0.99), lower, target{}},
	}
}

// floodedDrain has a consumer with prefetch 100 drain a backlog: alone, and then while a publisher floods the queue.
func floodedDrain(c *cluster) []figure {
	const prefetch, settling = 100, 500 * time.Millisecond
	l, queues, phase := &load{cluster: c, size: 1024}, c.declare(1), *duration/4
	// The backlog outlasts the first phase even if the consumer gets its whole prefetch in every round trip.
	l.fill(prefetch*int((settling+phase)/c.roundTrip), queues[0])
	l.stopped.Store(false)
	l.consume(2, prefetch, queues...)
	time.Sleep(settling)
	alone := l.rate(func() { time.Sleep(phase) })
	if l.delivered.Load() >= l.sent.Load() {
		c.must(errors.New("the backlog ran out before the flood"))
	}

	l.publish(source{node: 1, keys: queues, window: 2000})
	time.Sleep(settling)
	confirmed, began := l.confirmed.Load(), time.Now()
	flooded := l.rate(func() { time.Sleep(2 * phase) })
	flood := float64(l.confirmed.Load()-confirmed) / time.Since(began).Seconds()
	l.settle()
	l.consume(0, 2000, queues...) // to be done sooner
	l.verify(1)
	return []figure{
		{"deliveries/s alone", alone, higher, target{}},
		{"deliveries/s in the flood", flooded, higher, target{}},
		{"publishes/s in the flood", flood, higher, target{}},
		{"share of its rate that the consumer keeps", flooded / alone, higher, limit(0.5)},
	}
}

// farChurn tries each node, because the one that leads the metadata has a shorter way.
func farChurn(c *cluster) []figure {
	var cycles []float64
	for node := range nodes {
		cycles = append(cycles, 1e3/c.churnRate(node))
	}
	return []figure{
		{"ms/cycle, slowest node", slices.Max(cycles), lower, limit(60)},
		{"ms/cycle, fastest node", slices.Min(cycles), lower, target{}},
	}
}

// wideFanout publishes one body of 64 KiB to 2,000 queues, a few times, and reports the medians.
func wideFanout(c *cluster) []figure {
	const width, rounds = 2000, 5
	// A copy for each queue is 125 MiB a node. One copy, and half a KiB for each queue's entry, is about this.
	const onceMiB = 1
	l, queues, ch := &load{cluster: c, size: 64 << 10, timed: true}, c.declareBy(8, width), c.channel(1)
	for _, queue := range queues {
		c.must(ch.QueueBind(queue, "", "amq.fanout", false, nil))
	}
	time.Sleep(settleTime)
	var written, sent []float64
	for range rounds {
		writtenBefore, sentBefore := c.traffic()
		l.publish(source{node: 1, exchange: "amq.fanout", keys: []string{""}, window: 1, count: 1})
		l.publishers.Wait()
		c.await("the confirm", 2*time.Minute, func() bool { return l.confirmed.Load()+l.nacked.Load() == l.sent.Load() })
		time.Sleep(time.Second) // the third copy may follow the confirm
		writtenAfter, sentAfter := c.traffic()
		written, sent = append(written, writtenAfter-writtenBefore), append(sent, sentAfter-sentBefore)
	}
	l.consume(2, 1, queues...)
	l.verify(width)
	return []figure{
		{"confirm ms", l.confirms.ms(0.5), lower, lead(10)},
		{"MiB written/node", median(written) / nodes / mib, lower, limit(onceMiB)},
		{"MiB sent/node", median(sent) / nodes / mib, lower, limit(onceMiB)},
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// declareAfterKill kills each node in turn, so once the metadata's leader, and reports the longest waits. Right
// after each death, clients of another node make each kind of declare. The existing queue was led by the dead node.
func declareAfterKill(c *cluster) []figure {
	kinds := []struct {
		name    string
		declare func(ch *amqp.Channel, existing string) error
	}{
		{"new queue ms", func(ch *amqp.Channel, existing string) error { return declareQuorum(ch, existing+".new") }},
		{"existing queue ms", declareQuorum},
		{"passive ms", declarePassive},
		{"passive, missing queue ms", func(ch *amqp.Channel, _ string) error {
			var refusal *amqp.Error
			if err := declarePassive(ch, "missing"); !errors.As(err, &refusal) || refusal.Code != amqp.NotFound {
				return cmp.Or(err, errors.New("a missing queue was found"))
			}
			return nil
		}},
	}
	figures := make([]figure, len(kinds))
	for victim := range nodes {
		time.Sleep(settleTime) // the last victim catches up
		survivor, existing := victim+1, "led-by-"+strconv.Itoa(victim)
		c.must(declareQuorum(c.channel(victim), existing))
		channels := make([]*amqp.Channel, len(kinds))
		for i := range channels {
			channels[i] = c.channel(survivor)
		}
		time.Sleep(time.Second) // all nodes learn of the queue

		c.signal(victim, syscall.SIGKILL)
		var clients sync.WaitGroup
		for i, kind := range kinds {
			clients.Go(func() {
				took := c.timeUntilSuccess(survivor, channels[i], func(ch *amqp.Channel) error { return kind.declare(ch, existing) })
				figures[i] = figure{kind.name, max(figures[i].value, took.Seconds()*1e3), lower, limit(1000)}
			})
		}
		clients.Wait()
		time.Sleep(time.Second) // a killed process holds its ports until it has finished exiting
		c.run("start", c.dir, strconv.Itoa(victim))
	}
	return figures
}

func declareQuorum(ch *amqp.Channel, queue string) error {
	_, err := ch.QueueDeclare(queue, true, false, false, false, quorumType)
	return err
}

func declarePassive(ch *amqp.Channel, queue string) error {
	_, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	return err
}

// timeUntilSuccess is how long a declare takes. After a refusal it connects to the node again, as an application would.
func (c *cluster) timeUntilSuccess(node int, ch *amqp.Channel, declare func(*amqp.Channel) error) time.Duration {
	began := time.Now()
	hung := time.AfterFunc(2*time.Minute, func() { c.must(errors.New("gave up waiting for a declare")) })
	defer hung.Stop()
	for err := declare(ch); err != nil; err = declare(ch) {
		log.Printf("declaring again, after: %v", err)
		time.Sleep(100 * time.Millisecond)
		ch = c.channel(node)
	}
	return time.Since(began)
}
