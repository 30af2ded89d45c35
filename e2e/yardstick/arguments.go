//go:build linux

package main

import (
	"cmp"
	"log"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// withArguments passes the same messages through a plain queue and through one with some arguments, in turn. It
// returns the round that has the median ratio of their rates.
func withArguments(arguments amqp.Table, b bound) []contrast {
	rounds := make([]contrast, 5)
	for i := range rounds {
		rounds[i] = contrast{"deliveries/s", passThrough(nil), passThrough(arguments), b}
		log.Printf("%.0f and %.0f a second", rounds[i].usual, rounds[i].hard)
	}
	slices.SortFunc(rounds, func(a, b contrast) int { return cmp.Compare(a.hard/a.usual, b.hard/b.usual) })
	return rounds[len(rounds)/2:][:1]
}

// passThrough is the one-queue workload with IDs and keys, on a fresh cluster. It counts until the last message
// is delivered, so a backlog hides nothing.
func passThrough(arguments amqp.Table) float64 {
	const clients, count, keys = 2, 200_000, 10_000
	return measure(warren, 0, func(c *cluster) float64 {
		_, err := c.channel(0).QueueDeclare("orders", true, false, false, false, arguments)
		c.must(err)
		l, began := &load{cluster: c, size: 1024}, time.Now()
		for range clients {
			l.consume(2, 2000, "orders")
			l.publish(source{node: 1, keys: []string{"orders"}, window: 1000, count: count, orderKeys: keys})
		}
		l.publishers.Wait()
		l.verify(1)
		return clients * count / time.Since(began).Seconds()
	})
}
