package mesh

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster/internal/meshpb"
)

const (
	protocolVersion = 1

	// The refusals that waiting does not mend.
	codeIncompatible = codes.FailedPrecondition
	codeReplaced     = codes.PermissionDenied
)

// hello is the handshake that opens every link and call.
func (m *Mesh) hello(target NodeID) *meshpb.Hello {
	return &meshpb.Hello{
		Version: protocolVersion,
		Cluster: m.cluster.Load(),
		Node:    uint64(m.config.Self),
		Run:     m.config.Incarnation,
		Target:  uint64(target),
		Address: m.config.Address,
	}
}

func checkVersion(version uint32) error {
	if version != protocolVersion {
		return status.Errorf(codeIncompatible, "peer protocol version %d is unknown: this node speaks version %d", version, protocolVersion)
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
	case hello.Run < m.Peer(from).Incarnation:
		return status.Errorf(codeIncompatible, "it has seen a later run of node %v than %d: is the data folder an old copy?", from, hello.Run)
	}
	return nil
}
