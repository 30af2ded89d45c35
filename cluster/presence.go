package cluster

import (
	"log/slog"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/internal/tick"
)

const (
	presenceInterval = 200 * time.Millisecond
	// downAfter is the silence after which a member is logged as down. A shorter one is often a link that is made anew.
	downAfter = time.Second
	// neverHeardAfter takes its place for a member that has not been heard since this node started, as they may all be starting.
	neverHeardAfter = 10 * time.Second
)

// A presenceLog logs the members that join, leave, go down and come back, as this node sees them.
type presenceLog struct {
	logger  *slog.Logger
	members map[NodeID]*presence
	// current says that members is not from a replay of the metadata's log, whose joins and leaves are old.
	current bool
}

type presence struct {
	name        string
	incarnation uint64    // 0 until it is heard
	downSince   time.Time // zero unless it has been logged as down
}

func (n *Node) logPresence() {
	log := &presenceLog{logger: n.config.Logger}
	for range tick.Every(n.ctx.Done(), presenceInterval) {
		leased := n.metadata.Leased() // before the list, which is then as new as the lease
		log.update(n.metadata.Members(), n.mesh.Peer, leased)
	}
}

func (l *presenceLog) update(members []Member, peerOf func(NodeID) Peer, leased bool) {
	before, up := l.members, 0
	l.members = make(map[NodeID]*presence, len(members))
	for _, m := range members {
		if peerOf(m.ID).Alive {
			up++
		}
	}
	for _, m := range members {
		p := before[m.ID]
		delete(before, m.ID)
		if p == nil {
			p = &presence{name: m.Name}
			l.joined(m.Name, before, len(members))
		}
		l.members[m.ID] = p
		l.check(p, peerOf(m.ID), up, len(members))
	}
	for _, p := range before {
		if l.current {
			l.logger.Info("a node has left the cluster", "peer", p.name, "members", len(members))
		}
	}
	l.current = l.current || leased
}

// joined takes a member that the new one replaces out of before.
func (l *presenceLog) joined(name string, before map[NodeID]*presence, members int) {
	text := "a node has joined the cluster"
	for id, p := range before {
		if p.name == name {
			text = "a node has joined the cluster with an empty data folder, in place of the one of its name"
			delete(before, id)
		}
	}
	if l.current {
		l.logger.Info(text, "peer", name, "members", members)
	}
}

func (l *presenceLog) check(p *presence, peer Peer, up, members int) {
	down := !p.downSince.IsZero()
	if !peer.Alive {
		if !down && (peer.Silent >= neverHeardAfter || peer.Silent >= downAfter && peer.Incarnation != 0) {
			p.downSince = time.Now().Add(-peer.Silent)
			l.logger.Warn("a node is down or out of reach", "peer", p.name,
				"was_stopping_or_drained", peer.Condition == mesh.Draining, "nodes_up", up, "members", members)
		}
		return
	}
	restarted := p.incarnation != 0 && peer.Incarnation > p.incarnation
	switch {
	case down:
		l.logger.Info("a node is back", "peer", p.name,
			"after", time.Since(p.downSince).Round(presenceInterval).String(), "restarted", restarted, "nodes_up", up, "members", members)
	case restarted:
		l.logger.Warn("a node was down for a moment, and is back", "peer", p.name, "restarted", true, "nodes_up", up, "members", members)
	}
	p.incarnation, p.downSince = peer.Incarnation, time.Time{}
}
