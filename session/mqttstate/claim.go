package mqttstate

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/timetext"
	"github.com/warrenmq/warren/internal/tree"
	"github.com/warrenmq/warren/router"
)

const (
	// A new connection stops waiting for the old one to let go when that one's node has been silent for
	// takeoverSilence, and in any case after takeoverTimeout. It looks every takeoverInterval.
	takeoverSilence  = time.Second
	takeoverTimeout  = 5 * time.Second
	takeoverInterval = 100 * time.Millisecond
	// willTimeout is how long a new connection waits for the will of the old, which a queue may hold up.
	willTimeout = 2 * time.Second
	// claimTimeout bounds all of a claim, which may also wait for a majority and for queues to be deleted.
	claimTimeout = 30 * time.Second
)

var errClaimTimeout = fault.Errorf(fault.Unavailable, "the cluster has not opened the MQTT session in %s; try again, or try another node", timetext.Duration(claimTimeout))

// The causes of an eviction.
var (
	ErrTakenOver = fault.Errorf(fault.Locked, "another connection has taken over the client ID")
	ErrDeleted   = fault.Errorf(fault.Unavailable, "the MQTT session is deleted")
	ErrGivenUp   = fault.Errorf(fault.Unavailable, "the cluster has ended the connection's session, as its node was out of touch")
)

// A Request asks for a client ID, for a connection that has entered its vhost.
type Request struct {
	Vhost, ClientID, User string
	// Principal has the rights of User. If it is nil, they are those of the internal user.
	Principal  *auth.Principal
	CleanStart bool
	// Expiry is how long the session outlives the connection. With 0 it ends when the connection does, and
	// unless it resumes one its queues must be exclusive.
	Expiry time.Duration
	// Queues names every queue that a session of this client ID can have to itself, whether it exists or not.
	// They are deleted when the session ends, and before a new one begins.
	Queues []string
	Will   *Will // may be nil
	// Evict is called at most once, perhaps before Claim returns, and must not block or call the store. The
	// connection must then end, and call Release. The cause is ErrTakenOver, ErrDeleted or ErrGivenUp.
	Evict func(cause error)
}

// A Claim is a connection's hold on a client ID.
type Claim struct {
	// Present says that a session is resumed.
	Present bool
	// Adopted, with Present, says that the session has no subscription on record, as after a migration. Any that it has
	// are then only in its bindings: read them there, and pass them to Subscribe.
	Adopted bool
	// Subscriptions are those of the resumed session, in order of filter.
	Subscriptions []Subscription

	store    *Store
	vhost    vhost
	clientID string
	token    token
	lasting  bool
	evict    func(error) // nil once called; under localClaims.mu
}

func (c *Claim) key() string { return keyOf(c.vhost.name, c.clientID) }

func (c *Claim) change(kind changeKind) *change {
	return &change{kind: kind, vhost: c.vhost, clientID: c.clientID, token: c.token}
}

// Claim takes a client ID, and opens its session. It returns when the earlier connection has let go or its node
// is gone, its will is out, and the queues of a session that is not resumed are deleted.
//
// It fails with AccessRefused if the session is another user's and this one lacks the rights to its queues, with
// Overloaded at a limit, with PreconditionFailed for what is too large, with Unavailable if it takes too long, or with
// the cause of an eviction.
func (s *Store) Claim(ctx context.Context, r Request) (*Claim, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, claimTimeout, errClaimTimeout)
	defer cancel()
	if err := s.proposer.awaitCapacity(ctx); err != nil {
		return nil, err
	}
	c := &Claim{store: s, vhost: s.vhostNamed(r.Vhost), clientID: r.ClientID, token: s.claims.nextToken(), evict: r.Evict}
	err := c.commit(ctx, &r)
	if err == nil {
		s.claims.add(c)
		err = c.open(ctx, r.Queues)
	} else if ctx.Err() == nil {
		return nil, err
	}
	if err != nil {
		c.Release(false, r.Expiry)
		return nil, err
	}
	return c, nil
}

