package host

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// pipelined founds a group of two distant nodes, whose leader has opened a pipeline.
func (c *cluster) pipelined() (leader, follower *replica) {
	c.net.change(func() { c.net.roundTrip = pipelineRoundTrip })
	leader, follower = c.found(1, 1, 2), c.at(1, 2)
	time.Sleep(time.Second)
	resume := follower.disk.stall()
	c.trickle(leader, 2)
	resume()
	c.converge(leader, time.Second, 2)
	time.Sleep(time.Second)
	return leader, follower
}

// trickle proposes entries so slowly that each could have an append of its own.
func (c *cluster) trickle(leader *replica, count int) {
	for range count {
		c.propose(leader, 1)
		time.Sleep(ms)
	}
}

// wantAllApplied fails unless every proposal takes effect, with no further one to push it along.
func (c *cluster) wantAllApplied(leader *replica) {
	c.Helper()
	c.within(time.Second, "all entries commit", func() bool { return len(leader.machine.applied()) == c.proposed })
	c.converge(leader, time.Second, 2)
	c.wantSilence()
	c.wantWholeBudgets()
}

func TestDistantFollowerIsSentAppendsBeforeItRepliesAndSyncsThemTogether(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		leader, follower := c.pipelined()
		var appends atomic.Int64
		c.net.watchTraffic(func(_ route, m message) bool {
			if m.kind == kindAppend {
				appends.Add(1)
			}
			return true
		})
		const syncTime = 50 * ms
		follower.disk.spoil(syncTime, nil)
		c.trickle(leader, 20)
		if appends.Load() != 20 || len(leader.machine.applied()) != 2 {
			c.Errorf("before any reply, %d appends are sent and %d entries applied", appends.Load(), len(leader.machine.applied()))
		}
		c.within(2*syncTime, "two syncs store them all", func() bool { return len(leader.machine.applied()) == 22 })
		c.wantAllApplied(leader)
	})
}

func TestPipelineCommitsNothingBeforeTheLeaderHasSynced(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		leader, follower := c.pipelined()
		commit, resume := leader.raft.CommitIndex(), leader.disk.stall()
		c.trickle(leader, 3)
		time.Sleep(time.Second)
		if stored, now := follower.store.last().index, leader.raft.CommitIndex(); stored != commit+3 || now != commit {
			c.Errorf("the follower has entry %d, and the commit index has gone from %d to %d", stored, commit, now)
		}
		resume()
		c.wantAllApplied(leader)
	})
}

func TestEndOfAPipelineLeavesNoEntryBehind(t *testing.T) {
	for name, fault := range map[string]func(c *cluster, leader, follower *replica){
		"more appends than it holds": func(c *cluster, leader, follower *replica) {
			defer follower.disk.stall()()
			c.trickle(leader, 2*pipelineDepth)
		},
		"more entries than a request holds": func(c *cluster, leader, _ *replica) { c.propose(leader, 20*queueBatchEntries) },
		"more bytes than the budget": func(c *cluster, leader, follower *replica) {
			defer follower.disk.stall()()
			for range 3 {
				c.proposed++
				c.must(leader.Propose(make([]byte, largeBudgetBytes/2)))
				time.Sleep(ms)
			}
		},
		"a lost append": func(c *cluster, leader, _ *replica) {
			c.net.watchTraffic(func(route, message) bool { return false })
			c.trickle(leader, 1)
			c.net.watchTraffic(nil)
			c.trickle(leader, 3)
			c.net.drop(route{1, 2})
		},
		"lost replies": func(c *cluster, leader, _ *replica) {
			c.net.watchTraffic(func(_ route, m message) bool { return m.kind != kindReply })
			c.trickle(leader, 3)
			c.net.watchTraffic(nil)
			c.net.drop(route{2, 1})
		},
		"a failed write": func(c *cluster, leader, follower *replica) {
			commit := leader.raft.CommitIndex()
			follower.disk.spoil(0, errors.New("the disk is full"))
			c.trickle(leader, 3)
			if leader.raft.CommitIndex() != commit {
				c.Error("an entry is committed that the follower has not stored")
			}
			follower.disk.spoil(0, nil)
		},
		"bodies that cannot be restored": func(c *cluster, leader, follower *replica) {
			defer follower.disk.stall()()
			for _, data := range []string{"first", "from 2: kept", "from 2: gone", "last"} {
				c.proposed++
				c.must(leader.Propose([]byte(data)))
				time.Sleep(ms)
			}
		},
		"an absent replica": func(c *cluster, leader, follower *replica) {
			follower.Stop()
			c.trickle(leader, 3)
			b := c.hosts[1].budgets.of(2)
			c.within(ms, "it holds no budget", func() bool { return b.small.TryAcquire(smallBudgetBytes) })
			b.small.Release(smallBudgetBytes)
			c.start(1, 2, on(1, 2))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 2, func(c *cluster) {
				c.elider = echo{}
				leader, follower := c.pipelined()
				fault(c, leader, follower)
				c.wantAllApplied(leader)
			})
		})
	}
}

func TestAppendsThatALinkHasLostAreProbedTogether(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		const roundTrip = 50 * ms
		leader, _ := c.pipelined()
		c.net.change(func() { c.net.lag = roundTrip / 2 })
		c.net.watchTraffic(func(route, message) bool { return false })
		c.trickle(leader, 30)
		c.net.watchTraffic(nil)
		c.net.drop(route{1, 2})
		c.within(8*roundTrip, "all commit", func() bool { return len(leader.machine.applied()) == c.proposed })
		c.wantAllApplied(leader)
	})
}

func TestAppendReplacesThoseThatWaitUnlessItContinuesThem(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		leader, follower := c.pipelined()
		defer follower.disk.stall()()
		c.trickle(leader, 4) // the first is being served
		waiting := func() (previous []uint64) {
			follower.inbox.mu.Lock()
			defer follower.inbox.mu.Unlock()
			for _, m := range follower.inbox.queue {
				previous = append(previous, m.position.index)
			}
			return previous
		}
		if got := waiting(); !slices.Equal(got, []uint64{5, 6, 7}) {
			c.Errorf("appends wait that follow entries %d", got)
		}
		leader.send(on(2)[0], &message{kind: kindAppend, term: 3, position: position{8, 2}, entries: []*raft.Log{{Term: 3}}})
		time.Sleep(ms)
		if got := waiting(); !slices.Equal(got, []uint64{8}) {
			c.Errorf("after one of a later term, appends wait that follow entries %d", got)
		}
	})
}
