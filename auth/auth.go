// Package auth decides who may log in, and what they may then do.
//
// A [State] holds the users and their permissions. It is immutable, and the
// router replicates it with the topology. An [Authenticator] checks logins
// against it, and a [Guard] checks the operations of one user in one vhost.
//
// Errors meant for clients are *fault.Error, with RabbitMQ's texts.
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
	accounts tree.Map[string, account]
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

// The methods below derive the next state. Each returns its receiver if nothing changes.

// WithUser adds a user, or replaces one and keeps its permissions.
func (s *State) WithUser(u User) *State {
	a := s.accounts.Get(u.Name)
	if a.user != nil && a.user.equal(&u) {
		return s
	}
	a.user = &u
	return &State{s.accounts.With(u.Name, a)}
}

// WithoutUser removes a user with its permissions.
func (s *State) WithoutUser(name string) *State {
	if s.User(name) == nil {
		return s
	}
	return &State{s.accounts.Without(name)}
}

// WithPermission sets a permission, if its user exists.
func (s *State) WithPermission(p Permission) *State {
	g := s.grant(p.User, p.Vhost)
	if g.resources != nil && g.resources.Permission == p {
		return s
	}
	g.resources = newResourceRules(p)
	return s.withGrant(p.User, p.Vhost, g)
}

// WithoutPermission removes a permission, and leaves topic permissions.
func (s *State) WithoutPermission(user, vhost string) *State {
	g := s.grant(user, vhost)
	if g.resources == nil {
		return s
	}
	g.resources = nil
	return s.withGrant(user, vhost, g)
}

// WithTopicPermission sets a topic permission, if its user exists.
func (s *State) WithTopicPermission(p TopicPermission) *State {
	g := s.grant(p.User, p.Vhost)
	if old := g.topics.Get(p.Exchange); old != nil && old.TopicPermission == p {
		return s
	}
	g.topics = g.topics.With(p.Exchange, newTopicRules(p))
	return s.withGrant(p.User, p.Vhost, g)
}

// WithoutTopicPermissions removes a user's topic permissions for the given exchanges of a vhost, or for all if none is given.
func (s *State) WithoutTopicPermissions(user, vhost string, exchanges ...string) *State {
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

// WithoutVhost removes every permission and topic permission in a vhost.
func (s *State) WithoutVhost(vhost string) *State {
	next := s
	for user, a := range s.accounts.All {
		if a.grants.Get(vhost) != (grant{}) {
			next = next.withGrant(user, vhost, grant{})
		}
	}
	return next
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
	return &State{s.accounts.With(user, a)}
}
