package host

import (
	"context"
	"errors"
	"slices"
	"strings"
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

func TestFollowersApplyALargeEntrySoon(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		time.Sleep(time.Second)
		c.must(leader.Propose(make([]byte, largeEntryBytes)))
		c.within(10*ms, "the leader applies it", func() bool { return len(leader.machine.applied()) == 1 })
		c.converge(leader, shortNoticeDelay+10*ms, 2, 3)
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

func TestAppendThatFailsAfterItsFirstPartCommitsNothing(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		leader, follower := c.found(1, 1, 2), c.at(1, 2)
		resume := follower.disk.stall()
		c.propose(leader, 1) // entry 3 holds the next ones back, so that raft sends them together
		time.Sleep(10 * ms)
		for range 3 {
			c.must(leader.Propose(make([]byte, maxAppendBytes)))
		}
		time.Sleep(10 * ms)
		c.net.watchTraffic(func(_ route, m message) bool {
			if m.kind == kindAppend && m.position.index == 4 {
				follower.disk.spoil(0, errors.New("the disk is full"))
			}
			return true
		})
		resume()
		time.Sleep(100 * ms)
		if stored, commit := follower.disk.crashed().last, leader.raft.CommitIndex(); stored != 4 || commit > stored {
			c.Errorf("the follower has entry %d, and the commit index is %d", stored, commit)
		}
		c.net.watchTraffic(nil)
		follower.disk.spoil(0, nil)
		c.within(time.Second, "all of them commit", func() bool { return len(leader.machine.applied()) == 4 })
		c.converge(leader, time.Second, 2)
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
		leader.send(ReplicaID{2, 8}, &message{kind: kindAppend, term: 9})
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
		leader.send(on(2)[0], &message{kind: kindNotice, term: 9}) // a heartbeat, to raft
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
		reopened := c.start(1, 2, on(1, 2)).store
		if reopened.voteTerm != 2 || string(reopened.voteCandidate) != on(1)[0].String() {
			c.Errorf("the vote is for %s in term %d", reopened.voteCandidate, reopened.voteTerm)
		}
	})
}

func TestUnknownVoteRecordIsRefused(t *testing.T) {
	known := encodeVote(300, []byte(on(2)[0].String()))
	if term, candidate, err := decodeVote(known); term != 300 || string(candidate) != on(2)[0].String() || err != nil {
		t.Errorf("the vote is for %s in term %d, %v", candidate, term, err)
	}
	for _, record := range [][]byte{slices.Concat([]byte{voteVersion + 1}, known[1:]), slices.Concat(known, []byte{0}), known[:2], known[:3], known[:9]} {
		if _, _, err := decodeVote(record); err == nil {
			t.Errorf("%q was accepted", record)
		}
	}
}

func TestUnknownStoredMemberIsRefused(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		r := c.found(1, 1)
		r.Stop()
		members := threeVoters()
		members.Servers[2].Suffrage = 9
		c.must(r.disk.StoreLog(&raft.Log{Index: 3, Term: 2, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(members)}))
		if _, err := c.hosts[1].Start(r.config); err == nil || !strings.Contains(err.Error(), "suffrage 9") {
			c.Errorf("Start = %v", err)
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

// Raft would wipe acknowledged entries from a monotonic store.
func TestRaftIsOfferedNoMonotonicStore(t *testing.T) {
	if _, monotonic := raft.LogStore(new(store)).(raft.MonotonicLogStore); monotonic {
		t.Error("the store says whether it is monotonic")
	}
}
