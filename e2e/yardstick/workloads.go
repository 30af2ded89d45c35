//go:build linux

package main

import (
	"fmt"
	"strconv"
	"syscall"
	"time"
)

type workload struct {
	name      string
	jetStream bool          // JetStream has a fair equivalent
	mqtt      bool          // the nodes must serve MQTT
	shovels   bool          // and run shovels
	roundTrip time.Duration // between the nodes; zero leaves them on bare loopback
	run       func(*cluster) []figure
}

// All messages are persistent, confirmed and acked. Unless a workload says otherwise, a queue's
// leader, its publisher and its consumer are on three different nodes: the longest path there is.
var workloads = []workload{
	{name: "one-queue", jetStream: true, run: func(c *cluster) []figure { return oneQueue(c, 1024, 10) }},
	{name: "small", jetStream: true, run: func(c *cluster) []figure { return oneQueue(c, 16, 25) }},
	{name: "many-queues", jetStream: true, run: manyQueues},
	{name: "fanout", run: fanout},
	{name: "latency", jetStream: true, run: latency},
	{name: "one-by-one", jetStream: true, run: oneByOne},
	{name: "backlog", run: backlog},
	{name: "idle", run: func(c *cluster) []figure { return idle(c, 1, *idleN) }},
	{name: "churn", run: churn},
	{name: "kill-leader", run: func(c *cluster) []figure { return failover(c, syscall.SIGKILL, 8) }},
	{name: "freeze-leader", run: func(c *cluster) []figure { return failover(c, syscall.SIGSTOP, 10) }},
	{name: "amqp10", run: amqp10OneQueue},
	{name: "mqtt", mqtt: true, run: mqttOneQueue},
	{name: "mqtt-clients", mqtt: true, run: func(c *cluster) []figure { return mqttClients(c, 1) }},
	// For QoS 0, RabbitMQ has a type of queue that takes no process.
	{name: "mqtt-clients-qos0", mqtt: true, run: func(c *cluster) []figure { return mqttClients(c, 0) }},
	{name: "shovel", shovels: true, run: nearShovel},
	{name: "far-shovel", shovels: true, run: farShovel},
}

const warmUp = 2 * time.Second

// steady measures a running load, then checks that nothing was lost.
func steady(l *load, copies int64, times float64) []figure {
	time.Sleep(warmUp)
	delivered, cpu, began := l.delivered.Load(), l.cpu(), time.Now()
	time.Sleep(*duration)
	count := float64(l.delivered.Load() - delivered)
	figures := []figure{
		{"deliveries/s", count / time.Since(began).Seconds(), higher, lead(times)},
		{"broker CPU µs/delivery", (l.cpu() - cpu).Seconds() * 1e6 / count, lower, target{}},
	}
	l.verify(copies)
	return figures
}

func oneQueue(c *cluster, size int, times float64) []figure {
	l, queues := &load{cluster: c, size: size}, c.declare(1)
	for range 2 {
		l.consume(2, 2000, queues...)
		l.publish(source{node: 1, keys: queues, window: 1000})
	}
	return steady(l, 1, times)
}

// manyQueues has every node publish to and consume from queues that all three nodes lead.
func manyQueues(c *cluster) []figure { return steady(loadManyQueues(c), 1, 30) }

func loadManyQueues(c *cluster) *load {
	l, queues := &load{cluster: c, size: 1024}, c.declare(99)
	for node := range nodes {
		l.consume(node, 200, queues[node*33:][:33]...)
		l.publish(source{node: node, keys: queues, window: 1000})
	}
	return l
}

func fanout(c *cluster) []figure {
	l, queues, ch := &load{cluster: c, size: 1024}, c.declare(10), c.channel(0)
	for _, queue := range queues {
		c.must(ch.QueueBind(queue, "order.#", "amq.topic", false, nil))
	}
	l.consume(2, 1000, queues...)
	l.publish(source{node: 0, exchange: "amq.topic", keys: []string{"order.pay.success"}, window: 500})
	return steady(l, 10, 14)
}

func latency(c *cluster) []figure {
	l := timeSteadyTraffic(c)
	return []figure{
		{"confirm p50 ms", l.confirms.ms(0.5), lower, lead(3)},
		{"confirm p99 ms", l.confirms.ms(0.99), lower, lead(3)},
		{"delivery p50 ms", l.transfers.ms(0.5), lower, target{}},
		{"delivery p99 ms", l.transfers.ms(0.99), lower, lead(3)},
	}
}

// timeSteadyTraffic publishes 1,000 messages a second, and returns the finished load.
func timeSteadyTraffic(c *cluster) *load {
	l, queues := &load{cluster: c, size: 1024, timed: true}, c.declare(1)
	l.consume(2, 1000, queues...)
	l.publish(source{node: 1, keys: queues, window: 10000, every: time.Millisecond})
	time.Sleep(warmUp)
	l.confirms.reset()
	l.transfers.reset()
	time.Sleep(*duration)
	l.verify(1)
	return l
}

