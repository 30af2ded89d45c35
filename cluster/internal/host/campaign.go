package host

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// A candidate whose votes are in waits between one and two times campaignPause before it may campaign
	// again. That doubles with each failure in a row, up to maxCampaignDoublings times.
	campaignPause        = 20 * time.Millisecond
	maxCampaignDoublings = 6
	// voteTimeout is how much longer it waits for a live voter, whose disk may be slow.
	voteTimeout = time.Second
)

// candidacy is this replica's part in an election. It is guarded by Group.mu.
type candidacy struct {
	ctx       context.Context // ends when raft is no longer a candidate, which releases the vote calls
	cancel    context.CancelFunc
	requested bool      // the inbox is about to start an election
	starting  bool      // it is doing so, perhaps at a leader's request: a second one would cost two more terms
	until     time.Time // zero unless raft is a candidate
	attempts  int       // since a leader was last known
}

func (c *candidacy) entered(group context.Context, state raft.RaftState) {
	if c.cancel != nil {
		c.cancel()
	}
	c.until = time.Time{}
	switch state {
	case raft.Candidate:
		c.ctx, c.cancel = context.WithCancel(group)
	case raft.Leader:
		c.attempts = 0
	}
}

// requestCampaign asks for an election in a term above the given one. The request lapses if the replica moves to
// another term than from, or hears of a leader, before its turn in the inbox.
func (g *Group) requestCampaign(from, above uint64) {
	g.mu.Lock()
	g.candidacy.requested = true
	g.mu.Unlock()
	g.inbox.put(message{kind: kindCampaign, sender: g.config.Self, term: from, position: position{term: above}})
}

// campaigning reports whether an election of this replica may still succeed.
func (g *Group) campaigning(now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := &g.candidacy
	if c.requested || c.starting || now.Before(c.until) {
		return true
	}
	return now.Before(c.until.Add(voteTimeout)) && slices.ContainsFunc(g.calls, func(c *call) bool {
		return c.kind == kindVote && g.host.working(c.to.Node)
	})
}

// serveCampaign starts an election, for this node's supervisor or for a leader that transfers its leadership.
func (in *inbox) serveCampaign(m *message) {
	g := in.group
	own := m.sender == g.config.Self
	g.mu.Lock()
	g.candidacy.starting = true
	g.mu.Unlock()
	started := in.mayCampaign(m.term, own) && in.campaign(max(m.term, m.position.term)) == nil
	g.mu.Lock()
	defer g.mu.Unlock()
	c := &g.candidacy
	c.starting = false
	if own {
		c.requested = false
	}
	if started && c.ctx.Err() == nil {
		pause := campaignPause << min(c.attempts, maxCampaignDoublings)
		c.until = time.Now().Add(pause + rand.N(pause))
		c.attempts++
	}
}

func (in *inbox) mayCampaign(term uint64, own bool) bool {
	g := in.group
	if in.barrier() != nil {
		return false
	}
	status := g.Status()
	if status.Term != term || !g.members.Load().votes(g.config.Self) {
		return false
	}
	if l := g.leader.Load(); l != nil {
		return l.transferring.Load() // a transfer that failed ends in a new term
	}
	return !own || status.Leader == 0
}

// campaign makes raft a candidate in a term above the given one.
func (in *inbox) campaign(above uint64) error {
	g := in.group
	term := g.store.term.Load()
	if g.raft.State() == raft.Candidate {
		above = max(above, term+1) // a candidate ignores TimeoutNow, and leaves only for a later term
	}
	if above > term {
		if err := in.follow(above); err != nil {
			return err
		}
	}
	if _, err := ask[raft.TimeoutNowResponse](in, &raft.TimeoutNowRequest{RPCHeader: anonymous}, nil); err != nil {
		return err
	}
	return in.barrier() // by then its term and its own vote are stored
}
