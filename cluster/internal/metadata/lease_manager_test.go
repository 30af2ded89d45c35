package metadata

import (
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

var (
	testMembers = []Member{{ID: 1, Name: "a"}, {ID: 2, Name: "b"}, {ID: 3, Name: "c"}}
	testVoters  = []host.ReplicaID{{Node: 1, Number: 1}, {Node: 2, Number: 1}, {Node: 3, Number: 1}}
)

func report(l *leaseManager, applied uint64) *metadatapb.Report {
	return &metadatapb.Report{Incarnation: 1, Applied: applied, Term: l.term, LeaderTerm: l.term, Round: l.round}
}

func TestGrantNeedsAMajorityAfterTheRequest(t *testing.T) {
	l := newLeaseManager(1, 5, 0)
	voters := slices.Concat(testVoters, []host.ReplicaID{{Node: 4, Number: 1}, {Node: 5, Number: 1}})
	refused := func(why string) {
		t.Helper()
		if l.grant(2, voters, 10, 0) != nil {
			t.Fatal("a lease is granted " + why)
		}
	}
	request := report(l, 9)
	request.Request = 77
	l.handleReport(2, request, 10)
	for _, voter := range voters {
		l.handleReport(voter.Node, report(l, 10), 10)
	}
	refused("on a round from before the request")

	l.beginRound()
	l.handleReport(1, report(l, 10), 10)
	deposed := report(l, 10)
	deposed.Term++
	l.handleReport(3, deposed, 10)
	l.handleReport(6, report(l, 10), 10)
	refused("on the word of a learner, or of a voter in a newer term")

	l.handleReport(4, report(l, 10), 10)
	l.handleReport(2, report(l, 9), 10)
	refused("to a node that lags")

	l.handleReport(2, report(l, 10), 10)
	if grant := l.grant(2, voters, 11, 0); grant.GetRequest() != 77 || grant.GetIndex() != 11 {
		t.Fatalf("the grant is %v", grant)
	}
	refused("twice")
}

func TestLeaderAndRequesterAreAMajorityOfThree(t *testing.T) {
	for name, c := range map[string]struct {
		from    mesh.NodeID
		term    uint64
		granted bool
	}{
		"a voter":                 {2, 5, true},
		"a voter in a newer term": {2, 6, false},
		"a learner":               {4, 5, false},
		"the leader":              {1, 5, false},
	} {
		l := newLeaseManager(1, 5, 0)
		request := report(l, 10)
		request.Request, request.Term = 77, c.term
		l.handleReport(c.from, request, 10)
		if grant := l.grant(c.from, testVoters, 10, 0); (grant != nil) != c.granted {
			t.Errorf("without a round, %s gets the grant %v", name, grant)
		}
	}
}

func TestRenewalsDoNotOutrunASlowRound(t *testing.T) {
	l := newLeaseManager(1, 5, 0)
	var answers []*metadatapb.Report
	for stamp := range int64(3) {
		request := report(l, 10)
		request.Request = 1 + stamp
		l.handleReport(1, request, 10)
		l.beginRound()
		answers = append(answers, report(l, 10))
	}
	l.handleReport(2, answers[1], 10)
	if grant := l.grant(1, testVoters, 10, 0); grant.GetRequest() != 2 {
		t.Errorf("after the second of three rounds, the grant is %v", grant)
	}
	if grant := l.grant(1, testVoters, 10, 0); grant != nil {
		t.Errorf("the grant %v follows", grant)
	}
}

func TestSilentNodeHoldsChangesUpOnce(t *testing.T) {
	const elected = time.Minute
	l := newLeaseManager(1, 5, elected)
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
	l := newLeaseManager(1, 5, 0)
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
