package metadata

import (
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

var (
	testMembers = []Member{{ID: 1, Name: "a"}, {ID: 2, Name: "b"}, {ID: 3, Name: "c"}}
	testVoters  = []mesh.NodeID{1, 2, 3}
)

func report(l *leaseManager, applied uint64) *metadatapb.Report {
	return &metadatapb.Report{Incarnation: 1, Applied: applied, Term: l.term, LeaderTerm: l.term, Round: l.round}
}

func TestGrantNeedsAMajorityAfterTheRequest(t *testing.T) {
	l := newLeaseManager(5, 0)
	refused := func(why string) {
		t.Helper()
		if l.grant(2, testVoters, 10, 0) != nil {
			t.Fatal("a lease is granted " + why)
		}
	}
	request := report(l, 9)
	request.Request = 77
	l.handleReport(2, request, 10)
	l.handleReport(1, report(l, 10), 10)
	l.handleReport(2, report(l, 10), 10)
	refused("on a round from before the request")

	l.beginRound()
	l.handleReport(1, report(l, 10), 10)
	deposed := report(l, 10)
	deposed.Term++
	l.handleReport(3, deposed, 10)
	l.handleReport(4, report(l, 10), 10)
	refused("on the word of a learner, or of a voter in a newer term")

	l.handleReport(2, report(l, 9), 10)
	refused("to a node that lags")

	l.handleReport(2, report(l, 10), 10)
	if grant := l.grant(2, testVoters, 11, 0); grant.GetRequest() != 77 || grant.GetIndex() != 11 {
		t.Fatalf("the grant is %v", grant)
	}
	refused("twice")
}

func TestSilentNodeHoldsChangesUpOnce(t *testing.T) {
	const elected = time.Minute
	l := newLeaseManager(5, elected)
	advanceBarrier := func(applied uint64, now time.Duration) time.Duration {
		l.handleReport(1, report(l, applied), applied)
		l.handleReport(2, report(l, applied), applied)
		return l.advanceBarrier(testMembers, applied, now)
	}
	if next := advanceBarrier(10, elected+leaseDuration); l.barrier != 0 || next != elected+leaseGuard || l.block(3, elected) {
		t.Errorf("a lease from an earlier leader is not waited for: barrier %d, until %v", l.barrier, next)
	}
	for applied := uint64(10); applied < 13; applied++ {
		advanceBarrier(applied, elected+leaseGuard)
		if l.barrier != applied {
			t.Errorf("barrier is %d of %d after the lease has ended", l.barrier, applied)
		}
	}
}

func TestRestartEndsALease(t *testing.T) {
	l := newLeaseManager(5, 0)
	for _, m := range testMembers {
		l.handleReport(m.ID, report(l, 10), 10)
	}
	l.handleReport(1, report(l, 11), 11)
	l.handleReport(2, report(l, 11), 11)
	l.handleReport(3, &metadatapb.Report{Incarnation: 2}, 11)
	l.advanceBarrier(testMembers, 11, 0)
	if l.barrier != 11 {
		t.Errorf("barrier is %d", l.barrier)
	}
}
