package router_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/message"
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
				targets, _ = n.View().Route("/", m, p, targets[:0])
				if len(targets) == 0 {
					b.Fatal("unroutable")
				}
			}
		})
	}
}

// BenchmarkTopicBindings routes by a hundred of a topic exchange's bindings in turn, and then by all of them,
// which no cache holds.
func BenchmarkTopicBindings(b *testing.B) {
	for _, bindings := range []int{100, 100_000} {
		n := newNode(b)
		var messages []*message.Message
		for i := range bindings {
			customer := i * 7919 % bindings // in no order
			n.bind("amq.topic", fmt.Sprint("q", i%100), fmt.Sprint("*.", customer, ".#"))
			messages = append(messages, &message.Message{Exchange: []byte("amq.topic"), RoutingKey: fmt.Append(nil, "eu.", customer, ".order.paid")})
		}
		for _, keys := range slices.Compact([]int{100, bindings}) {
			b.Run(fmt.Sprintf("bindings=%d/keys=%d", bindings, keys), func(b *testing.B) {
				var targets []router.Target
				var properties message.Properties
				for i := 0; b.Loop(); i++ {
					targets, _ = n.View().Route("/", messages[i%keys], &properties, targets[:0])
					if len(targets) != 1 {
						b.Fatalf("%d queues were reached", len(targets))
					}
				}
			})
		}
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
