package placement

import (
	"slices"
	"testing"

	"github.com/warrenmq/warren/router"
)

// balanceLeaders takes steps until there is none, and returns how many homes changed.
func (w *world) balanceLeaders() (moved int) {
	w.Helper()
	const limit = 4
	for range 100 {
		changes := BalanceLeaders(w.members, slices.Values(w.queues), limit)
		if len(changes) == 0 {
			return moved
		}
		if len(changes) > limit || slices.ContainsFunc(changes, func(c router.PlacementChange) bool { return !slices.Equal(c.Replicas, c.From.Replicas) }) {
			w.Fatalf("a step is too large, or moves a replica: %+v", changes)
		}
		w.apply(changes)
		moved += len(changes)
	}
	w.Fatal("the leaders never come to rest")
	return moved
}

func unevenWorld(t *testing.T) *world {
	w := newWorld(t, 3)
	for i, count := range []int{34, 1, 27} {
		w.declare(count, 3, w.members[i])
	}
	return w
}

func TestLeadersAreEvenedOutInTheFewestMoves(t *testing.T) {
	w := unevenWorld(t)
	if moved := w.balanceLeaders(); moved != 19 {
		t.Errorf("%d leaders moved", moved)
	}
	w.want([]int{62, 62, 62}, []int{21, 20, 21})
}

func TestOnlySettledMembersGiveOrTakeLeaders(t *testing.T) {
	for name, unsettle := range map[string]func(*Member){
		"down":                    func(m *Member) { m.Up = false },
		"drained":                 func(m *Member) { m.Drained = true },
		"leaving":                 func(m *Member) { m.Leaving = true },
		"starting or a slow disk": func(m *Member) { m.Healthy = false },
	} {
		t.Run(name, func(t *testing.T) {
			w := unevenWorld(t)
			unsettle(&w.members[1])
			w.balanceLeaders()
			w.want([]int{62, 62, 62}, []int{31, 1, 30})

			w = unevenWorld(t)
			unsettle(&w.members[0])
			w.balanceLeaders()
			w.want([]int{62, 62, 62}, []int{34, 14, 14})
		})
	}
}

func TestLocalLeadersMoveOnlyForAnOperator(t *testing.T) {
	w := unevenWorld(t)
	for _, q := range w.queues[:34] {
		q.Settings.LocalLeader = true
	}
	w.balanceLeaders()
	w.want([]int{62, 62, 62}, []int{34, 14, 14})
	w.join()
	w.converge()
	if _, homes := w.counts(); homes[0] != 34 {
		t.Errorf("with a newcomer the homes are %v", homes)
	}
	w.rebalance()
	if _, homes := w.counts(); homes[0] > 17 {
		t.Errorf("after a rebalance the homes are %v", homes)
	}
}
