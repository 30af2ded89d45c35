package host

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

func TestMetadataFollowersApplyAtOnce(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.plain = true
		leader := c.found(MetadataGroup, 1, 2, 3)
		c.commit(leader, 1)
		c.converge(leader, 2*ms, 2, 3)
	})
}

func TestASeriesOfMetadataChangesNeedsFewNotices(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.plain = true
		leader := c.found(MetadataGroup, 1, 2, 3)
		var notices atomic.Int64
		c.net.watchTraffic(func(_ route, m message) bool {
			if m.kind == kindNotice {
				notices.Add(1)
			}
			return true
		})
		const changes = 500
		for range changes {
			c.commit(leader, 1)
		}
		c.converge(leader, noticeDelay+20*ms, 2, 3)
		if notices.Load() > changes {
			c.Errorf("two followers got %d notices of %d changes", notices.Load(), changes)
		}
	})
}

// Raft would sleep for ten seconds after so many failures, and then wait for another entry.
func TestReturningFollowerCatchesUpAtOnce(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.kill(3)
		c.at(1, 2).Stop()
		c.propose(leader, 1)
		time.Sleep(time.Minute)
		c.start(1, 2, on(1, 2, 3))
		for range 20 {
			c.commit(leader, 5)
			time.Sleep(time.Second)
		}
		c.boot(3)
		c.converge(leader, 20*ms, 3) // a backlog of several appends, which a pipeline would stall
	})
}

func TestLostAppendsAndRepliesAreRepeated(t *testing.T) {
	for _, lost := range []kind{kindAppend, kindReply} {
		simulate(t, 2, func(c *cluster) {
			leader := c.found(1, 1, 2)
			c.net.watchTraffic(func(_ route, m message) bool { return m.kind != lost })
			last := c.propose(leader, 1)
			time.Sleep(time.Second)
			c.net.watchTraffic(nil)
			c.net.drop(route{1, 2})
			c.within(5*ms, "it commits", func() bool { return slices.Equal(leader.machine.applied(), []string{last}) })
		})
	}
}

func TestAppendsAreBoundedInBytes(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.net.watchTraffic(func(_ route, m message) bool {
			bytes := 0
			for _, e := range m.entries {
				bytes += len(e.Data)
			}
			if len(m.entries) > 1 && bytes > maxAppendBytes {
				c.Errorf("an append of %d entries has %d bytes", len(m.entries), bytes)
			}
			return true
		})
		for _, size := range []int{1, maxAppendBytes / 2, maxAppendBytes / 2, maxAppendBytes + 1, maxAppendBytes / 2} {
			c.must(leader.Propose(make([]byte, size)))
		}
		c.commit(leader, 1)
		c.converge(leader, time.Second, 2, 3)
	})
}

func TestLeaderSyncsWhileItReplicates(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.commit(leader, 1)
		time.Sleep(time.Second)
		resume := leader.disk.stall()
		c.propose(leader, 1)
		time.Sleep(time.Second)
		if last := c.at(1, 2).store.last().index; last != 4 {
			c.Errorf("the follower has entry %d: replication waited for the leader's disk", last)
		}
		if commit := leader.raft.CommitIndex(); commit != 3 {
			c.Errorf("commit index %d before the leader's disk has entry 4", commit)
		}
		resume()
		c.within(5*ms, "it commits", func() bool { return len(leader.machine.applied()) == 2 })
	})
}

func TestSingleVoterSyncsBeforeItCommits(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		leader := c.found(1, 1)
		c.commit(leader, 1)
		defer leader.disk.stall()()
		c.propose(leader, 1)
		time.Sleep(time.Second)
		if applied := leader.machine.applied(); len(applied) != 1 {
			c.Errorf("applied %v", applied)
		}
	})
}

func TestStopReleasesEverything(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.net.freeze(2)
		c.net.freeze(3)
		c.propose(leader, 50)
		errs := make(chan error)
		go func() { errs <- leader.Reconfigure(context.Background(), on(1, 2), nil) }()
		go func() { errs <- leader.Transfer(context.Background(), 2) }()
		time.Sleep(100 * ms)
		began := time.Now()
		leader.Stop()
		for _, err := range []error{<-errs, <-errs, leader.Propose(nil), leader.Snapshot()} {
			if err == nil {
				c.Error("a call succeeded on a stopped replica")
			}
		}
		if took := time.Since(began); took > 10*ms || leader.Status().Leading {
			c.Errorf("Stop took %v and left %+v", took, leader.Status())
		}
	})
}

func TestRequestForAnotherReplicaIsIgnored(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		leader := c.found(1, 1, 2)
		leader.send(ReplicaID{2, 8}, 1, &message{kind: kindAppend, term: 9})
		time.Sleep(time.Second)
		if term := c.at(1, 2).Status().Term; term != 2 {
			c.Errorf("replica 7 moved to term %d on a request for replica 8", term)
		}
		if _, err := c.hosts[1].Start(leader.config); err == nil {
			c.Error("a second replica of the group started on the node")
		}
	})
}

