package host

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

func TestTransfersEndAtTheBestNode(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		states := make([]nodeState, 1+random.IntN(5))
		for i := range states {
			states[i] = nodeState{mesh.NodeID(i + 1), true, mesh.Condition(random.IntN(4) * random.IntN(2)), 2 + random.IntN(3), homeAfter}
		}
		leader, home := states[random.IntN(len(states))], mesh.NodeID(random.IntN(len(states)+1))
		for moves := 0; ; moves++ {
			next := transferTarget(GroupID(seed), leader, slices.DeleteFunc(slices.Clone(states), func(s nodeState) bool { return s == leader }), home)
			if next == 0 {
				break
			}
			leader = states[next-1]
			if moves > 0 || leader.condition != mesh.Healthy {
				t.Fatalf("seed %d: move %d goes to %+v of %+v", seed, moves+1, leader, states)
			}
		}
		for _, s := range states {
			better := leader.condition >= mesh.Draining || s.reach > leader.reach || s.reach == leader.reach && s.node == home
			if s != leader && s.condition == mesh.Healthy && better {
				t.Fatalf("seed %d: %+v leads instead of %+v", seed, leader, s)
			}
		}
	}
}

// ledBy waits until a node leads group 1 in the eyes of the given nodes, and returns the term.
func (c *cluster) ledBy(want mesh.NodeID, limit time.Duration, nodes ...mesh.NodeID) uint64 {
	c.Helper()
	c.within(limit, fmt.Sprintf("node %d leads", want), func() bool { return c.at(1, want).Status().Leading })
	c.agree(1, 10*ms, nodes...)
	return c.at(1, want).Status().Term
}

func (c *cluster) preferEverywhere(home mesh.NodeID) {
	for _, r := range c.replicas {
		if r.Group != nil {
			r.Prefer(home)
		}
	}
}

func (c *cluster) tellReach() { c.net.change(func() { c.net.tellsReach = true }) }

func TestRestartedNodeGetsItsLeadershipBackOnceItIsHealthy(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.found(1, 1, 2, 3)
		c.kill(1)
		c.commit(c.at(1, c.agree(1, time.Second, 2, 3)), 5)
		c.boot(1)
		c.hosts[1].SetCondition(mesh.Starting)
		c.preferEverywhere(1)
		time.Sleep(time.Minute)
		if c.at(1, 1).Status().Leading {
			c.Fatal("a node that is starting was handed a leadership")
		}
		c.hosts[1].SetCondition(mesh.Healthy)
		if term := c.ledBy(1, homeAfter+time.Second, 1, 2, 3); term != 4 {
			c.Errorf("it leads in term %d", term)
		}
		c.wantSilence()
	})
}

func TestDrainingNodeTransfersAndWinsNoElection(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.found(1, 1, 2, 3)
		c.preferEverywhere(1)
		c.hosts[1].SetCondition(mesh.Draining)
		ctx, cancel := context.WithTimeout(c.Context(), 2*monitorInterval)
		defer cancel()
		c.must(c.hosts[1].AwaitTransfers(ctx))
		second := c.agree(1, ms, 1, 2, 3)
		c.commit(c.at(1, second), 1)
		time.Sleep(time.Second)
		c.kill(second)
		if third := 5 - second; c.ledBy(third, time.Second, 1, third) != 4 {
			c.Errorf("it took until %+v", c.at(1, third).Status())
		}
	})
}

func TestBestConnectedNodeLeadsAPartialPartition(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.tellReach()
		c.found(1, 1, 2, 3)
		c.preferEverywhere(1)
		c.net.cut(route{1, 2}, route{2, 1})
		term := c.ledBy(3, betterReachAfter+time.Second, 1, 2, 3)
		c.commit(c.at(1, 3), 1)
		c.wantSilence()
		c.net.heal()
		if back := c.ledBy(1, homeAfter+time.Second, 1, 2, 3); term != 3 || back != 4 {
			c.Errorf("the leadership left in term %d and came back in term %d", term, back)
		}
	})
}

func TestFlappingLinkMovesNoLeader(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.tellReach()
		leader := c.found(1, 1, 2, 3)
		before := leader.Status()
		for range 30 {
			c.net.cut(route{1, 2}, route{2, 1})
			time.Sleep(time.Second)
			c.net.heal()
			c.commit(leader, 1)
			time.Sleep(time.Second)
		}
		if after := leader.Status(); after != before {
			c.Errorf("the status went from %+v to %+v", before, after)
		}
	})
}

