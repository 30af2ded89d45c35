package placement

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// A world is members and records, with the router's and the queue leaders' parts played by the test.
type world struct {
	*testing.T
	members []Member
	queues  []*router.Queue
	index   uint64
}

func newWorld(t *testing.T, size int) *world {
	w := &world{T: t}
	for range size {
		w.join().NeedsRebalancing = false
	}
	return w
}

func (w *world) next() uint64 { w.index++; return w.index }

func (w *world) join() *Member {
	w.members = append(w.members, Member{ID: cluster.NodeID(w.next()), Up: true, Healthy: true, MemberState: cluster.MemberState{NeedsRebalancing: true}})
	return &w.members[len(w.members)-1]
}

func (w *world) wipe(i int) {
	w.members[i] = Member{ID: cluster.NodeID(w.next()), Zone: w.members[i].Zone, Up: true, Healthy: true, MemberState: cluster.MemberState{NeedsRebalancing: true}}
}

func (w *world) declare(count, size int, on Member) {
	for range count {
		q := &router.Queue{ID: router.QueueID(w.next()), Settings: router.Settings{GroupSize: size}}
		for _, node := range New(w.members, on.ID, q.Settings, w.index, slices.Values(w.queues)) {
			q.Replicas = append(q.Replicas, cluster.ReplicaID{Node: node, Number: w.index})
		}
		q.Home, w.queues = q.Replicas[0].Node, append(w.queues, q)
		if !slices.ContainsFunc(w.members, func(m Member) bool { return !m.Up || m.Leaving }) {
			w.checkSpread(q)
		}
	}
}

// plan applies one plan, checking each change, and returns how many there were.
func (w *world) plan() int {
	w.Helper()
	before := fmt.Sprint(w.records())
	changes, balanced := Plan(w.members, slices.Values(w.queues))
	if again, _ := Plan(w.members, slices.Values(w.queues)); fmt.Sprint(again) != fmt.Sprint(changes) || fmt.Sprint(w.records()) != before {
		w.Fatal("planning is not repeatable, or changes the records")
	}
	w.apply(changes)
	for i := range w.members {
		if m := &w.members[i]; balanced && m.penalty() == 0 {
			m.NeedsRebalancing = false
		}
	}
	return len(changes)
}

func (w *world) apply(changes []router.PlacementChange) {
	w.Helper()
	for _, c := range changes {
		w.check(c)
		q := *c.From
		q.Home, q.Replicas, q.Leaving, q.PlacementIndex = c.Home, slices.Clone(c.Replicas), c.Leaving, w.next()
		for i := range q.Replicas {
			if q.Replicas[i].Number == 0 {
				q.Replicas[i].Number = q.PlacementIndex
			}
		}
		w.queues[slices.Index(w.queues, c.From)] = &q
	}
}

func (w *world) records() (all [][]cluster.ReplicaID) {
	for _, q := range w.queues {
		all = append(all, q.Replicas, q.Leaving)
	}
	return all
}

func (w *world) check(c router.PlacementChange) {
	w.Helper()
	had, has := slices.Concat(c.From.Replicas, c.From.Leaving), slices.Concat(c.Replicas, c.Leaving)
	for _, id := range had {
		if !slices.Contains(has, id) {
			w.Fatalf("replica %v is dropped by %+v", id, c)
		}
	}
	nodes := map[cluster.NodeID]bool{}
	for _, id := range c.Replicas {
		i := slices.IndexFunc(w.members, func(m Member) bool { return m.ID == id.Node })
		if nodes[id.Node] || id.Number == 0 && (on(had, id.Node) || i < 0 || !w.members[i].Up || w.members[i].Leaving) {
			w.Fatalf("replica %v is misplaced by %+v", id, c)
		}
		nodes[id.Node] = true
	}
	if !nodes[c.Home] {
		w.Fatalf("the home has no replica after %+v", c)
	}
}

