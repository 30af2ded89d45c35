package quorum

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/placement"
	"github.com/warrenmq/warren/router"
)

const (
	// awayAfter is how long a member must be down or drained to count as away. One that has restarted always does.
	awayAfter = 3 * time.Second
	// balanceAfter is how long no member may have changed before leaders move. So none moves for a node that keeps
	// failing, nor between the steps of a brisk rolling restart.
	balanceAfter = 10 * time.Second
	// Each move pauses a queue for a moment, so only leadersPerStep are made in each balanceInterval.
	leadersPerStep  = 16
	balanceInterval = time.Second
)

// A leaderBalancer evens out the queues' leaders once after a member was away, since clients meanwhile
// declared their queues through the others. At other times a leader stays near the client that declared it.
// It acts on the metadata's leader, and the metadata says who was away, so the next leader goes on with it.
type leaderBalancer struct {
	node   *cluster.Node
	router *router.Router
	logger *slog.Logger

	members []placement.Member
	since   time.Time // the members have been as they are
	moved   int       // leaders, since they were last even
}

// step looks at no queue and writes nothing unless a member is or was away. What fails is tried at the next step.
func (b *leaderBalancer) step(ctx context.Context) {
	if !b.node.Metadata.Leading() || !b.node.Metadata.Leased() {
		b.members = nil
		return
	}
	if members := membersOf(b.node); !slices.Equal(members, b.members) {
		b.members, b.since = members, time.Now()
	}
	var gone, returned []cluster.NodeID
	for _, m := range b.members {
		switch away := !m.Up || m.Drained; {
		case m.Leaving:
		case away && !m.WasAway:
			gone = append(gone, m.ID)
		case !away && m.WasAway && m.Healthy:
			returned = append(returned, m.ID)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	var err error
	switch steady := time.Since(b.since); {
	case len(gone) > 0 && steady >= awayAfter:
		err = b.node.Members.Change(ctx, cluster.MarkAway, gone...)
	case len(returned) > 0 && steady >= balanceAfter:
		err = b.balance(ctx, returned)
	}
	if err != nil {
		b.logger.Debug("the leaders are not evened out yet", "reason", err)
	}
}

func (b *leaderBalancer) balance(ctx context.Context, returned []cluster.NodeID) error {
	if changes := placement.BalanceLeaders(b.members, b.router.View().Queues(), leadersPerStep); len(changes) > 0 {
		b.moved += len(changes)
		return b.router.ChangePlacement(ctx, changes...)
	}
	if b.moved > 0 {
		b.logger.Info("evened out the queues' leaders after a node's return", "moved", b.moved)
		b.moved = 0
	}
	return b.node.Members.Change(ctx, cluster.MarkLeadersBalanced, returned...)
}
