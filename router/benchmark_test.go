package router_test

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/router"
)

func BenchmarkRoute(b *testing.B) {
	for _, c := range []struct {
		kind, key string
		queues    int
		binding   func(i int) router.Binding
	}{
		{"direct", "k7", 10_000, func(i int) router.Binding { return binding("x", "", fmt.Sprint("k", i)) }},
		{"topic", "eu.k7.paid", 10, func(i int) router.Binding { return binding("x", "", fmt.Sprint("*.k", i, ".#")) }},
		{"topic", "eu.k7.paid", 10_000, func(i int) router.Binding { return binding("x", "", fmt.Sprint("*.k", i, ".#")) }},
		{"headers", "", 10_000, func(i int) router.Binding { return binding("x", "", "", "region", "eu", "user", i) }},
		{"fanout", "", 1000, func(int) router.Binding { return binding("x", "", "") }},
		{"x-consistent-hash", "k", 16, func(int) router.Binding { return binding("x", "", "1") }},
	} {
		b.Run(fmt.Sprint(c.kind, "/", c.queues), func(b *testing.B) {
			n := newNode(b)
			n.exchange("x", c.kind)
			for i := range c.queues {
				bound := c.binding(i)
				bound.Destination = n.queue(fmt.Sprint("q", i)).Name
				n.must(n.Bind(b.Context(), bound, client))
			}
			m, p := publication("x", c.key, table("region", "eu", "user", 7))
			var targets []router.Target
			b.ReportAllocs()
			for b.Loop() {
				if targets, _ = n.View().Route("/", m, p, targets[:0]); len(targets) == 0 {
					b.Fatal("unroutable")
				}
			}
		})
	}
}

// BenchmarkQueueLifetime declares, binds and removes a queue beside others that are bound by the same key.
func BenchmarkQueueLifetime(b *testing.B) {
	for _, existing := range []int{100, 100_000} {
		b.Run(fmt.Sprint(existing), func(b *testing.B) {
			n := newNode(b)
			for i := range existing {
				n.bind("amq.topic", fmt.Sprint("q", i), "orders.#")
			}
			b.ReportAllocs()
			for b.Loop() {
				q := n.queue("passing")
				n.must(n.Bind(b.Context(), binding("amq.topic", q.Name, "orders.#"), client))
				n.must(n.RemoveQueues(b.Context(), q.ID))
			}
		})
	}
}
