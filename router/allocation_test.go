//go:build !race

// Under the race detector a sync.Pool drops items on purpose, so these counts would not hold.

package router_test

import (
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
)

func TestRoutingAllocatesNothing(t *testing.T) {
	n, key := newNode(t), strings.Repeat("long.", 20)+"key"
	n.exchange("hash", "x-consistent-hash")
	n.exchange("chain", "direct", "alternate-exchange", "amq.fanout")
	n.link("amq.fanout", "amq.topic", "")
	n.bind("hash", key, "1")
	n.bind("amq.direct", key, key)
	n.bind("amq.fanout", key, "")
	n.bind("amq.topic", key, "long.#.*.key")
	view, into := n.View(), make([]router.Target, 0, 1)
	for _, exchange := range []string{"", "amq.direct", "amq.fanout", "amq.topic", "hash", "chain"} {
		m, p := publication(exchange, key, table("h", "v"))
		equal(t, "allocations through "+exchange, testing.AllocsPerRun(100, func() {
			_, err := view.Publishable("/", m.Exchange)
			n.must(err)
			if targets, err := view.Route("/", m, p, into); err != nil || len(targets) != 1 {
				t.Fatal(targets, err)
			}
		}), 0)
	}
}

func TestAFloodOfUnroutableKeysAllocatesNothing(t *testing.T) {
	view := newNode(t).View()
	for _, exchange := range []string{"", "amq.topic"} {
		m, p := publication(exchange, "key", table("h", "v"))
		flood := func() {
			for range 100 {
				m.RoutingKey[0]++
				view.NoteUnroutable("/", m, p, false, incident.Client{User: "app"}, time.Time{})
			}
		}
		equal(t, "allocations at "+exchange, testing.AllocsPerRun(10, flood), 0)
	}
}
