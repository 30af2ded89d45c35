package admin

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

// This file decides who may define which link.
//
// Within this cluster a link has the rights of whoever last set or started it, and those are checked as it runs. What is left to
// guard is what a link has beyond them: the node's network, the node's files, and passwords that someone else has stored.
// A policy or a set makes links with an upstream's rights, so it is guarded too.
// No rule here favours the stored link's creator, since any policymaker of the vhost can become that by starting it.

// A linkChange is a valid parameter that a caller wants to set.
type linkChange struct {
	next, stored *router.Parameter // stored is nil for a new one
	// keepsPasswords says that next has passwords which came from stored, and not from the caller.
	keepsPasswords bool
}

func (l linkChange) checkRights(c *call) error {
	uris, err := linkspec.Check(l.next.Component, l.next.Vhost, l.next.Value)
	if err != nil {
		return badRequest("invalid %s: %v", l.next, err)
	}
	for _, uri := range uris {
		switch {
		case !uri.Local():
		case !c.may(contentsScope, uri.Vhost):
			return denied("user '%s' has no permission in vhost '%s', which %s names", c.user.Name, uri.Vhost, uri)
		case !c.view.HasVhost(uri.Vhost):
			return badRequest("there is no vhost '%s', which %s names", uri.Vhost, uri)
		}
	}
	switch {
	case c.user.Is(auth.Administrator):
		return nil
	case l.next.Component == linkspec.UpstreamSetComponent:
		return cmp.Or(l.checkOverrides(), l.checkMembers(c))
	case l.storesAsPublished():
		return denied("only an administrator may set or start an upstream with 'as-published'")
	case l.stored != nil && linkspec.OnlyTunes(l.next.Value, l.stored.Value):
		return nil
	case l.keepsPasswords:
		return denied("this change would use the stored passwords for another host, user, queue or exchange: give the passwords again, or ask an administrator")
	}
	return checkRemoteURIs(c, uris)
}

func (l linkChange) storesAsPublished() bool {
	if l.next.Component != linkspec.UpstreamComponent {
		return false
	}
	upstream, _ := linkspec.ParseUpstream(l.next.Vhost, l.next.Value) // it is valid
	return upstream.AsPublished
}

// checkRemoteURIs is for a caller who is no administrator.
func checkRemoteURIs(c *call, uris []linkspec.URI) error {
	known := remoteAddresses(c.view, c.vhost())
	for _, uri := range uris {
		switch {
		case uri.Local():
		case !known[uri.Address()]:
			return denied("only an administrator may name %s, since no link of vhost '%s' does yet", uri.Address(), c.vhost())
		case uri.ReadsFiles():
			return denied("only an administrator may use cacertfile, certfile or keyfile, which are read from the node's disk")
		case isLoopback(uri.Host) && (uri.User == "" || uri.User == "guest"):
			// Everyone knows its password. All that protects it is that it must come from the broker's own machine, as the link would.
			return denied("only an administrator may log in as guest at %s", uri.Address())
		}
	}
	return nil
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host) // a name gives the zero address, which is neither
	return address.IsLoopback() || address.IsUnspecified() || strings.TrimSuffix(host, ".") == "localhost"
}

// remoteAddresses returns the hosts and ports that a vhost's shovels and upstreams name.
func remoteAddresses(view *router.View, vhost string) map[string]bool {
	addresses := map[string]bool{}
	for _, component := range []linkspec.Component{linkspec.ShovelComponent, linkspec.UpstreamComponent} {
		for p := range view.Parameters(vhost, component) {
			uris, _ := linkspec.Check(component, vhost, p.Value) // what is stored is valid
			for _, uri := range uris {
				if !uri.Local() {
					addresses[uri.Address()] = true
				}
			}
		}
	}
	return addresses
}

// A remoteSource is the exchange and the queue that a set gives one of its upstreams.
type remoteSource struct{ upstream, exchange, queue string }

func overriddenSources(set *router.Parameter) (sources []remoteSource) {
	if set == nil {
		return nil
	}
	members, _ := linkspec.ParseUpstreamSet(set.Value) // it is valid
	for _, m := range members {
		if u := m.Override(linkspec.Upstream{}); u.Exchange != "" || u.Queue != "" {
			sources = append(sources, remoteSource{m.Upstream, u.Exchange, u.Queue})
		}
	}
	return sources
}

// checkOverrides keeps a set from turning an upstream's login and creator to another exchange or queue.
func (l linkChange) checkOverrides() error {
	allowed := overriddenSources(l.stored)
	for _, source := range overriddenSources(l.next) {
		if !slices.Contains(allowed, source) {
			return denied("only an administrator may give upstream '%s' another 'exchange' or 'queue' in a set: define an upstream of your own for that", source.upstream)
		}
	}
	return nil
}

// checkMembers lets a set keep the members that it has.
func (l linkChange) checkMembers(c *call) error {
	known := c.view.Upstreams(c.vhost())
	kept := known.InSet(l.stored)
	return checkUse(c, slices.DeleteFunc(known.InSet(l.next), func(u router.Upstream) bool {
		return slices.ContainsFunc(kept, func(old router.Upstream) bool { return old.Parameter == u.Parameter })
	}))
}

// checkFederationRights lets a policy keep the upstreams that it has for the same names.
func checkFederationRights(c *call, next *router.Policy) error {
	choice, federates := next.Upstreams()
	if !federates || c.user.Is(auth.Administrator) {
		return nil
	}
	stored := c.view.Policy(next.Vhost, next.Name, next.Operator)
	if stored != nil && stored.Pattern == next.Pattern && cmp.Or(stored.ApplyTo, "all") == cmp.Or(next.ApplyTo, "all") {
		if old, _ := stored.Upstreams(); old == choice {
			return nil
		}
	}
	return checkUse(c, c.view.Upstreams(next.Vhost).ChosenBy(choice))
}

// checkUse keeps a policymaker from getting rights in this cluster through an upstream that they could not have set.
// It looks at whole vhosts: wherever they have a permission, a policy's dead-letter-exchange already lets them reach every queue.
func checkUse(c *call, upstreams []router.Upstream) error {
	for _, u := range upstreams {
		if u.AsPublished {
			return denied("only an administrator may federate with upstream '%s', since it has 'as-published'", u.Parameter.Name)
		}
		for _, uri := range u.URIs {
			if uri.Local() && !c.may(contentsScope, uri.Vhost) {
				return denied("user '%s' has no permission in vhost '%s', which upstream '%s' names", c.user.Name, uri.Vhost, u.Parameter.Name)
			}
		}
	}
	return nil
}
