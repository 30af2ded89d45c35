package host

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// A GroupID names a Raft group, and is never reused.
type GroupID uint64

// MetadataGroup is the group whose traffic goes ahead of the queues'.
const MetadataGroup GroupID = 0

// A ReplicaID names a member of a group. A replica that is made again on the same node has a new
// Number, so that it is never taken for the one whose log and votes it lacks.
type ReplicaID struct {
	Node   mesh.NodeID
	Number uint64
}

// String is also the replica's ID and address in Raft's stored configurations.
func (id ReplicaID) String() string {
	return id.Node.String() + "/" + strconv.FormatUint(id.Number, 10)
}

func (id ReplicaID) serverID() raft.ServerID { return raft.ServerID(id.String()) }

func (id ReplicaID) serverAddress() raft.ServerAddress { return raft.ServerAddress(id.String()) }

func parseReplicaID(server raft.ServerID) (ReplicaID, error) {
	nodeText, numberText, _ := strings.Cut(string(server), "/")
	node, nodeErr := strconv.ParseUint(nodeText, 16, 64)
	number, numberErr := strconv.ParseUint(numberText, 10, 64)
	if nodeErr != nil || numberErr != nil {
		return ReplicaID{}, fmt.Errorf("%q is not a replica's ID", server)
	}
	return ReplicaID{mesh.NodeID(node), number}, nil
}

// membership is a Raft configuration. It is immutable.
type membership struct{ voters, learners []ReplicaID }

func membershipOf(c raft.Configuration) *membership {
	m := &membership{}
	for _, server := range c.Servers {
		switch id, err := parseReplicaID(server.ID); {
		case err != nil: // no node answers to it
		case server.Suffrage == raft.Voter:
			m.voters = append(m.voters, id)
		default:
			m.learners = append(m.learners, id)
		}
	}
	return m
}

func (m *membership) all() []ReplicaID { return slices.Concat(m.voters, m.learners) }

func (m *membership) votes(id ReplicaID) bool { return slices.Contains(m.voters, id) }

func (m *membership) has(id ReplicaID) bool { return m.votes(id) || slices.Contains(m.learners, id) }

func majority(voters int) int { return voters/2 + 1 }

// A position is a place in a log.
type position struct{ index, term uint64 }

// behind is Raft's comparison of two logs by their last entries.
func (p position) behind(other position) bool {
	return p.term < other.term || p.term == other.term && p.index < other.index
}