func TestHeartbeatFastPathIsOff(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		leader := c.found(1, 1, 2)
		follower := c.at(1, 2)
		resume := follower.disk.stall()
		defer resume()
		c.propose(leader, 1)
		time.Sleep(10 * ms)
		leader.send(on(2)[0], 1, &message{kind: kindNotice, term: 9}) // a heartbeat, to raft
		time.Sleep(time.Second)
		if leader, _ := follower.raft.LeaderWithID(); leader == "" || follower.raft.CurrentTerm() != 2 {
			c.Error("a heartbeat was served in the middle of an append")
		}
	})
}

func TestVoteIsOneRecord(t *testing.T) {
	onBothDisks(t, func(c *cluster) {
		c.found(1, 1, 2)
		voter := c.at(1, 2)
		voter.Stop()
		if want := []string{keyTerm, keyVote}; !slices.Equal(voter.disk.keyWrites, want) {
			c.Fatalf("an election wrote %v, want %v", voter.disk.keyWrites, want)
		}
		c.must(voter.store.SetUint64([]byte(keyVoteTerm), 9)) // and then a crash
		reopened, err := openStore(voter.Group)
		c.must(err)
		if reopened.voteTerm != 2 || string(reopened.voteCandidate) != on(1)[0].String() {
			c.Errorf("the vote is for %s in term %d", reopened.voteCandidate, reopened.voteTerm)
		}
	})
}

func TestFounderThatLostItsFirstEntryFoundsAgain(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		c.start(1, 1, on(1, 2))
		c.kill(1)
		c.must(c.at(1, 1).disk.SetUint64([]byte(keyTerm), 1))
		c.boot(1)
		c.start(1, 2, on(1, 2))
		if leader := c.agree(1, 15*ms, 1, 2); leader != 1 {
			c.Errorf("node %d leads", leader)
		}
	})
}

// deposeWithTail leaves node 1 down with a tail of uncommitted entries, and returns its successor.
func (c *cluster) deposeWithTail(entries int) *replica {
	old := c.found(1, 1, 2, 3)
	c.commit(old, 1)
	c.net.isolate(1)
	c.propose(old, entries)
	time.Sleep(100 * ms)
	c.must(old.disk.sync(func() {}))
	c.kill(1)
	c.net.heal()
	return c.at(1, c.agree(1, 15*ms, 2, 3))
}

// compact snapshots, and drops every entry that the snapshot covers.
func (c *cluster) compact(r *replica) {
	c.Helper()
	c.must(r.Snapshot())
	c.must(r.disk.sync(func() { r.disk.remove(0, r.store.snapshotAt().index) }))
}

func TestDeposedLeaderInstallsASnapshotOnce(t *testing.T) {
	// The stale tail ends below, at and above the snapshot's index (hashicorp/raft#697).
	for _, tail := range []int{5, 11, 40} {
		onBothDisks(t, func(c *cluster) {
			leader := c.deposeWithTail(tail)
			c.commit(leader, 10)
			c.compact(leader)
			c.boot(1)
			c.converge(leader, 50*ms, 1)
			time.Sleep(time.Second)
			c.converge(leader, 0, 1) // the stale tail was not applied
			c.commit(leader, 3)
			c.converge(leader, time.Second, 1)
			old := c.at(1, 1)
			if installs := old.machine.restored(); installs != 1 {
				c.Errorf("%d installs", installs)
			}
			if err := old.disk.GetLog(5, &raft.Log{}); !errors.Is(err, raft.ErrLogNotFound) {
				c.Errorf("a stale entry below the snapshot can be read: %v", err)
			}
			c.wantSilence()
		})
	}
}

func TestCrashDuringInstallLeavesNoStaleEntries(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.plain = true
		leader := c.deposeWithTail(20)
		c.commit(leader, 10)
		c.compact(leader)
		disk := c.at(1, 1).disk
		disk.snapshots = leader.disk.crashed().snapshots
		c.boot(1)
		if err := disk.GetLog(5, &raft.Log{}); !errors.Is(err, raft.ErrLogNotFound) {
			c.Errorf("a stale entry below the snapshot can be read: %v", err)
		}
		c.commit(leader, 1)
		c.converge(leader, time.Second, 1)
	})
}

