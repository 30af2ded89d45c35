package router

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
)

// A QueueID names one queue for good, and its Raft group. IDs start at 1 and are never reused.
type QueueID = cluster.GroupID

// A QueueType decides a queue's defaults and refusals, but not whether it is replicated.
type QueueType string

// The values of x-queue-type.
const (
	Classic QueueType = "classic"
	Quorum  QueueType = "quorum"
	Stream  QueueType = "stream"
)

var queueTypes = []QueueType{Classic, Quorum, Stream}

const (
	queueTypeArgument = "x-queue-type"
	// undefinedType is how RabbitMQ sometimes says that no type is given.
	undefinedType QueueType = "undefined"
)

// An Owner is a client connection. Connection 0 stands for an operator, who holds no exclusive queue.
type Owner struct {
	Node                    cluster.NodeID
	Incarnation, Connection uint64
}

// A QueueDeclaration is what a client asks for. An empty Name is generated.
type QueueDeclaration struct {
	Vhost, Name                    string
	Durable, Exclusive, AutoDelete bool
	Arguments                      field.Table
}

// A Placement says where a new queue lives. Replicas starts with Home, and is
// empty for a queue that is kept in the memory of Home, and ends with that Incarnation of it.
type Placement struct {
	Home        cluster.NodeID
	Incarnation uint64
	Replicas    []cluster.NodeID
}

// A Placer chooses the nodes of a new queue.
type Placer = func(s Settings, replicated bool) Placement

func (c *declareQueue) place(p Placement) {
	c.Queue.Home, c.Queue.Incarnation, c.Replicas = p.Home, p.Incarnation, p.Replicas
}

// A Queue is the immutable record of a queue.
type Queue struct {
	ID QueueID
	QueueDeclaration
	Type QueueType
	Policies
	// Settings are the effective arguments, and Revision is the metadata index at which they last changed.
	Settings Settings
	Revision uint64
	// Owner is set if the queue is exclusive.
	Owner       Owner
	Home        cluster.NodeID
	Incarnation uint64
	// Founders may bootstrap the Raft group, and never change. Both lists are empty for a queue in memory.
	Founders, Replicas []cluster.ReplicaID
	// Leaving are no longer among Replicas, but must run until the Raft group has let them go.
	Leaving []cluster.ReplicaID
	// PlacementIndex is the metadata index of the last change to the replicas, the home or the revival, or 0.
	PlacementIndex uint64
	Revival        Revival

	createdIndex uint64               // the metadata index of its declaration
	level        cluster.FeatureLevel // at which it was validated: see argumentsAt
}

// String names the queue as RabbitMQ's error texts do.
func (q *Queue) String() string { return q.resource().String() }

// Retains reports whether the queue keeps settled messages. A policy may ask that of a temporary queue, to no effect.
func (q *Queue) Retains() bool { return q.Settings.Retain > 0 && len(q.Replicas) > 0 }

func (q *Queue) locksOut(by Owner) bool { return q.Exclusive && by.Connection != 0 && by != q.Owner }

func (d *QueueDeclaration) resource() resource { return resource{"queue", d.Vhost, d.Name} }

func (d *QueueDeclaration) replicated() bool { return d.Durable && !d.Exclusive }

// namedType returns the type that the arguments name: undefinedType if none, and "" if it is invalid.
func (d *QueueDeclaration) namedType() QueueType {
	value, found := d.Arguments.Get(queueTypeArgument)
	if !found {
		return undefinedType
	}
	kind, _ := parseQueueType(value)
	return kind
}

// typeIn returns the type asked for. The vhost's default holds only for a queue that can have it.
func (d *QueueDeclaration) typeIn(host *Vhost) QueueType {
	if kind := d.namedType(); kind != undefinedType {
		return kind
	}
	if host.DefaultQueueType != "" && d.replicated() && !d.AutoDelete && !Reserved(d.Name) {
		return host.DefaultQueueType
	}
	return Classic
}

func parseQueueType(value field.Value) (QueueType, bool) {
	text, _ := value.Text()
	if kind := QueueType(text); kind == undefinedType || slices.Contains(queueTypes, kind) {
		return kind, true
	}
	return "", false
}

