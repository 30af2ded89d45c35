// Package schedule turns a seed into faults. It is pure: the same seed and options give the same faults.
//
// Faults come on two tracks that overlap, one for the nodes and one for the network. Each track has one
// fault at a time.
//
// Invariant: a schedule never takes more than one copy of anything. A fault that destroys data starts only
// on a cluster that has healed. Flipped bits can lie unnoticed, so after them only the same node loses
// data, until it has been wiped or has left.
package schedule

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// A Kind is a way to hurt a cluster.
type Kind string

// The faults of nodes.
const (
	Kill         Kind = "kill"
	KillMajority Kind = "kill-majority"
	KillAll      Kind = "kill-all"
	Terminate    Kind = "sigterm"
	Freeze       Kind = "freeze"
	FailedWrite  Kind = "failed-write"
	FullDisk     Kind = "full-disk"
	Wipe         Kind = "wipe"
	Flip         Kind = "flip"
	Drain        Kind = "drain"
	// Membership is scheduled as Join and Leave in turn.
	Membership Kind = "membership"
	Join       Kind = "join"
	Leave      Kind = "leave"
)

// The faults of the network.
const (
	Halves        Kind = "halves"
	IsolateLeader Kind = "isolate-leader"
	Bridge        Kind = "bridge"
	OneWay        Kind = "one-way"
	Flapping      Kind = "flapping"
	Slow          Kind = "slow"
)

var (
	nodeKinds    = []Kind{Kill, KillMajority, KillAll, Terminate, Freeze, FailedWrite, FullDisk, Wipe, Flip, Drain, Membership}
	networkKinds = []Kind{Halves, IsolateLeader, Bridge, OneWay, Flapping, Slow}
)

// Kinds lists what Options.Kinds may hold.
func Kinds() []Kind { return slices.Concat(nodeKinds, networkKinds) }

// OfNetwork reports whether the fault is between nodes.
func (k Kind) OfNetwork() bool { return slices.Contains(networkKinds, k) }

// Destroys reports whether the fault takes a node's copies, so that the cluster must have healed first.
func (k Kind) Destroys() bool { return k == Wipe || k == Flip || k == Leave }

// A Fault is done at Start and undone at End.
type Fault struct {
	Kind       Kind
	Start, End time.Duration
	// Nodes are the members in the order in which they are picked: a fault of one node takes the first.
	Nodes []int
	// AtLeader asks that a queue's leader be moved to the front of Nodes when the time comes.
	AtLeader bool
	// Seed decides the details, such as which bit flips.
	Seed uint64
}

func (f Fault) String() string { return fmt.Sprintf("%s %v", f.Kind, f.Nodes) }

// Options shape a schedule.
type Options struct {
	// Size is the number of founders. They are numbered from 0, and one more node may join them.
	Size   int
	Length time.Duration
	Kinds  []Kind
}

type planner struct {
	*rand.Rand
	Options
	members []int
	outside int // the node that is no member, or none
	damaged int // the node that may hold flipped bits, or none
}

const none = -1

// New returns the faults in the order of their start.
func New(seed uint64, options Options) (faults []Fault) {
	p := planner{Rand: rand.New(rand.NewPCG(seed, 0)), Options: options, outside: options.Size, damaged: none}
	p.members = p.Perm(p.Size)
	nodes, network := p.newTrack(nodeKinds), p.newTrack(networkKinds)
	for {
		t := nodes
		if network.free < nodes.free {
			t = network
		}
		if t.free >= p.Length {
			return faults
		}
		f := p.plan(t.draw(p.Rand))
		f.Start = t.free
		if f.Kind.Destroys() {
			f.Start = max(f.Start, network.end)
			network.free = max(network.free, f.Start)
		}
		f.End = f.Start + p.length(f.Kind)
		t.end, t.free = f.End, f.End+p.between(300*time.Millisecond, 3*time.Second)
		faults = append(faults, f)
	}
}

// A track deals its kinds like cards, so that even a short run has most of them.
type track struct {
	kinds, deck []Kind
	end, free   time.Duration // of its last fault, and for its next
}

func (p *planner) newTrack(kinds []Kind) *track {
	t := &track{free: p.between(200*time.Millisecond, time.Second)}
	t.kinds = slices.DeleteFunc(slices.Clone(kinds), func(k Kind) bool { return !slices.Contains(p.Kinds, k) })
	if len(t.kinds) == 0 {
		t.free = p.Length
	}
	return t
}

func (t *track) draw(r *rand.Rand) (kind Kind) {
	if len(t.deck) == 0 {
		t.deck = shuffled(r, t.kinds)
	}
	kind, t.deck = t.deck[0], t.deck[1:]
	return kind
}

func shuffled[T any](r *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	r.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func (p *planner) plan(kind Kind) Fault {
	f := Fault{Kind: kind, Nodes: shuffled(p.Rand, p.members), Seed: p.Uint64()}
	if kind == Membership && p.outside != none {
		f.Kind, f.Nodes = Join, []int{p.outside}
		p.members, p.outside = append(p.members, p.outside), none
		return f
	} else if kind == Membership {
		f.Kind = Leave
	}
	if !f.Kind.Destroys() {
		f.AtLeader = kind == IsolateLeader || kind != FullDisk && p.IntN(2) == 0
		return f
	}
	if p.damaged != none {
		f.Promote(p.damaged)
	}
	p.damaged = none
	if f.Kind == Flip {
		p.damaged = f.Nodes[0]
	}
	if f.Kind == Leave {
		p.members, p.outside = slices.Clone(f.Nodes[1:]), f.Nodes[0]
	}
	return f
}

// Promote makes a member the first to be picked.
func (f *Fault) Promote(node int) {
	if i := slices.Index(f.Nodes, node); i > 0 {
		f.Nodes[0], f.Nodes[i] = f.Nodes[i], f.Nodes[0]
	}
}

// length is mostly short. Now and then it outlasts the grace period of 10 s, after which queues give up on a node.
func (p *planner) length(kind Kind) time.Duration {
	const long = 14 * time.Second
	switch {
	case kind == Join || kind == Leave || kind == Flip:
		return p.between(0, 500*time.Millisecond)
	case kind != KillAll && p.Length > 2*long && p.IntN(14) == 0:
		return p.between(9*time.Second, long)
	case kind == Flapping || kind == FullDisk:
		return p.between(2*time.Second, 5*time.Second)
	}
	return p.between(100*time.Millisecond, 3*time.Second)
}

func (p *planner) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(p.Int64N(int64(most-least)))).Round(time.Millisecond)
}

// A Step does or undoes a fault.
type Step struct {
	At    time.Duration
	Undo  bool
	Fault *Fault
}

// Steps puts the faults' starts and ends in order.
func Steps(faults []Fault) (steps []Step) {
	for i, f := range faults {
		steps = append(steps, Step{f.Start, false, &faults[i]}, Step{f.End, true, &faults[i]})
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.At, b.At) })
	return steps
}
