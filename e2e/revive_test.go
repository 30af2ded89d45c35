//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// holdersOf waits until three nodes run caught-up replicas of a queue, and returns them and the others.
func holdersOf(e *Env, nodes []*testcluster.Node, queue string) (holders, others []*testcluster.Node) {
	e.Helper()
	nodes[0].Await(queue+" has three replicas", func() error {
		holders, others = nil, nil
		for _, n := range nodes {
			replicas, err := n.Replicas()
			if err != nil {
				return err
			}
			if slices.ContainsFunc(replicas, func(r testcluster.Replica) bool { return r.Queue == queue && r.CaughtUp && r.Replicas == 3 }) {
				holders = append(holders, n)
			} else {
				others = append(others, n)
			}
		}
		if len(holders) != 3 {
			return fmt.Errorf("it has %d", len(holders))
		}
		return nil
	})
	return holders, others
}

// awaitSameState waits until some nodes' replicas of a queue have applied the same entries.
func awaitSameState(nodes []*testcluster.Node, queue string) {
	nodes[0].Await("the replicas of "+queue+" are equal", func() error {
		var states []string
		for _, n := range nodes {
			replicas, _ := n.Replicas() // an error leaves a state missing
			for _, r := range replicas {
				if r.Queue == queue {
					states = append(states, r.State)
				}
			}
		}
		if len(states) != len(nodes) || len(slices.Compact(slices.Clone(states))) != 1 {
			return fmt.Errorf("they are %v", states)
		}
		return nil
	})
}

// The survivor has missed the end of the log, and the two replicas that have it are only frozen. They wake up as
// a majority of the old group, after the revival.
func queuesAreRevivedFromAStaleSurvivor(t *testing.T) {
	c := testcluster.Start(t, 5)
	e := On(t, c.URLs())
	channelOn := func(n *testcluster.Node) *Chan { return e.Chan(slices.Index(c.Nodes, n)) }
	forwardingTo := func(target string, size int) Table {
		return Table{"x-quorum-initial-group-size": size, "x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": target}
	}
	says := func(text string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			e.True(strings.Contains(text, part), "%q does not say %q", text, part)
		}
	}

	leader := c.Nodes[0]
	onLeader := channelOn(leader)
	orders := onLeader.Queue(nil)
	holders, others := holdersOf(e, c.Nodes, orders)
	follower, survivor, live := holders[1], holders[2], others[0]
	ch := channelOn(live)
	liveTarget, liveSource := ch.Queue(Table{"x-quorum-initial-group-size": 1}), ch.Queue(forwardingTo(orders, 1))
	var source string // on the same nodes as orders
	for source == "" {
		q := onLeader.Queue(forwardingTo(liveTarget, 3))
		if its, _ := holdersOf(e, c.Nodes, q); slices.Equal(its, holders) {
			source = q
		} else {
			e.Must(Err(onLeader.QueueDelete(q, false, false, false)))
		}
	}
	unreplicated := onLeader.Queue(Table{"x-quorum-initial-group-size": 1})
	refused := func(args ...string) string {
		p := order(t, live, args...)
		e.True(p.Wait() != 0, "%v succeeded: %s", args, p.Stdout())
		return p.Stdout() + p.Stderr()
	}
	says(refused("revive_queue", orders, "--confirm", "--even-if-down", "--allow-empty"), "nothing to revive")

	ch.Pub("", orders, "acked late", "kept")
	ch.Pub("", liveSource, "kept letter")
	ch.Pub("", source, "1")
	ch.Pub("", unreplicated, "lost")
	ch.WaitCounts(orders, 3, 0)
	ch.WaitCounts(liveTarget, 1, 0)
	awaitSameState(holders, orders)
	awaitSameState(holders, source)

	survivor.Kill()
	consumer := channelOn(live).Prefetch(1)
	deliveries := consumer.Sub(orders, nil)
	e.Must(deliveries.Gets("acked late")[0].Ack(false))
	deliveries.Gets("kept")
	ch.Pub("", orders, "lost")
	ch.Pub("", liveSource, "lost letter")
	ch.Pub("", source, "2", "3")
	ch.WaitCounts(orders, 3, 1)
	ch.WaitCounts(liveTarget, 3, 0)

	// Two publishes are left waiting. The old group can commit the first when it wakes up.
	leaveWaiting := func(on *Chan) *amqp.DeferredConfirmation {
		e.Must(on.Confirm(false))
		confirmation, err := on.PublishWithDeferredConfirm("", orders, false, false, Text("waiting"))
		e.Must(err)
		return confirmation
	}
	follower.Freeze()
	waitingOnLeader := leaveWaiting(onLeader)
	e.Eventually("the publish is in the leader's lane", func() bool { return leader.Metric("warren_unanswered_bytes") > 0 })
	leader.Freeze()
	survivor.Start()
	publisher := channelOn(live)
	waiting := leaveWaiting(publisher)

	for _, n := range []*testcluster.Node{live, others[1], survivor} {
		n.Await("it counts three stopped queues", func() error {
			if stopped, _ := n.FindMetric("warren_queues_unavailable"); stopped != 3 {
				return fmt.Errorf("it counts %v", stopped)
			}
			return nil
		})
	}
	says(succeeds(t, order(t, live, "diagnose_queue", orders)), "no majority", leader.Name, follower.Name, "Start them")
	says(succeeds(t, order(t, live, "list_stopped_queues")), orders, source, unreplicated, "no_majority")
	says(refused("revive_queue", orders, "--confirm"), "are down", "even_if_down")
	says(refused("revive_stopped_queues", "--even-if-down"), "copy on "+survivor.Name+", which holds 3 messages", "--allow-empty", "even confirmed", "nothing was changed")
	e.Equal("stopped queues after a forecast", live.Metric("warren_queues_unavailable"), 3.0)
	says(refused("revive_stopped_queues", "--even-if-down", "--confirm"), "'"+orders+"' in vhost '/' is revived", "refused to revive 1 queue")
	says(succeeds(t, order(t, live, "revive_stopped_queues", "--even-if-down", "--allow-empty", "--confirm")), unreplicated, "starts empty")
	says(succeeds(t, order(t, live, "revive_stopped_queues", "--even-if-down", "--allow-empty", "--confirm")), "No queue is stopped")

	live.AwaitOutput("queue revived")
	consumer.FailsHard(nil, amqp.ConnectionForced, "revived")
	publisher.FailsHard(nil, amqp.ConnectionForced, "revived")
	e.True(!waiting.Wait(), "a message was confirmed that only the old group may have")

	// A connection with nothing outstanding goes on. The revived source gives out the numbers 2 and 3 again.
	ch.Pub("", source, "4")
	ch.WaitCounts(liveTarget, 4, 0)
	ch.Pub("", liveSource, "later letter")
	ch.WaitCounts(orders, 4, 0)
	ch.Pub("", unreplicated, "later")

	leader.Thaw()
	follower.Thaw()
	e.True(!waitingOnLeader.Wait(), "the old group has confirmed a message after the revival")
	ch.Pub("", orders, "later")
	c.AwaitReady()
	grown, _ := holdersOf(e, c.Nodes, orders)
	awaitSameState(grown, orders)
	survivor.Kill()

	ch = channelOn(leader)
	for i, d := range ch.Holds(orders, "acked late", "kept", "kept letter", "later letter", "later") {
		e.True(d.Redelivered == (i < 3), "%q is flagged as redelivered: %t", d.Body, d.Redelivered)
	}
	ch.Holds(liveTarget, "1", "2", "3", "4")
	ch.Holds(unreplicated, "later")
	survivor.Start()
}