func TestAppendRequest(t *testing.T) {
	entries := []*raft.Log{{Index: 11}, {Index: 12}, {Index: 13}}
	for _, tc := range []struct {
		snapshot, commit     uint64
		previous, wantCommit uint64
		entries              []*raft.Log
	}{
		{snapshot: 9, commit: 12, previous: 10, wantCommit: 12, entries: entries},
		{snapshot: 9, commit: 99, previous: 10, wantCommit: 13, entries: entries},
		{snapshot: 10, commit: 99, wantCommit: 13, entries: entries},
		{snapshot: 12, commit: 99, wantCommit: 13, entries: entries[2:]},
		{snapshot: 50, commit: 99, wantCommit: 13},
	} {
		got := appendRequest(&message{position: position{10, 3}, entries: entries, commit: tc.commit}, tc.snapshot)
		if got.PrevLogEntry != tc.previous || got.LeaderCommitIndex != tc.wantCommit || !slices.Equal(got.Entries, tc.entries) {
			t.Errorf("%+v: got %+v", tc, got)
		}
	}
}

func TestSnapshotThatTheLogCoversIsNotInstalled(t *testing.T) {
	onBothDisks(t, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.commit(leader, 10)
		c.converge(leader, time.Second, 2, 3)
		c.compact(c.at(1, 3))
		for _, to := range on(2, 3) {
			answer, err := leader.call(c.Context(), to, &message{kind: kindSnapshot, term: 2, position: position{5, 2}, snapshot: &snapshotOffer{run: 1}})
			c.must(err)
			if installs := c.at(1, to.Node).machine.restored(); !answer.success || installs > 0 {
				c.Errorf("node %d answered %+v after %d installs", to.Node, answer, installs)
			}
		}
	})
}

// lag leaves node 3 down and in need of a snapshot.
func (c *cluster) lag() *replica {
	leader := c.found(1, 1, 2, 3)
	c.kill(3)
	c.commit(leader, 50)
	c.compact(leader)
	return leader
}

func TestFailedShippingIsRetriedWithoutAnEntry(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		var attempts atomic.Int32
		c.ship = func(_ context.Context, to ReplicaID, snapshot io.Reader) error {
			if _, own := snapshot.(*source); !own || to.Node != 3 {
				c.Errorf("ShipBodies got a %T for %v", snapshot, to)
			}
			if attempts.Add(1) < 4 {
				return errors.New("refused")
			}
			return nil
		}
		leader := c.lag()
		c.boot(3)
		c.converge(leader, 100*ms, 3)
		if attempts.Load() != 4 {
			c.Errorf("installed after %d attempts to ship", attempts.Load())
		}
	})
}

func TestSnapshotIsReleasedWhileItsReceiverIsAway(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		var attempts atomic.Int32
		c.ship = func(ctx context.Context, _ ReplicaID, _ io.Reader) error {
			if attempts.Add(1) == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		}
		leader := c.lag()
		c.boot(3)
		c.within(20*ms, "shipping starts", func() bool { return attempts.Load() == 1 })
		if err := leader.Snapshot(); !errors.Is(err, ErrSnapshotBusy) {
			c.Errorf("Snapshot while one is being sent = %v", err)
		}
		c.net.freeze(3)
		time.Sleep(2 * snapshotTimeout)
		c.commit(leader, 5)
		c.compact(leader)
		c.must(leader.disk.sync(func() {
			if leader.disk.open != 0 {
				c.Errorf("%d snapshots are open", leader.disk.open)
			}
		}))
		c.net.heal()
		c.converge(leader, 50*ms, 3)
	})
}

func TestBodiesAreShippedAgainToARestartedNode(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		shipping := make(chan struct{})
		c.ship = func(context.Context, ReplicaID, io.Reader) error {
			<-shipping
			return nil
		}
		defer close(shipping)
		leader := c.lag()
		c.boot(3)
		time.Sleep(100 * ms)
		c.kill(3)
		c.boot(3)
		time.Sleep(100 * ms)
		shipping <- struct{}{}
		time.Sleep(100 * ms)
		if c.at(1, 3).machine.restored() > 0 {
			c.Fatal("a snapshot was installed on the strength of bodies shipped to an earlier incarnation")
		}
		shipping <- struct{}{}
		c.converge(leader, 50*ms, 3)
	})
}

func TestOnlyAHealthyFollowerIsWorthWaitingFor(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.commit(leader, 1) // entry 3
		c.converge(leader, time.Second, 2, 3)
		c.at(1, 3).Stop()
		c.commit(leader, 2)
		if !leader.FollowerWithin(3, 4) || leader.FollowerWithin(0, 3) || leader.FollowerWithin(4, 5) {
			c.Error("the follower is not found at entry 3 alone")
		}
		c.hosts[3].SetCondition(mesh.Draining)
		c.within(time.Second, "a draining node is passed over", func() bool { return !leader.FollowerWithin(3, 4) })
		c.hosts[3].SetCondition(mesh.Healthy)
		c.within(time.Second, "it counts again", func() bool { return leader.FollowerWithin(3, 4) })
		c.kill(3)
		c.within(time.Second, "a dead node is passed over", func() bool { return !leader.FollowerWithin(3, 4) })
	})
}
