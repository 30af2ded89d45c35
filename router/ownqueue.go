package router

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

// Warren makes queues of its own for what would otherwise have no place: messages that are on their way, and decisions.
// They are listed, browsed and backed up like any other. No policy applies to them, as it could drop those messages.
// Their names and arguments say all that is special about them, so that a backup brings them back whole.
const (
	ownPrefix = reservedPrefix + "warren."
	// delayedPrefix and an exchange's name make the name of the queue for its delayed messages that have no route yet.
	delayedPrefix = ownPrefix + "delayed."
	// unroutedPrefix and an exchange's name make the name of the queue for what came from its upstreams and has no route.
	unroutedPrefix = ownPrefix + "unrouted."
	// deletedPrefix starts the name that a deleted queue has while it still forwards dead letters.
	deletedPrefix = ownPrefix + "deleted."
	// coordinatorName is that of the queue that owns the decisions on a vhost's prepared messages.
	coordinatorName = ownPrefix + "decisions"

	// DecisionMemory is for how long a decision is remembered.
	DecisionMemory = 24 * time.Hour

	// The limits of an UnroutedQueue. Past them it drops its oldest, since the queue that they were for may be gone for good.
	maxUnroutedMessages, maxUnroutedBytes = 100_000, 256 << 20

	formerNameArgument = "x-former-name"
	// restoredLifetime ends a deleted queue that a backup has brought back, once it has been idle for so long.
	restoredLifetime = 24 * time.Hour
)

var coordinatorArguments = field.Table{}.With("x-deduplication-window", field.Int(DecisionMemory.Milliseconds()))

func isOwnQueue(name string) bool { return strings.HasPrefix(name, ownPrefix) }

// AwaitsRoutes reports whether the queue keeps delayed or federated messages for an exchange. Its dead letters have not died:
// they are due, and go to that exchange as they were published.
func (q *Queue) AwaitsRoutes() bool {
	return strings.HasPrefix(q.Name, delayedPrefix) || strings.HasPrefix(q.Name, unroutedPrefix)
}

// Deleted reports whether a client has deleted the queue, which has been renamed while it forwards its dead letters.
func (q *Queue) Deleted() bool { return strings.HasPrefix(q.Name, deletedPrefix) }

// DeclaredName is the name by which clients know the queue, or knew it before it was Deleted.
func (q *Queue) DeclaredName() string {
	if former, found := q.Arguments.Get(formerNameArgument); found && q.Deleted() {
		name, _ := former.Text()
		return name
	}
	return q.Name
}

// ownName joins a prefix and a name. If that is too long, a hash takes the place of the name.
func ownName(prefix, name string) string {
	if len(prefix)+len(name) > maxShortString {
		return fmt.Sprintf("%s%x", prefix, sha256.Sum256([]byte(name)))
	}
	return prefix + name
}

// DelayQueue returns the queue in which an exchange's delayed messages wait if they have no route when they are
// published. It makes that queue if need be.
func (r *Router) DelayQueue(ctx context.Context, x *Exchange, place Placer) (*Queue, error) {
	return r.ensureOwnQueue(ctx, x.Vhost, ownName(delayedPrefix, x.Name), routedAgainBy(x), place)
}

// UnroutedQueue returns the queue that parks what a federated exchange has copied from upstream and cannot route, until
// it can. It makes that queue if need be.
func (r *Router) UnroutedQueue(ctx context.Context, x *Exchange, place Placer) (*Queue, error) {
	arguments := routedAgainBy(x).With("x-max-length", field.Int(maxUnroutedMessages)).With("x-max-length-bytes", field.Int(maxUnroutedBytes))
	return r.ensureOwnQueue(ctx, x.Vhost, ownName(unroutedPrefix, x.Name), arguments, place)
}

// routedAgainBy returns the arguments of a queue that hands each message back to an exchange as soon as it is ready.
func routedAgainBy(x *Exchange) field.Table {
	return field.Table{}.With("x-message-ttl", field.Int(0)).With("x-dead-letter-exchange", field.String(x.Name))
}

// ensureOwnQueue returns one of Warren's own queues, and makes it if need be.
func (r *Router) ensureOwnQueue(ctx context.Context, vhost, name string, arguments field.Table, place Placer) (*Queue, error) {
	if q := r.View().queueNamed(vhost, name); q != nil {
		return q, nil
	}
	d := QueueDeclaration{Vhost: vhost, Name: name, Durable: true, Arguments: arguments}
	q, _, err := r.declare(ctx, &declareQueue{Queue: declarationRecord(d, Owner{})}, place)
	return q, err
}

// Coordinates reports whether the queue is its vhost's Coordinator.
func (q *Queue) Coordinates() bool { return q.Name == coordinatorName }

// Coordinator returns the queue that owns the decisions on a vhost's prepared messages, or nil if none has been prepared.
func (v *View) Coordinator(vhost string) *Queue { return v.queueNamed(vhost, coordinatorName) }

// EnsureCoordinator returns a vhost's Coordinator, and makes it if need be.
func (r *Router) EnsureCoordinator(ctx context.Context, vhost string, place Placer) (*Queue, error) {
	return r.ensureOwnQueue(ctx, vhost, coordinatorName, coordinatorArguments, place)
}

func (tx *txn) renameDeleted(id QueueID) {
	old := tx.queues.Get(id)
	if old == nil || old.Deleted() {
		return
	}
	tx.removeQueue(id)

	// What a policy gave it becomes its own. Nothing else of its settings matters any more.
	arguments := field.Table{}.With(formerNameArgument, field.String(old.Name)).With("x-expires", field.Int(restoredLifetime.Milliseconds()))
	if s := &old.Settings; s.DeadLetter {
		arguments = arguments.With("x-dead-letter-exchange", field.String(s.DeadLetterExchange))
		if s.HasDeadLetterKey {
			arguments = arguments.With("x-dead-letter-routing-key", field.String(s.DeadLetterKey))
		}
	}
	r := old.record()
	r.Name, r.Arguments, r.Revision = ownName(fmt.Sprintf("%s%d.", deletedPrefix, uint64(id)), old.Name), arguments, tx.index
	r.Durable, r.Exclusive, r.AutoDelete, r.Owner = old.replicated(), false, false, ownerRecord{}
	r.setPolicies(Policies{})
	tx.addQueue(r.queue())
}
