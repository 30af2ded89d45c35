package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/timetext"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// maxWaitingCalls bounds the calls that wait for their turn at one source.
	maxWaitingCalls = 1024
	// What one source's caches hold. An identity may be large, and the answer to a question is not.
	cachedIdentities, cachedAnswers = 1 << 12, 1 << 16
)

// An outsideSource is a Source with its bounds, its caches and its counts. A nil one is the internal users.
type outsideSource struct {
	source Source
	traits Traits

	running, waiting chan struct{} // semaphores

	key                 []byte // of the caches' keys, so that they hold no secret
	ttl                 time.Duration
	cacheRefusals       bool
	identities, answers *lru.Cache[[sha256.Size]byte, cachedAnswer]
	// refusals has the logins whose latest answer was one. They decide no login, only how long the chain waits.
	refusals *lru.Cache[[sha256.Size]byte, struct{}]

	failing                   atomic.Bool // the call that ended last has failed
	accepted, refused, failed atomic.Uint64
}

// An answer has no identity if it is to a Question.
type answer struct {
	identity *Identity
	err      error
}

type cachedAnswer struct {
	answer
	until time.Time
}

func newOutsideSource(source Source, config Chain, key []byte) *outsideSource {
	traits := source.Traits()
	traits.Timeout, traits.MaxCalls = cmp.Or(traits.Timeout, 5*time.Second), cmp.Or(traits.MaxCalls, 64)
	s := &outsideSource{
		source: source, traits: traits, running: make(chan struct{}, traits.MaxCalls), waiting: make(chan struct{}, maxWaitingCalls),
		key: key, ttl: cmp.Or(config.CacheTTL, 15*time.Second), cacheRefusals: config.CacheRefusals,
	}
	s.identities, _ = lru.New[[sha256.Size]byte, cachedAnswer](cachedIdentities) // it fails only for a size below 1
	s.answers, _ = lru.New[[sha256.Size]byte, cachedAnswer](cachedAnswers)
	s.refusals, _ = lru.New[[sha256.Size]byte, struct{}](cachedIdentities)
	return s
}

// name is as a Delegate has it.
func (s *outsideSource) name() string {
	if s == nil {
		return ""
	}
	return s.traits.Name
}

func (s *outsideSource) isFailing() bool   { return s != nil && s.failing.Load() }
func (s *outsideSource) takesTokens() bool { return s != nil && s.traits.Secrets == Tokens }

func (s *outsideSource) isAuthorizer() bool {
	if s == nil {
		return false
	}
	_, is := s.source.(Authorizer)
	return is
}

func (s *outsideSource) hasRefused(login Login) bool {
	if s == nil {
		return false
	}
	_, has := s.refusals.Get(s.loginKey(identifying, login))
	return has
}

// The two things that a source is asked about a login, as the caches' keys name them.
const identifying, lookingUp = "identify", "lookup"

func (s *outsideSource) identify(ctx context.Context, login Login, cached bool) (*Identity, error) {
	method, key := s.source.Authenticate, s.loginKey(identifying, login)
	if login.Certified {
		method = s.source.Lookup
	}
	return s.askLogin(ctx, key, cached, func(ctx context.Context) (*Identity, error) {
		id, err := method(ctx, login)
		if err == nil {
			s.refusals.Remove(key)
		} else if fault.Is(err, fault.AccessRefused) {
			s.refusals.Add(key, struct{}{})
		}
		return id, err
	})
}

func (s *outsideSource) lookup(ctx context.Context, login Login, cached bool) (*Identity, error) {
	return s.askLogin(ctx, s.loginKey(lookingUp, login), cached, func(ctx context.Context) (*Identity, error) { return s.source.Lookup(ctx, login) })
}

func (s *outsideSource) askLogin(ctx context.Context, key [sha256.Size]byte, cached bool, ask func(context.Context) (*Identity, error)) (*Identity, error) {
	if cached {
		return s.callOnce(ctx, s.identities, key, ask)
	}
	return s.call(ctx, ask)
}

// loginKey leaves out the address, by which no source decides a login. So a client that reconnects finds its answer.
func (s *outsideSource) loginKey(verb string, login Login) [sha256.Size]byte {
	return s.cacheKey("%s %q %q %q %q %t %t", verb, login.Name, login.Secret, login.Vhost, login.ClientID, login.Certified, login.Bearer)
}