func (tx *txn) declareQueue(c *declareQueue, limited bool) error {
	asked, by := c.Queue.declaration().at(tx.visibleLevel()), Owner(c.Queue.Owner)
	if err := tx.checkVhost(asked.Vhost); err != nil {
		return err
	}
	if tx.isDryRun() {
		c.Queue.Type, c.Queue.Level = "", 0 // an earlier dry run may have set them
	}
	host := tx.vhost(asked.Vhost)
	kind := asked.typeIn(host.Vhost)
	if q := tx.queueNamed(asked.Vhost, asked.Name); q != nil {
		tx.declared = q
		return q.checkEquivalent(asked, kind, by, tx.visibleLevel())
	}
	if err := tx.validateQueue(c, asked, kind); err != nil {
		return err
	}
	record := c.Queue
	if err := host.checkQueueLimit(asked.Name); err != nil && limited {
		return err
	}
	if record.Home == 0 && !tx.isDryRun() { // it existed then, and so was not placed
		return errStale
	}
	if !isOwnQueue(asked.Name) {
		policies, err := tx.policiesFor(asked.Vhost, asked.Name, kind)
		if err != nil {
			return err
		}
		record.setPolicies(policies)
	}
	tx.lastQueueID++
	record.ID, record.Type, record.Revision, record.CreatedIndex = tx.lastQueueID, kind, tx.index, tx.index
	if !asked.Exclusive {
		record.Owner = ownerRecord{}
	}
	for _, node := range c.Replicas {
		// No other command has this index, so no later replica on the node can have this number.
		record.Founders = append(record.Founders, replicaRecord{Node: node, Number: tx.index})
	}
	record.Replicas = record.Founders
	tx.declared, tx.created = record.queue(), true
	tx.addQueue(tx.declared)
	return nil
}

// validateQueue makes sure that a new queue is valid for the type that it is about to get.
func (tx *txn) validateQueue(c *declareQueue, asked *QueueDeclaration, kind QueueType) error {
	if !tx.mustValidate() {
		if c.Queue.Type != kind { // since the dry run, the queue was removed or the vhost's default has changed
			return errStale
		}
		return nil
	}
	err := cmp.Or(checkShort("queue name", asked.Name), asked.check(kind, Owner(c.Queue.Owner), c.ServerNamed))
	if err == nil && tx.isDryRun() {
		c.Queue.Type = kind
		c.Queue.Level, err = tx.require(asked.features(kind)...)
	}
	return err
}

func (tx *txn) addQueue(q *Queue) {
	host := tx.edit(q.Vhost)
	host.queues = host.queues.With(q.Name, q.ID)
	tx.queues = tx.queues.With(q.ID, q)
	tx.changed = append(tx.changed, q.ID)
}

func (tx *txn) removeQueue(id QueueID) {
	q := tx.queues.Get(id)
	if q == nil {
		return
	}
	tx.removeInbound(q.Vhost, queueDestination(q.Name))
	host := tx.edit(q.Vhost)
	host.queues = host.queues.Without(q.Name)
	tx.queues = tx.queues.Without(id)
	tx.changed = append(tx.changed, id)
}

// check refuses a declaration from which no queue can be made.
func (d *QueueDeclaration) check(kind QueueType, by Owner, serverNamed bool) error {
	if err := checkQueueArguments(d, kind); err != nil {
		return err
	}
	invalid := func(property, reason string) error {
		return fault.Errorf(fault.PreconditionFailed, "invalid property '%s' for %s: %s", property, d.resource(), reason)
	}
	reason := "a " + string(kind) + " queue must be durable, and neither exclusive nor auto-delete"
	switch {
	case d.Exclusive && by.Connection == 0:
		return invalid("exclusive-owner", "only a client connection can own a queue")
	case kind == Classic:
		return nil
	case d.AutoDelete:
		return invalid("auto-delete", reason)
	case d.Exclusive:
		return invalid("exclusive-owner", reason)
	case !d.Durable:
		return invalid("non-durable", reason)
	case serverNamed:
		return fault.Errorf(fault.PreconditionFailed, "Cannot declare a server-named queue for type rabbit_%s_queue", kind)
	}
	return nil
}

func (q *Queue) checkEquivalent(asked *QueueDeclaration, kind QueueType, by Owner, level cluster.FeatureLevel) error {
	if asked.Exclusive != q.Exclusive || q.Exclusive && by != q.Owner {
		return errLocked(q)
	}
	found := q.differences(asked, kind, level)
	return found.refusal(q.resource(), asked.Arguments.Without(queueTypeArgument), q.Arguments.Without(queueTypeArgument))
}

// differences lists what a redeclaration must agree on, and does not.
func (q *Queue) differences(asked *QueueDeclaration, kind QueueType, level cluster.FeatureLevel) (found differences) {
	if !q.Exclusive { // an exclusive queue ends with its connection either way
		found.compareFlag("durable", asked.Durable, q.Durable)
	}
	found.compareFlag("auto_delete", asked.AutoDelete, q.AutoDelete)
	// A declaration that made the queue still holds after the vhost's default has changed.
	if kind != q.Type && (asked.namedType() != undefinedType || q.namedType() != undefinedType) {
		found.compareArgument(queueTypeArgument, asked.Arguments, q.Arguments.With(queueTypeArgument, field.String(string(q.Type))))
	}
	queueArguments.compare(&found, asked.Arguments, q.at(level).Arguments)
	return found
}
