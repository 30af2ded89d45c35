//go:build unix

package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// zones lists the nodes of each zone.
type zones map[string][]*testcluster.Node

// assignZones gives each node, from its next start, the zone that is named by its letter.
func assignZones(c *testcluster.Cluster, letters string) zones {
	z := zones{}
	for i, n := range c.Nodes {
		zone := letters[i : i+1]
		n.Flags, z[zone] = []string{"--zone", zone}, append(z[zone], n)
	}
	return z
}

// awaitSafe waits until each zone says that every queue has a majority without it.
func (z zones) awaitSafe() {
	for zone, nodes := range z {
		nodes[0].Await("its zone can be spared", func() error {
			if count := nodes[0].Metric(`warren_zone_critical_queues{zone="` + zone + `"}`); count > 0 {
				return fmt.Errorf("%v queues depend on it", count)
			}
			return nil
		})
	}
}

// loseEach kills each zone in turn, and has a node elsewhere confirm a message to every queue, and to a new one.
func (z zones) loseEach(e *Env, c *testcluster.Cluster, queues []string, during func(*Chan)) {
	sent := map[string][]string{}
	for zone, lost := range z {
		z.awaitSafe()
		for _, n := range lost {
			n.Kill()
		}
		survivor := 0
		if lost[0] == c.Nodes[0] {
			survivor = len(c.Nodes) - 1
		}
		ch := e.Chan(survivor)
		queues = append(queues, ch.Queue(nil))
		for _, q := range queues {
			ch.Pub("", q, zone)
			sent[q] = append(sent[q], zone)
		}
		during(ch)
		for _, n := range lost {
			n.Launch()
		}
		c.AwaitReady()
	}
	ch := e.Chan(0)
	for _, q := range queues {
		ch.Holds(q, sent[q]...)
	}
}

func declareOnEach(e *Env, nodes, count int) (queues []string) {
	for node := range nodes {
		ch := e.Chan(node)
		for range count {
			queues = append(queues, ch.Queue(nil))
		}
	}
	return queues
}

// One zone has most of the nodes, so the metadata outlives it only if not all of them vote.
func lossOfAnyZoneStopsNoQueue(t *testing.T) {
	c := testcluster.New(t, 5)
	z := assignZones(c, "aaabc")
	c.Start()
	e := On(t, c.URLs())
	ch := e.Chan(0)
	// A delayed message with no route waits in a queue of Warren's own.
	delayed := ch.Exchange("x-delayed-message", Table{"x-delayed-type": "direct"})
	delay := func(ch *Chan) {
		ch.Send(delayed, "nowhere", "later", Msg{Headers: Table{"x-delay": time.Hour.Milliseconds()}})
	}
	delay(ch)
	z.loseEach(e, c, declareOnEach(e, 5, 2), delay)
}

func queuesSpreadWhenZonesAreSet(t *testing.T) {
	c := testcluster.Start(t, 5)
	e := On(t, c.URLs())
	queues := declareOnEach(e, 5, 3)
	z := assignZones(c, "aabbc")
	for _, n := range c.Nodes {
		n.Stop(syscall.SIGTERM)
		n.Start()
	}
	z.loseEach(e, c, queues, func(*Chan) {})
}

func leadersEvenOutAfterAFailure(t *testing.T) {
	e, c := own(t)
	c.Nodes[1].Kill()
	first, last := e.Chan(0), e.Chan(2)
	var queues []string
	for range 6 {
		queues = append(queues, first.Queue(Table{"x-queue-leader-locator": "client-local"}), last.Queue(nil))
	}
	for _, q := range queues {
		first.Pub("", q, "before")
	}
	c.Nodes[1].Start()
	awaitShares(c.Nodes, len(queues), leading(6, 3, 3))
	for _, q := range queues {
		first.Pub("", q, "after")
		last.Holds(q, "before", "after")
	}
}
