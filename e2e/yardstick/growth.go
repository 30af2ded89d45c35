//go:build linux

package main

import (
	"fmt"
	"io"
	"log"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A contrast is one figure, in the usual case and in a hard one.
type contrast struct {
	name        string
	usual, hard float64
	bound       bound
}

// A bound is what must hold of a contrast. The zero bound only reports it.
type bound struct {
	text  string
	holds func(usual, hard float64) bool
}

func keeps(share float64) bound {
	return bound{fmt.Sprintf("ratio >= %g", share), func(usual, hard float64) bool { return hard >= share*usual }}
}

func atMost(limit float64) bound {
	return bound{fmt.Sprintf("<= %g", limit), func(_, hard float64) bool { return hard <= limit }}
}

type growthWorkload struct {
	name, cases string
	run         func() []contrast
}

var growthWorkloads = []growthWorkload{
	{"deep-queue", "1 and 10 million messages", deepQueue},
	{"idle-queues", "1,000 and 10,000 queues", idleQueues},
	{"connections", "1,000 and 10,000 connections", connections},
	{"consumers", "100 and 1,000 consumers", consumers},
	{"bindings", "100 and 100,000 bindings", bindings},
	{"ordered", "a plain queue, and one that orders by 10,000 keys", func() []contrast {
		return withArguments(amqp.Table{"x-ordered-by": "correlation-id"}, keeps(0.5))
	}},
	{"retained", "a plain queue, and one that retains", func() []contrast { return withArguments(amqp.Table{"x-retain": "24h"}, keeps(0.75)) }},
	{"bodies-1m", "the bare disk, and bodies of 1 MiB", func() []contrast { return largeBodies(mib) }},
	{"bodies-16m", "the bare disk, and bodies of 16 MiB", func() []contrast { return largeBodies(16 * mib) }},
	{"cold-drain", "alone, and beside a backlog that drains from disk", coldDrain},
	{"catch-up", "alone, and while a replica catches up", catchUp},
	{"busy-machine", "before and after ten minutes of full load, with every core contended", busyMachine},
}

// grow runs the growth workloads, and returns the figures that are past their bounds.
func grow(out io.Writer) (short []string) {
	fmt.Fprintln(out, "workload\tfigure\tusual\thard\tratio\tbound")
	for _, w := range chosen("workload", *only, growthWorkloads, func(w growthWorkload) string { return w.name }) {
		log.Printf("%s: %s", w.name, w.cases)
		for _, c := range w.run() {
			ratio := "-"
			if c.usual > 0 {
				ratio = number(c.hard / c.usual)
			}
			fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\t%s\n", w.name, c.name, number(c.usual), number(c.hard), ratio, c.bound.text)
			if c.bound.holds != nil && !c.bound.holds(c.usual, c.hard) {
				short = append(short, fmt.Sprintf("%s %s is not %s", w.name, c.name, c.bound.text))
			}
		}
	}
	return short
}

// atSizes runs a workload at two sizes, each on a fresh cluster. There is a bound for each of its figures.
func atSizes(usual, hard int, run func(c *cluster, size int) []figure, bounds ...bound) (contrasts []contrast) {
	at := func(size int) []figure { return measure(warren, 0, func(c *cluster) []figure { return run(c, size) }) }
	small, large := at(usual), at(hard)
	for i, b := range bounds {
		contrasts = append(contrasts, contrast{small[i].name, small[i].value, large[i].value, b})
	}
	return contrasts
}

// settleTime lets a node give back the garbage of a burst.
const settleTime = 5 * time.Second

func deepQueue() []contrast {
	const usual, hard, size = 1_000_000, 10_000_000, 256
	contrasts := atSizes(usual, hard, func(c *cluster, count int) []figure {
		l, queues := &load{cluster: c, size: size}, c.declare(1)
		fill := l.fill(count, queues[0])
		time.Sleep(2 * settleTime) // a last snapshot may follow within the first, and is a burst of its own
		heap := c.heapPerNode()

		c.killAll()
		began := time.Now()
		c.up()
		restart, read := time.Since(began), c.proc("io", "rchar:")/nodes
		began = time.Now()
		l.consume(2, 2000, queues...)
		l.verify(1)
		return []figure{
			{name: "fill msg/s", value: fill},
			{name: "drain msg/s", value: float64(count) / time.Since(began).Seconds()},
			{name: "restart s", value: restart.Seconds()},
			{name: "read at restart, % of the bodies", value: 100 * read / float64(count*size)},
			{name: "memory MiB/node", value: heap / mib},
		}
	}, keeps(0.8), keeps(0.8), bound{}, atMost(10), bound{})
	memory := contrasts[len(contrasts)-1]
	return append(contrasts, contrast{"bytes for each further message", 0, (memory.hard - memory.usual) * mib / (hard - usual), atMost(8)})
}

func idleQueues() []contrast {
	return atSizes(1000, 10_000, func(c *cluster, count int) []figure { return idle(c, 16, count) },
		bound{}, atMost(10), atMost(1024), atMost(10))
}

// connections opens them all on one node, with a stock client. Each has a channel with a consumer.
func connections() []contrast {
	return atSizes(1000, 10_000, func(c *cluster, count int) []figure {
		queues := c.declare(1)
		time.Sleep(settleTime)
		before, began := c.heapPerNode(), time.Now()
		for range count - 1 { // declare has left one
			conn, err := amqp.Dial(c.urls[0])
			c.must(err)
			defer conn.Close()
			ch, err := conn.Channel()
			c.must(err)
			_, err = ch.Consume(queues[0], "", false, false, false, true, nil)
			c.must(err)
		}
		rate := float64(count) / time.Since(began).Seconds()
		time.Sleep(settleTime)
		return []figure{
			{name: "opened/s", value: rate},
			{name: "KiB each, over all nodes", value: (c.heapPerNode() - before) * nodes / 1024 / float64(count)},
		}
	}, bound{}, atMost(100))
}

// consumers gives each a connection of its own.
func consumers() []contrast {
	return atSizes(100, 1000, func(c *cluster, count int) []figure {
		l, queues := &load{cluster: c, size: 1024}, c.declare(1)
		for range count {
			l.consume(2, 20, queues...)
		}
		l.publish(source{node: 1, keys: queues, window: 2000})
		return steady(l, 1, 0)
	}, keeps(0.5), bound{})
}

// bindings imports topic bindings to one queue, and publishes by each of them in turn.
func bindings() []contrast {
	return atSizes(100, 100_000, func(c *cluster, count int) []figure {
		l, queues := &load{cluster: c, size: 16}, c.declare(1)
		var patterns, keys []string
		for i := range count {
			customer := strconv.Itoa(i * 7919 % count) // in no order
			patterns, keys = append(patterns, "*."+customer+".#"), append(keys, "eu."+customer+".order.paid")
		}
		began := time.Now()
		c.importBindings("amq.topic", queues[0], patterns)
		imported := time.Since(began)
		time.Sleep(settleTime) // the import is followed by a snapshot of the metadata
		l.consume(2, 2000, queues...)
		l.publish(source{node: 1, exchange: "amq.topic", keys: keys, window: 2000})
		return append(steady(l, 1, 0), figure{name: "import s", value: imported.Seconds()})
	}, keeps(0.5), bound{}, bound{})
}
