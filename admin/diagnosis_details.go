package admin

import (
	"context"
	"time"

	"github.com/warrenmq/warren/admin/internal/diagnosis"
	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// The diagnosis of a single queue looks at so many held keys and undecided IDs, and does without them after detailsTimeout.
const (
	diagnosedKeys  = 5
	diagnosedIDs   = 100
	detailsTimeout = 2 * time.Second
)

// details reads the held keys and undecided IDs of the path's queue, as far as the caller may see them. They
// are read from disk, so a list of queues does without.
func (h queueHandlers) details(c *call, q *router.Queue, answers nodestats.Answers, leaders nodestats.LeaderReports) (d diagnosis.Details) {
	leader, known := leaders[q.ID]
	if !known {
		return d
	}
	ctx, cancel := context.WithTimeout(c.ctx, detailsTimeout)
	defer cancel()
	// A refusal only leaves a detail out. If it were returned, it would count among the recent errors.
	_ = h.sessions.with(c, func(s *session.Session) error {
		if leader.Facts.BehindKey > 0 {
			keys, total, _ := s.HeldKeys(ctx, q.Name, diagnosedKeys)
			d.HeldKeys, d.HeldKeyCount = withHolders(keys, answers), total
		}
		if leader.Facts.Undecided > 0 {
			d.Undecided, d.UndecidedCount, _ = s.Undecided(ctx, quorum.UndecidedQuery{Limit: diagnosedIDs})
		} else if !leader.Facts.OldestPrepared.IsZero() {
			d.Undecided, d.UndecidedCount, _ = s.Undecided(ctx, quorum.UndecidedQuery{Queue: q, Limit: diagnosedIDs})
		}
		return nil
	})
	d.CheckQueues = h.checkQueues(c, d.Undecided)
	return d
}

func withHolders(keys []quorum.HeldKey, answers nodestats.Answers) []diagnosis.HeldKey {
	holderOf := holdersAmong(answers)
	return each(keys, func(k quorum.HeldKey) diagnosis.HeldKey {
		held := diagnosis.HeldKey{HeldKey: k}
		if k.State == quorum.StateUnacked {
			by := holderOf(k.Holder)
			held.Holder = diagnosis.Holder{Node: by.Node, Tag: by.Tag, ClientName: by.ClientName, User: by.User}
		}
		return held
	})
}

func (h queueHandlers) checkQueues(c *call, ids []quorum.Undecided) map[string]diagnosis.CheckQueue {
	states := map[string]diagnosis.CheckQueue{}
	var existing []*router.Queue
	for _, u := range ids {
		if _, seen := states[u.CheckQueue]; seen || u.CheckQueue == "" {
			continue
		}
		q := checkQueueOf(c, &u)
		states[u.CheckQueue] = diagnosis.CheckQueue{Missing: q == nil}
		if q != nil {
			existing = append(existing, q)
		}
	}
	if len(existing) == 0 {
		return states
	}
	_, leaders := h.stats.collector.CollectQueues(c.ctx, nodestats.Question{Vhost: c.param("vhost")}, existing, 0)
	for _, q := range existing {
		leader, known := leaders[q.ID]
		states[q.Name] = diagnosis.CheckQueue{NoConsumer: known && leader.Facts.Consumers == 0 && leader.Delivered.Rate == 0}
	}
	return states
}
