package host

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const ms = time.Millisecond

func TestNewGroupReplicatesAndFallsSilent(t *testing.T) {
	onBothDisks(t, func(c *cluster) {
		leader := c.found(1, 2, 1, 3)
		c.commit(leader, 100)
		c.converge(leader, noticeDelay+20*ms, 1, 3)
		if stored, sent := leader.Match(3); stored != 102 || sent != 102 {
			c.Errorf("Match = %d, %d; want 102, 102", stored, sent)
		}
		follower := c.at(1, 1)
		if err := follower.Propose(nil); !errors.Is(err, ErrNotLeading) {
			c.Errorf("a follower's Propose = %v", err)
		}
		if !leader.CaughtUp() || !follower.CaughtUp() || follower.changes.Load() == 0 {
			c.Error("the replicas did not say that they caught up")
		}
		c.wantSilence()
	})
}

func TestSingleVoterLeadsAtOnce(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.commit(c.found(1, 1), 3)
		c.kill(1)
		c.boot(1)
		c.within(10*ms, "the log is applied again", func() bool { return len(c.at(1, 1).machine.applied()) == 3 })
	})
}

func TestPreferredFounder(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		for group, late := range map[GroupID]time.Duration{1: founderTimeout / 2, 2: 2 * founderTimeout} {
			c.start(group, 2, on(1, 2, 3))
			c.start(group, 3, on(1, 2, 3))
			time.Sleep(late)
			c.start(group, 1, on(1, 2, 3))
			if leader := c.agree(group, 10*ms, 1, 2, 3); (leader == 1) != (late < founderTimeout) {
				c.Errorf("node %d leads after the preferred founder came %v late", leader, late)
			}
		}
		c.net.freeze(3) // not suspected yet, and not waited for
		c.start(3, 1, on(1, 2, 3))
		c.start(3, 2, on(1, 2, 3))
		c.agree(3, 10*ms, 1, 2)
	})
}

func TestFailoverOfManyGroups(t *testing.T) {
	const groups = 1000
	simulate(t, 3, func(c *cluster) {
		for group := range GroupID(groups) {
			for _, id := range on(1, 2, 3) {
				c.start(group, id.Node, on(1, 2, 3))
			}
		}
		time.Sleep(time.Second)
		c.kill(1)
		time.Sleep(15 * ms)
		led := map[mesh.NodeID]int{}
		for group := range GroupID(groups) {
			led[c.agree(group, 0, 2, 3)]++
			if term := c.at(group, 2).Status().Term; term != 3 {
				c.Fatalf("group %d is in term %d after two elections", group, term)
			}
		}
		if led[2] < groups*4/10 || led[3] < groups*4/10 {
			c.Errorf("leaders per node: %v", led)
		}
	})
}

func TestLongestLogWins(t *testing.T) {
	for _, behind := range []mesh.NodeID{2, 3} {
		simulate(t, 3, func(c *cluster) {
			leader := c.found(1, 1, 2, 3)
			c.net.cut(route{1, behind})
			c.commit(leader, 5)
			c.kill(1)
			next := c.at(1, c.agree(1, 15*ms, 2, 3))
			if next.Status().Leader == behind || next.Status().Term != 3 {
				c.Fatalf("status %+v, with node %d behind", next.Status(), behind)
			}
			c.converge(leader, time.Second, 2, 3)
		})
	}
}

func TestFrozenIdleLeaderLearnsThatItIsDeposed(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.commit(c.found(1, 1, 2, 3), 1)
		c.net.freeze(1)
		next := c.agree(1, suspectAfter+30*ms, 2, 3)
		time.Sleep(time.Minute)
		c.net.heal()
		if leader := c.agree(1, 10*ms, 1, 2, 3); leader != next {
			c.Errorf("node %d leads after the thaw, not node %d", leader, next)
		}
		c.wantSilence()
	})
}

func TestLeaderThatAMajoritySeesStays(t *testing.T) {
	for name, routes := range map[string][]route{
		"both ways": {{1, 3}, {3, 1}},
		"outward":   {{1, 3}},
		"isolated":  {{1, 3}, {3, 1}, {2, 3}, {3, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(c *cluster) {
				leader := c.found(1, 1, 2, 3)
				before := leader.Status()
				c.net.cut(routes...)
				time.Sleep(time.Minute)
				if got := c.at(1, 3); got.Status().Leader != 0 || got.CaughtUp() || got.Leaderless() != (name == "isolated") {
					c.Errorf("the cut-off node has %+v, leaderless %v", got.Status(), got.Leaderless())
				}
				c.net.heal()
				c.agree(1, 10*ms, 1, 2, 3)
				c.wantSilence()
				if after := leader.Status(); after != before {
					c.Errorf("status went from %+v to %+v", before, after)
				}
			})
		})
	}
}

