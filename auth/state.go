package auth

import (
	"iter"
	"slices"

	"github.com/warrenmq/warren/internal/tree"
)

// A State is all users and their permissions at one moment. It and all that it
// returns are immutable. The zero State has no users.
//
// Invariant: every permission belongs to a user that exists.
type State struct {
	accounts   tree.Map[string, account]
	sessionKey SessionKey
	// outsideLogouts are the ended sessions of those who have logged in by an outside source.
	outsideLogouts Logouts
}

type account struct {
	user   *User
	grants tree.Map[string, grant] // by vhost
}

// A grant is what a user may do in one vhost. Topic permissions may be set before or without the others.
type grant struct {
	resources *resourceRules
	topics    tree.Map[string, *topicRules] // by exchange
}

// SessionKey returns the cluster's key for logins to the console. It comes with the Seed, and is in no export.
func (s *State) SessionKey() SessionKey { return s.sessionKey }

// User returns a user, or nil.
func (s *State) User(name string) *User { return s.accounts.Get(name).user }

// Users returns the users in order of name.
func (s *State) Users() iter.Seq[*User] {
	return func(yield func(*User) bool) {
		s.accounts.All(func(_ string, a account) bool { return yield(a.user) })
	}
}

func (s *State) grant(user, vhost string) grant { return s.accounts.Get(user).grants.Get(vhost) }

func (s *State) grants(yield func(grant) bool) {
	for a := range s.accounts.Values() {
		for g := range a.grants.Values() {
			if !yield(g) {
				return
			}
		}
	}
}

// Permission returns a user's permission in a vhost. Without one, the user cannot enter the vhost.
func (s *State) Permission(user, vhost string) (Permission, bool) {
	if rules := s.grant(user, vhost).resources; rules != nil {
		return rules.Permission, true
	}
	return Permission{}, false
}

// Permissions returns all permissions in order of user and vhost.
func (s *State) Permissions() iter.Seq[Permission] {
	return func(yield func(Permission) bool) {
		s.grants(func(g grant) bool { return g.resources == nil || yield(g.resources.Permission) })
	}
}

// TopicPermission returns a user's permission for one topic exchange. Without one, every key is allowed.
func (s *State) TopicPermission(user, vhost, exchange string) (TopicPermission, bool) {
	if rules := s.grant(user, vhost).topics.Get(exchange); rules != nil {
		return rules.TopicPermission, true
	}
	return TopicPermission{}, false
}

// TopicPermissions returns all topic permissions in order of user, vhost and exchange.
func (s *State) TopicPermissions() iter.Seq[TopicPermission] {
	return func(yield func(TopicPermission) bool) {
		for g := range s.grants {
			for rules := range g.topics.Values() {
				if !yield(rules.TopicPermission) {
					return
				}
			}
		}
	}
}

// WithSessionKey returns the state with another key.
func (s *State) WithSessionKey(key SessionKey) *State {
	return &State{s.accounts, key, s.outsideLogouts}
}

func (s *State) withOutsideLogouts(l Logouts) *State { return &State{s.accounts, s.sessionKey, l} }

// The methods below derive the next state. Each returns its receiver if nothing changes.

// withUser adds a user, or replaces one and keeps its permissions.
func (s *State) withUser(u User) *State {
	a := s.accounts.Get(u.Name)
	if a.user != nil && a.user.equal(&u) {
		return s
	}
	a.user = &u
	return &State{s.accounts.With(u.Name, a), s.sessionKey, s.outsideLogouts}
}

// withoutUser removes a user with its permissions.
func (s *State) withoutUser(name string) *State {
	if s.User(name) == nil {
		return s
	}
	return &State{s.accounts.Without(name), s.sessionKey, s.outsideLogouts}
}

// withPermission sets a permission, if its user exists.
func (s *State) withPermission(p Permission) *State {
	g := s.grant(p.User, p.Vhost)
	if g.resources != nil && g.resources.Permission == p {
		return s
	}
	g.resources = newResourceRules(p)
	return s.withGrant(p.User, p.Vhost, g)
}

// withoutPermission removes a permission, and leaves topic permissions.
func (s *State) withoutPermission(user, vhost string) *State {
	g := s.grant(user, vhost)
	if g.resources == nil {
		return s
	}
	g.resources = nil
	return s.withGrant(user, vhost, g)
}

// withTopicPermission sets a topic permission, if its user exists.
func (s *State) withTopicPermission(p TopicPermission) *State {
	g := s.grant(p.User, p.Vhost)
	if old := g.topics.Get(p.Exchange); old != nil && old.TopicPermission == p {
		return s
	}
	g.topics = g.topics.With(p.Exchange, newTopicRules(p))
	return s.withGrant(p.User, p.Vhost, g)
}

// withoutTopicPermissions removes a user's topic permissions for the given exchanges of a vhost, or for all if none is given.
func (s *State) withoutTopicPermissions(user, vhost string, exchanges ...string) *State {
	old := s.grant(user, vhost)
	g := old
	for exchange := range old.topics.All {
		if len(exchanges) == 0 || slices.Contains(exchanges, exchange) {
			g.topics = g.topics.Without(exchange)
		}
	}
	if g == old {
		return s
	}
	return s.withGrant(user, vhost, g)
}

func (s *State) withGrant(user, vhost string, g grant) *State {
	a := s.accounts.Get(user)
	switch {
	case a.user == nil:
		return s
	case g == grant{}:
		a.grants = a.grants.Without(vhost)
	default:
		a.grants = a.grants.With(vhost, g)
	}
	return &State{s.accounts.With(user, a), s.sessionKey, s.outsideLogouts}
}
