package quorum

import (
	"iter"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/hosting"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// A Report is a leader's account of its queue.
type Report struct {
	Queue router.QueueID
	Term  uint64

	Ready, Delayed, Unacked uint64
	Retrying                uint64            // part of Delayed
	Forwarding              uint64            // dead letters and moved messages that a target has yet to commit
	Parked                  uint64            // kept aside, for want of anywhere to put them
	ParkedFor               map[string]uint64 // by each of ParkReasons; none is 0
	Consumers               uint64
	ReadyBytes, StoredBytes uint64
	UnackedBytes            uint64     // of bodies, like ReadyBytes
	Head                    time.Time  // when the next message to be delivered was published
	HeadExpires             bool       // that message has a TTL, its own or the queue's
	Active                  ConsumerID // the single active consumer, if there is one

	// These count messages over the queue's whole life. They are replicated, so a new leader carries on.
	Published, Refused, Duplicates        uint64
	Delivered, Redelivered, Acked, Purged uint64
	Dropped, DeadLettered                 map[string]uint64 // by the reason's name in x-death; none is 0
	Unroutable, Cycled                    uint64            // dead letters that were dropped
	Moved, Discarded                      uint64            // by an Action

	// Keys counts the order keys that have messages. BehindKey is the part of Ready that waits for an earlier message of its key.
	Keys, BehindKey uint64

	Prepared              uint64    // under an ID, or for a moment by a transaction
	OldestPrepared        time.Time // when the oldest with an ID was published
	Committed, RolledBack uint64    // messages that were prepared under an ID, over the queue's whole life
	// A vhost's coordinator counts the IDs that have no decision, and those of them that are past their first check.
	Undecided, Overdue uint64

	Retained, RetainedBytes uint64
	OldestRetained          time.Time // when the earliest of those was published
	// These count over the queue's whole life the messages that it has rewound, and those that it has dropped early for want of disk space.
	Rewound, GaveWay uint64

	Action Progress // the latest

	Followers []Follower
}

// A Follower is a replica as its leader sees it.
type Follower struct {
	Node cluster.NodeID
	Lag  uint64 // entries
}

// Reports describes the queues that have a replica on this node.
type Reports struct {
	self     cluster.NodeID
	router   *router.Router
	replicas *hosting.Replicas
}

// Led yields each queue that this node leads, with a number that changes whenever the queue does.
func (r *Reports) Led() iter.Seq2[router.QueueID, uint64] {
	return func(yield func(router.QueueID, uint64) bool) {
		for _, id := range r.replicas.Queues() {
			if local := r.replicas.Get(id); local != nil && local.Term() != 0 && !yield(id, local.Applied()) {
				return
			}
		}
	}
}

// Of describes one queue, if this node leads it.
func (r *Reports) Of(id router.QueueID) (Report, bool) {
	local, q := r.replicas.Get(id), r.router.View().QueueByID(id)
	if local == nil || q == nil {
		return Report{}, false
	}
	stats, ok := local.Stats()
	if !ok {
		return Report{}, false
	}
	report := Report{
		Queue: id, Term: local.Term(), Ready: stats.Ready, Delayed: stats.Delayed, Unacked: stats.Unacked, Forwarding: stats.Forwarding,
		Consumers: stats.Consumers, ReadyBytes: stats.ReadyBytes, StoredBytes: stats.StoredBytes,
		Head: message.Time(stats.HeadTime), HeadExpires: stats.HeadExpires, Active: ConsumerID{cluster.NodeID(stats.ActiveNode), stats.Active},
		Published: stats.Published, Refused: stats.Refused, Duplicates: stats.Duplicates,
		Delivered: stats.Delivered, Redelivered: stats.Redelivered, Acked: stats.Acked, Purged: stats.Purged,
		Dropped: byReason[machine.Reason](stats.Dropped[:]), DeadLettered: byReason[machine.Reason](stats.DeadLettered[:]),
		Unroutable: stats.Unroutable, Cycled: stats.Cycled,
		Retrying: stats.Retrying, Parked: stats.Parked, Moved: stats.Moved, Discarded: stats.Discarded, Action: progressOf(stats.Action),
		ParkedFor: byReason[entry.ParkReason](stats.ParkedFor[:]), UnackedBytes: stats.UnackedBytes,
		Keys: stats.Keys, BehindKey: stats.BehindKey, Prepared: stats.Prepared, OldestPrepared: message.Time(stats.PreparedTime),
		Committed: stats.Committed, RolledBack: stats.RolledBack, Undecided: stats.Undecided, Overdue: stats.Overdue,
		Retained: stats.Retained, RetainedBytes: stats.RetainedBytes, OldestRetained: message.Time(stats.RetainedTime),
		Rewound: stats.Rewound, GaveWay: stats.GaveWay,
	}
	for _, each := range q.Replicas {
		if each.Node != r.self {
			report.Followers = append(report.Followers, Follower{each.Node, local.Lag(each.Node)})
		}
	}
	return report, true
}

type reason interface {
	~uint8
	String() string
}

func byReason[R reason](counts []uint64) (named map[string]uint64) {
	for i, n := range counts {
		if n == 0 {
			continue
		}
		if named == nil {
			named = map[string]uint64{}
		}
		named[R(i).String()] = n
	}
	return named
}
