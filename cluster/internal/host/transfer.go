package host

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// transferTimeout bounds the time for which a transfer keeps a group from taking entries.
const transferTimeout = 2 * time.Second

// Transfer hands the leadership to the voter on a node, and returns once this replica follows it.
// When that voter has caught up, Propose starts to fail. If the attempt fails after that, the leader
// moves to a new term, or steps down if its node is draining.
func (g *Group) Transfer(ctx context.Context, to mesh.NodeID) error {
	l := g.leader.Load()
	if l == nil {
		return ErrNotLeading
	}
	if to == g.config.Self.Node {
		return nil
	}
	voters := g.members.Load().voters
	i := slices.IndexFunc(voters, func(id ReplicaID) bool { return id.Node == to })
	if i < 0 || !g.host.mesh.Peer(to).Alive {
		return fmt.Errorf("group %d has no live voter on node %s", g.config.ID, to)
	}
	if err := l.awaitCatchUp(ctx, voters[i]); err != nil {
		return err
	}
	underWay := l.transferring.Swap(true)
	if underWay {
		return ErrNotLeading
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if err := l.transfer(ctx, voters[i]); err != nil {
		if g.host.mesh.Peer(g.config.Self.Node).Condition >= mesh.Draining {
			g.inbox.put(message{kind: kindStepDown, sender: g.config.Self, term: l.term})
		} else {
			g.requestCampaign(l.term, l.term)
		}
		return fmt.Errorf("transfer the leadership of group %d to node %s: %w", g.config.ID, to, err)
	}
	return nil
}

func (l *leaderState) transfer(ctx context.Context, to ReplicaID) error {
	g := l.group
	err := l.await(ctx, func() bool {
		if l.unwritten.Load() > 0 {
			return false
		}
		last := g.store.last().index
		return l.storedBy(to) >= last && g.raft.CommitIndex() >= last
	})
	if err != nil {
		return err
	}
	g.send(to, &message{kind: kindCampaign, term: l.term})
	var status Status
	err = await(ctx, g.ctx, ErrStopped, func() bool {
		status = g.Status()
		return status.Term > l.term && status.Leader != 0
	})
	if err == nil && status.Leader != to.Node {
		return fmt.Errorf("node %s was elected instead", status.Leader)
	}
	return err
}
