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

func report(l *lessor, applied uint64) *metadatapb.Report {
	return &metadatapb.Report{Run: 1, Applied: applied, Term: l.term, LeaderTerm: l.term, Round: l.round}
}

func TestGrantNeedsAMajorityAfterTheRequest(t *testing.T) {
	l := newLessor(5, 0)
	refused := func(why string) {
		t.Helper()
		if l.grant(2, testVoters, 10, 0) != nil {
			t.Fatal("a lease is granted " + why)
		}
	}
	request := report(l, 9)
	request.Request = 77
	l.hear(2, request, 10)
	l.hear(1, report(l, 10), 10)
	l.hear(2, report(l, 10), 10)
	refused("on a round from before the request")

	l.beginRound()
	l.hear(1, report(l, 10), 10)
	deposed := report(l, 10)
	deposed.Term++
	l.hear(3, deposed, 10)
	l.hear(4, report(l, 10), 10)
	refused("on the word of a learner, or of a voter in a newer term")

	l.hear(2, report(l, 9), 10)
	refused("to a node that lags")

	l.hear(2, report(l, 10), 10)
	if grant := l.grant(2, testVoters, 11, 0); grant.GetRequest() != 77 || grant.GetIndex() != 11 {
		t.Fatalf("the grant is %v", grant)
	}
	refused("twice")
}

func TestSilentNodeHoldsChangesUpOnce(t *testing.T) {
	const elected = time.Minute
	l := newLessor(5, elected)
	settle := func(applied uint64, now time.Duration) time.Duration {
		l.hear(1, report(l, applied), applied)
		l.hear(2, report(l, applied), applied)
		return l.settle(testMembers, applied, now)
	}
	if next := settle(10, elected+leaseDuration); l.settled != 0 || next != elected+leaseGuard || l.bar(3, elected) {
		t.Errorf("a lease from an earlier leader is not waited for: settled %d, until %v", l.settled, next)
	}
	for applied := uint64(10); applied < 13; applied++ {
		if settle(applied, elected+leaseGuard); l.settled != applied {
			t.Errorf("settled is %d of %d after the lease has ended", l.settled, applied)
		}
	}
}

func TestRestartEndsALease(t *testing.T) {
	l := newLessor(5, 0)
	for _, m := range testMembers {
		l.hear(m.ID, report(l, 10), 10)
	}
	l.hear(1, report(l, 11), 11)
	l.hear(2, report(l, 11), 11)
	l.hear(3, &metadatapb.Report{Run: 2}, 11)
	if l.settle(testMembers, 11, 0); l.settled != 11 {
		t.Errorf("settled is %d", l.settled)
	}
}
