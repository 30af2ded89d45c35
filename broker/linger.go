package broker

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// jointStopTimeout is how long a node waits beside another that is stopping too. If that one has not gone by
// then, it is waiting as well: the whole cluster is being shut down, and nobody will be back.
const jointStopTimeout = 2 * time.Second

// noticeDelay is three pings. In that time the peers learn that this node is stopping, and it learns of one that
// has just stopped. Otherwise two nodes that are told to stop together could each count on the other.
const noticeDelay = 300 * time.Millisecond

// linger keeps a stopping node voting, for up to StopPatience, while a majority depends on it. Kubernetes
// needs that: it begins a rolling update at the last pod, even if another one is down.
func (b *Broker) linger() {
	if b.config.StopPatience == 0 {
		return
	}
	time.Sleep(min(noticeDelay, b.config.StopPatience))
	if !b.needed() {
		return
	}
	b.config.Logger.Warn("not stopping until another node is back, as a majority depends on this one", "patience", b.config.StopPatience)
	limit := time.After(b.config.StopPatience)
	for together := time.Duration(0); together < jointStopTimeout && b.needed(); {
		select {
		case <-time.After(servicePoll):
		case <-b.node.Failed():
			return
		case <-b.queues.Failed():
			return
		case <-limit:
			b.config.Logger.Warn("stopping, although a majority depends on this node")
			return
		}
		together += servicePoll
		if !slices.ContainsFunc(idsOf(b.node.Members.List()), b.stoppingToo) {
			together = 0
		}
	}
}

func idsOf(members []cluster.Member) (ids []cluster.NodeID) {
	for _, m := range members {
		ids = append(ids, m.ID)
	}
	return ids
}

// stoppingToo is also true of a peer whose disk is very slow, which looks the same from here.
func (b *Broker) stoppingToo(id cluster.NodeID) bool {
	peer := b.node.Peers.Peer(id)
	return id != b.node.ID() && peer.Alive && peer.Condition == cluster.Draining && !b.queues.Nodes.Drained(id)
}

// needed reports whether the cluster or a queue would lose its majority now, but not once the others are back.
func (b *Broker) needed() bool {
	voters := idsOf(b.node.Members.Voters())
	staying := slices.DeleteFunc(slices.Clone(voters), func(id cluster.NodeID) bool {
		peer := b.node.Peers.Peer(id)
		return id == b.node.ID() || !peer.Alive || peer.Condition == cluster.Starting || b.stoppingToo(id)
	})
	if !b.worthWaiting(voters) {
		return false
	}
	decisive := slices.Contains(voters, b.node.ID()) && 2*len(staying) <= len(voters)
	return decisive || slices.ContainsFunc(b.queues.Nodes.Critical(b.node.ID()), func(q *router.Queue) bool {
		var holders []cluster.NodeID
		for _, replica := range q.Replicas {
			holders = append(holders, replica.Node)
		}
		return b.worthWaiting(holders)
	})
}

// worthWaiting reports whether a group has a majority to lose, and enough nodes to ever spare one.
func (b *Broker) worthWaiting(group []cluster.NodeID) bool {
	running := 0
	for _, id := range group {
		if b.node.Peers.Peer(id).Alive {
			running++
		}
	}
	return len(group) > 2 && 2*running > len(group)
}
