package cluster

import "github.com/warrenmq/warren/cluster/internal/host"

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
)

// StartGroup starts this node's replica of a Raft group. It is safe to call concurrently.
func (n *Node) StartGroup(config GroupConfig) (*Group, error) { return n.host.Start(config) }
