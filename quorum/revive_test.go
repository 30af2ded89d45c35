package quorum

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// The survivor is down when the decision is committed, as if it had crashed just after it was chosen.
func TestSurvivorCarriesOutARevivalWhenItStarts(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	c := nodes[0].connect(t)
	q := c.queue("")
	bodies := c.fill(q, 100)
	survivor, _ := q.ReplicaOn(nodes[0].node.ID())
	nodes[0].stop()

	other := nodes[1]
	record := func() *router.Queue { return other.router.View().QueueByID(q.ID) }
	for record().Revival.Generation == 0 {
		order := router.RevivalOrder{From: record(), Survivor: survivor}
		succeed(t, other.router.Revive(bounded(t), order))
		succeed(t, other.router.Revive(bounded(t), order)) // it is out of date, and skipped
	}
	if revival := record().Revival; revival.Generation != 1 || !revival.Pending() {
		t.Fatalf("the revival is %+v", revival)
	}

	old, _ := q.ReplicaOn(other.node.ID())
	waitUntil(t, "an old replica is stopped", func() bool {
		d := other.replicas.Durable(q.ID)
		return (d == nil || d.Self != old) && other.reconciler.Idle()
	})
	if !slices.Contains(other.reconciler.Stored(q.ID), old) {
		t.Error("a copy was deleted before the survivor had started")
	}

	nodes[0] = openNode(t, "node0", nodes[0].dir, other.node.GossipAddr())
	waitUntil(t, "the old copy is deleted", func() bool { return !slices.Contains(other.reconciler.Stored(q.ID), old) })
	for _, n := range nodes {
		waitUntil(t, "the queue has grown back", func() bool {
			return slices.ContainsFunc(n.Reports.Digests(), func(d Digest) bool { return d.CaughtUp && d.Ready == 100 }) && !record().Revival.Pending()
		})
	}
	// Once it has grown, a restart must not make the survivor the only voter again.
	nodes[0].stop()
	c = other.connect(t)
	c.send(q, "later")
	c.confirmed()
	nodes[0] = openNode(t, "node0", nodes[0].dir, other.node.GossipAddr())
	waitUntil(t, "the survivor follows", func() bool {
		return slices.ContainsFunc(nodes[0].Reports.Digests(), func(d Digest) bool { return d.CaughtUp && d.Ready == 101 })
	})
	wantBodies(t, nodes[0].connect(t).exported(q), append(bodies, "later")...)
}

// Both followers are replaced at once, as when both are damaged. Every node stays up.
func TestLeaderWhoseFollowersAreReplacedIsStoppedAndRevived(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	c, other := nodes[0].connect(t), nodes[1]
	q, healthy := c.queue(""), c.queue("healthy")
	bodies := c.fill(q, 10)
	record := func() *router.Queue { return other.router.View().QueueByID(q.ID) }
	for len(record().Leaving) == 0 {
		from, leader := record(), nodes[0].Leaders.Of(q.ID)
		change := router.PlacementChange{From: from, Home: leader}
		for _, id := range from.Replicas {
			if id.Node != leader {
				change.Leaving, id = append(change.Leaving, id), cluster.ReplicaID{Node: id.Node}
			}
			change.Replicas = append(change.Replicas, id)
		}
		succeed(t, other.router.ChangePlacement(bounded(t), change))
	}
	waitUntil(t, "the majority is known to be lost", func() bool {
		return other.Reviver.Examine(bounded(t), []*router.Queue{record()})[0].Cause == MajorityLost
	})
	if ready := nodes[0].Availability.LastKnown(q).Ready + other.Availability.LastKnown(q).Ready + nodes[2].Availability.LastKnown(q).Ready; ready != 10 {
		t.Errorf("the survivor, which has restarted, is taken to hold %d messages", ready)
	}

	revivals, err := other.Reviver.Revive(bounded(t), []*router.Queue{record(), healthy}, Consent{})
	succeed(t, err)
	if len(revivals) != 2 || !revivals[0].Running || revivals[0].Survivor.Holds.Ready != 10 || revivals[1].Revived {
		t.Fatalf("the revivals are %+v", revivals)
	}
	c.send(q, "later")
	c.confirmed()
	wantBodies(t, c.exported(q), append(bodies, "later")...)
}

