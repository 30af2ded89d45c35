package founding

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// A simulation has nodes that all name each other as seeds. Each decides on
// answers that it gathered one at a time, and that may be out of date by then.
type simulation struct {
	random  *rand.Rand
	nodes   []nodeStatus
	answers []map[int]nodeStatus
	lastID  mesh.NodeID
}

func (s *simulation) wipe(i int) {
	s.lastID++
	s.nodes[i] = nodeStatus{node: s.lastID, name: string(rune('a' + i)), expect: len(s.nodes)}
	s.answers[i] = map[int]nodeStatus{}
}

func (s *simulation) step(reliable bool) {
	i, j := s.random.IntN(len(s.nodes)), s.random.IntN(len(s.nodes))
	switch {
	case s.nodes[i].cluster != 0:
	case i != j:
		s.answers[i][j] = s.nodes[j]
	case len(s.answers[i]) == len(s.nodes)-1 || !reliable && s.random.IntN(4) == 0:
		var others []nodeStatus
		for k := range s.nodes {
			if answer, ok := s.answers[i][k]; ok {
				others = append(others, answer)
			}
		}
		clear(s.answers[i])
		if d := decide(s.nodes[i], others, len(s.nodes)-1-len(others)); d.wait == "" {
			s.nodes[i].cluster, s.nodes[i].founders = d.cluster, d.founders
		}
	}
}

func (s *simulation) clusters() (ids []uint64) {
	for _, n := range s.nodes {
		if n.cluster != 0 && !slices.Contains(ids, n.cluster) {
			ids = append(ids, n.cluster)
		}
	}
	return ids
}

func TestExactlyOneClusterInAnyOrder(t *testing.T) {
	for range 2000 {
		seed := rand.Uint64()
		s := &simulation{random: rand.New(rand.NewPCG(seed, 0))}
		size := 2 + s.random.IntN(4)
		s.nodes, s.answers = make([]nodeStatus, size), make([]map[int]nodeStatus, size)
		for i := range size {
			s.wipe(i)
		}
		wipeAt := s.random.IntN(20 * size * size)
		for step := 0; step <= wipeAt || slices.ContainsFunc(s.nodes, func(n nodeStatus) bool { return n.cluster == 0 }); step++ {
			if step == wipeAt {
				s.wipe(s.random.IntN(size))
			}
			s.step(step > wipeAt)
			if len(s.clusters()) > 1 || step > 100_000 {
				t.Fatalf("seed %d, step %d: the nodes are at %+v", seed, step, s.nodes)
			}
		}
	}
}

func TestReasonsToWait(t *testing.T) {
	node := func(id mesh.NodeID, name string, expect int) nodeStatus {
		return nodeStatus{node: id, name: name, expect: expect}
	}
	for want, others := range map[string][]nodeStatus{
		"exactly 2 nodes are expected, and 1 known":                  {node(2, "b", 0)},
		"exactly 2 nodes are expected, and 3 known":                  {node(2, "b", 2), node(3, "c", 2)},
		`"b" expects 3 founders, and this node 2`:                    {node(2, "b", 3)},
		`two nodes are named "a"`:                                    {node(2, "a", 2)},
		"two clusters answer, 0000000000000001 and 0000000000000002": {{cluster: 1}, {cluster: 2}},
	} {
		if got := decide(node(1, "a", 2), others, 0).wait; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