// finish lets the moves of the picked queues end, and removes the leaving members that hold nothing.
func (w *world) finish(picked func() bool) (finished int) {
	for i, q := range w.queues {
		if len(q.Leaving) > 0 && picked() {
			done := *q
			done.Leaving, w.queues[i] = nil, &done
			finished++
		}
	}
	w.members = slices.DeleteFunc(w.members, func(m Member) bool {
		return m.Leaving && !slices.ContainsFunc(w.queues, func(q *router.Queue) bool { _, holds := q.ReplicaOn(m.ID); return holds })
	})
	return finished
}

// converge plans until nothing changes, and returns how many changes that took.
func (w *world) converge() (changes int) {
	w.Helper()
	for range 50 {
		n := w.plan()
		changes += n
		if n+w.finish(func() bool { return true }) == 0 {
			return changes
		}
	}
	w.Fatal("the plans do not converge")
	return changes
}

func (w *world) counts() (replicas, homes []int) {
	for _, n := range newPlanner(w.members, slices.Values(w.queues)).nodes {
		replicas, homes = append(replicas, n.replicas), append(homes, n.homes)
	}
	return replicas, homes
}

func (w *world) want(replicas, homes []int) {
	w.Helper()
	if r, h := w.counts(); !slices.Equal(r, replicas) || !slices.Equal(h, homes) {
		w.Errorf("replicas %v and homes %v, want %v and %v", r, h, replicas, homes)
	}
}

func (w *world) rebalance() {
	for i := range w.members {
		w.members[i].NeedsRebalancing = true
	}
	w.converge()
}

func TestGrowingAndShrinking(t *testing.T) {
	w := newWorld(t, 1)
	w.declare(30, 3, w.members[0])
	w.join()
	w.join()
	w.converge()
	w.want([]int{30, 30, 30}, []int{10, 10, 10})

	w.join()
	w.join()
	w.converge()
	if replicas, homes := w.counts(); slices.Min(replicas) != 18 || homes[3] != 6 || homes[4] != 6 {
		t.Errorf("the newcomers' shares are the last of %v and of %v", replicas, homes)
	}

	w.members[0].Leaving, w.members[4].Leaving = true, true
	w.converge()
	w.rebalance()
	w.want([]int{30, 30, 30}, []int{10, 10, 10})

	w.members[0].Leaving, w.members[1].Leaving = true, true
	w.converge()
	w.want([]int{30}, []int{30})
}

func TestWipedNodeInheritsWhatItHad(t *testing.T) {
	w := newWorld(t, 5)
	for _, m := range w.members {
		w.declare(10, 3, m)
	}
	w.rebalance()
	replicas, homes := w.counts()
	w.wipe(2)
	if changes := w.converge(); changes != replicas[2] {
		t.Errorf("%d changes for %d replicas", changes, replicas[2])
	}
	w.want(replicas, homes)
}

func TestNothingMovesForBalanceUnasked(t *testing.T) {
	w := newWorld(t, 3)
	w.declare(9, 3, w.members[0])
	w.members[1].Up, w.members[2].Drained = false, true
	if changes := w.converge(); changes > 0 {
		t.Errorf("%d changes", changes)
	}
	w.members[1].Up, w.members[2].Drained = true, false
	w.rebalance()
	w.want([]int{9, 9, 9}, []int{3, 3, 3})
}

func TestWorkingCopyWaitsForAMemberThatIsDown(t *testing.T) {
	w := newWorld(t, 3)
	w.declare(1, 3, w.members[0])
	w.join().Up = false
	w.members[0].Leaving = true
	w.converge()
	w.want([]int{1, 1, 1, 0}, []int{1, 0, 0, 0})
	w.members[3].Up = true
	w.converge()
	w.want([]int{1, 1, 1}, []int{0, 0, 1})
}