// authorize may wait for as long as the source's timeout, unless the answer is cached.
func (s *outsideSource) authorize(q Question) error {
	key := s.cacheKey("%d %q %q %q %q %s %d %q %q", q.Subject, q.User, q.Tags, q.Vhost, q.ClientID, q.From, q.Right, q.Name, q.Key)
	_, err := s.callOnce(context.Background(), s.answers, key, func(ctx context.Context) (*Identity, error) {
		return nil, s.source.(Authorizer).Authorize(ctx, q)
	})
	return err
}

func (s *outsideSource) cacheKey(format string, parts ...any) [sha256.Size]byte {
	mac := hmac.New(sha256.New, s.key)
	fmt.Fprintf(mac, format, parts...)
	return [sha256.Size]byte(mac.Sum(nil))
}

// callOnce is call, unless the cache has the answer.
func (s *outsideSource) callOnce(
	ctx context.Context, cache *lru.Cache[[sha256.Size]byte, cachedAnswer], key [sha256.Size]byte, ask func(context.Context) (*Identity, error),
) (*Identity, error) {
	if known, ok := cache.Get(key); ok && time.Now().Before(known.until) {
		return known.identity, known.err
	}
	id, err := s.call(ctx, ask)
	if err == nil || s.cacheRefusals && fault.Is(err, fault.AccessRefused) {
		cache.Add(key, cachedAnswer{answer{id, err}, time.Now().Add(s.ttl)})
	}
	return id, err
}

// call asks the source when it is this call's turn. If ctx ends first, the asking goes on until the source's timeout,
// since its outcome tells whether the source has recovered. It fails with AccessRefused or Overloaded.
func (s *outsideSource) call(ctx context.Context, ask func(context.Context) (*Identity, error)) (*Identity, error) {
	if err := s.awaitTurn(ctx); err != nil {
		s.failed.Add(1)
		return nil, s.undecided(err)
	}
	answered := make(chan answer, 1)
	go func() {
		defer func() { <-s.running }()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.traits.Timeout)
		defer cancel()
		id, err := ask(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("no answer in %s: %w", timetext.Duration(s.traits.Timeout), err)
		}
		s.count(err)
		answered <- answer{id, err}
	}()
	select {
	case a := <-answered:
		if a.err != nil && !fault.Is(a.err, fault.AccessRefused) {
			return nil, s.undecided(a.err)
		}
		return a.identity, a.err
	case <-ctx.Done():
		return nil, s.undecided(errors.New("no answer before the login's time was up"))
	}
}

// awaitTurn does not queue behind calls to a source that is failing.
func (s *outsideSource) awaitTurn(ctx context.Context) error {
	if work.Offer(s.running, struct{}{}) {
		return nil
	}
	if !s.failing.Load() && work.Offer(s.waiting, struct{}{}) {
		defer func() { <-s.waiting }()
		select {
		case s.running <- struct{}{}:
			return nil
		case <-ctx.Done():
		case <-time.After(s.traits.Timeout):
		}
	}
	return fmt.Errorf("it has yet to answer %d earlier calls", s.traits.MaxCalls)
}

func (s *outsideSource) count(err error) {
	failing := err != nil && !fault.Is(err, fault.AccessRefused)
	s.failing.Store(failing)
	switch {
	case failing:
		s.failed.Add(1)
	case err != nil:
		s.refused.Add(1)
	default:
		s.accepted.Add(1)
	}
}

// undecided tells a client which source it is, and keeps the addresses and the like in the cause for operators.
func (s *outsideSource) undecided(cause error) error {
	told := fault.Errorf(fault.Overloaded, "the login source '%s' is not answering", s.traits.Name)
	return &LoginError{told, fmt.Sprintf("%v: %v", told, cause)}
}

// A SourceStatus is how one outside source has answered this node since its start. Cached answers do not count.
type SourceStatus struct {
	Name                      string
	Failing                   bool // its latest call has failed
	Accepted, Refused, Failed uint64
}

// Sources describes the chain's outside sources.
func (a *Authenticator) Sources() []SourceStatus {
	var all []SourceStatus
	for _, s := range a.chain.sources {
		all = append(all, SourceStatus{s.traits.Name, s.failing.Load(), s.accepted.Load(), s.refused.Load(), s.failed.Load()})
	}
	return all
}
