package cluster

import (
	"context"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/mesh"
)

type (
	// A GroupID names a Raft group. The metadata group has 0.
	GroupID = host.GroupID
	// A ReplicaID names one replica of a group, and is never reused.
	ReplicaID = host.ReplicaID
	// GroupConfig describes a replica to start.
	GroupConfig = host.GroupConfig
	// A Group is this node's running replica of a Raft group.
	Group = host.Group
	// Status is a replica's view of its group's leadership.
	Status = host.Status
	// A Condition says how well a node would lead.
	Condition = mesh.Condition
)

// The conditions, from best to worst.
const (
	Healthy     = mesh.Healthy
	Starting    = mesh.Starting
	Draining    = mesh.Draining
	DiskStalled = mesh.DiskStalled
)

// Groups hosts this node's replicas of Raft groups.
type Groups struct{ host *host.Host }

// Start starts this node's replica of a group. It is safe to call concurrently.
func (g *Groups) Start(config GroupConfig) (*Group, error) { return g.host.Start(config) }

// SetCondition tells the peers how well this node would lead. A slow or stalled disk overrides it.
func (g *Groups) SetCondition(c Condition) { g.host.SetCondition(c) }

// AwaitTransfers returns when this node has transferred every leadership that another could take. Set
// the condition to Draining first.
func (g *Groups) AwaitTransfers(ctx context.Context) error { return g.host.AwaitTransfers(ctx) }

// ForceSoleVoter makes a stopped replica its group's only voter in a term above afterTerm, and adds a command to its
// log unless that is nil. It is safe only after Node.ForceNewCluster, or if the replica always runs with an OldestPeer
// that shuts out its old group.
func (*Groups) ForceSoleVoter(storage host.Storage, self ReplicaID, afterTerm uint64, command []byte) error {
	return host.ForceSoleVoter(storage, self, 0, afterTerm, func(uint64) []byte { return command })
}

// LastEntry returns the term and the index at which a replica's log ends. The replica must be stopped, or have no leader.
func LastEntry(storage host.Storage) (term, index uint64, err error) { return host.LastEntry(storage) }

// ReplayGroup feeds a state machine all that a replica has stored, committed or not. The replica must be stopped,
// or have no leader.
func ReplayGroup(storage host.Storage, fsm raft.FSM) error { return host.Replay(storage, fsm) }