func TestHasQuorum(t *testing.T) {
	replicas := func(number uint64, nodes ...cluster.NodeID) (ids []cluster.ReplicaID) {
		for _, node := range nodes {
			ids = append(ids, cluster.ReplicaID{Node: node, Number: number})
		}
		return ids
	}
	still := &router.Queue{Replicas: replicas(1, 1, 2, 3)}
	refilling := &router.Queue{Replicas: append(replicas(1, 1, 2), replicas(2, 4)...), Leaving: replicas(1, 3)}
	for _, tc := range []struct {
		q    *router.Queue
		up   []cluster.NodeID
		want bool
	}{
		{still, []cluster.NodeID{1, 3}, true},
		{still, []cluster.NodeID{1, 4}, false},
		{refilling, []cluster.NodeID{1, 2}, true},
		{refilling, []cluster.NodeID{1, 4}, false}, // the newcomer may not vote yet
	} {
		if got := HasQuorum(tc.q, func(node cluster.NodeID) bool { return slices.Contains(tc.up, node) }); got != tc.want {
			t.Errorf("%v leaving %v, with %v up: %t", tc.q.Replicas, tc.q.Leaving, tc.up, got)
		}
	}
}

// Members come, go and fail while moves are half done, and in most histories they also change zones.
// Every change is checked, and so is where it all ends.
func TestRandomHistories(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			w := newWorld(t, 1+random.IntN(5))
			for range 40 {
				w.disturb(random)
				if zones := []string{"a", "b", "c", ""}[:seed%5]; len(zones) > 0 && random.IntN(2) == 0 {
					w.members[random.IntN(len(w.members))].Zone = zones[random.IntN(len(zones))]
				}
				w.plan()
				w.apply(BalanceLeaders(w.members, slices.Values(w.queues), random.IntN(3)))
				w.finish(func() bool { return random.IntN(3) == 0 })
			}
			for i := range w.members {
				w.members[i].Up, w.members[i].Drained = true, false
			}
			w.converge()
			w.checkSpread(w.queues...)
			w.rebalance()
			w.checkSpread(w.queues...)
			w.balanceLeaders()
			w.checkConverged()
		})
	}
}

func (w *world) disturb(random *rand.Rand) {
	i := random.IntN(len(w.members))
	switch m := &w.members[i]; random.IntN(9) {
	case 0:
		w.join()
	case 1:
		w.wipe(i)
	case 2:
		m.Up = !m.Up
	case 3:
		m.Drained = !m.Drained
	case 4:
		m.Leaving = !m.Leaving && slices.ContainsFunc(w.members, func(other Member) bool { return other.ID != m.ID && !other.Leaving })
	case 5:
		m.NeedsRebalancing = true
	default:
		w.declare(random.IntN(4), 1+2*random.IntN(3), *m)
	}
}

func (w *world) checkConverged() {
	if slices.ContainsFunc(w.members, func(m Member) bool { return m.Leaving || m.NeedsRebalancing }) || !NeedsNoRepair(w.members, slices.Values(w.queues)) {
		w.Fatalf("the members end as %+v", w.members)
	}
	replicas, _ := w.counts()
	load := map[cluster.NodeID]int{}
	for i, m := range w.members {
		load[m.ID] = replicas[i]
	}
	for _, q := range slices.DeleteFunc(w.queues, func(q *router.Queue) bool { return Lost(q, w.members) }) {
		onNonMember := slices.ContainsFunc(q.Replicas, func(id cluster.ReplicaID) bool { _, member := load[id.Node]; return !member })
		if onNonMember || len(q.Replicas) != min(q.Settings.GroupSize, len(w.members)) {
			w.Fatalf("a queue of size %d ends on %v, of the members %v", q.Settings.GroupSize, q.Replicas, slices.Sorted(maps.Keys(load)))
		}
	}
	// A node that is alone in its zone may have to hold more than the others.
	for _, a := range w.members {
		for _, b := range w.members {
			zoned := slices.ContainsFunc(w.members, func(m Member) bool { return m.Zone != "" })
			if (!zoned || a.sharesZone(b)) && load[a.ID] > load[b.ID]+1 {
				w.Fatalf("the replicas end as %v on %+v", replicas, w.members)
			}
		}
	}
}
