package quorum

import (
	"context"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// An Undecided is an ID under which messages are prepared, and that has no decision yet.
type Undecided struct {
	message.Preparation
	Summary Summary         // of one of its messages
	Queues  []*router.Queue // that they were routed to, and that still exist
	// Checks counts the times at which a check was due. It was sent if CheckQueue existed then.
	Checks           uint32
	Since, NextCheck time.Time
}

// An UndecidedQuery asks for a page of a vhost's undecided IDs.
type UndecidedQuery struct {
	User          string        // or "" for all
	ID            string        // or "" for all; it needs a User
	Queue         *router.Queue // or nil for all
	Offset, Limit int
}

// Undecided lists IDs, the oldest first, and counts all that match.
func (b *Browser) Undecided(ctx context.Context, vhost string, query UndecidedQuery) (list []Undecided, total uint64, err error) {
	coordinator := b.router.View().Coordinator(vhost)
	if err := checkLimit(query.Limit); err != nil || coordinator == nil {
		return nil, 0, err
	}
	filter := replica.OpenIDFilter{User: query.User}
	if query.ID != "" {
		filter.ID = headers.PreparedID(query.User, query.ID)
	}
	if query.Queue != nil {
		filter.Queue = uint64(query.Queue.ID)
	}
	answer, err := b.ask(ctx, coordinator, replica.Question{OpenIDs: &filter, Offset: max(query.Offset, 0), Limit: query.Limit})
	view := b.router.View()
	for _, open := range answer.OpenIDs {
		u := Undecided{Preparation: open.Preparation, Summary: open.Summary, Checks: open.Checks, Since: message.Time(open.Since), NextCheck: message.Time(open.Due)}
		for _, id := range open.Queues {
			if q := view.QueueByID(router.QueueID(id)); q != nil {
				u.Queues = append(u.Queues, q)
			}
		}
		list = append(list, u)
	}
	return list, answer.Total, err
}