func TestNodeThatReturnsAfterTheSurveyCallsTheRevivalOff(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	c, other := nodes[0].connect(t), nodes[1]
	q := c.queue("", "x-quorum-initial-group-size", 1)
	bodies := c.fill(q, 10)
	nodes[0].stop()
	consent := Consent{EvenIfDown: true, AllowEmpty: true}
	var outages []Outage
	waitUntil(t, "the queue could be revived", func() bool {
		outages = other.Reviver.Examine(bounded(t), []*router.Queue{other.router.View().QueueByID(q.ID)})
		return outages[0].Obstacle(consent) == NoObstacle
	})

	nodes[0] = openNode(t, "node0", nodes[0].dir, other.node.GossipAddr())
	waitUntil(t, "the node is back", func() bool { return other.node.Peers.Peer(nodes[0].node.ID()).Alive })
	revivals, err := other.Reviver.decide(bounded(t), outages, consent)
	succeed(t, err)
	if revivals[0].Revived || revivals[0].Obstacle(consent) != HasMajority {
		t.Fatalf("the revival is %+v", revivals[0])
	}
	wantBodies(t, other.connect(t).exported(q), bodies...)
}

// Two replicas meet an entry that they cannot apply. The node of one of them speaks for the queue.
func TestUnreadableCopyIsNamedAndCanBeGivenUp(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	c := nodes[0].connect(t)
	q := c.queue("")
	bodies := c.fill(q, 10)
	succeed(t, c.Close(c.ctx))
	on := func(id cluster.ReplicaID) *trioNode {
		return nodes[slices.IndexFunc(nodes, func(n *trioNode) bool { return n.node.ID() == id.Node })]
	}
	record := func() *router.Queue { return nodes[0].router.View().QueueByID(q.ID) }
	faulty, survivor := on(q.Replicas[0]), on(q.Replicas[2])
	waitUntil(t, "the survivor has all", func() bool {
		return slices.ContainsFunc(survivor.Reports.Digests(), func(d Digest) bool { return d.CaughtUp && d.Ready == 10 })
	})
	for _, id := range q.Replicas[:2] {
		waitUntil(t, "a replica runs", func() bool { return on(id).replicas.Get(q.ID) != nil })
		on(id).replicas.Durable(q.ID).FSM().Apply(&raft.Log{Index: 1 << 20, Data: []byte{0xff}})
	}

	var o Outage
	waitUntil(t, "the fault is reported", func() bool {
		time.Sleep(100 * time.Millisecond)
		o = survivor.Reviver.Examine(bounded(t), []*router.Queue{record()})[0]
		return o.Cause == CopyUnreadable
	})
	if len(o.Unreadable) != 2 || o.Obstacle(Consent{}) != NodesAreDown {
		t.Fatalf("the outage is %+v", o)
	}
	if ready := faulty.Availability.LastKnown(q).Ready; !faulty.Availability.SpeaksFor(record()) || ready != 10 {
		t.Errorf("the node that should speak for the queue takes it to hold %d messages", ready)
	}
	for _, id := range q.Replicas[:2] { // one of them led, and its node is still up
		waitUntil(t, "a faulty copy no longer waits for a leader", func() bool { return on(id).reconciler.Stopped(q.ID, id) })
	}
	revivals, err := survivor.Reviver.Revive(bounded(t), []*router.Queue{record()}, Consent{EvenIfDown: true})
	succeed(t, err)
	if !revivals[0].Running {
		t.Fatalf("the revival is %+v", revivals[0])
	}
	wantBodies(t, survivor.connect(t).exported(q), bodies...)
}
