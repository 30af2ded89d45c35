package auth

import (
	"sync/atomic"
	"unsafe"

	"github.com/warrenmq/warren/internal/fault"
)

// defaultExchange is the name under which permissions know the nameless exchange.
const defaultExchange = "amq.default"

// A StateReader gives a Guard the latest state. Its methods take no lock.
type StateReader interface {
	// State returns the latest state that this node has applied, which may be stale.
	State() *State
	// IsTopic reports whether an exchange routes by topic. It does not keep the names.
	IsTopic(vhost, exchange string) bool
}

// A Guard checks what one user does in one vhost, always by the latest state.
// It is safe for concurrent use. A nil *Guard allows everything.
//
// It takes no lock, unless it Asks. Then a check may wait for the source and fail with Overloaded, so the caller must
// hold no lock that others need.
type Guard struct {
	source      StateReader
	user, vhost string
	clientID    string // of an MQTT client
	latest      atomic.Pointer[userAccess]
	outside     atomic.Pointer[outsideRights] // nil if no outside source had a part in the login
}

// A userAccess is what one state says about a guard's user.
type userAccess struct {
	state *State
	user  *User
	grant
	outside *outsideRights // if these decide, user and grant are empty
}

// NewGuard returns the guard of a user in a vhost. Neither needs to exist.
func NewGuard(source StateReader, user, vhost string) *Guard {
	return &Guard{source: source, user: user, vhost: vhost}
}

// ForClient returns the guard of an MQTT client, for which {client_id} in a topic permission stands for its ID.
// Without an ID it returns g.
func (g *Guard) ForClient(clientID string) *Guard {
	if g == nil || clientID == "" {
		return g
	}
	client := &Guard{source: g.source, user: g.user, vhost: g.vhost, clientID: clientID}
	if r := g.outside.Load(); r != nil {
		client.outside.Store(newOutsideRights(r.Principal, r.authorizer, g.vhost, clientID))
	}
	return client
}

// Renew makes the guard go by a principal that Authenticator.Renew or LookUpAgain has returned for its own.
func (g *Guard) Renew(p *Principal) {
	g.outside.Store(newOutsideRights(p, g.outside.Load().authorizer, g.vhost, g.clientID))
}

// Asks reports whether an outside source is asked about each operation.
func (g *Guard) Asks() bool {
	return g != nil && g.outside.Load() != nil && g.outside.Load().authorizer != nil
}

// CheckExpiry fails with AccessRefused once the user's token has run out. So does every other check.
func (g *Guard) CheckExpiry() error {
	if g == nil {
		return nil
	}
	return g.outside.Load().checkExpiry()
}

func (g *Guard) userAccess() *userAccess {
	state, outside, s := g.source.State(), g.outside.Load(), g.latest.Load()
	if s == nil || s.state != state || s.outside != outside {
		s = &userAccess{state: state, outside: outside}
		if !outside.decide() {
			s.user, s.grant = state.User(g.user), state.grant(g.user, g.vhost)
		}
		if g.clientID != "" {
			s.topics = topicsForClient(s.topics, g.clientID)
		}
		g.latest.Store(s)
	}
	return s
}

// Enter fails with NotAllowed unless the user has a permission in the vhost.
func (g *Guard) Enter() error {
	if g == nil {
		return nil
	}
	s := g.userAccess()
	allowed, cause := s.resources != nil, s.outside.checkExpiry()
	if cause == nil && s.outside.decide() {
		allowed, cause = s.outside.mayEnter()
	}
	switch {
	case isUndecided(cause):
		return cause
	case !allowed || cause != nil:
		return fault.Errorf(fault.NotAllowed, "access to vhost '%s' refused for user '%s'%s", g.vhost, g.user, because(cause))
	}
	return nil
}

// Queue fails with AccessRefused unless the user has a right on a queue.
func (g *Guard) Queue(right Right, name string) error {
	if g == nil {
		return nil
	}
	return g.resource(g.userAccess(), right, QueueSubject, name)
}

// Browse fails with AccessRefused unless the user may see a queue's messages without taking any. That
// needs Read on the queue, or the tag MessageBrowser and any permission in the vhost.
func (g *Guard) Browse(queue string) error {
	if g.Is(MessageBrowser) && g.Enter() == nil {
		return nil
	}
	return g.Queue(Read, queue)
}

