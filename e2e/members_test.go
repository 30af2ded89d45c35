//go:build unix

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var wipePause = flag.Duration("wipe-pause", 0, "wipe the nodes this far apart, instead of as soon as the last is ready")

// These mostly wait for leases and grace periods to end, so they run side by side, but with no other test.
func TestMembers(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"wipe":            eachNodeInTurnIsWipedAndRefills,
		"grow and shrink": clusterGrowsAndShrinksUnderLoad,
		"one to three":    nodeThatStoodAloneGrowsToThree,
		"rolling restart": rollingRestartLosesNothing,
		"secret":          secretChangesNodeByNode,
		"drain":           drainedNodeLeadsAndServesNobody,
		"minority":        minorityClosesItsClientsAndResumes,
		"recover":         clusterIsRecoveredFromOneSurvivor,
		"zones":           lossOfAnyZoneStopsNoQueue,
		"zones set later": queuesSpreadWhenZonesAreSet,
		"leaders":         leadersEvenOutAfterAFailure,
		"revive":          queuesAreRevivedFromAStaleSurvivor,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// awaitShares waits until each node runs so many caught-up replicas, and leads a number that passes.
func awaitShares(nodes []*testcluster.Node, replicas int, leads func(node, count int) bool) {
	for i, n := range nodes {
		n.Await("it has its share", func() error {
			all, err := n.Replicas()
			caughtUp, led := 0, 0
			for _, r := range all {
				if r.CaughtUp {
					caughtUp++
				}
				if r.Leading {
					led++
				}
			}
			if err == nil && (len(all) != replicas || caughtUp != replicas || !leads(i, led)) {
				err = fmt.Errorf("it has %d replicas, of which %d are caught up and %d lead", len(all), caughtUp, led)
			}
			return err
		})
	}
}

func leading(counts ...int) func(node, count int) bool {
	return func(node, count int) bool { return count == counts[node] }
}

// order runs warren ctl beside a node.
func order(t *testing.T, on *testcluster.Node, args ...string) *testcluster.Process {
	return warren(t, slices.Concat([]string{"ctl", "--data-dir", on.DataDir}, args)...)
}

func isShutOut(e *Env, n *testcluster.Node) {
	e.Helper()
	e.True(n.Wait() == 1 && strings.Contains(n.Stderr(), "empty the data folder"), "%s ended with %q", n.Name, n.Stderr())
}

// The first node goes first: it must not found a second cluster. In the end no copy is one that a client wrote.
func eachNodeInTurnIsWipedAndRefills(t *testing.T) {
	e, c := own(t)
	f := newFlow(e, e.Chan(0).Queue(nil), kib)
	f.fill(e.Chan(1), 20_000)
	for _, n := range c.Nodes {
		n.Kill()
		n.Wipe()
		n.Launch()
		if *wipePause > 0 {
			time.Sleep(*wipePause)
		} else {
			n.AwaitReady()
		}
	}
	c.Nodes[0].Kill() // the last one was ready, so it must be able to stand in
	f.consume(e.Chan(2))
	f.finish()
}

func clusterGrowsAndShrinksUnderLoad(t *testing.T) {
	const queues = 15
	c := testcluster.Start(t, 1)
	e, first := On(t, c.URLs()), c.Nodes[0]
	ch := e.Chan(0)
	var waiting []string
	for range queues - 1 {
		waiting = append(waiting, ch.Queue(nil))
		ch.Pub("", waiting[len(waiting)-1], Numbers(1, 10)...)
	}
	f := newFlow(e, ch.Queue(nil), kib)
	f.consume(e.Chan(0))
	during := func(change func()) {
		f.publish(e.Chan(0), 500)
		change()
		f.awaitConfirms()
	}
	add := func(names ...string) {
		for _, name := range names {
			c.Add(name).Launch()
		}
		c.AwaitReady()
	}
	forget := func(nodes ...*testcluster.Node) {
		var commands []*testcluster.Process
		for _, n := range nodes {
			commands = append(commands, order(t, first, "forget_cluster_node", n.Name))
			c.Remove(n)
		}
		for _, p := range commands {
			succeeds(t, p)
		}
	}

	during(func() { add("b", "c") })
	awaitShares(c.Nodes, queues, func(_, count int) bool { return count >= queues/5 })
	during(func() { add("d", "e") })
	awaitShares(c.Nodes, queues*3/5, func(_, count int) bool { return count > 0 })

	running, dead := c.Nodes[1], c.Nodes[2]
	during(func() {
		dead.Kill()
		forget(running, dead)
	})
	isShutOut(e, running)
	succeeds(t, order(t, first, "rebalance"))
	awaitShares(c.Nodes, queues, leading(5, 5, 5))

	rest := slices.Clone(c.Nodes[1:])
	during(func() { forget(rest...) })
	isShutOut(e, rest[0])
	isShutOut(e, rest[1])
	refused := order(t, first, "forget_cluster_node", first.Name)
	e.True(refused.Wait() > 0 && strings.Contains(refused.Stderr(), "last member"), "forgetting the last node gave %q", refused.Stderr())
	f.finish()
	for _, q := range waiting {
		ch.Holds(q, Numbers(1, 10)...)
	}
}

// The steps are those of docs/membership.md: the first node has had no secret, and then all three get one command.
func nodeThatStoodAloneGrowsToThree(t *testing.T) {
	c := testcluster.New(t, 3)
	first := c.Nodes[0]
	first.Process = testcluster.Command{Args: []string{
		"serve", "--name", first.Name, "--data-dir", first.DataDir, "--amqp-addr", first.AMQPAddr, "--http-addr", first.HTTPAddr,
		"--rpc-addr", first.RPCAddr, "--gossip-addr", first.GossipAddr,
	}}.Start(t)
	first.AwaitReady()
	e := On(t, c.URLs())
	queue := e.Chan(0).Queue(nil)
	e.Chan(0).Pub("", queue, Numbers(1, 10)...)
	first.Stop(syscall.SIGTERM)

	for _, n := range slices.Backward(c.Nodes) { // the empty nodes must not found a cluster of their own
		n.Launch()
	}
	c.AwaitReady()
	first.Await("it can be spared", func() error {
		if p := order(t, first, "check_if_safe_to_stop"); p.Wait() != 0 {
			return errors.New(p.Stderr())
		}
		return nil
	})
	first.Kill()
	e.Chan(1).Holds(queue, Numbers(1, 10)...)
}

func rollingRestartLosesNothing(t *testing.T) {
	e, c := own(t)
	f, held := newFlow(e, e.Chan(0).Queue(nil), kib), e.Chan(1).Queue(nil)
	e.Chan(1).Pub("", held, "held")
	for i, n := range c.Nodes {
		out, holder := e.Chan((i+2)%3), e.Chan(i)
		consumer := f.consume(out)
		f.publish(e.Chan((i+1)%3), math.MaxInt32)
		holder.Sub(held, nil).Gets("held")
		f.advance(200)

		n.Stop(syscall.SIGTERM)
		holder.FailsHard(nil, amqp.ConnectionForced, "shutdown")
		e.Equal("messages requeued by the time that their node has stopped", out.Inspect(held).Messages, 1)
		f.advance(200)
		f.stop()
		e.Must(out.Cancel(consumer.Tag, false))
		n.Start()
	}
	awaitShares(c.Nodes, 2, leading(1, 1, 0))

	// All at once, and at new addresses, as when every pod is rescheduled.
	c.Kill()
	for _, n := range c.Nodes {
		n.Move()
	}
	c.Start()
	e.Chan(2).Holds(held, "held")
}

func drainedNodeLeadsAndServesNobody(t *testing.T) {
	e, c := own(t)
	drained, ch := c.Nodes[0], e.Chan(0)
	q := ch.Queue(nil)
	ch.Pub("", q, "before")
	succeeds(t, order(t, c.Nodes[1], "drain", drained.Name))
	replicas, err := drained.Replicas()
	e.True(err == nil && len(replicas) == 1 && !replicas[0].Leading, "the drained node has %+v, %v", replicas, err)
	ch.FailsHard(nil, amqp.ConnectionForced, "drained")
	e.True(drained.Ready() != nil, "a drained node is ready")
	e.True(Err(amqp.Dial(drained.URL())) != nil, "a drained node takes a client")

	c.Nodes[2].Kill() // it still votes
	e.Chan(1).Pub("", q, "during")
	succeeds(t, order(t, drained, "revive", drained.Name))
	awaitShares(c.Nodes[:2], 1, leading(1, 0))
	e.Chan(0).Holds(q, "before", "during")
}

func minorityClosesItsClientsAndResumes(t *testing.T) {
	const grace = 10 * time.Second
	e, c := own(t)
	alone, ch := c.Nodes[0], e.Chan(0)
	q := ch.Queue(nil)
	ch.Pub("", q, "before")
	cut := time.Now()
	c.Nodes[1].Freeze()
	c.Nodes[2].Freeze()
	alone.AwaitOutput("closing and refusing clients")
	ch.FailsHard(nil, amqp.ConnectionForced, "out of touch with a majority")
	e.True(time.Since(cut) >= grace, "the client was closed after %v, within the grace period", time.Since(cut))
	e.True(alone.Ready() != nil && Err(amqp.Dial(alone.URL())) != nil, "a node without a majority is ready, or takes a client")

	c.Nodes[1].Thaw()
	c.Nodes[2].Thaw()
	c.AwaitReady()
	ch = e.Chan(0)
	ch.Pub("", q, "after")
	ch.Holds(q, "before", "after")
}

func clusterIsRecoveredFromOneSurvivor(t *testing.T) {
	e, c := own(t)
	survivor, ch := c.Nodes[0], e.Chan(0)
	kept := ch.Queue(nil)
	// Its only copy is elsewhere, and what it forwards is numbered: it must not be taken for a repeat afterwards.
	emptied := e.Chan(1).Queue(Table{"x-quorum-initial-group-size": 1, "x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": kept})
	ch.Pub("", emptied, "1")
	ch.WaitCounts(kept, 1, 0)
	ch.Pub("", kept, "2")
	c.Kill()

	command := testcluster.Command{Args: []string{"recover", "--data-dir", survivor.DataDir}}
	trial := command.Start(t)
	failsWith(t, trial, "nothing was changed", `--confirm "node0"`)
	for _, text := range []string{"node1, node2", emptied, "may be lost"} {
		e.True(strings.Contains(trial.Stdout(), text), "%q does not say %q", trial.Stdout(), text)
	}
	command.Args = append(command.Args, "--confirm", survivor.Name)
	succeeds(t, command.Start(t))
	succeeds(t, command.Start(t)) // as after a crash half way
	survivor.Start()
	failsWith(t, command.Start(t), "in use")
	ch = e.Chan(0)
	ch.Pub("", emptied, "3")
	ch.WaitCounts(kept, 3, 0)

	for _, n := range c.Nodes[1:] { // they are a majority of the old cluster
		n.Launch()
	}
	for _, n := range c.Nodes[1:] {
		isShutOut(e, n)
		n.Wipe()
		n.Launch()
	}
	c.AwaitReady()
	survivor.Kill()
	e.Chan(1).Holds(kept, "1", "2", "3")
}
