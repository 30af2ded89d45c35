package founding

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/cluster/internal/folder"
	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// A nodeStatus is what a node says of itself.
type nodeStatus struct {
	node         mesh.NodeID
	name         string
	expect       int
	cluster      uint64
	founders     []folder.Founder // a pledge, while cluster is 0
	clusterLevel mesh.FeatureLevel
}

// A decision is a cluster to be part of, a pledge to make (cluster is 0), or a reason to wait.
type decision struct {
	cluster      uint64
	founders     []folder.Founder
	clusterLevel mesh.FeatureLevel // the highest that a node of an existing cluster has named
	wait         string
}

func waitFor(format string, args ...any) decision {
	return decision{wait: fmt.Sprintf(format, args...)}
}

// decide says what a node without a cluster does next, given the answers of all
// the others that it knows of. It returns a pledge only if none failed to answer.
func decide(self nodeStatus, others []nodeStatus, unanswered int) decision {
	var existing decision
	for _, other := range others {
		if other.cluster != 0 && existing.cluster != 0 && other.cluster != existing.cluster {
			return waitFor("two clusters answer, %016x and %016x", existing.cluster, other.cluster)
		} else if other.cluster != 0 {
			existing = decision{cluster: other.cluster, founders: other.founders, clusterLevel: max(existing.clusterLevel, other.clusterLevel)}
		}
	}
	all := append(slices.Clip(others), self)
	switch {
	case existing.cluster != 0:
		return existing
	case allPledged(self.founders, all):
		return decision{cluster: clusterID(self.founders), founders: self.founders}
	case self.expect == 0:
		return waitFor("no node with a cluster has answered")
	case unanswered > 0:
		return waitFor("%d known nodes do not answer", unanswered)
	}
	return pledge(self, all)
}

func allPledged(founders []folder.Founder, all []nodeStatus) bool {
	for _, f := range founders {
		if !slices.ContainsFunc(all, func(s nodeStatus) bool { return s.node == f.Node && slices.Equal(s.founders, founders) }) {
			return false
		}
	}
	return len(founders) > 0
}

func pledge(self nodeStatus, all []nodeStatus) decision {
	var founders []folder.Founder
	for _, s := range all {
		switch {
		case s.expect == 0: // it only ever joins
		case s.expect != self.expect:
			return waitFor("%q expects %d founders, and this node %d", s.name, s.expect, self.expect)
		case named(founders, s.name):
			return waitFor("two nodes are named %q", s.name)
		default:
			founders = append(founders, folder.Founder{Node: s.node, Name: s.name})
		}
	}
	if len(founders) != self.expect {
		return waitFor("exactly %d nodes are expected, and %d known", self.expect, len(founders))
	}
	slices.SortFunc(founders, func(a, b folder.Founder) int { return cmp.Compare(a.Name, b.Name) })
	if slices.Equal(founders, self.founders) {
		return waitFor("not all founders have agreed")
	}

	// A node out of sight may have founded a cluster on this node's earlier
	// pledge. That cluster never elects a leader if most of its names are here.
	kept := 0
	for _, f := range self.founders {
		if named(founders, f.Name) {
			kept++
		}
	}
	if len(self.founders) > 0 && kept <= len(self.founders)/2 {
		return waitFor("this node has agreed to found a cluster with other nodes")
	}
	return decision{founders: founders}
}

func named(founders []folder.Founder, name string) bool {
	return slices.ContainsFunc(founders, func(f folder.Founder) bool { return f.Name == name })
}

// clusterID is as random as the founders' IDs, and each of them can work it out.
func clusterID(founders []folder.Founder) uint64 {
	var ids []byte
	for _, f := range founders {
		ids = binary.BigEndian.AppendUint64(ids, uint64(f.Node))
	}
	sum := sha256.Sum256(ids)
	return max(binary.BigEndian.Uint64(sum[:]), 1)
}
