package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	// changeTimeout is how long raft gets to take a change of membership before it is worked out afresh.
	changeTimeout = 100 * time.Millisecond
	maxAwaitPause = 20 * time.Millisecond
)

type change uint8

const (
	changeNone change = iota
	changeAddLearner
	changePromote
	changeDemote
	changeRemove
	changeTransfer // only the leader's own place is left to change
)

// nextChange returns one step from a membership towards another. Voters are added before any leave, so
// the group is never weaker on the way than at either end. The exception is a voter whose node has been
// given a new replica: it is gone for good, and leaves first so that it does not raise the majority.
func nextChange(have, want *membership, leader ReplicaID) (change, ReplicaID) {
	for _, id := range want.all() {
		if !have.has(id) {
			return changeAddLearner, id
		}
	}
	for _, id := range have.all() {
		replaced := slices.ContainsFunc(want.all(), func(other ReplicaID) bool { return other.Node == id.Node })
		if id != leader && !want.has(id) && (replaced || !have.votes(id)) {
			return changeRemove, id
		}
	}
	for _, id := range want.voters {
		if !have.votes(id) {
			return changePromote, id
		}
	}
	for _, id := range have.voters {
		switch {
		case id == leader || want.votes(id):
		case want.has(id):
			return changeDemote, id
		default:
			return changeRemove, id
		}
	}
	if !want.votes(leader) {
		return changeTransfer, leader
	}
	return changeNone, ReplicaID{}
}

// nextStep is nextChange with what is known of the nodes: a voter on a banned node is gone for good
// too, and a newcomer that is down holds up no other.
func (h *Host) nextStep(have *membership, voters, learners []ReplicaID, leader ReplicaID) (change, ReplicaID) {
	var present, away []ReplicaID
	for _, id := range voters {
		if h.working(id.Node) {
			present = append(present, id)
		} else {
			away = append(away, id)
		}
	}
	want := &membership{slices.Concat(present, away), learners}
	for _, id := range have.voters {
		if !want.has(id) && h.mesh.Peer(id.Node).Banned {
			return changeRemove, id
		}
	}
	return nextChange(have, want, leader)
}

// checkStep refuses a step after which the group would have no working majority. It could neither
// commit that step nor take it back.
func (h *Host) checkStep(have *membership, step change, id ReplicaID) error {
	if step == changeAddLearner || step != changePromote && !have.votes(id) {
		return nil
	}
	voters := slices.DeleteFunc(slices.Clone(have.voters), func(voter ReplicaID) bool { return voter == id })
	if step == changePromote {
		voters = append(voters, id)
	}
	needed := majority(len(voters))
	if len(slices.DeleteFunc(voters, func(voter ReplicaID) bool { return !h.working(voter.Node) })) < needed {
		return fmt.Errorf("changing the vote of replica %s would leave no majority running", id)
	}
	return nil
}

func checkMembers(voters, learners []ReplicaID) error {
	if len(voters) == 0 {
		return errors.New("a group needs a voter")
	}
	nodes := map[mesh.NodeID]bool{}
	for _, id := range slices.Concat(voters, learners) {
		if nodes[id.Node] {
			return fmt.Errorf("node %s cannot hold two replicas of a group", id.Node)
		}
		nodes[id.Node] = true
	}
	return nil
}

// Reconfigure moves the leader's group to a membership, one committed step at a time. A newcomer
// catches up before it votes. It fails if a step has to wait for a node that is away.
//
// A leader that is not among the voters makes the other changes, transfers the leadership, and returns ErrNotLeading:
// the next leader must be asked to finish. If it removed itself and crashed before the commit, the
// only log that could win an election might belong to a replica that cannot campaign.
func (g *Group) Reconfigure(ctx context.Context, voters, learners []ReplicaID) error {
	if err := checkMembers(voters, learners); err != nil {
		return err
	}
	l := g.leader.Load()
	if l == nil {
		return ErrNotLeading
	}
	for {
		var have *membership
		err := l.await(ctx, func() bool {
			have = g.members.Load() // before membersAt, which is written first
			at := l.membersAt.Load()
			return at > 0 && g.raft.CommitIndex() >= at
		})
		if err != nil {
			return err
		}
		switch step, id := g.host.nextStep(have, voters, learners, g.config.Self); step {
		case changeNone:
			return nil
		case changeTransfer:
			target := slices.MaxFunc(voters, func(a, b ReplicaID) int { return cmp.Compare(l.storedBy(a), l.storedBy(b)) })
			return cmp.Or(g.Transfer(ctx, target.Node), ErrNotLeading)
		default:
			if err := l.change(ctx, have, step, id); err != nil {
				return err
			}
		}
	}
}

