package auth

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/fault"
)

// How long the chain waits for an entry before it tries the next as well. A source that is silent for longWait counts
// as down. That leaves the next entry some of loginTimeout.
const briefWait, longWait = 500 * time.Millisecond, 5 * time.Second

// A chain is a Chain as a node runs it.
type chain struct {
	entries []entry
	sources []*outsideSource // each once
}

// An entry is a ChainEntry. nil stands for the internal users.
type entry struct {
	authn, authz *outsideSource
	cached       bool
}

// SetChain says where logins are checked. Call it before the node starts.
func (a *Authenticator) SetChain(config Chain) {
	var c chain
	wrap := func(s Source) *outsideSource {
		if s == nil {
			return nil
		}
		if c.source(s.Traits().Name) == nil {
			c.sources = append(c.sources, newOutsideSource(s, config, a.key[:]))
		}
		return c.source(s.Traits().Name)
	}
	for _, e := range config.Entries {
		c.entries = append(c.entries, entry{wrap(e.Authn), wrap(e.Authz), e.Cached})
	}
	if len(c.entries) == 0 {
		c.entries = []entry{{}}
	}
	a.chain = c
}

// source returns nil unless the chain has an outside source of that name.
func (c *chain) source(name string) *outsideSource {
	if i := slices.IndexFunc(c.sources, func(s *outsideSource) bool { return s.traits.Name == name }); i >= 0 {
		return c.sources[i]
	}
	return nil
}

// entryOf finds the entry by which someone has logged in.
func (c *chain) entryOf(d Delegate) (entry, error) {
	for _, e := range c.entries {
		if e.authn.name() == d.Authn && e.authz.name() == d.Authz {
			return e, nil
		}
	}
	return entry{}, Refuse("user '%s' has logged in by %s, which is not in this node's chain", d.Name, describeSources(d.Authn, d.Authz))
}

func (e entry) String() string { return describeSources(e.authn.name(), e.authz.name()) }

func describeSources(authn, authz string) string {
	if authn == authz {
		return cmp.Or(authn, Internal)
	}
	return cmp.Or(authn, Internal) + " with rights from " + cmp.Or(authz, Internal)
}

// TakesTokens reports whether the chain has a source for tokens.
func (a *Authenticator) TakesTokens() bool {
	return slices.ContainsFunc(a.chain.sources, func(s *outsideSource) bool { return s.traits.Secrets == Tokens })
}

// A LoginError is a login that has failed. Its text is for the client, which must not learn what was wrong.
type LoginError struct {
	error
	// Reason is for operators. It has what each source said.
	Reason string
}

func (e *LoginError) Unwrap() error { return e.error }

// badCredentials is the refusal that keeps its cause from the client.
type badCredentials struct{ error }

func (e badCredentials) Unwrap() error { return e.error }

// IsBadCredentials reports whether every source has refused a login, and the client is not told why.
func IsBadCredentials(err error) bool {
	_, is := errors.AsType[badCredentials](err)
	return is
}

// ErrNoCredentials refuses a client that offers none, on a node that has no anonymous user.
var ErrNoCredentials error = &LoginError{
	Refuse("Login was refused: this broker needs credentials"), "the client gave no credentials, and no anonymous user is set",
}

// Reason returns what operators are told of a failed login.
func Reason(err error) string {
	if e, ok := errors.AsType[*LoginError](err); ok {
		return e.Reason
	}
	return err.Error()
}

// Login checks what a client offers. It fails with a *LoginError: AccessRefused if every entry of the chain
// has refused it, and Overloaded if one could not decide in time.
func (a *Authenticator) Login(ctx context.Context, login Login) (*Principal, error) {
	earliestRefusal := time.After(refusalTime)
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	p, errs := a.tryChain(ctx, login)
	if p != nil {
		return p, nil
	}
	if !login.Certified {
		select {
		case <-earliestRefusal:
		case <-ctx.Done():
		}
	}
	return nil, a.loginError(login, errs)
}

// tryChain returns the first acceptance, or else an error for each entry. An entry is tried when the one before it has
// failed, or is overdue. That one may still accept the login if no later one does.
func (a *Authenticator) tryChain(ctx context.Context, login Login) (*Principal, []error) {
	entries := a.chain.entries
	if len(entries) == 1 {
		p, err := a.try(ctx, entries[0], login)
		return p, []error{err}
	}
	type outcome struct {
		entry     int
		principal *Principal
		err       error
	}
	outcomes, errs := make(chan outcome, len(entries)), make([]error, len(entries))
	started, due := 0, true
	var overdue <-chan time.Time
	for failed := 0; failed < len(entries); {
		if i := started; due && i < len(entries) {
			go func() { // it ends with ctx
				p, err := a.try(ctx, entries[i], login)
				outcomes <- outcome{i, p, err}
			}()
			started, overdue = started+1, entries[i].overdue(login)
		}
		select {
		case o := <-outcomes:
			if o.err == nil {
				return o.principal, nil
			}
			errs[o.entry], due = o.err, o.entry == started-1
			failed++
		case <-overdue:
			due = true
		}
	}
	return nil, errs
}

// overdue fires when the chain should go on without the entry's answer. For the internal users it never does.
//
// A later entry may accept the same login with other rights, so slowness alone is no reason to go on. A source that
// has refused this very login is likely to again, and one that is failing is not likely to answer.
func (e entry) overdue(login Login) <-chan time.Time {
	switch refused, failing := e.authn.hasRefused(login), e.authn.isFailing() || e.authz.isFailing(); {
	case e.authn == nil && e.authz == nil:
		return nil
	case refused && failing:
		return time.After(0)
	case refused || failing:
		return time.After(briefWait)
	}
	return time.After(longWait)
}

func (a *Authenticator) loginError(login Login, errs []error) error {
	mechanism := "PLAIN"
	if login.Certified {
		mechanism = "EXTERNAL"
	}
	var told error = badCredentials{Refuse("Login was refused using authentication mechanism %s. For details see the broker logfile.", mechanism)}
	var undecided error
	reasons := make([]string, len(errs))
	for i, err := range errs {
		reasons[i] = Reason(err)
		if len(a.chain.sources) > 0 {
			reasons[i] = a.chain.entries[i].String() + ": " + reasons[i]
		}
		if public, ok := errors.AsType[*LoginError](err); ok && fault.Is(err, fault.AccessRefused) {
			told = public.error
		} else if !fault.Is(err, fault.AccessRefused) {
			undecided = cmp.Or(undecided, err)
		}
	}
	return &LoginError{cmp.Or(undecided, told), strings.Join(reasons, "; ")}
}
