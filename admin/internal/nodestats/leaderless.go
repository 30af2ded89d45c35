package nodestats

import (
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// leaderlessQueues returns the last known depths of the durable queues that this node speaks for, and that
// are not among those that it reports as their leader. Without them a stopped queue would look drained.
func (s *Collector) leaderlessQueues(q Question, led []Queue) (reports []quorum.Report) {
	reported := make(map[router.QueueID]bool, len(led))
	for i := range led {
		reported[led[i].Facts.Queue] = true
	}
	add := func(record *router.Queue) {
		if record != nil && len(record.Replicas) > 0 && !reported[record.ID] && selects(q.Vhost, record.Vhost) && s.Queues.Availability.SpeaksFor(record) {
			reports = append(reports, s.Queues.Availability.LastKnown(record))
		}
	}
	view := s.Router.View()
	for _, id := range q.QueueIDs {
		add(view.QueueByID(id))
	}
	if q.QueueIDs == nil {
		for record := range view.Queues() {
			add(record)
		}
	}
	return reports
}

// sampleLeaderless adds to the depths of this round those of the queues without a leader. It returns
// their IDs, which must be forgotten before the next round.
func (s *Collector) sampleLeaderless() (ids []router.QueueID) {
	for _, record := range s.Queues.Availability.Leaderless() {
		if _, led := s.led.queues[record.ID]; !led && s.Queues.Availability.SpeaksFor(record) {
			s.led.update(record.Vhost, new(s.Queues.Availability.LastKnown(record)))
			ids = append(ids, record.ID)
		}
	}
	return ids
}

// LastKnown gathers the last known depths of the queues that have no leader.
func (as Answers) LastKnown() map[router.QueueID]*quorum.Report {
	depths := map[router.QueueID]*quorum.Report{}
	for _, r := range as.Reports() {
		for i := range r.Leaderless {
			depths[r.Leaderless[i].Queue] = &r.Leaderless[i]
		}
	}
	return depths
}