func (c *Claim) commit(ctx context.Context, r *Request) error {
	ch := c.change(claimID)
	ch.claim = &claim{token: c.token, user: r.User, cleanStart: r.CleanStart, expiry: r.Expiry, queues: r.Queues, will: r.Will}
	ch.forbidden = c.store.forbiddenQueues(r)
	if record := c.store.state.Load().clients.Get(c.key()); record != nil {
		ch.seen = record.latest
	}
	return c.store.proposer.submit(ch).Wait(ctx)
}

func (r *Request) check() error {
	if r.Will != nil && r.Will.bytes() > maxOneWillBytes {
		return fault.Errorf(fault.PreconditionFailed, "the will takes %d bytes, and the limit is %d", r.Will.bytes(), maxOneWillBytes)
	}
	return checkClientID(r.ClientID)
}

func checkClientID(id string) error {
	if len(id) > maxClientIDBytes {
		return fault.Errorf(fault.PreconditionFailed, "the client ID has %d bytes, and the limit is %d", len(id), maxClientIDBytes)
	}
	return nil
}

// forbiddenQueues matches the patterns here, since the core must not. A queue of Warren's own needs no right.
func (s *Store) forbiddenQueues(r *Request) (forbidden []string) {
	guard := s.config.Router.Auth().Guard(r.User, r.Vhost)
	if r.Principal != nil {
		guard = s.config.Router.Auth().GuardOf(r.Principal, r.Vhost).ForClient(r.ClientID)
	}
	for _, name := range r.Queues {
		if !router.Reserved(name) && (guard.Queue(auth.Configure, name) != nil || guard.Queue(auth.Read, name) != nil) {
			forbidden = append(forbidden, name)
		}
	}
	return forbidden
}

func (c *Claim) open(ctx context.Context, queues []string) error {
	record, err := c.awaitTurn(ctx)
	if err != nil {
		return err
	}
	c.Present, c.Subscriptions, c.lasting = record.holder.present, record.listSubscriptions(), record.lasting
	c.Adopted = c.Present && len(c.Subscriptions) == 0
	c.awaitEarlierWills(ctx)
	return c.store.freeNames(ctx, c.vhost.name, queues)
}

// awaitTurn returns the client's record once the claim is its holder.
func (c *Claim) awaitTurn(ctx context.Context) (*client, error) {
	s, key, start := c.store, c.key(), time.Now()
	for ctx.Err() == nil {
		record := s.state.Load().clients.Get(key)
		if err := record.evicts(c.token); err != nil {
			return nil, err
		}
		if record.holder.is(c.token) {
			return record, nil
		}
		if since, gone := s.goneSince(record.holder.process, takeoverSilence); gone || time.Since(start) > takeoverTimeout {
			if err := s.giveUp(c.vhost, c.clientID, record.holder, since).Wait(ctx); err != nil {
				return nil, err
			}
			continue
		}
		s.awaitState(ctx, takeoverInterval, func(now *state) bool { return now.clients.Get(key) != record })
	}
	return nil, context.Cause(ctx)
}

// awaitEarlierWills keeps a client's "offline" from coming after its next "online".
func (c *Claim) awaitEarlierWills(ctx context.Context) {
	prefix := willsOf(c.vhost.name, c.clientID)
	c.store.awaitState(ctx, willTimeout, func(now *state) bool {
		for range tree.WithPrefix(now.dueWills, prefix) {
			return false
		}
		return true
	})
}

// awaitState returns when the state meets a condition, or the time is up.
func (s *Store) awaitState(ctx context.Context, timeout time.Duration, met func(*state) bool) {
	if met(s.state.Load()) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = s.changed.Await(ctx, func() bool { return met(s.state.Load()) }) // the caller goes on either way
}

