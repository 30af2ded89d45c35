package mqttstate

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/fault"
)

// changeClient works on a copy of the client, which it stores even after a refusal, since time may have changed it.
func (tx *txn) changeClient(ch *change) (err error) {
	c := client{vhost: ch.vhost.name, id: ch.clientID}
	if old := tx.clients.Get(c.key()); old != nil {
		c = *old
	}
	tx.catchUp(&c)
	switch ch.kind {
	case claimID:
		err = tx.claim(&c, ch)
	case release:
		tx.release(&c, ch)
	case subscribe, unsubscribe:
		err = tx.changeSubscriptions(&c, ch)
	case deleteSession:
		c.deleted = true
		if c.holder == nil {
			tx.endSession(&c)
		}
	case restoreSession:
		err = tx.restoreSession(&c, ch)
	case mirrorSession:
		err = tx.mirrorSession(&c, ch)
	}
	tx.store(&c)
	return err
}

func (tx *txn) store(c *client) {
	tx.putClient(c)
	tx.touched = append(tx.touched, c.key())
}

// catchUp does what has become due for a client that is away.
func (tx *txn) catchUp(c *client) {
	if c.delayedWill != nil && !c.willDue.After(tx.now) {
		tx.makeWillDue(c)
	}
	switch {
	case c.holder != nil || !c.lasting || c.expires.After(tx.now):
	case tx.topology.isStandby(c.vhost) && c.expires.After(c.disconnected): // only the site that it follows ends a session
		c.disconnected, c.expires = tx.now, tx.now.Add(c.expires.Sub(c.disconnected))
	default:
		tx.endSession(c)
	}
}

func (tx *txn) makeWillDue(c *client) {
	tx.lastWill++
	tx.addDueWill(&dueWill{vhost: c.vhost, clientID: c.id, user: c.user, number: tx.lastWill, since: tx.now, will: c.delayedWill})
	c.delayedWill, c.willDue = nil, time.Time{}
}

// endSession leaves nothing of a client that has no holder, but its name.
func (tx *txn) endSession(c *client) {
	if c.delayedWill != nil {
		tx.makeWillDue(c)
	}
	for sub := range c.subscriptions.Values() {
		tx.dropSubscription(c, sub)
	}
	tx.discard(c.vhost, c.queues...)
	*c = client{vhost: c.vhost, id: c.id}
}

// discard notes queues by their IDs, so that a later queue of the same name is safe.
func (tx *txn) discard(vhost string, names ...string) {
	for _, name := range names {
		if id, _ := tx.topology.queue(vhost, name); id != 0 {
			tx.discarded = tx.discarded.With(id, true)
		}
	}
}

// liveQueue reports whether a queue exists and is not discarded.
func (tx *txn) liveQueue(vhost, name string) (live, durable bool) {
	id, durable := tx.topology.queue(vhost, name)
	live = id != 0 && !tx.discarded.Get(id)
	return live, live && durable
}

// claim gives a client ID to a connection, or has it wait for the holder. It replaces one that waited already.
func (tx *txn) claim(c *client, ch *change) error {
	next := ch.claim
	// A claim loses to one that its node had not seen. A node that was cut off commits its claims when it returns,
	// long after their clients have connected elsewhere, and must not evict those or end their sessions.
	if c.latest != (token{}) && c.latest != ch.seen {
		return ErrTakenOver
	}
	for _, name := range ch.forbidden { // the session's queues that its user has no rights to
		if live, _ := tx.liveQueue(c.vhost, name); c.user != next.user && (live || c.holder != nil || c.lasting) {
			return fault.Errorf(fault.AccessRefused,
				"client ID '%s' in vhost '%s' has a session that user '%s' may not take over: that needs configure and read access to queue '%s'",
				c.id, c.vhost, next.user, name)
		}
	}
	if next.expiry > 0 && !c.lasting && tx.usage.Sessions >= tx.limits.MaxSessions {
		return tx.errTooManySessions()
	}
	if err := tx.checkRoomFor(next.will); err != nil {
		return err
	}
	if c.holder != nil {
		c.next, c.latest = next, next.token
	} else {
		tx.open(c, *next)
	}
	return nil
}

// checkRoomFor leaves half of the limit to small wills, so that a few large ones cannot keep all other clients out.
func (tx *txn) checkRoomFor(w *Will) error {
	if w == nil {
		return nil
	}
	limit := tx.limits.maxWillBytes
	if w.bytes() > smallWillBytes {
		limit /= 2
	}
	if tx.usage.WillBytes+w.bytes() > limit {
		return fault.Errorf(fault.Overloaded, "cannot store a will of %d bytes: the limit of %d bytes of wills is reached", w.bytes(), limit)
	}
	return nil
}