// Everywhere reports whether the user plainly has a right on every name.
func (g *Guard) Everywhere(right Right) bool {
	if g == nil {
		return true
	}
	switch s := g.userAccess(); {
	case s.outside.checkExpiry() != nil:
		return false
	case s.outside.decide():
		return s.outside.everywhere(right)
	default:
		return s.resources != nil && s.resources.patterns[right].MatchesAll()
	}
}

// Exchange fails with AccessRefused unless the user has a right on an exchange. The default exchange is named "".
func (g *Guard) Exchange(right Right, name string) error {
	if g == nil {
		return nil
	}
	return g.exchange(g.userAccess(), right, name)
}

// Topic fails with AccessRefused if a topic permission forbids a key: Write to publish with it, Read to bind or unbind.
func (g *Guard) Topic(right Right, exchange, key string) error {
	if g == nil {
		return nil
	}
	return g.topic(g.userAccess(), right, exchange, key)
}

// LimitsTopics reports whether the user may have a topic permission for an exchange.
func (g *Guard) LimitsTopics(exchange string) bool {
	return g != nil && (g.outside.Load().decide() || g.userAccess().topics.Get(exchange) != nil)
}

// Publish is Exchange and Topic for Write. It does not allocate for an exchange that it has allowed lately.
func (g *Guard) Publish(exchange, key []byte) error {
	if g == nil {
		return nil
	}
	s, name := g.userAccess(), unsafeString(exchange)
	if err := g.exchange(s, Write, name); err != nil {
		return err
	}
	return g.topic(s, Write, name, unsafeString(key))
}

// unsafeString shares the bytes, so the result must not be kept.
func unsafeString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Is reports whether the user exists and has a tag, or one that includes it.
func (g *Guard) Is(tag string) bool {
	if g == nil {
		return true
	}
	switch s := g.userAccess(); {
	case s.outside.checkExpiry() != nil:
		return false
	case s.outside.decide():
		return s.outside.Is(tag)
	default:
		return s.user != nil && s.user.Is(tag)
	}
}

// UserID fails with PreconditionFailed if a message's user_id property names another user, unless this one is an impersonator.
func (g *Guard) UserID(claimed []byte) error {
	if g == nil {
		return nil
	}
	// Consumers trust the property, so an outside identity may not sign with the name of an internal user.
	name, r := g.user, g.outside.Load()
	if r != nil && !r.IsInternal() && (g.source.State().User(name) != nil || string(claimed) != name) {
		name = r.Owner()
	}
	if string(claimed) == name || g.Is(Impersonator) {
		return nil
	}
	return fault.Errorf(fault.PreconditionFailed, "user_id property set to '%s' but authenticated user was '%s'", string(claimed), name)
}

func (g *Guard) exchange(s *userAccess, right Right, name string) error {
	if name == "" {
		name = defaultExchange
	}
	return g.resource(s, right, ExchangeSubject, name)
}

func (g *Guard) resource(s *userAccess, right Right, subject Subject, name string) error {
	allowed, err := false, s.outside.checkExpiry()
	switch {
	case err != nil:
	case s.outside.decide():
		allowed, err = s.outside.allows(subject, right, name, "")
	default:
		allowed, err = s.resources.allows(right, name)
	}
	if !allowed {
		return g.refusal(right, subject.String()+" '"+name+"'", err)
	}
	return nil
}

func (g *Guard) topic(s *userAccess, right Right, exchange, key string) error {
	rules := s.topics.Get(exchange)
	if rules == nil && !s.outside.decide() || !g.source.IsTopic(g.vhost, exchange) {
		return nil
	}
	allowed, err := false, s.outside.checkExpiry()
	switch {
	case err != nil:
	case s.outside.decide():
		allowed, err = s.outside.allows(TopicSubject, right, exchange, key)
	default:
		allowed, err = rules.patterns[right].Match(key)
	}
	if !allowed {
		return g.refusal(right, "topic '"+key+"' in exchange '"+exchange+"'", err)
	}
	return nil
}

func (g *Guard) refusal(right Right, what string, cause error) error {
	if isUndecided(cause) {
		return cause
	}
	return fault.Errorf(fault.AccessRefused, "%s access to %s in vhost '%s' refused for user '%s'%s", right, what, g.vhost, g.user, because(cause))
}

func because(cause error) string {
	if cause == nil {
		return ""
	}
	return ": " + cause.Error()
}
