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
	id := ReplicaID{mesh.NodeID(node), number}
	if nodeErr != nil || numberErr != nil || id.serverID() != server {
		return ReplicaID{}, fmt.Errorf("%q is not a replica's ID", server)
	}
	return id, nil
}

// membership is a Raft configuration. It is immutable.
type membership struct{ voters, learners []ReplicaID }

// checkConfiguration refuses an encoded configuration that raft would panic on, or that checkServers refuses.
func checkConfiguration(data []byte) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // raft's decoder has no other way to fail
			err = fmt.Errorf("malformed configuration: %v", cause)
		}
	}()
	return checkServers(raft.DecodeConfiguration(data))
}

// checkServers refuses a configuration that a membership cannot express.
func checkServers(c raft.Configuration) error {
	for _, server := range c.Servers {
		if _, err := parseReplicaID(server.ID); err != nil {
			return err
		}
		if server.Suffrage != raft.Voter && server.Suffrage != raft.Nonvoter {
			return fmt.Errorf("replica %s has the unknown suffrage %d", server.ID, server.Suffrage)
		}
	}
	return nil
}

// membershipOf takes a configuration that has passed checkServers, or that this node has made.
func membershipOf(c raft.Configuration) *membership {
	m := &membership{}
	for _, server := range c.Servers {
		id, _ := parseReplicaID(server.ID)
		if server.Suffrage == raft.Voter {
			m.voters = append(m.voters, id)
		} else {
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
