package placement

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/cluster"
)

func healthy(n int) (nodes []Node) {
	for id := range cluster.NodeID(n) {
		nodes = append(nodes, Node{Process: Process{id + 1, 1}})
	}
	return nodes
}

func loads(table Table) map[cluster.NodeID]int {
	load := map[cluster.NodeID]int{}
	for a := range table.Values() {
		load[a.Node]++
	}
	return load
}

func TestLinksAreSpreadAndKeptNearTheirQueues(t *testing.T) {
	for _, c := range []struct {
		links int
		near  cluster.NodeID
		want  map[cluster.NodeID]int
	}{
		{9, 0, map[cluster.NodeID]int{1: 3, 2: 3, 3: 3}},
		{2, 3, map[cluster.NodeID]int{3: 2}},
		{31, 3, map[cluster.NodeID]int{1: 10, 2: 10, 3: 11}},
	} {
		var links []Link
		for i := range c.links {
			links = append(links, Link{ID: fmt.Sprint(i), Near: c.near})
		}
		if got := loads(Table{}.Apply(1, Decide(Table{}, links, healthy(3)))); !maps.Equal(got, c.want) {
			t.Errorf("%d links near node %d are placed as %v, want %v", c.links, c.near, got, c.want)
		}
	}
}

// A simulation commits decisions late and out of order, as old leaders' proposals are.
type simulation struct {
	*testing.T
	random  *rand.Rand
	nodes   []Node
	links   map[string]Link
	table   Table
	index   uint64
	pending [][]byte
	highest map[string]uint64 // index that each link has had
}

func (s *simulation) planned() (links []Link) {
	for _, id := range slices.Sorted(maps.Keys(s.links)) {
		links = append(links, s.links[id])
	}
	return links
}

func (s *simulation) node(id cluster.NodeID) Node { return s.nodes[id-1] }

func (s *simulation) runs(a Assignment) bool {
	return a.Index != 0 && s.node(a.Node).Process == a.Process && s.node(a.Node).Fitness != Gone
}

func (s *simulation) decide() []Change {
	changes := Decide(s.table, s.planned(), s.nodes)
	for _, c := range changes {
		a, to := s.table.Get(c.Link), s.node(c.To.Node)
		_, planned := s.links[c.Link]
		switch {
		case s.runs(a):
			s.Fatalf("%+v takes a link from a process that may be running it", c)
		case s.links[c.Link].Paused || !planned && a.Index == 0:
			s.Fatalf("%+v places a link that is paused or does not exist", c)
		case c.To != to.Process || to.Fitness >= Unfit || slices.ContainsFunc(s.nodes, func(n Node) bool { return n.Fitness < to.Fitness }):
			s.Fatalf("%+v names none of the fittest of %v", c, s.nodes)
		}
	}
	return changes
}

func (s *simulation) commit(command []byte) {
	changes, err := DecodeCommand(command)
	if err != nil {
		s.Fatal(err)
	}
	s.index++
	before := s.table
	s.table = before.Apply(s.index, changes)
	for _, c := range changes {
		was, is := before.Get(c.Link), s.table.Get(c.Link)
		switch {
		case was.Index != c.Replaces && is != was:
			s.Fatalf("the late change %+v has replaced %+v", c, was)
		case was.Index == c.Replaces && is.Process != c.To:
			s.Fatalf("%+v has left %+v", c, is)
		case is != was && is.Index != 0 && is.Index <= s.highest[c.Link]:
			s.Fatalf("%+v is no higher than index %d", is, s.highest[c.Link])
		}
		s.highest[c.Link] = max(s.highest[c.Link], is.Index)
	}
}

func (s *simulation) step() {
	id, node := fmt.Sprint(s.random.IntN(20)), &s.nodes[s.random.IntN(len(s.nodes))]
	switch s.random.IntN(10) {
	case 0, 1:
		s.links[id] = Link{ID: id, Paused: s.random.IntN(4) == 0, Near: cluster.NodeID(s.random.IntN(len(s.nodes) + 1))}
	case 2:
		delete(s.links, id)
	case 3:
		node.Fitness = Fitness(s.random.IntN(int(Gone) + 1))
	case 4:
		node.Incarnation, node.Fitness = node.Incarnation+1, Starting
	case 5:
		s.pending = append(s.pending, EncodeCommand(s.decide()))
	case 6: // its node restarts it, or has cleaned up after it
		a := s.table.Get(id)
		change := Change{Link: id, Replaces: a.Index}
		if _, planned := s.links[id]; planned {
			change.To = a.Process
		}
		s.pending = append(s.pending, EncodeCommand([]Change{change}))
	case 7, 8:
		if len(s.pending) > 0 {
			i := s.random.IntN(len(s.pending))
			s.commit(s.pending[i])
			s.pending = slices.Delete(s.pending, i, i+1)
		}
	case 9:
		var snapshot bytes.Buffer
		if err := s.table.Write(&snapshot); err != nil {
			s.Fatal(err)
		}
		restored, err := ReadTable(&snapshot)
		if err != nil || !maps.Equal(maps.Collect(restored.All), maps.Collect(s.table.All)) {
			s.Fatalf("the snapshot differs from the table: %v", err)
		}
		s.table = restored
	}
}

// settle checks that one decision is enough, once a node is healthy.
func (s *simulation) settle() {
	s.nodes[0].Fitness = Healthy
	s.commit(EncodeCommand(s.decide()))
	for id, l := range s.links {
		if !l.Paused && !s.runs(s.table.Get(id)) {
			s.Fatalf("link %s has no process: %+v", id, s.table.Get(id))
		}
	}
	for id, a := range s.table.All {
		if _, planned := s.links[id]; !planned && !s.runs(a) {
			s.Fatalf("no process cleans up after link %s", id)
		}
	}
	if more := s.decide(); len(more) > 0 {
		s.Fatalf("a second decision changes %v", more)
	}
}

func TestEachLinkGetsOneProcessThroughFailuresAndLateCommits(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &simulation{
				T: t, random: rand.New(rand.NewPCG(seed, 0)), nodes: healthy(1 + int(seed%5)), links: map[string]Link{}, highest: map[string]uint64{},
			}
			for i := range 1000 {
				s.step()
				if i%100 == 99 {
					s.settle()
				}
			}
		})
	}
}

func TestUnknownFormatsAreRefused(t *testing.T) {
	command := EncodeCommand([]Change{{Link: "a", To: Process{1, 1}}})
	for name, data := range map[string][]byte{
		"a later version": append([]byte{formatVersion + 1}, command[1:]...),
		"a further field": append(slices.Clone(command), 1),
		"a cut":           command[:len(command)-1],
	} {
		if _, err := DecodeCommand(data); err == nil {
			t.Errorf("a command with %s is accepted", name)
		}
		if _, err := ReadTable(bytes.NewReader(data)); err == nil {
			t.Errorf("a snapshot with %s is accepted", name)
		}
	}
}

func FuzzDecodeCommand(f *testing.F) {
	f.Add(EncodeCommand([]Change{{Link: "a", Replaces: 7, To: Process{1, 2}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = ReadTable(bytes.NewReader(data)) // it must not panic
		changes, err := DecodeCommand(data)
		if err != nil {
			return
		}
		if again, err := DecodeCommand(EncodeCommand(changes)); err != nil || !slices.Equal(again, changes) {
			t.Fatalf("%v came back as %v: %v", changes, again, err)
		}
	})
}
