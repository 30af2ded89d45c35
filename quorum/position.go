package quorum

import "github.com/warrenmq/warren/router"

// A LogPosition says how far one replica has come in its queue's Raft log.
type LogPosition struct {
	Term                  uint64
	Last, Commit, Applied uint64
	Snapshot              uint64 // 0 if there is none
}

// Position describes this node's replica of a queue, if it has one that is running in a Raft group.
func (r *Reports) Position(id router.QueueID) (position LogPosition, running bool) {
	local := r.replicas.Durable(id)
	if local == nil || local.Group() == nil || local.Halted() {
		return position, false
	}
	at := local.Group().Indexes()
	return LogPosition{Term: local.Group().Status().Term, Last: at.Last, Commit: at.Commit, Applied: at.Applied, Snapshot: at.Snapshot}, true
}
