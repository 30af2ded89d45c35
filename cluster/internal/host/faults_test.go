package host

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the random fault runs")
	seeds     = flag.Uint64("seeds", 2, "the number of random fault runs")
)

const faultGroups = 3

// A faultRun's seed fixes its schedule of faults, though not how goroutines interleave.
type faultRun struct {
	*cluster
	random    *rand.Rand
	nodes     []mesh.NodeID
	committed [faultGroups][]string // the longest list that any replica has applied
	leaders   map[[2]uint64]mesh.NodeID
}

func TestRandomFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			nodes := []mesh.NodeID{1, 2, 3, 4, 5}[:3+seed%2*2]
			simulate(t, mesh.NodeID(len(nodes)), func(c *cluster) {
				run := &faultRun{cluster: c, random: rand.New(rand.NewPCG(seed, 0)), nodes: nodes, leaders: map[[2]uint64]mesh.NodeID{}}
				if seed%4 < 2 {
					c.net.change(func() { c.net.roundTrip = pipelineRoundTrip })
				}
				for group := range GroupID(faultGroups) {
					c.plain = group == MetadataGroup
					c.found(group, nodes...)
				}
				for range 100 {
					run.fault()
					for range run.random.IntN(8) {
						run.work()
						time.Sleep(latency << run.random.IntN(14))
						run.check()
					}
				}
				run.recover()
			})
		})
	}
}

func (r *faultRun) node() mesh.NodeID { return r.nodes[r.random.IntN(len(r.nodes))] }

func (r *faultRun) fault() {
	node, other := r.node(), r.node()
	if r.hosts[node] == nil {
		r.boot(node)
		return
	}
	switch r.random.IntN(12) {
	case 0:
		r.kill(node)
	case 1:
		r.kill(node)
		r.boot(node)
	case 2:
		r.net.freeze(node)
	case 3:
		r.net.isolate(node)
	case 4:
		r.net.cut(route{node, other})
	case 5:
		r.net.drop(route{node, other})
	case 6:
		group := GroupID(r.random.IntN(faultGroups))
		r.at(group, node).Stop()
		r.start(group, node, on(r.nodes...))
	case 7:
		r.reshape(node, other)
	default:
		r.net.heal()
	}
}

// reshape starts transfers or changes of membership, which later faults may interrupt.
func (r *faultRun) reshape(node, other mesh.NodeID) {
	voters := on(r.nodes...)
	r.random.Shuffle(len(voters), func(i, j int) { voters[i], voters[j] = voters[j], voters[i] })
	split, transfer := 1+r.random.IntN(len(voters)), r.random.IntN(2) == 0
	for group := range GroupID(faultGroups) {
		g := r.at(group, node).Group
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			if transfer {
				_ = g.Transfer(ctx, other) // any outcome must be safe
			} else {
				_ = g.Reconfigure(ctx, voters[:split], voters[split:])
			}
		}()
	}
}

func (r *faultRun) work() {
	for group := range GroupID(faultGroups) {
		for _, node := range r.nodes {
			replica, entries, snapshot := r.at(group, node), r.random.IntN(6), r.random.IntN(25) == 0
			if replica.Group == nil {
				continue
			}
			for range entries {
				r.proposed++
				_ = replica.Propose(fmt.Append(nil, r.proposed)) // most are not leaders
			}
			if snapshot {
				_ = replica.Snapshot()
			}
		}
	}
}

// check demands one leader a term, and that all that was ever applied anywhere lies on one line.
func (r *faultRun) check() {
	for p, replica := range r.replicas {
		if replica.Group == nil {
			continue
		}
		if status := replica.Status(); status.Leading {
			key := [2]uint64{uint64(p.group), status.Term}
			if other := r.leaders[key]; other != 0 && other != p.node {
				r.Fatalf("nodes %d and %d both lead group %d in term %d", other, p.node, p.group, status.Term)
			}
			r.leaders[key] = p.node
		}
		applied, committed := replica.machine.applied(), r.committed[p.group]
		if n := min(len(applied), len(committed)); !slices.Equal(applied[:n], committed[:n]) {
			r.Fatalf("%+v applied\n%v\nbut another replica applied\n%v", p, applied, committed)
		} else if n < len(applied) {
			r.committed[p.group] = applied
		}
	}
}

// recover repairs everything, and demands that every group serves, with all that it had committed.
func (r *faultRun) recover() {
	r.net.heal()
	for _, node := range r.nodes {
		if r.hosts[node] == nil {
			r.boot(node)
		}
	}
	time.Sleep(2 * transferTimeout)
	for group := range GroupID(faultGroups) {
		leader := r.at(group, r.agree(group, 0, r.nodes...))
		r.commit(leader, 1)
		r.converge(leader, time.Second, r.nodes...)
		r.check()
		if applied := leader.machine.applied(); !slices.Equal(applied, r.committed[group]) {
			r.Fatalf("group %d has %d of %d committed entries", group, len(applied), len(r.committed[group]))
		}
	}
	r.Logf("%d entries committed in group 1, %d leaders in all", len(r.committed[1]), len(r.leaders))
	r.wantSilence()
	r.wantWholeBudgets()
}
