package quorum

import (
	"slices"
	"testing"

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
