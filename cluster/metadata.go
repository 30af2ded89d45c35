package cluster

import (
	"context"

	"github.com/warrenmq/warren/cluster/internal/metadata"
)

// A Section is one component's part of the metadata state machine. No two of its
// methods run at the same time, and none may call Propose or Barrier.
type Section = metadata.Section

// Metadata is this node's copy of the state that every node holds, and its way to change that.
type Metadata struct{ group *metadata.Group }

// Mount adds a section to the metadata, before Start.
func (m *Metadata) Mount(name string, s Section) { m.group.Mount(name, s) }

// MountFeature is Mount for a section that comes with a feature. Until the cluster has the feature's
// level, the section takes no command and is in no snapshot.
func (m *Metadata) MountFeature(f Feature, name string, s Section) {
	m.group.MountFrom(f.Level, name, s)
}

// Propose commits a command exactly once, through failovers. It returns the
// result when this node has applied it, and every other has or has lost its
// lease. After an error the command may still take effect, once.
//
// Validate the command first, with Features.Require too: one that its section does not know stops every node.
func (m *Metadata) Propose(ctx context.Context, section string, command []byte) ([]byte, error) {
	return m.group.Propose(ctx, section, command)
}

// Barrier returns when every node with a lease has applied all that this node
// has, which is usually at once. It is for a request that turns out to change nothing.
func (m *Metadata) Barrier(ctx context.Context) error { return m.group.Barrier(ctx) }

// Leased reports whether this node holds a lease, and so has applied every change that was answered.
func (m *Metadata) Leased() bool { return m.group.Leased() }

// InTouch reports whether this node holds a lease, or has been without one for only a moment, as during an
// election. It is for reports of health, and no ground for acting on the metadata.
func (m *Metadata) InTouch() bool { return m.group.InTouch() }

// AwaitLease returns when this node holds a lease.
func (m *Metadata) AwaitLease(ctx context.Context) error { return m.group.AwaitLease(ctx) }

// CaughtUp reports whether the metadata group could spare another node: this one
// has a lease and, if it is meant to vote, does so with a current log.
func (m *Metadata) CaughtUp() bool { return m.group.CaughtUp() }

// Leading reports whether this node leads the metadata group.
func (m *Metadata) Leading() bool { return m.group.Leading() }

// ReleaseLease gives up the lease for the rest of this incarnation, so that no change waits for it to end.
func (m *Metadata) ReleaseLease() { m.group.ReleaseLease() }
