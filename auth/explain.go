package auth

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
)

// An Explanation is what one entry of the chain makes of a login. It has a Principal or an error.
type Explanation struct {
	Authn, Authz string
	Principal    *Principal
	// AsksEachTime says that Authz is an Authorizer, so that the principal has no grants to show.
	AsksEachTime bool
	Err          error
}

// Explain tries a login with every entry of the chain, past the cache. The first that accepts it is the one that counts.
func (a *Authenticator) Explain(ctx context.Context, login Login) []Explanation {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	all := make([]Explanation, len(a.chain.entries))
	var tries sync.WaitGroup
	for i, e := range a.chain.entries {
		tries.Go(func() {
			e.cached = false
			p, err := a.try(ctx, e, login)
			all[i] = Explanation{cmp.Or(e.authn.name(), Internal), cmp.Or(e.authz.name(), Internal), p, e.authz.isAuthorizer(), err}
		})
	}
	tries.Wait()
	return all
}

// DescribeGrants lists an internal user's permissions for people to read. Its vhosts, and the exchanges of its topic
// permissions, are names and not patterns.
func (s *State) DescribeGrants(user string) (all []Grant) {
	for vhost, g := range s.accounts.Get(user).grants.All {
		if p := g.resources; p != nil {
			all = append(all, Grant{Configure, vhost, p.Configure, ""}, Grant{Write, vhost, p.Write, ""}, Grant{Read, vhost, p.Read, ""})
		}
		for t := range g.topics.Values() {
			all = append(all, Grant{Write, vhost, t.Exchange, cmp.Or(t.Write, "^$")}, Grant{Read, vhost, t.Exchange, cmp.Or(t.Read, "^$")})
		}
	}
	return all
}

// Permission sums up the user's rights as one pattern for each, for a page that spares its user refusals. If the
// guard Asks they are not known, and the patterns cover everything.
func (g *Guard) Permission() Permission {
	s := g.userAccess()
	switch {
	case g.Asks():
		return FullPermission(g.user, g.vhost)
	case s.resources != nil:
		return s.resources.Permission
	}
	var names [3][]string
	if s.outside.decide() {
		for _, rule := range s.outside.rules {
			names[rule.right] = append(names[rule.right], rule.source)
		}
	}
	either := func(right Right) string {
		return strings.Join(slices.DeleteFunc(names[right], func(name string) bool { return name == "" }), "|")
	}
	return Permission{g.user, g.vhost, either(Configure), either(Write), either(Read)}
}
