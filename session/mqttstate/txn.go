package mqttstate

import (
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/tree"
	"github.com/warrenmq/warren/router"
)

// maxSweepSteps bounds the deadlines that one change deals with.
const maxSweepSteps = 1024

// A topology is what the core needs to know of the vhosts and queues. They are in the same log, so every node
// sees the same ones when it applies a command.
type topology interface {
	// hasVhost reports whether that very vhost exists.
	hasVhost(v vhost) bool
	// queue returns 0 if there is none of the name.
	queue(vhost, name string) (id router.QueueID, durable bool)
	hasQueue(id router.QueueID) bool
	isStandby(vhost string) bool
}

// A txn makes the next state from a copy of the last.
type txn struct {
	state
	topology topology
	now      time.Time
	limits   Limits
	// touched has the keys of the clients whose claims may have changed.
	touched []string
}

// apply carries out a command. Each of its changes has an outcome of its own: nil, or a fault if it did nothing.
func (s *state) apply(c *command, t topology) (tx *txn, outcomes []error) {
	tx = &txn{state: *s, topology: t, now: c.now, limits: c.limits}
	for v := range s.vhosts.Values() {
		if !t.hasVhost(*v) {
			tx.dropVhost(v.name)
		}
	}
	for i := range c.changes {
		outcomes = append(outcomes, tx.change(&c.changes[i]))
	}
	return tx, outcomes
}

func (tx *txn) change(c *change) error {
	switch c.kind {
	case sweep:
		tx.sweep()
		return nil
	case takeWills:
		tx.takeWills(c.from, c.token.process)
		return nil
	}
	if !tx.topology.hasVhost(c.vhost) {
		return fault.Errorf(fault.NotFound, "vhost '%s' not found", c.vhost.name)
	}
	if tx.vhosts.Get(c.vhost.name) == nil {
		tx.vhosts = tx.vhosts.With(c.vhost.name, new(c.vhost))
	}
	switch c.kind {
	case retain:
		return tx.retain(c.vhost.name, c.retained)
	case restoreRetained:
		return tx.restoreRetained(c.vhost.name, c.retained)
	case mirrorRetained:
		return tx.mirrorRetained(c.vhost.name, c.retained)
	case forgetWill:
		tx.removeDueWill(willKey(c.vhost.name, c.clientID, c.willNumber))
		return nil
	}
	return tx.changeClient(c)
}

// dropVhost forgets all that a deleted vhost had. Its queues have gone with it.
func (tx *txn) dropVhost(name string) {
	prefix := keyOf(name, "")
	for c := range tree.WithPrefix(tx.clients, prefix) {
		for sub := range c.subscriptions.Values() {
			tx.countSubscription(name, sub, -1)
		}
		tx.store(&client{vhost: name, id: c.id})
	}
	for r := range tree.WithPrefix(tx.retained, prefix) {
		tx.putRetained(keyOf(name, r.Topic), nil)
	}
	for w := range tree.WithPrefix(tx.dueWills, prefix) {
		tx.removeDueWill(w.key())
	}
	tx.vhosts = tx.vhosts.Without(name)
}

// sweep deals with the deadlines that have come, and forgets the discarded queues that are gone.
func (tx *txn) sweep() {
	for range maxSweepSteps {
		d, ok := tx.firstDue(tx.now)
		if !ok {
			break
		}
		if d.retained {
			tx.putRetained(d.key, nil)
			continue
		}
		c := *tx.clients.Get(d.key)
		tx.catchUp(&c)
		tx.store(&c)
	}
	for id := range tx.discarded.All {
		if !tx.topology.hasQueue(id) {
			tx.discarded = tx.discarded.Without(id)
		}
	}
}

// takeWills hands the due wills of one publisher, or those that have none, to another.
func (tx *txn) takeWills(from, to process) {
	for key, w := range tx.dueWills.All {
		if w.publisher == from {
			taken := *w
			taken.publisher = to
			tx.dueWills = tx.dueWills.With(key, &taken)
		}
	}
}

func (tx *txn) retain(vhost string, r *Retained) error {
	key := keyOf(vhost, r.Topic)
	old := tx.retained.Get(key)
	// A node that was cut off commits its changes when it returns, long after their clients have gone on elsewhere.
	if old.supersedes(r.Stored) {
		return nil
	}
	if len(r.Message.Body) == 0 || r.expired(tx.now) {
		tx.putRetained(key, nil)
		return nil
	}
	added, addedBytes := 1, r.Bytes()
	if old != nil {
		added, addedBytes = 0, addedBytes-old.Bytes()
		if !r.Stored.After(old.Stored) {
			r.Stored = old.Stored.Add(time.Microsecond)
		}
	}
	// What takes no more than before is accepted, in case the limits have been lowered.
	switch {
	case added > 0 && tx.usage.Retained >= tx.limits.MaxRetained:
		return fault.Errorf(fault.Overloaded, "cannot retain a message on topic '%.200s': the limit of %d retained messages is reached",
			r.Topic, tx.limits.MaxRetained)
	case addedBytes > 0 && tx.usage.RetainedBytes+addedBytes > tx.limits.MaxRetainedBytes:
		return fault.Errorf(fault.Overloaded, "cannot retain a message on topic '%.200s': the limit of %d bytes of retained messages is reached",
			r.Topic, tx.limits.MaxRetainedBytes)
	}
	tx.putRetained(key, r)
	return nil
}

func (tx *txn) restoreRetained(vhost string, r *Retained) error {
	if old := tx.retained.Get(keyOf(vhost, r.Topic)); old != nil && !old.expired(tx.now) {
		return nil
	}
	return tx.retain(vhost, r)
}
