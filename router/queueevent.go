package router

import (
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
)

// lasts reports whether a queue was declared to stay until somebody deletes it. A policy that makes it
// expire does not count: that may be the very mistake which somebody looks for in the audit trail.
func (q *Queue) lasts() bool {
	_, expires := q.Arguments.Get("x-expires")
	return q.replicated() && !q.AutoDelete && !expires
}

// RemovalClass is the class of an event that takes messages out of the queue.
func (q *Queue) RemovalClass() event.Class { return either(q.lasts(), event.Removal, event.Temporary) }

// deletionClass leaves out the queues that come and go with their connections, unless messages are known to have gone too.
func (q *Queue) deletionClass(via event.Via, messages *uint64) event.Class {
	private := q.Exclusive || ServerNamed(q.Name)
	switch {
	case q.lasts(), messages != nil && *messages > 0:
	case via == event.AMQP && private, via == event.Broker && (private || !q.Durable):
		return event.Unaudited
	}
	return q.RemovalClass()
}

// DeletedEvent describes the deletion of the queue. messages is nil if their number is unknown.
func (q *Queue) DeletedEvent(via event.Via, messages *uint64) event.Event {
	var details field.Table
	if messages != nil {
		details = append(details, event.Number("messages", int64(*messages)))
	}
	return event.Event{
		Kind: event.QueueDeleted, Vhost: q.Vhost, Name: q.Name, Details: append(details, q.details()...), Class: q.deletionClass(via, messages),
	}
}

func (q *Queue) details() field.Table {
	details := field.Table{
		event.Text("type", "rabbit_"+string(q.Type)+"_queue"),
		event.Flag("durable", q.Durable), event.Flag("auto_delete", q.AutoDelete), event.Flag("exclusive", q.Exclusive),
	}
	if q.Policy != "" {
		details = append(details, event.Text("policy", q.Policy))
	}
	return append(details, event.Table("arguments", q.Arguments))
}
