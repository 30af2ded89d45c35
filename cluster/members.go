package cluster

import (
	"context"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadata"
)

type (
	// A Duty says what is asked of a member.
	Duty = metadata.Duty
	// An Order changes a member's Duty.
	Order = metadata.Order
	// A Condition says how well a node would lead.
	Condition = mesh.Condition
)

// The orders.
const (
	Drain   = metadata.Drain   // sets Drained
	Dismiss = metadata.Dismiss // sets Leaving
	Revive  = metadata.Revive  // clears both
	Owe     = metadata.Owe     // sets Owed, as joining does
	Repay   = metadata.Repay   // clears it
)

// The conditions, from best to worst.
const (
	Fit       = mesh.Fit
	Starting  = mesh.Starting
	Reluctant = mesh.Reluctant
	Hung      = mesh.Hung
)

// ErrLastMember refuses to dismiss the only member that stays.
var ErrLastMember = metadata.ErrLastMember

// Duty says what is asked of a member.
func (n *Node) Duty(id NodeID) Duty { return n.metadata.Duty(id) }

// Order changes members' duties, on every node.
func (n *Node) Order(ctx context.Context, order Order, nodes ...NodeID) error {
	return n.metadata.Order(ctx, order, nodes...)
}

// Expel ends the membership of a leaving node for good, soon. Call it on the metadata's leader, for as
// long as the node is a member and holds no replica.
func (n *Node) Expel(id NodeID) { n.metadata.Expel(id) }

// SetCondition tells the peers how willing this node is to lead. A bad disk overrules it.
func (n *Node) SetCondition(c Condition) { n.host.SetCondition(c) }

// AwaitSuccessors returns when this node leads no group that another could. Make it Reluctant first.
func (n *Node) AwaitSuccessors(ctx context.Context) error { return n.host.AwaitSuccessors(ctx) }

// Surrender gives up the lease for the rest of this run, so that no change waits for it to end.
func (n *Node) Surrender() { n.metadata.Surrender() }

// Sidelined reports whether this node reaches no majority of the members, while a peer does. It may
// still have a lease through that peer, but the leaders of many queues are out of its reach.
func (n *Node) Sidelined() bool {
	members, reached, best := n.Members(), 0, 0
	for _, m := range members {
		if peer := n.Peer(m.ID); peer.Alive {
			reached, best = reached+1, max(best, peer.Reach+1)
		}
	}
	return 2*reached <= len(members) && 2*best > len(members)
}
