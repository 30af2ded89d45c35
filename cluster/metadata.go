package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/warrenmq/warren/cluster/internal/metadata"
)

type (
	// A Section is one room's part of the metadata state machine. No two of its
	// methods run at the same time, and none may call Propose or Settle.
	Section = metadata.Section
	// A Member is a node of the cluster.
	Member = metadata.Member
)

// Mount adds a section to the metadata, before Start.
func (n *Node) Mount(name string, s Section) { n.metadata.Mount(name, s) }

// Propose commits a command exactly once, through failovers. It returns the
// result when this node has applied it, and every other has or has lost its
// lease. After an error the command may still take effect, once.
func (n *Node) Propose(ctx context.Context, section string, command []byte) ([]byte, error) {
	return n.metadata.Propose(ctx, section, command)
}

// Settle returns when every node with a lease has applied all that this node
// has, which is usually at once. It is for a request that turns out to change nothing.
func (n *Node) Settle(ctx context.Context) error { return n.metadata.Settle(ctx) }

// Leased reports whether this node holds a lease, and so has applied every change that was answered.
func (n *Node) Leased() bool { return n.metadata.Leased() }

// AwaitLease returns when this node holds a lease.
func (n *Node) AwaitLease(ctx context.Context) error { return n.metadata.AwaitLease(ctx) }

// CaughtUp reports whether the metadata group could spare another node: this one
// has a lease and, if it is meant to vote, does so with a current log.
func (n *Node) CaughtUp() bool { return n.metadata.CaughtUp() }

// LeadsMetadata reports whether this node leads the metadata group.
func (n *Node) LeadsMetadata() bool { return n.metadata.Leading() }

// Members returns the cluster's members, sorted by name. Before the first lease it may know of none.
func (n *Node) Members() []Member {
	members := n.metadata.Members()
	slices.SortStableFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}
