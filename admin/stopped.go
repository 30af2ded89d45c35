package admin

import (
	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// stoppage is what is shown of a durable queue that has been without a leader for longer than an election takes.
type stoppage struct {
	Stopped      bool  `json:"stopped"`
	StoppedSince int64 `json:"stopped_since"`
	// LastKnown is apart from messages, which a program would take for a present figure.
	LastKnown *lastKnownDepth `json:"last_known,omitempty"`
}

type lastKnownDepth struct {
	Messages uint64 `json:"messages"`
	Ready    uint64 `json:"messages_ready"`
	Unacked  uint64 `json:"messages_unacknowledged"`
	Delayed  uint64 `json:"messages_delayed"`
	Parked   uint64 `json:"messages_parked"`
	Prepared uint64 `json:"messages_prepared"`
}

func newLastKnownDepth(r *quorum.Report) *lastKnownDepth {
	if r == nil {
		return nil
	}
	return &lastKnownDepth{r.Ready + r.Unacked, r.Ready, r.Unacked, r.Delayed, r.Parked, r.Prepared}
}

func (s clusterStats) availability() *quorum.Availability { return s.collector.Queues.Availability }

// stoppageOf is nil unless the queue is stopped. depth may be nil.
func (s clusterStats) stoppageOf(q *router.Queue, depth *quorum.Report) *stoppage {
	since, stopped := s.availability().StoppedSince(q.ID)
	if !stopped {
		return nil
	}
	return &stoppage{true, milliseconds(since), newLastKnownDepth(depth)}
}

// markStopped marks those of some located queues that are stopped.
func (s clusterStats) markStopped(answers nodestats.Answers, queues ...*queue) {
	depths := answers.LastKnown()
	for _, q := range queues {
		if q.Leader == "" {
			q.stoppage = s.stoppageOf(q.record, depths[q.record.ID])
		}
	}
}

// countStopped counts the stopped queues of each vhost.
func (s clusterStats) countStopped() map[string]uint64 {
	counts := map[string]uint64{}
	stopped, _ := s.availability().Stopped()
	for _, q := range stopped {
		counts[q.Vhost]++
	}
	return counts
}
