package host

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

var errDamaged = errors.New("the entry is damaged")

// stopHalted does what a replica's owner must, and checks that nothing has changed since the halt.
func (c *cluster) stopHalted(r *replica) {
	c.Helper()
	before, applied := r.disk.crashed(), r.machine.applied()
	c.within(readTimeout+time.Second, "the replica halts", func() bool { return r.halted.Load() != nil })
	time.Sleep(time.Second) // raft runs on
	if r.Snapshot() == nil || r.raft.Snapshot().Error() == nil {
		c.Error("a halted replica took a snapshot")
	}
	began := time.Now()
	r.Stop()
	if took := time.Since(began); took > 10*ms {
		c.Errorf("Stop took %v", took)
	}
	if cause := *r.halted.Load(); !errors.Is(cause, errDamaged) {
		c.Errorf("it halted because of %v", cause)
	}
	if !reflect.DeepEqual(r.disk.crashed().entries, before.entries) || !slices.Equal(r.machine.applied(), applied) {
		c.Errorf("the replica changed its log, or went on to apply %v", r.machine.applied())
	}
}

// blockFollower leaves node 3 waiting for an entry in the middle of those that it is to apply.
func (c *cluster) blockFollower() (leader, follower *replica) {
	leader, follower = c.found(1, 1, 2, 3), c.at(1, 3)
	follower.disk.damage(5)
	c.commit(leader, 10)
	time.Sleep(time.Second)
	return leader, follower
}

// Raft panics if it cannot read an entry that it is to apply.
func TestEntryThatIsRepairedInTimeIsApplied(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader, follower := c.blockFollower()
		follower.disk.damage(0)
		c.converge(leader, time.Second, 3)
		if cause := follower.halted.Load(); cause != nil {
			c.Errorf("it halted: %v", *cause)
		}
	})
}

func TestFollowerThatCannotReadAnEntryHaltsAlone(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		other := c.found(2, 3, 1, 2)
		leader, follower := c.blockFollower()
		c.commit(other, 1)
		c.commit(leader, 1)
		c.stopHalted(follower)
		c.commit(other, 1)
		follower.disk.damage(0)
		c.start(1, 3, on(1, 2, 3))
		c.converge(leader, time.Second, 3)
	})
}

func TestStopDoesNotWaitForAnUnreadableEntry(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		_, follower := c.blockFollower()
		began := time.Now()
		follower.Stop()
		if took, applied := time.Since(began), follower.machine.applied(); took > 10*ms || len(applied) > 2 {
			c.Errorf("Stop took %v, and the replica applied %v", took, applied)
		}
	})
}

func TestLeaderThatCannotReadAnEntrySendsNoPlaceholder(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.kill(3)
		c.commit(leader, 1) // this append waits for node 3, and the next is read when it returns
		c.commit(leader, 10)
		time.Sleep(time.Second)
		leader.disk.damage(8)
		c.net.watchTraffic(func(r route, m message) bool {
			for _, e := range m.entries {
				if r.from == 1 && e.Index >= 8 {
					c.Errorf("the leader sent %+v", e)
				}
			}
			return true
		})
		c.boot(3)
		c.stopHalted(leader)
		c.agree(1, time.Second, 2, 3)
		c.converge(leader, time.Second, 2, 3)
	})
}

// The placeholder's term differs from every entry's, so raft takes it for a conflict.
func TestPlaceholderTruncatesNothing(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.commit(leader, 10)
		c.converge(leader, time.Second, 3)
		follower := c.at(1, 3)
		again := follower.disk.crashed().entries[5]
		follower.disk.damage(5)
		leader.send(on(3)[0], &message{kind: kindAppend, call: 1, term: 2, position: position{4, 2}, entries: []*raft.Log{&again}})
		c.stopHalted(follower)
	})
}

func TestStartFailsAtAnUnreadableEntry(t *testing.T) {
	for _, index := range []uint64{5, 12} { // raft scans the one, and starts from the other
		simulate(t, 1, func(c *cluster) {
			r := c.found(1, 1)
			c.commit(r, 10)
			r.Stop()
			r.disk.damage(index)
			if _, err := c.hosts[1].Start(r.config); !errors.Is(err, errDamaged) || r.halted.Load() == nil {
				c.Errorf("Start with entry %d damaged = %v", index, err)
			}
		})
	}
}

func TestReplicaThatCannotRestoreAStoredSnapshotHalts(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.lag()
		leader.disk.snapshots[0].data[0] = '?'
		c.boot(3)
		follower := c.at(1, 3)
		c.within(time.Second, "the follower halts", func() bool { return follower.halted.Load() != nil })
		follower.Stop()
		if _, err := c.hosts[3].Start(follower.config); err == nil || !strings.Contains(err.Error(), "invalid character '?'") {
			c.Errorf("Start = %v, which does not name the cause", err)
		}
	})
}
