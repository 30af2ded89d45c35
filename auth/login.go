package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/netip"
	"runtime"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/warrenmq/warren/internal/fault"
)

const (
	// refusalTime is the least that a refused login takes. It slows a client that retries
	// in a loop, and hides whether the user exists and whether a slow hash was needed.
	refusalTime = 250 * time.Millisecond
	// loginTimeout bounds a login's wait for the state, for its turn to hash and for outside sources.
	loginTimeout = 8 * time.Second

	refusedCacheSize = 1 << 12
)

// An Authenticator checks logins. A node has one, since it limits how many processors hash at once.
//
// A slow hash is computed until some node has seen a user's right password. From then
// on a verifier decides at once, for right and wrong passwords alike. So a reconnect
// storm costs no hash, and guessing cannot keep out a user who has logged in before.
type Authenticator struct {
	Verifiers *Verifiers
	// Loopback is set before the node starts.
	Loopback LoopbackUsers

	chain chain
	state func(context.Context) (*State, error)
	key   [32]byte                          // of the fingerprints in wrong; it never leaves this node's memory
	wrong *lru.Cache[fingerprint, struct{}] // apart, so that guesses cannot push out what is right

	// A login queues behind those of its user from its address, then behind those from its
	// address, then for a slot. So a flood holds one place in each wait queue that it shares with others.
	locks keyedLock
	slots chan struct{}
}

// NewAuthenticator checks logins against the state that the function returns.
func NewAuthenticator(state func(context.Context) (*State, error)) *Authenticator {
	a := &Authenticator{Verifiers: newVerifiers(), state: state, slots: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/4))}
	_, _ = rand.Read(a.key[:])                                    // it never fails
	a.wrong, _ = lru.New[fingerprint, struct{}](refusedCacheSize) // it fails only for a size below 1
	a.SetChain(Chain{})
	return a
}

// checkInternal returns the internal user that a login is good for.
func (a *Authenticator) checkInternal(ctx context.Context, login Login) (*User, error) {
	if login.Bearer {
		return nil, Refuse("not asked, as the secret is a token")
	}
	u, err := a.find(ctx, login.Name, login.From)
	switch {
	case err != nil:
		return nil, err
	case u == nil:
		return nil, Refuse("no such user")
	case login.Certified:
		return u, nil
	}
	if accepted, err := a.verify(ctx, u, login.Secret, login.From); !accepted {
		return nil, cmp.Or(err, Refuse("wrong password"))
	}
	return u, nil
}

func (a *Authenticator) currentState(ctx context.Context) (*State, error) {
	state, err := a.state(ctx)
	if err != nil {
		return nil, fault.Errorf(fault.Overloaded, "this node cannot check logins before it has joined its cluster")
	}
	return state, nil
}

// find returns nil for an unknown user.
func (a *Authenticator) find(ctx context.Context, name string, from netip.Addr) (*User, error) {
	state, err := a.currentState(ctx)
	if err != nil {
		return nil, err
	}
	u := state.User(name)
	if u != nil && !a.Loopback.Allow(u, from) {
		return nil, errLoopbackOnly(u.Name)
	}
	return u, nil
}

func (a *Authenticator) verify(ctx context.Context, u *User, password string, from netip.Addr) (bool, error) {
	if !u.Password.slow() {
		return u.Password.Accepts(password), nil
	}
	offered := fingerprintOf(a.key[:], u.Password, password)
	for _, wait := range []func() (release func(), err error){
		func() (func(), error) { return a.locks.lock(ctx, lockKey{from, u.Name}) },
		func() (func(), error) { return a.locks.lock(ctx, lockKey{from: from}) },
		func() (func(), error) { return acquire(ctx, a.slots) },
	} {
		if accepted, known := a.cached(u.Password, password, offered); known {
			return accepted, nil
		}
		release, err := wait()
		if err != nil {
			return false, err
		}
		defer release()
	}
	if accepted, known := a.cached(u.Password, password, offered); known {
		return accepted, nil
	}
	if !u.Password.Accepts(password) {
		a.wrong.Add(offered, struct{}{})
		return false, nil
	}
	a.Verifiers.remember(u.Password, password)
	return true, nil
}

// cached decides without a slow hash, if it can. offered is the password's fingerprint under this node's key.
func (a *Authenticator) cached(hashed Password, password string, offered fingerprint) (accepted, known bool) {
	if accepted, known := a.Verifiers.check(hashed, password); known {
		return accepted, true
	}
	return false, a.wrong.Contains(offered)
}

// Hash returns the slow hash of a user's new password. If old, which may be nil,
// has that password already, it returns its hash, so that setting it again changes nothing.
func (a *Authenticator) Hash(ctx context.Context, old *User, password string) (Password, error) {
	if old != nil && old.Password.slow() {
		if same, err := a.verify(ctx, old, password, netip.Addr{}); same || err != nil {
			return old.Password, err
		}
	}
	release, err := acquire(ctx, a.slots)
	if err != nil {
		return Password{}, err
	}
	defer release()
	hashed := HashPassword(Argon2id, password)
	a.Verifiers.remember(hashed, password)
	return hashed, nil
}