func (tx *txn) errTooManySessions() error {
	return fault.Errorf(fault.Overloaded, "cannot store the session: the limit of %d MQTT sessions is reached", tx.limits.MaxSessions)
}

// open makes a claim the holder of a client that has none, and resumes the session or begins one.
func (tx *txn) open(c *client, holder claim) {
	if !holder.cleanStart {
		holder.present = c.lasting || slices.ContainsFunc(holder.queues, func(name string) bool {
			_, durable := tx.liveQueue(c.vhost, name) // as after a migration, which brings no record
			return durable
		})
	}
	if !holder.present {
		tx.endSession(c)
		tx.discard(c.vhost, holder.queues...) // those of a connection whose node has died
	}
	// This also withdraws the delayed will of a session that is resumed.
	*c = client{vhost: c.vhost, id: c.id, holder: &holder, latest: holder.token, user: holder.user, subscriptions: c.subscriptions}
	if holder.present || holder.expiry > 0 {
		c.lasting, c.queues = true, holder.queues
	}
	holder.queues = nil
}

// release ends a claim, and lets the next one in. A claim that has ended already is fine.
func (tx *txn) release(c *client, ch *change) {
	if c.next.is(ch.token) {
		c.next = nil
	}
	if !c.holder.is(ch.token) {
		return
	}
	will, next := c.holder.will, c.next
	c.holder, c.next, c.disconnected, c.expires = nil, nil, ch.at, ch.at.Add(ch.expiry)
	if ch.publishWill && will != nil {
		c.delayedWill, c.willDue = will, ch.at.Add(min(will.Delay, ch.expiry))
		if will.Delay == 0 { // whatever the clocks say
			tx.makeWillDue(c)
		}
	}
	if c.deleted || !c.lasting || ch.expiry == 0 {
		tx.endSession(c)
	}
	tx.catchUp(c)
	if next != nil {
		tx.open(c, *next)
	}
}

func (tx *txn) changeSubscriptions(c *client, ch *change) error {
	if !c.holder.is(ch.token) {
		return ErrTakenOver
	}
	for _, filter := range ch.filters {
		if sub := c.subscriptions.Get(filter); sub != nil {
			c.subscriptions = c.subscriptions.Without(filter)
			tx.dropSubscription(c, sub)
		}
	}
	return tx.addSubscriptions(c, ch.subscriptions)
}

// addSubscriptions adds all or none.
func (tx *txn) addSubscriptions(c *client, subscriptions []Subscription) error {
	added, addedBytes := 0, int64(0)
	for _, sub := range subscriptions {
		if c.subscriptions.Get(sub.Filter) == nil {
			added, addedBytes = added+1, addedBytes+sub.bytes()
		}
	}
	switch {
	case added == 0:
	case c.subscriptions.Len()+added > maxSessionSubscriptions:
		return fault.Errorf(fault.Overloaded, "cannot store the subscription: a session may have %d", maxSessionSubscriptions)
	case tx.usage.SubscriptionBytes+addedBytes > tx.limits.maxSubscriptionBytes:
		return fault.Errorf(fault.Overloaded, "cannot store the subscription: the limit of %d bytes of subscriptions is reached", tx.limits.maxSubscriptionBytes)
	}
	for _, sub := range subscriptions {
		old := c.subscriptions.Get(sub.Filter)
		c.subscriptions = c.subscriptions.With(sub.Filter, &sub)
		tx.countSubscription(c.vhost, &sub, 1) // first, so that a shared queue never lacks a subscription
		if old != nil {
			tx.dropSubscription(c, old)
		}
	}
	return nil
}

func (tx *txn) dropSubscription(c *client, sub *Subscription) {
	if wasLast := tx.countSubscription(c.vhost, sub, -1); wasLast {
		tx.discard(c.vhost, sub.SharedQueue)
	}
}

// restoreSession adds a session from a backup, unless its client ID is in use. Its expiry counts from now.
func (tx *txn) restoreSession(c *client, ch *change) error {
	if c.holder != nil || c.lasting {
		return nil
	}
	if tx.usage.Sessions >= tx.limits.MaxSessions {
		return tx.errTooManySessions()
	}
	if err := tx.addSubscriptions(c, ch.subscriptions); err != nil {
		return err
	}
	c.user, c.lasting, c.queues = ch.user, true, ch.queues
	c.disconnected, c.expires = tx.now, tx.now.Add(ch.expiry)
	return nil
}
