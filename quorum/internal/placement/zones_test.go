package placement

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// setZones gives each member the zone that is named by its letter.
func (w *world) setZones(letters string) {
	for i, letter := range letters {
		w.members[i].Zone = string(letter)
	}
}

// checkSpread demands that no zone has two more of a queue's replicas than a zone with a node to spare. So with
// three zones or more, a queue of three replicas keeps its majority without any one of them.
func (w *world) checkSpread(queues ...*router.Queue) {
	w.Helper()
	zoneOf, zones := map[cluster.NodeID]string{}, map[string]bool{}
	for _, m := range w.members {
		zoneOf[m.ID] = cmp.Or(m.Zone, fmt.Sprint("of ", m.ID))
		zones[zoneOf[m.ID]] = true
	}
	for _, q := range queues {
		if Lost(q, w.members) {
			continue
		}
		held := map[string]int{}
		for _, id := range q.Replicas {
			held[zoneOf[id.Node]]++
		}
		for zone, count := range held {
			if slices.ContainsFunc(w.members, func(m Member) bool { return !on(q.Replicas, m.ID) && held[zoneOf[m.ID]]+1 < count }) {
				w.Fatalf("zone %s has %d of %v, among %+v", zone, count, q.Replicas, w.members)
			}
			if len(zones) >= 3 && q.Settings.GroupSize == 3 && !HasQuorum(q, func(id cluster.NodeID) bool { return zoneOf[id] != zone }) {
				w.Fatalf("%v has no majority without zone %s, among %+v", q.Replicas, zone, w.members)
			}
		}
	}
}

func TestSettingZonesMovesOnlyCrowdedReplicasAndNoLeader(t *testing.T) {
	w := newWorld(t, 5)
	for _, m := range w.members {
		w.declare(10, 3, m)
	}
	w.setZones("aabbc")
	crowded := len(slices.DeleteFunc(slices.Clone(w.queues), func(q *router.Queue) bool {
		has := func(i int) bool { return on(q.Replicas, w.members[i].ID) }
		return has(0) != has(1) && has(4)
	}))
	if !NeedsNoRepair(w.members, slices.Values(w.queues)) {
		t.Error("a node's readiness would wait for the queues to spread")
	}
	if changes := w.converge(); changes != crowded || crowded == 0 {
		t.Errorf("%d changes for %d crowded queues", changes, crowded)
	}
	w.checkSpread(w.queues...)
	if _, homes := w.counts(); slices.Max(homes) != 10 {
		t.Errorf("the homes are %v", homes)
	}
	w.rebalance()
	w.want([]int{25, 25, 25, 25, 50}, []int{10, 10, 10, 10, 10})
}

func TestQueuesOfAnOutageSpreadOnceTheZoneHasCaughtUp(t *testing.T) {
	w := newWorld(t, 5)
	w.setZones("aabbc")
	c := &w.members[4]
	c.Up, c.Healthy = false, false
	w.declare(2*maxMoving, 3, w.members[0])
	c.Up = true
	if replicas, _ := w.counts(); w.converge() > 0 || replicas[4] > 0 {
		t.Errorf("a node that is down or starting is given replicas: %v", replicas)
	}
	c.Healthy = true
	if first, second := w.plan(), w.plan(); first != maxMoving || second != 0 {
		t.Errorf("%d queues begin to move, and then %d more", first, second)
	}
	w.converge()
	w.checkSpread(w.queues...)
}

func TestReplicasStayInTheirZoneAsNodesComeAndGo(t *testing.T) {
	w := newWorld(t, 3)
	w.setZones("abc")
	w.declare(12, 3, w.members[2])
	w.join().Zone = "a"
	w.join().Zone = "b"
	w.converge()
	if replicas, _ := w.counts(); !slices.Equal(replicas, []int{6, 6, 12, 6, 6}) {
		t.Errorf("the replicas are %v", replicas)
	}
	w.members[0].Leaving = true
	if changes := w.converge(); changes != 6 {
		t.Errorf("%d changes for 6 replicas", changes)
	}
	w.checkSpread(w.queues...)
}