// change asks raft for one step. It watches the log for the outcome, not the future, which may never
// resolve (hashicorp/raft#498).
func (l *leaderState) change(ctx context.Context, have *membership, step change, id ReplicaID) error {
	g := l.group
	if step == changePromote {
		if err := l.awaitCatchUp(ctx, id); err != nil {
			return err
		}
	}
	if err := g.host.checkStep(have, step, id); err != nil {
		return err
	}
	if l.transferring.Load() {
		return ErrNotLeading
	}
	asked := time.Now()
	switch step {
	case changeAddLearner:
		g.raft.AddNonvoter(id.serverID(), id.serverAddress(), 0, changeTimeout)
	case changePromote:
		g.raft.AddVoter(id.serverID(), id.serverAddress(), 0, changeTimeout)
	case changeDemote:
		g.raft.DemoteVoter(id.serverID(), 0, changeTimeout)
	case changeRemove:
		g.raft.RemoveServer(id.serverID(), 0, changeTimeout)
	}
	return l.await(ctx, func() bool { return g.members.Load() != have || time.Since(asked) > changeTimeout })
}

// awaitCatchUp waits until a follower is close behind: until it has fetched, in a short time, all that
// was committed when that time began.
func (l *leaderState) awaitCatchUp(ctx context.Context, id ReplicaID) error {
	for {
		began, commit := time.Now(), max(l.group.raft.CommitIndex(), 1)
		if err := l.await(ctx, func() bool { return l.storedBy(id) >= commit || !l.group.host.working(id.Node) }); err != nil {
			return err
		}
		if !l.group.host.working(id.Node) {
			return fmt.Errorf("replica %s cannot catch up while its node is away", id)
		}
		if time.Since(began) < transferTimeout/2 {
			return nil
		}
	}
}

// Arranged reports whether the latest membership in this replica's log has exactly these voters, and no learner.
func (g *Group) Arranged(voters []ReplicaID) bool {
	have := g.members.Load()
	return len(have.learners) == 0 && len(have.voters) == len(voters) &&
		!slices.ContainsFunc(voters, func(id ReplicaID) bool { return !have.votes(id) })
}

// Voters are those of the latest membership in this replica's log. The list must not be changed.
func (g *Group) Voters() []ReplicaID { return g.members.Load().voters }

// Verify returns nil if this replica has committed an entry since the call, and so was not deposed before it.
func (g *Group) Verify(ctx context.Context) error {
	l := g.leader.Load()
	if l == nil || l.transferring.Load() {
		return ErrNotLeading
	}
	last := g.store.last().index
	for g.store.last().index == last && l.ctx.Err() == nil && ctx.Err() == nil {
		g.raft.Barrier(changeTimeout)
		asked := time.Now()
		_ = l.await(ctx, func() bool { return g.store.last().index > last || time.Since(asked) > changeTimeout }) // the next wait reports it
	}
	return l.await(ctx, func() bool { return g.raft.CommitIndex() > last })
}

func (l *leaderState) await(ctx context.Context, holds func() bool) error {
	return await(ctx, l.ctx, ErrNotLeading, holds)
}

// await polls until a condition holds or ctx ends. If life ends first, it returns ended. Changes of membership
// are rare, and polling keeps their signalling off the path of every entry.
func await(ctx, life context.Context, ended error, holds func() bool) error {
	for pause := time.Millisecond / 4; ; pause = min(2*pause, maxAwaitPause) {
		held := holds()
		if life.Err() != nil {
			return ended
		}
		if held || ctx.Err() != nil {
			return ctx.Err()
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		case <-life.Done():
		}
	}
}