// evicts returns why a committed claim must let go of the client, which may be nil.
func (c *client) evicts(t token) error {
	switch {
	case c == nil || c.holder == nil:
		return ErrGivenUp
	case c.next.is(t):
		return nil
	case !c.holder.is(t) || c.next != nil:
		return ErrTakenOver
	case c.deleted:
		return ErrDeleted
	}
	return nil
}

// Subscribe adds or replaces subscriptions, all or none. It fails with Overloaded at a limit. Call it before
// declaring and binding, and Unsubscribe if those are refused. For a session that ends with its connection it
// records only the shared ones, and without any it commits nothing.
func (c *Claim) Subscribe(ctx context.Context, subscriptions ...Subscription) error {
	ch := c.change(subscribe)
	var sharedQueues []string
	for _, sub := range subscriptions {
		if sub.SharedQueue != "" {
			sharedQueues = append(sharedQueues, sub.SharedQueue)
		}
		if c.lasting || sub.SharedQueue != "" {
			ch.subscriptions = append(ch.subscriptions, sub)
		}
	}
	if len(ch.subscriptions) == 0 {
		return nil
	}
	if err := c.store.proposer.offer(ctx, ch).Wait(ctx); err != nil {
		return err
	}
	return c.store.freeNames(ctx, c.vhost.name, sharedQueues)
}

// Unsubscribe removes subscriptions, after they are unbound. A shared queue stays bound until the store deletes it.
func (c *Claim) Unsubscribe(ctx context.Context, filters ...string) error {
	record := c.store.state.Load().clients.Get(c.key())
	if err := record.evicts(c.token); err != nil {
		return err
	}
	ch := c.change(unsubscribe)
	ch.filters = slices.DeleteFunc(slices.Clone(filters), func(filter string) bool { return record.subscriptions.Get(filter) == nil })
	if len(ch.filters) == 0 {
		return nil
	}
	return c.store.proposer.offer(ctx, ch).Wait(ctx)
}

// Release gives the client ID up, and does not block. Call it after Connection.Leave. expiry is the Request's,
// unless DISCONNECT has changed it.
func (c *Claim) Release(publishWill bool, expiry time.Duration) {
	c.store.claims.remove(c)
	ch := c.change(release)
	ch.at, ch.expiry, ch.publishWill = c.store.Now(), expiry, publishWill
	c.store.proposer.submit(ch)
}

// giveUp releases another connection's claim for it, as if it had failed at a time.
func (s *Store) giveUp(v vhost, clientID string, lost *claim, at time.Time) Commit {
	return s.proposer.submit(&change{kind: release, vhost: v, clientID: clientID, token: lost.token, at: at, expiry: lost.expiry, publishWill: true})
}

// localClaims are the committed claims of this node's connections, which it evicts as the state says.
type localClaims struct {
	store *Store

	mu    sync.Mutex
	last  uint64
	byKey map[string][]*Claim
}

func (l *localClaims) nextToken() token {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	return token{l.store.self, l.last}
}

func (l *localClaims) add(c *Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := c.key()
	l.byKey[key] = append(l.byKey[key], c)
	l.evictLocked(key) // another may have come since its commit
}

func (l *localClaims) remove(c *Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := c.key()
	l.byKey[key] = slices.DeleteFunc(l.byKey[key], func(other *Claim) bool { return other == c })
	if len(l.byKey[key]) == 0 {
		delete(l.byKey, key)
	}
}

func (l *localClaims) review(keys ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		l.evictLocked(key)
	}
}

func (l *localClaims) reviewAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.byKey {
		l.evictLocked(key)
	}
}

func (l *localClaims) evictLocked(key string) {
	for _, c := range l.byKey[key] {
		if cause := l.store.state.Load().clients.Get(key).evicts(c.token); cause != nil && c.evict != nil {
			c.evict(cause)
			c.evict = nil
			l.store.counters.evictions.Add(1)
		}
	}
}
