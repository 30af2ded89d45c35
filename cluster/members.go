package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadata"
)

type (
	// A Member is a node of the cluster.
	Member = metadata.Member
	// A MemberState says what is asked of a member.
	MemberState = metadata.MemberState
	// A MemberChange changes a MemberState.
	MemberChange = metadata.MemberChange
)

// The changes.
const (
	Drain               = metadata.Drain               // sets Drained
	Decommission        = metadata.Decommission        // sets Leaving
	Revive              = metadata.Revive              // clears both
	RequestRebalancing  = metadata.RequestRebalancing  // sets NeedsRebalancing, as joining does
	MarkRebalanced      = metadata.MarkRebalanced      // clears it
	MarkAway            = metadata.MarkAway            // sets WasAway, as a restart does
	MarkLeadersBalanced = metadata.MarkLeadersBalanced // clears it
)

// ErrLastMember refuses to decommission the only member that stays.
var ErrLastMember = metadata.ErrLastMember

// Members is the committed list of the cluster's nodes, with what is asked of each.
type Members struct {
	group *metadata.Group
	mesh  *mesh.Mesh
}

// List returns the members, sorted by name. Before the first lease it may know of none.
func (m *Members) List() []Member {
	members := m.group.Members()
	slices.SortStableFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

// Voters returns the members that are meant to vote on the metadata.
func (m *Members) Voters() []Member { return m.group.Voters() }

// State says what is asked of a member.
func (m *Members) State(id NodeID) MemberState { return m.group.MemberState(id) }

// Change changes members' states, on every node.
func (m *Members) Change(ctx context.Context, change MemberChange, nodes ...NodeID) error {
	return m.group.ChangeMembers(ctx, change, nodes...)
}

// Expel asks for a leaving node's membership to be ended for good, and does not wait. Call it on the
// metadata's leader, again and again, for as long as the node is a member and holds no replica.
func (m *Members) Expel(id NodeID) { m.group.Expel(id) }

// InMinority reports whether this node reaches no majority of the members, while a peer does. It may
// still have a lease through that peer, but the leaders of many queues are out of its reach.
func (m *Members) InMinority() bool {
	members, reached, best := m.List(), 0, 0
	for _, member := range members {
		if peer := m.mesh.Peer(member.ID); peer.Alive {
			reached, best = reached+1, max(best, peer.Reach+1)
		}
	}
	return 2*reached <= len(members) && 2*best > len(members)
}
