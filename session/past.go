package session

import (
	"cmp"
	"context"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// Trace searches the queues of the vhost that the user may browse.
func (s *Session) Trace(ctx context.Context, search quorum.Search) (quorum.Trace, error) {
	view, err := s.config.Router.Current(ctx)
	if err != nil {
		return quorum.Trace{}, err
	}
	var queues []*router.Queue
	for q := range view.QueuesIn(s.vhost) {
		if s.mayBrowse(q) {
			queues = append(queues, q)
		}
	}
	trace, err := s.config.Queues.Browser.Trace(ctx, queues, search)
	for _, m := range trace.Messages {
		for i := range m.Story {
			if other := &m.Story[i].OtherQueue; *other != "" && s.guard.Browse(*other) != nil {
				*other = ""
			}
		}
	}
	return trace, err
}

// mayBrowse is browsable, for a queue that has been found.
func (s *Session) mayBrowse(q *router.Queue) bool {
	return s.guard.Browse(q.Name) == nil && (!q.Exclusive || q.Owner == s.Owner() || s.guard.Is(auth.Administrator))
}

// Rewind starts a rewind, or for a dry run only counts, for a user who may read the queue and write to the target.
func (s *Session) Rewind(ctx context.Context, queue string, r quorum.Rewind, dryRun bool) (number uint64, count quorum.RewindCount, err error) {
	q, err := s.readable(ctx, queue)
	if err != nil {
		return 0, count, err
	}
	if err := s.guard.Queue(auth.Write, cmp.Or(r.Target, q).Name); err != nil {
		return 0, count, err
	}
	if dryRun {
		count, err = s.queues.CountRewind(ctx, q, r)
		return 0, count, err
	}
	return s.queues.Rewind(ctx, q, r)
}
