package router

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/tree"
)

// The audit trail is a part of the topology. A command carries who gave it, and every node adds the same
// entries while it applies that. So a change and its entries are one commit, and neither exists without the other.

const (
	// maxEntriesPerClass bounds each class of the trail. A further entry takes the place of the oldest.
	maxEntriesPerClass = 2500
	// maxEntriesPerCommand keeps one import from filling a class.
	maxEntriesPerCommand = 100
)

// An AuditEntry is an event in the audit trail. IDs count from 1, in the order of committing.
type AuditEntry struct {
	ID    uint64      `cbor:"1,keyasint"`
	Event event.Event `cbor:"2,keyasint"`
}

type trail struct {
	classes [event.Classes]tree.Map[uint64, *AuditEntry]
	lastID  uint64
}

func (t *trail) add(e event.Event) { t.put(&AuditEntry{ID: t.lastID + 1, Event: e}) }

func (t *trail) put(entry *AuditEntry) {
	class := &t.classes[entry.Event.Class]
	if class.Len() >= maxEntriesPerClass {
		for oldest := range class.All {
			*class = class.Without(oldest)
			break
		}
	}
	*class, t.lastID = class.With(entry.ID, entry), max(t.lastID, entry.ID)
}

// AuditTrail returns the entries of the trail, newest first. That is by their times, as one that
// was given to Audit is committed a moment after it happened.
func (v *View) AuditTrail() (entries []*AuditEntry) {
	for _, class := range v.trail.classes {
		entries = slices.AppendSeq(entries, class.Values())
	}
	slices.SortFunc(entries, func(a, b *AuditEntry) int {
		return cmp.Or(cmp.Compare(b.Event.Stamp.UnixMicro, a.Event.Stamp.UnixMicro), cmp.Compare(b.ID, a.ID))
	})
	return entries
}

// Audit adds events to the trail that are no changes of the topology, such as purges. They must be Bounded.
func (r *Router) Audit(ctx context.Context, events []event.Event) error {
	_, err := r.commit(ctx, command{Audit: events, Level: firstLevel})
	return err
}

func (tx *txn) audit(events []event.Event) {
	for _, e := range events {
		tx.trail.add(e)
	}
	tx.modified = true
}

func checkClassKnown(e *event.Event) error {
	if e.Class == event.Unaudited || e.Class >= event.Classes {
		return fmt.Errorf("the audit trail has no class %d", e.Class)
	}
	return nil
}

// An Observer is told of the events that this node's commands cause.
type Observer interface {
	// Stamp says who acts in a context, where and when.
	Stamp(context.Context) event.Stamp
	// Committed runs once the view shows the event, before its command is answered. It must not block.
	Committed(event.Event)
}

// An origin says where a command comes from. One without an origin causes no events.
type origin struct {
	Stamp event.Stamp `cbor:"1,keyasint"`
	// Node and Incarnation name the one process that reports the events. So no other node does, nor does a replay of the log.
	Node        cluster.NodeID `cbor:"2,keyasint"`
	Incarnation uint64         `cbor:"3,keyasint"`
}

type observer struct {
	Observer
	node        cluster.NodeID
	incarnation uint64
}

// Observe sets the observer, before the node starts. From then on this node's commands enter the audit trail.
func (r *Router) Observe(o Observer, node cluster.NodeID, incarnation uint64) {
	r.observer = &observer{o, node, incarnation}
}

func (o *observer) origin(ctx context.Context) *origin {
	if o == nil {
		return nil
	}
	return &origin{Stamp: o.Stamp(ctx), Node: o.node, Incarnation: o.incarnation}
}

// auditCommand adds to the trail what a command has changed since an earlier view.
func (tx *txn) auditCommand(c *command, old *View) {
	room := maxEntriesPerCommand
	describer{
		old: old, tx: tx, command: c,
		wants: func(class event.Class) bool { return class != event.Unaudited && room > 0 },
		take: func(e event.Event) {
			tx.trail.add(e)
			room--
		},
	}.describe()
}

// report tells the observer what a command has changed, if this process gave it.
func (o *observer) report(c *command, old *View, tx *txn) {
	if o == nil || c.Origin.Node != o.node || c.Origin.Incarnation != o.incarnation {
		return
	}
	all := tx.WantsEvents()
	describer{
		old: old, tx: tx, command: c,
		wants: func(class event.Class) bool { return all || class != event.Unaudited },
		take:  o.Committed,
	}.describe()
}
