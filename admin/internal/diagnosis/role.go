package diagnosis

import (
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// A Role says what a queue's ready messages wait for. Only a work queue can be stuck or behind for want of a consumer.
type Role uint8

const (
	// WorkQueue is a queue whose messages wait for consumers.
	WorkQueue Role = iota
	// DelayQueue is one whose messages wait out a TTL and are then dead-lettered, as in Celery's celery_delayed_N.
	DelayQueue
	// DeadLetterQueue is one that keeps other queues' dead letters until a person deals with them.
	DeadLetterQueue
)

// Roles tells the roles of one view's queues. It reads a vhost's topology at most once.
type Roles struct {
	view             *router.View
	deadLetterQueues map[string]map[router.QueueID]bool // by vhost
}

// NewRoles returns the Roles of a view.
func NewRoles(view *router.View) *Roles {
	return &Roles{view, map[string]map[router.QueueID]bool{}}
}

// Of goes by a queue's settings, bindings and history, and never by its name. The first two alone would
// mistake a work queue that has a TTL, or that a delay queue feeds, as soon as its consumers have died.
func (r *Roles) Of(q *router.Queue, report *quorum.Report) Role {
	switch {
	case report.Ready == 0 || report.Consumers > 0 || mostlyConsumed(report):
		return WorkQueue
	case q.Settings.DeadLetter && report.HeadExpires:
		return DelayQueue
	}
	if r.deadLetterQueues[q.Vhost] == nil {
		r.deadLetterQueues[q.Vhost] = r.view.DeadLetterQueues(q.Vhost)
	}
	if r.deadLetterQueues[q.Vhost][q.ID] {
		return DeadLetterQueue
	}
	return WorkQueue
}

// mostlyConsumed reports whether consumers have taken more than half of the messages that have left a queue.
func mostlyConsumed(r *quorum.Report) bool {
	died := func(reason string) uint64 { return r.Dropped[reason] + r.DeadLettered[reason] }
	consumed := r.Acked + died("rejected") + died("delivery_limit")
	return consumed > died("expired")+died("maxlen")+r.Purged+r.Moved+r.Discarded
}
