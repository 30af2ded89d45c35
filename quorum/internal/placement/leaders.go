package placement

import (
	"iter"

	"github.com/warrenmq/warren/router"
)

// BalanceLeaders returns up to limit changes that give queues other homes, each from the fullest node to the
// emptiest that has a replica. It returns none once no such move would make the settled members more even, so
// no change undoes another. It moves no replica, and leaves alone the queues that asked for a local leader.
func BalanceLeaders(members []Member, queues iter.Seq[*router.Queue], limit int) []router.PlacementChange {
	p := newPlanner(members, queues)
	for range limit {
		var chosen *draft
		var to *node
		widest := 1 // a move over a gap of one would only reverse it
		for _, d := range p.drafts {
			source := p.byID[d.Home]
			if source == nil || !source.settled() || d.From.Settings.LocalLeader || len(d.Leaving) > 0 {
				continue
			}
			target := p.leastHomes(d, (*node).settled) // the source, if no other
			if gap := source.homes - target.homes; gap > widest {
				chosen, to, widest = d, target, gap
			}
		}
		if chosen == nil {
			break
		}
		p.setHome(chosen, to)
	}
	return p.changes()
}
