package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestNextChange(t *testing.T) {
	reborn := ReplicaID{3, 8}
	for _, tc := range []struct {
		name       string
		have, want membership
		step       change
		id         ReplicaID
	}{
		{"there", membership{on(1, 2), on(3)}, membership{on(2, 1), on(3)}, changeNone, ReplicaID{}},
		{"a newcomer learns first", membership{on(1, 2), nil}, membership{on(1, 3), nil}, changeAddLearner, on(3)[0]},
		{"it votes before another leaves", membership{on(1, 2), on(3)}, membership{on(1, 3), nil}, changePromote, on(3)[0]},
		{"then the other leaves", membership{on(1, 2, 3), nil}, membership{on(1, 3), nil}, changeRemove, on(2)[0]},
		{"or only learns", membership{on(1, 2, 3), nil}, membership{on(1, 3), on(2)}, changeDemote, on(2)[0]},
		{"a replaced voter leaves first", membership{on(1, 2, 3), []ReplicaID{reborn}}, membership{append(on(1, 2), reborn), nil}, changeRemove, on(3)[0]},
		{"the leader goes last", membership{on(1, 2, 3), nil}, membership{on(3), nil}, changeRemove, on(2)[0]},
		{"by a transfer", membership{on(1, 3), nil}, membership{on(3), nil}, changeTransfer, on(1)[0]},
	} {
		if step, id := nextChange(&tc.have, &tc.want, on(1)[0]); step != tc.step || id != tc.id {
			t.Errorf("%s: got change %d of %v", tc.name, step, id)
		}
	}
}

func TestGroupGrowsFromOne(t *testing.T) {
	onBothDisks(t, func(c *cluster) {
		leader := c.found(1, 1)
		c.commit(leader, 10)
		c.compact(leader)
		c.start(1, 2, on(1))
		ctx, cancel := context.WithTimeout(c.Context(), time.Second)
		defer cancel()
		if err := leader.Reconfigure(ctx, on(1, 2, 3), nil); !errors.Is(err, context.DeadlineExceeded) {
			c.Fatalf("Reconfigure with a replica missing = %v", err)
		}
		if voters := leader.members.Load().voters; !slices.Equal(voters, on(1, 2)) {
			c.Fatalf("voters %v: a replica votes before it has caught up", voters)
		}
		c.start(1, 3, on(1))
		c.must(leader.Reconfigure(c.Context(), on(1, 2, 3), nil))
		c.must(leader.Snapshot()) // raft refuses this to a plain FSM
		c.within(time.Second, "the newcomer is a caught-up voter", c.at(1, 3).CaughtUp)
		c.kill(1)
		c.commit(c.at(1, c.agree(1, 15*ms, 2, 3)), 1)
	})
}

func TestLearnerFollowsButNeverLeads(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		leader := c.found(1, 1)
		c.start(1, 2, on(1))
		c.must(leader.Reconfigure(c.Context(), on(1), on(2)))
		c.commit(leader, 3)
		c.kill(2)
		c.boot(2)
		c.converge(leader, 10*ms, 2)
		c.wantSilence()
		c.kill(1)
		time.Sleep(time.Minute)
		if learner := c.at(1, 2); learner.Status() != (Status{Term: 2}) || !learner.Leaderless() {
			c.Errorf("the learner has %+v", learner.Status())
		}
	})
}

func TestDeadVoterAndLeaderAreReplaced(t *testing.T) {
	simulate(t, 5, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.kill(3)
		c.commit(leader, 5)
		c.start(1, 4, on(1, 2, 3))
		c.start(1, 5, on(1, 2, 3))
		if err := leader.Reconfigure(c.Context(), on(2, 4, 5), nil); !errors.Is(err, ErrNotLeading) {
			c.Fatalf("Reconfigure without the leader = %v", err)
		}
		next := c.at(1, c.agree(1, 10*ms, 2, 4, 5))
		c.must(next.Reconfigure(c.Context(), on(2, 4, 5), nil))
		if got := next.members.Load().all(); !slices.Equal(got, on(2, 4, 5)) {
			c.Errorf("members %v", got)
		}
		c.commit(next, 1)
		c.converge(next, time.Second, 2, 4, 5)

		before := next.Status()
		c.boot(3) // it has not heard of its removal
		time.Sleep(time.Minute)
		if after := next.Status(); after != before {
			c.Errorf("removed replicas moved the status from %+v to %+v", before, after)
		}
	})
}

func TestTransferKeepsEveryAcceptedEntry(t *testing.T) {
	onBothDisks(t, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		accepted := make(chan int)
		go func() {
			n := 0
			for ; leader.Propose(fmt.Append(nil, "busy", n)) == nil; n++ {
				time.Sleep(2 * latency)
			}
			accepted <- n
		}()
		time.Sleep(20 * ms)
		c.must(leader.Transfer(c.Context(), 3))
		if next := c.agree(1, 5*ms, 1, 2, 3); next != 3 {
			c.Fatalf("node %d leads", next)
		}
		n := <-accepted
		c.within(time.Second, "all that was accepted is applied", func() bool { return len(c.at(1, 3).machine.applied()) == n })
	})
}

// Raft's own transfer can leave a leader refusing entries for good (hashicorp/raft#696).
func TestFailedTransferEndsInANewTerm(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		if err := leader.Transfer(c.Context(), 4); err == nil {
			c.Error("Transfer to a node outside the group succeeded")
		}
		c.net.watchTraffic(func(_ route, m message) bool { return m.kind != kindCampaign })
		if err := leader.Transfer(c.Context(), 2); err == nil {
			c.Error("Transfer succeeded though its request was lost")
		}
		c.within(10*ms, "it leads a new term", func() bool { return leader.Status() == Status{true, 3, 1} })
		c.commit(leader, 1)
	})
}

func TestVoterThatMissedAChangeVotesForANewcomer(t *testing.T) {
	simulate(t, 4, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.kill(3)
		c.start(1, 4, on(1, 2, 3))
		c.must(leader.Reconfigure(c.Context(), on(1, 3, 4), nil))
		c.kill(1)
		c.kill(2)
		c.boot(3)
		if next := c.agree(1, 20*ms, 4, 3); next != 4 {
			c.Errorf("node %d leads", next)
		}
	})
}