// oneByOne waits for each confirm before the next publish, as simple applications do.
func oneByOne(c *cluster) []figure {
	l, queues := &load{cluster: c, size: 1024}, c.declare(1)
	l.consume(2, 100, queues...)
	l.publish(source{node: 1, keys: queues, window: 1})
	return steady(l, 1, 2.5)
}

// backlog fills a queue, kills all three nodes, starts them again and drains it.
func backlog(c *cluster) []figure {
	l, queues := &load{cluster: c, size: 1024}, c.declare(1)
	count, fill := float64(*backlogN), l.fill(*backlogN, queues[0])
	time.Sleep(5 * time.Second)
	heap := c.heapPerNode()

	c.killAll()
	began := time.Now()
	c.up()
	l.consume(2, 2000, queues...)
	c.await("the first delivery", 3*time.Minute, func() bool { return l.delivered.Load() > 0 })
	recovery, began := time.Since(began), time.Now()
	l.verify(1)
	return []figure{
		{"fill msg/s", fill, higher, lead(12)},
		{"memory MiB/node when full", heap / mib, lower, lead(16)},
		{"kill all to first delivery s", recovery.Seconds(), lower, lead(30)},
		{"drain msg/s", count / time.Since(began).Seconds(), higher, lead(8)},
	}
}

// idle declares many queues, leaves them alone, then kills a node and publishes to each.
func idle(c *cluster, clients, count int) []figure {
	began := time.Now()
	queues := c.declareBy(clients, count)
	rate := float64(count) / time.Since(began).Seconds()
	time.Sleep(15 * time.Second)
	cpu, began := c.cpu(), time.Now()
	time.Sleep(2 * *duration)
	busy := 100 * (c.cpu() - cpu).Seconds() / time.Since(began).Seconds() / nodes
	heap := c.heapPerNode()

	l := &load{cluster: c, size: 1024}
	c.signal(0, syscall.SIGKILL)
	began = time.Now()
	l.publish(source{node: 1, keys: queues, window: len(queues), count: len(queues)})
	l.publishers.Wait()
	l.settle()
	if n := l.nacked.Load(); n > 0 {
		c.must(fmt.Errorf("%d messages were nacked", n))
	}
	return []figure{
		{"declares/s", rate, higher, lead(5)},
		{"CPU % of a core/node", busy, lower, lead(4)},
		{"memory MiB/node", heap / mib, lower, lead(2)},
		{"kill to all queues writable s", time.Since(began).Seconds(), lower, lead(10)},
	}
}

// churn declares, binds and deletes temporary queues, as subscribers and RPC clients do.
func churn(c *cluster) []figure { return []figure{{"cycles/s", c.churnRate(1), higher, lead(4)}} }

func (c *cluster) churnRate(node int) float64 {
	ch, began, count := c.channel(node), time.Now(), 0
	for ; time.Since(began) < *duration/2; count++ {
		q, err := ch.QueueDeclare("", false, true, true, false, nil)
		c.must(err)
		c.must(ch.QueueBind(q.Name, "key."+strconv.Itoa(count), "amq.topic", false, nil))
		_, err = ch.QueueDelete(q.Name, false, false, false)
		c.must(err)
	}
	return float64(count) / time.Since(began).Seconds()
}

// failover sends the leader's node a signal while clients of the other two nodes carry on.
func failover(c *cluster, s syscall.Signal, times float64) []figure {
	l, queues := &load{cluster: c, size: 1024, timed: true}, c.declare(1)
	l.consume(2, 1000, queues...)
	l.publish(source{node: 1, keys: queues, window: 60000, every: 2 * time.Millisecond})
	time.Sleep(10 * time.Second) // adaptive failure detectors need a history
	l.confirms.reset()
	l.transfers.reset()
	c.signal(0, s)
	sent := l.sent.Load()
	c.await("service to resume", 3*time.Minute, func() bool { return l.delivered.Load() > sent+1000 })
	l.settle()
	time.Sleep(time.Second)
	if c.broker.name == warren.name {
		l.verify(1) // Warren promises no nack and no duplicate here; RabbitMQ does not
	}
	if lost := l.confirmed.Load() - l.delivered.Load(); lost > 0 {
		c.must(fmt.Errorf("%d confirmed messages were not delivered", lost))
	}
	return []figure{
		{"confirm pause ms", l.confirms.pauseMs(), lower, lead(times)},
		{"delivery pause ms", l.transfers.pauseMs(), lower, lead(times)},
		{"nacks", float64(l.nacked.Load()), lower, target{}},
		{"duplicates", float64(max(0, l.delivered.Load()-l.sent.Load())), lower, target{}},
	}
}
