// Package event describes what has happened in a cluster, and who did it. An [Event] is at once a line of
// the log, a message from amq.rabbitmq.event, and an entry of the audit trail.
//
// Events are stored in the metadata, as CBOR. A field's number is never given another meaning.
package event

import (
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

// An Event is one thing that has happened to one object. It must hold no password, hash or message.
type Event struct {
	Kind Kind `cbor:"1,keyasint"`
	// Vhost is "" for what belongs to none. A permission has its user's Name, and a binding its destination's.
	Vhost string `cbor:"2,keyasint,omitempty"`
	Name  string `cbor:"3,keyasint,omitempty"`
	// Details go by the names of RabbitMQ's headers, where it has them.
	Details field.Table `cbor:"4,keyasint,omitempty"`
	Class   Class       `cbor:"5,keyasint,omitempty"`
	Stamp   Stamp       `cbor:"6,keyasint"`
}

// A Stamp says who did something, through which node, and when.
type Stamp struct {
	Actor     Actor  `cbor:"1,keyasint"`
	Node      string `cbor:"2,keyasint"`
	UnixMicro int64  `cbor:"3,keyasint"`
}

// Time is by the cluster's clock.
func (s *Stamp) Time() time.Time { return time.UnixMicro(s.UnixMicro) }

// A Class is a part of the audit trail. Each is bounded by itself, so that frequent events cannot push out rare ones.
type Class uint8

// The classes. Their numbers are stored.
const (
	// Unaudited events stay out of the trail.
	Unaudited Class = iota
	// Administration is users, permissions, vhosts, policies, parameters, limits, imports and membership.
	Administration
	// Removal is what takes messages or clients away: deletes, purges, actions on messages and closed connections.
	Removal
	// Declaration is new queues and exchanges, bindings that come and go, and restored messages.
	Declaration
	// Temporary is the deletes and purges of queues and exchanges that were not declared to last, and a migration's own settings.
	Temporary

	// Classes is their number.
	Classes
)

// A Kind is an event's routing key.
type Kind string

// RabbitMQ's kinds.
const (
	QueueCreated           Kind = "queue.created"
	QueueDeleted           Kind = "queue.deleted"
	QueuePolicyUpdated     Kind = "queue.policy.updated"
	QueuePolicyCleared     Kind = "queue.policy.cleared"
	ExchangeCreated        Kind = "exchange.created"
	ExchangeDeleted        Kind = "exchange.deleted"
	BindingCreated         Kind = "binding.created"
	BindingDeleted         Kind = "binding.deleted"
	VhostCreated           Kind = "vhost.created"
	VhostDeleted           Kind = "vhost.deleted"
	VhostLimitsSet         Kind = "vhost.limits.set"
	VhostLimitsCleared     Kind = "vhost.limits.cleared"
	UserCreated            Kind = "user.created"
	UserDeleted            Kind = "user.deleted"
	UserPasswordChanged    Kind = "user.password.changed"
	UserPasswordCleared    Kind = "user.password.cleared"
	UserTagsSet            Kind = "user.tags.set"
	UserLimitsSet          Kind = "user.limits.set"
	UserLimitsCleared      Kind = "user.limits.cleared"
	PermissionCreated      Kind = "permission.created"
	PermissionDeleted      Kind = "permission.deleted"
	TopicPermissionCreated Kind = "topic.permission.created"
	TopicPermissionDeleted Kind = "topic.permission.deleted"
	PolicySet              Kind = "policy.set"
	PolicyCleared          Kind = "policy.cleared"
	OperatorPolicyCleared  Kind = "operator.policy.cleared"
	ParameterSet           Kind = "parameter.set"
	ParameterCleared       Kind = "parameter.cleared"
	ConnectionCreated      Kind = "connection.created"
	ConnectionClosed       Kind = "connection.closed"
	ChannelCreated         Kind = "channel.created"
	ChannelClosed          Kind = "channel.closed"
	ConsumerCreated        Kind = "consumer.created"
	ConsumerDeleted        Kind = "consumer.deleted"
	AuthenticationSuccess  Kind = "user.authentication.success"
	AuthenticationFailure  Kind = "user.authentication.failure"
	AlarmSet               Kind = "alarm.set"
	AlarmCleared           Kind = "alarm.cleared"
)

// Warren's own kinds.
const (
	QueuePurged          Kind = "queue.purged"
	QueueRestored        Kind = "queue.restored"
	QueueRevived         Kind = "queue.revived"
	QueueRewound         Kind = "queue.rewound"
	QueueActionStarted   Kind = "queue.action.started"
	QueueActionHalted    Kind = "queue.action.halted"
	PreparedDecided      Kind = "prepared.decided"
	VhostUpdated         Kind = "vhost.updated"
	DefinitionsImported  Kind = "definitions.imported"
	ConnectionTerminated Kind = "connection.terminated"
	NodeDrained          Kind = "node.drained"
	NodeRevived          Kind = "node.revived"
	NodeForgotten        Kind = "node.forgotten"
	ClusterRebalanced    Kind = "cluster.rebalanced"
)

// Within reports whether a kind is the given one, or begins with its words, as queue.deleted does with queue.
func (k Kind) Within(words string) bool { return strings.HasPrefix(string(k)+".", words+".") }
