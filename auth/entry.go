package auth

import (
	"context"
	"time"

	"github.com/warrenmq/warren/internal/fault"
)

const maxGrants = 4096

// try checks a login with one entry of the chain: who the user is, and then what the user may do.
func (a *Authenticator) try(ctx context.Context, e entry, login Login) (*Principal, error) {
	p := &Principal{Delegate: Delegate{Authn: e.authn.name(), Authz: e.authz.name()}, From: login.From}
	if e.authn == nil {
		u, err := a.checkInternal(ctx, login)
		if err != nil {
			return nil, err
		}
		p.Name, p.CreatedIndex, p.Tags = u.Name, u.CreatedIndex, u.Tags
	} else {
		if err := a.checkKind(e.authn, login); err != nil {
			return nil, err
		}
		id, err := e.authn.identify(ctx, login, e.cached)
		if err != nil {
			return nil, err
		}
		p.Name, p.Provider = id.Name, id.Provider
		p.take(id)
	}
	if e.authz != e.authn {
		if err := a.addRights(ctx, e, login, p); err != nil {
			return nil, err
		}
	}
	if err := a.checkOutside(ctx, p); err != nil {
		return nil, err
	}
	return p, nil
}

// checkKind keeps a secret from a source that has no business with it.
func (a *Authenticator) checkKind(s *outsideSource, login Login) error {
	takes, isToken := s.traits.Secrets, login.Bearer || IsToken(login.Secret)
	switch {
	case login.Anonymous:
		return Refuse("an anonymous client without a password can only be an internal user")
	case takes != Tokens && IsToken(login.Name):
		return Refuse("not asked, as the user name is a token")
	case login.Certified:
		return nil
	case login.Secret == "":
		return Refuse("the password is empty")
	case takes == Tokens && !isToken:
		return Refuse("the password is not a token: a JWT has three parts in base64url, and the first is a JSON header")
	case isToken && (takes == Passwords || takes == AnySecret && (login.Bearer || a.TakesTokens())):
		return Refuse("not asked, as the secret is a token")
	}
	return nil
}

// addRights asks the second source of an entry about the user whom the first has accepted.
func (a *Authenticator) addRights(ctx context.Context, e entry, login Login, p *Principal) error {
	if p.Provider != "" { // or whoever runs that provider could be any of the second source's users
		return Refuse("the user is from %s, and only the first provider's users get another source's rights", p.Provider)
	}
	if e.authz == nil {
		u, err := a.find(ctx, p.Name, login.From)
		if err != nil {
			return err
		}
		if u == nil {
			return Refuse("there is no internal user '%s'", p.Name)
		}
		p.CreatedIndex, p.Tags, p.Grants, p.CanLookup = u.CreatedIndex, u.Tags, nil, false
		return nil
	}
	login.Name = p.Name
	if a.checkKind(e.authz, login) != nil {
		login.Secret, login.Bearer = "", false
	}
	id, err := e.authz.lookup(ctx, login, e.cached)
	if err != nil {
		return err
	}
	p.take(id)
	return nil
}

// take gives a principal that is being made the rights of an identity, and the earlier of their expiries.
func (p *Principal) take(id *Identity) {
	p.Tags, p.Grants, p.CanLookup = id.Tags, id.Grants, id.CanLookup
	if p.Expires.IsZero() || !id.Expires.IsZero() && id.Expires.Before(p.Expires) {
		p.Expires = id.Expires
	}
}

// checkOutside refuses what a source has accepted and the node cannot.
func (a *Authenticator) checkOutside(ctx context.Context, p *Principal) error {
	switch {
	case p.Expired():
		return p.errExpired()
	case len(p.Grants) > maxGrants:
		return Refuse("it has %d grants, and the limit is %d", len(p.Grants), maxGrants)
	case p.IsInternal():
		return nil
	case p.Name == "" || len(p.Owner()) > maxNameBytes:
		return Refuse("the user's name has %d bytes, and must have 1 to %d", len(p.Name), maxNameBytes-len(p.Owner())+len(p.Name))
	case IsOutsideOwner(p.Name): // it could sign messages with that as their user_id
		return Refuse("the user's name, '%s', is of the form that names another outside identity", p.Name)
	case !a.Loopback.allowOutside(p.Name, p.From):
		return errLoopbackOnly(p.Name)
	}
	namesake, err := a.find(ctx, p.Owner(), p.From)
	if namesake != nil {
		return Refuse("an internal user has the name '%s', and would own the same things", p.Owner())
	}
	return err
}

// errExpired begins with RabbitMQ's words, which clients match on.
func (p *Principal) errExpired() error {
	return Refuse("credential expired: the token of user '%s' was good until %s", p.Name, p.Expires.UTC().Format(time.RFC3339))
}

// Renew checks a new token of someone who has logged in, which must be for the same user. A password does not
// expire, so for a login by password it returns p. It fails as Login does, but tells the client why.
func (a *Authenticator) Renew(ctx context.Context, p *Principal, secret string) (*Principal, error) {
	if p.Expires.IsZero() && !a.chain.source(p.Authn).takesTokens() {
		return p, nil
	}
	e, err := a.chain.entryOf(p.Delegate)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	next, err := a.try(ctx, e, Login{Name: p.Name, Secret: secret, From: p.From})
	if err != nil {
		return nil, err
	}
	if next.Owner() != p.Owner() || next.CreatedIndex != p.CreatedIndex {
		return nil, Refuse("the token is for user '%s', and the connection is of user '%s'", next.Owner(), p.Owner())
	}
	return next, nil
}

// Assume returns who a delegate is now. It fails with AccessRefused if that is nobody any more, and with Overloaded if
// its source cannot say.
func (a *Authenticator) Assume(ctx context.Context, d Delegate) (*Principal, error) {
	if d.Operator {
		return Operator, nil
	}
	p := &Principal{Delegate: d}
	if d.IsInternal() {
		state, err := a.currentState(ctx)
		if err != nil {
			return nil, err
		}
		u := d.User(state)
		if u == nil {
			return nil, fault.Errorf(fault.AccessRefused, "user '%s' is deleted", d.Name)
		}
		if d.Authz == "" {
			p.Tags = u.Tags
		}
	}
	if !d.HasOutsideSource() {
		return p, nil
	}
	e, err := a.chain.entryOf(d)
	if err != nil {
		return nil, err
	}
	if d.CanLookup && e.authz != nil {
		id, err := e.authz.lookup(ctx, Login{Name: d.Name}, true)
		if err != nil {
			return nil, err
		}
		p.Tags, p.Grants = id.Tags, id.Grants
	}
	return p, nil
}

// LookupInterval is how often a connection of a principal that CanLookup should call LookUpAgain. It is a
// few times the life of a cached answer, so that idle connections put little load on a directory.
func (a *Authenticator) LookupInterval(p *Principal) time.Duration {
	return 4 * max(a.chain.source(p.Authz).ttl, time.Second)
}

// LookUpAgain returns someone who has logged in with the rights that their source gives now. That is p if they are
// the same. It fails as Assume does.
func (a *Authenticator) LookUpAgain(ctx context.Context, p *Principal) (*Principal, error) {
	next, err := a.Assume(ctx, p.Delegate)
	if err != nil {
		return nil, err
	}
	if next.Equal(p.Delegate) {
		return p, nil
	}
	next.Expires, next.From = p.Expires, p.From
	return next, nil
}