func TestStalledDiskCostsTheLeadership(t *testing.T) {
	onBothDisks(t, func(c *cluster) {
		old := c.found(1, 1, 2, 3)
		c.preferEverywhere(1)
		time.Sleep(time.Second)
		resume := old.disk.stall()
		c.propose(old, 1)
		next := c.at(1, c.agree(1, stalledAfter+time.Second, 2, 3))
		c.commit(next, 3)
		time.Sleep(time.Minute)
		resume()
		c.converge(next, time.Second, 1, 2, 3)
		if term := c.ledBy(1, homeAfter+time.Second, 1, 2, 3); term != 4 {
			c.Errorf("it leads again in term %d", term)
		}
	})
}

func TestDisksThatAllStallLeaveTheLeaderInPlace(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		before := leader.Status()
		time.Sleep(time.Second)
		resumes := []func(){c.at(1, 1).disk.stall(), c.at(1, 2).disk.stall(), c.at(1, 3).disk.stall()}
		c.propose(leader, 1)
		time.Sleep(time.Minute)
		for _, resume := range resumes {
			resume()
		}
		c.commit(leader, 1)
		c.wantSilence()
		if leader.Status() != before || !c.at(1, 2).CaughtUp() {
			c.Errorf("the status went from %+v to %+v", before, leader.Status())
		}
	})
}

func TestSlowDiskCostsTheLeadership(t *testing.T) {
	for _, tc := range []struct {
		delays [3]time.Duration
		stays  bool
	}{
		{[3]time.Duration{400 * ms, 0, 0}, false},
		{[3]time.Duration{2500 * ms, 0, 0}, false}, // too slow even for a transfer
		{[3]time.Duration{400 * ms, 400 * ms, 400 * ms}, true},
	} {
		simulate(t, 3, func(c *cluster) {
			old := c.found(1, 1, 2, 3)
			c.preferEverywhere(1)
			for i, delay := range tc.delays {
				c.at(1, mesh.NodeID(i+1)).disk.spoil(delay, nil)
			}
			for range 50 {
				for node := range mesh.NodeID(3) {
					_ = c.at(1, node+1).Propose([]byte("load")) // one of them leads
				}
				time.Sleep(500 * ms)
			}
			if status := c.at(1, 2).Status(); old.Status().Leading != tc.stays || status.Leader == 0 || status.Term > 4 {
				c.Errorf("with syncs of %v, a follower has %+v", tc.delays, status)
			}
			for node := range mesh.NodeID(3) {
				c.at(1, node+1).disk.spoil(0, nil)
			}
			time.Sleep(5 * time.Second)
		})
	}
}

// Raft panics if it is told that a term could not be stored.
func TestFailedTermWriteGrantsNoVote(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.found(1, 1, 2, 3)
		broken := c.at(1, 3).disk
		broken.spoil(0, errors.New("the disk has failed"))
		c.kill(1)
		time.Sleep(time.Second)
		broken.spoil(0, nil)
		time.Sleep(time.Minute)
		if c.at(1, 2).Status().Leading || c.at(1, 3).Status().Leading {
			c.Errorf("an election was won with a term that one of two voters has not stored%s", c.describe())
		}
	})
}

// Otherwise the group would need all three of its live voters just as the newcomer reports ready.
func TestBannedVoterLeavesBeforeItsReplacementVotes(t *testing.T) {
	simulate(t, 4, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.kill(3)
		c.net.change(func() { c.net.banned = 3 })
		replacement := c.start(1, 4, on(1, 2, 3))
		go func() { _ = leader.Reconfigure(c.Context(), on(1, 2, 4), nil) }() // its node is killed
		c.within(time.Second, "the replacement votes", replacement.CaughtUp)
		c.kill(1)
		c.commit(c.at(1, c.agree(1, time.Second, 2, 4)), 1)
	})
}

func TestGroupDoesNotShrinkToNoMajority(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.kill(2)
		if err := leader.Reconfigure(c.Context(), on(1, 2), nil); err == nil {
			c.Error("the only live follower was removed")
		}
		c.commit(leader, 1)
	})
}

func TestDeposedLeaderIsNotVerified(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.must(leader.Verify(c.Context()))
		c.net.isolate(1)
		c.agree(1, time.Second, 2, 3)
		if !leader.Status().Leading || leader.Verify(c.Context()) == nil {
			c.Errorf("the old leader, with %+v, passed", leader.Status())
		}
	})
}
