package host

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// foundMany starts groups 1 to count on nodes 1 to 3, all led by node 1.
func (c *cluster) foundMany(count int) (leaders []*replica) {
	for group := range GroupID(count) {
		leaders = append(leaders, c.found(group+1, 1, 2, 3))
	}
	time.Sleep(time.Second)
	return leaders
}

func (c *cluster) proposeToAll(leaders []*replica, data []byte) {
	for _, leader := range leaders {
		c.must(leader.Propose(data))
	}
}

// wantWholeBudgets fails if a grant has not been given back.
func (c *cluster) wantWholeBudgets() {
	c.Helper()
	for from, h := range c.hosts {
		for to := range c.hosts {
			b := h.budgets.of(to)
			if !b.small.TryAcquire(smallBudgetBytes) || !b.large.TryAcquire(largeBudgetBytes) || !b.catchUp.TryAcquire(catchUpBudgetBytes) ||
				!b.waiting.TryAcquire(waitingBudgetBytes) || !b.snapshots.TryAcquire(maxSnapshotsToPeer) || !b.shipments.TryAcquire(maxShipmentsToPeer) {
				c.Errorf("idle node %d still holds some of its budget for node %d", from, to)
			}
		}
	}
}

// Were these appends all sent, and again at each event, they would be four times what the mesh lets a link queue.
func TestPausedPeerIsSentOneBudgetHoweverOftenItsLinkIsRenewed(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leaders := c.foundMany(100)
		c.net.freeze(3)
		c.proposeToAll(leaders, make([]byte, 1<<20))
		for range 10 {
			time.Sleep(200 * ms)
			c.net.change(func() { c.net.relink(route{1, 3}) })
		}
		for _, leader := range leaders {
			if len(leader.machine.applied()) != 1 {
				c.Fatalf("group %d waits for the paused peer", leader.id)
			}
		}
		if queued := c.net.queued(route{1, 3}); queued < largeBudgetBytes/2 || queued > largeBudgetBytes+64<<10 {
			c.Errorf("%d bytes are queued for the paused peer", queued)
		}
		copies := map[GroupID]int{}
		c.net.watchTraffic(func(_ route, m message) bool {
			copies[m.group] += len(m.entries)
			return true
		})
		c.net.heal()
		for _, leader := range leaders {
			c.converge(leader, time.Second, 3)
		}
		c.net.watchTraffic(nil)
		if sent, want := sum(copies), len(leaders)-largeBudgetBytes/(1<<20); sent != want {
			c.Errorf("%d appends were sent after the pause, want only the %d that had waited", sent, want)
		}
		c.wantWholeBudgets()
	})
}

func sum(counts map[GroupID]int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func TestSmallAppendsAndTheMetadataPassLargeOnesThatWait(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		metadata, leaders := c.found(MetadataGroup, 1, 2, 3), c.foundMany(20)
		small, large := leaders[0], leaders[1:]
		for _, leader := range large {
			c.at(leader.id, 3).disk.spoil(time.Second, nil)
		}
		c.proposeToAll(large, make([]byte, maxAppendBytes))
		time.Sleep(10 * ms)
		if c.hosts[1].budgets.of(3).large.TryAcquire(1) {
			c.Fatal("no large append waits")
		}
		c.commit(small, 1)
		c.must(metadata.Propose(make([]byte, maxAppendBytes)))
		c.within(10*ms, "node 3 stores both", func() bool {
			return c.at(small.id, 3).store.last().index == 3 && c.at(MetadataGroup, 3).store.last().index == 3
		})
		for _, leader := range large {
			c.converge(leader, 5*time.Second, 3)
		}
	})
}

func TestAbsentReplicasHoldNoBudget(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leaders := c.foundMany(20)
		present, absent := leaders[0], leaders[1:]
		for _, leader := range absent {
			c.at(leader.id, 3).Stop()
		}
		body := make([]byte, maxAppendBytes)
		c.proposeToAll(absent, body)
		time.Sleep(ms)
		c.must(present.Propose(body))
		c.within(10*ms, "node 3 stores the entry", func() bool { return c.at(present.id, 3).store.last().index == 3 })
		c.wantSilence()
		for _, leader := range absent {
			c.start(leader.id, 3, on(1, 2, 3))
			c.converge(leader, noticeDelay+20*ms, 3)
		}
		c.wantWholeBudgets()
	})
}

func TestAppendsOfFormerLeadersCountUntilTheyHaveLeftTheLink(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leaders := c.foundMany(16)
		c.net.freeze(3)
		c.proposeToAll(leaders, make([]byte, maxAppendBytes))
		time.Sleep(time.Second)
		for _, leader := range leaders {
			leader.Stop()
		}
		if c.hosts[1].budgets.of(3).large.TryAcquire(maxAppendBytes) {
			c.Errorf("the budget is free while %d bytes are queued", c.net.queued(route{1, 3}))
		}
		c.net.drop(route{1, 3}) // and the probes with them
		c.net.heal()
		time.Sleep(time.Second)
		c.wantWholeBudgets()
	})
}

func TestBudgetsOfManyPeersAddUpToTheNodes(t *testing.T) {
	const peers = 3 * fullBudgetPeers
	simulate(t, peers+1, func(c *cluster) {
		time.Sleep(2 * monitorInterval)
		m := &message{address: address{group: 1}, entries: []*raft.Log{{Data: make([]byte, 1<<20)}}}
		granted := 0
		for node := range mesh.NodeID(peers) {
			ctx, cancel := context.WithTimeout(c.Context(), ms)
			for ctx.Err() == nil {
				if _, err := c.hosts[1].budgets.of(node+2).acquire(ctx, m, new(unsent)); err == nil {
					granted += 1 << 20
				}
			}
			cancel()
		}
		if granted != fullBudgetPeers*largeBudgetBytes {
			c.Errorf("%d peers were granted %d bytes", peers, granted)
		}
	})
}

func TestEntriesLargerThanTheBudgetAreSent(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.must(leader.Propose(make([]byte, largeBudgetBytes+1)))
		c.commit(leader, 1)
		c.converge(leader, time.Second, 2, 3)
	})
}

func TestCatchUpIsBoundedAcrossGroups(t *testing.T) {
	const groups = 5
	simulate(t, 3, func(c *cluster) {
		for group := range GroupID(groups) {
			c.found(group+1, 1, 2, 3)
		}
		c.kill(3)
		body := make([]byte, maxAppendBytes/queueBatchEntries)
		for group := range GroupID(groups) {
			for range 4 * catchUpEntries {
				c.must(c.at(group+1, 1).Propose(body))
			}
		}
		time.Sleep(time.Second)
		// Each group has one append parked, from before it was behind. What follows is catch-up.
		var flying, most atomic.Int64
		calls := map[uint64]bool{}
		c.net.watchTraffic(func(r route, m message) bool {
			switch {
			case r.to == 3 && m.kind == kindAppend && m.position.index+uint64(len(m.entries))+catchUpEntries < m.commit && len(m.entries) == queueBatchEntries && !calls[m.call]:
				calls[m.call] = true
				most.Store(max(most.Load(), flying.Add(maxAppendBytes)))
			case r.from == 3 && m.kind == kindReply && calls[m.call]:
				delete(calls, m.call)
				flying.Add(-maxAppendBytes)
			}
			return true
		})
		c.boot(3)
		for group := range GroupID(groups) {
			c.converge(c.at(group+1, 1), time.Second, 3)
		}
		if most.Load() != catchUpBudgetBytes {
			c.Errorf("up to %d bytes of catch-up were under way, want %d", most.Load(), catchUpBudgetBytes)
		}
	})
}