func TestLeaderWithoutMajorityStepsDown(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.kill(2)
		c.kill(3)
		c.propose(leader, 1)
		c.within(2*majorityTimeout, "it steps down", func() bool { return !leader.Status().Leading })
		c.within(2*leaderlessAfter, "it is leaderless", leader.Leaderless)
		if applied := leader.machine.applied(); len(applied) > 0 {
			c.Errorf("applied %v without a majority", applied)
		}
		c.boot(3)
		c.agree(1, 15*ms, 1, 3)
		if leader.Leaderless() {
			c.Error("still leaderless")
		}
	})
}

func TestLeaderThatHearsNobodyIsReplaced(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.found(1, 1, 2, 3)
		c.net.cut(route{2, 1}, route{3, 1})
		c.agree(1, 2*majorityTimeout, 2, 3)
	})
}

func TestLeaderThatStopsWhileItsNodeStaysUp(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.found(1, 1, 2, 3).Stop()
		c.agree(1, 15*ms, 2, 3)
	})
}

func TestResignationLostWithItsLink(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.net.cut(route{1, 2}, route{1, 3})
		leader.Stop()
		time.Sleep(suspectAfter / 2)
		c.net.heal()
		c.agree(1, 15*ms, 2, 3)
	})
}

func TestSplitVoteIsRetried(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		term := c.found(1, 1, 2, 3).Status().Term
		c.net.watchTraffic(func(_ route, m message) bool { return m.kind != kindSignals })
		c.kill(1)
		c.at(1, 2).requestCampaign(term, term)
		c.at(1, 3).requestCampaign(term, term)
		time.Sleep(10 * ms)
		if a, b := c.at(1, 2).Status(), c.at(1, 3).Status(); a != (Status{Term: term + 1}) || a != b {
			c.Fatalf("the vote was not split: %+v, %+v", a, b)
		}
		c.net.watchTraffic(nil)
		c.net.drop(route{2, 3}) // the mesh follows every loss with a new link
		c.agree(1, 10*campaignPause, 2, 3)
	})
}

func TestSlowDisksDoNotRestartAnElection(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.found(1, 1, 2, 3)
		c.kill(1)
		c.agree(1, 15*ms, 2, 3)
		c.kill(2)
		c.kill(3)
		c.boot(2)
		resume := c.at(1, 2).disk.stall()
		c.boot(3)
		time.Sleep(voteTimeout / 2)
		resume()
		c.agree(1, 15*ms, 2, 3)
		if c.at(1, 2).Status().Term != 4 {
			c.Errorf("term %d after three elections", c.at(1, 2).Status().Term)
		}
	})
}

func TestRestartedFollowerLearnsAnIdleGroup(t *testing.T) {
	onBothDisks(t, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.commit(leader, 10)
		time.Sleep(time.Minute)
		c.kill(3)
		c.boot(3)
		c.converge(leader, 5*ms, 3)
		c.at(1, 2).Stop()
		c.start(1, 2, on(1, 2, 3))
		c.converge(leader, 5*ms, 2)
		c.agree(1, 0, 1, 2, 3)
		if !c.at(1, 3).CaughtUp() || leader.Status().Term != 2 {
			c.Errorf("caught up %v, term %d", c.at(1, 3).CaughtUp(), leader.Status().Term)
		}
	})
}

func TestAllNodesRestart(t *testing.T) {
	onBothDisks(t, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.commit(leader, 10)
		c.must(leader.Snapshot())
		c.commit(leader, 10)
		nodes := []mesh.NodeID{1, 2, 3}
		for _, node := range nodes {
			c.kill(node)
		}
		for _, node := range slices.Backward(nodes) {
			c.boot(node)
		}
		c.agree(1, 20*ms, nodes...)
		c.converge(leader, time.Second, nodes...)
		c.wantSilence()
	})
}

// Were a log that is being written reported short, each follower would take its own for the longest.
func TestFailoverDuringAnAppendTakesOneElection(t *testing.T) {
	for delay := time.Duration(0); delay < 2*syncTime; delay += latency / 2 {
		simulate(t, 3, func(c *cluster) {
			leader := c.found(1, 1, 2, 3)
			c.commit(leader, 1)
			time.Sleep(time.Second)
			c.propose(leader, 1)
			time.Sleep(delay)
			c.kill(1)
			c.agree(1, 15*ms, 2, 3)
			if c.at(1, 2).Status().Term != 3 {
				c.Errorf("term %d after two elections", c.at(1, 2).Status().Term)
			}
		})
	}
}

func TestNodesThatAnswerLateStillElect(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.found(1, 1, 2, 3)
		defer c.net.slow(preVoteTimeout, 0)()
		c.kill(1)
		c.agree(1, 30*time.Second, 2, 3)
	})
}

// The nodes are so slow that answering every group's pre-vote takes longer than the pause before its next.
func TestBusyNodesElectForEveryGroup(t *testing.T) {
	const groups = 4 * maxPreVotes
	simulate(t, 3, func(c *cluster) {
		for group := range GroupID(groups) {
			c.found(group+1, 1, 2, 3)
		}
		defer c.net.slow(0, 2*time.Millisecond)()
		c.kill(1)
		for group := range GroupID(groups) {
			c.agree(group+1, 30*time.Second, 2, 3)
		}
	})
}
