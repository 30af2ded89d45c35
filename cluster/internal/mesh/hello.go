package mesh

import (
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster/internal/meshpb"
)

const (
	protocolVersion = 2

	// The refusals that do not pass with time.
	codeIncompatible = codes.FailedPrecondition
	codeReplaced     = codes.PermissionDenied
	codeLevel        = codes.OutOfRange // one of the two nodes is below the cluster's feature level
)

// ErrReplaced says that the cluster has banned this node's ID.
var ErrReplaced = errors.New("this node has been forgotten, or replaced by another of its name; empty the data folder to join again")

// hello is the handshake that opens every link and call.
func (m *Mesh) hello(target NodeID) *meshpb.Hello {
	return &meshpb.Hello{
		Version:      protocolVersion,
		Cluster:      m.cluster.Load(),
		Node:         uint64(m.config.Self),
		Incarnation:  m.config.Incarnation,
		Target:       uint64(target),
		Address:      m.config.Address,
		Level:        uint32(m.Level()),
		ClusterLevel: uint32(m.ClusterLevel()),
	}
}

// receipt answers a link's handshake with a refusal, or accepts it if that is nil.
func (m *Mesh) receipt(refusal error) *meshpb.Receipt {
	s := status.Convert(refusal)
	return &meshpb.Receipt{
		Incarnation:  m.config.Incarnation,
		Code:         uint32(s.Code()),
		Reason:       s.Message(),
		Version:      protocolVersion,
		Level:        uint32(m.Level()),
		ClusterLevel: uint32(m.ClusterLevel()),
	}
}

func checkVersion(version uint32) error {
	if version != protocolVersion {
		return status.Errorf(codeIncompatible, "it speaks peer protocol version %d, not %d: %s", protocolVersion, version, upgradeAdvice)
	}
	return nil
}

// admit checks a handshake. A refusal is a gRPC status.
func (m *Mesh) admit(hello *meshpb.Hello) error {
	if err := checkVersion(hello.Version); err != nil {
		return err
	}
	switch from, cluster := NodeID(hello.Node), m.cluster.Load(); {
	case NodeID(hello.Target) != m.config.Self:
		return status.Errorf(codes.NotFound, "this is node %v, not %v", m.config.Self, NodeID(hello.Target))
	case cluster == 0:
		return status.Error(codes.Unavailable, "this node has no cluster yet")
	case m.isBanned(from): // first, since a survivor bans the members of the cluster that it has left
		return status.Errorf(codeReplaced, "node %v has been replaced", from)
	case hello.Cluster != cluster:
		return status.Errorf(codeIncompatible, "it belongs to cluster %016x, not %016x", cluster, hello.Cluster)
	case hello.Incarnation < m.Peer(from).Incarnation:
		return status.Errorf(codeIncompatible, "it has seen a later incarnation of node %v than %d: is the data folder an old copy?", from, hello.Incarnation)
	}
	return m.compareLevels(NodeID(hello.Node), hello.Address, LevelOf(hello.Level), LevelOf(hello.ClusterLevel))
}

// compareLevels takes what a node of this cluster says of its own level and of the cluster's. It
// returns a gRPC status if either of the two nodes is too old, and calls Refused if this one is.
func (m *Mesh) compareLevels(id NodeID, address string, level, clusterLevel FeatureLevel) error {
	if err := m.CheckLevel(clusterLevel); err != nil {
		m.config.Refused(err)
		return status.Error(codeLevel, err.Error())
	}
	if required := m.ClusterLevel(); level < required {
		m.reportTooOld(id, address, level)
		return status.Error(codeLevel, (&LevelError{Node: level, Cluster: required}).Error())
	}
	return nil
}
