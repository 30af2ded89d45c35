package auth

import (
	"cmp"

	"github.com/warrenmq/warren/internal/fault"
)

// maxNameBytes is AMQP's limit on a name.
const maxNameBytes = 255

// Validate refuses a command that is wrong whatever the state. Only the node that proposes a command calls it.
// Its rules may differ between releases, so State.Apply does not repeat them.
func (c *Command) Validate() error {
	switch {
	case c.PutUser != nil:
		if c.PutUser.Name == "" {
			return fault.Errorf(fault.PreconditionFailed, "the user has no name")
		}
		if IsOutsideOwner(c.PutUser.Name) {
			return fault.Errorf(fault.PreconditionFailed, "a name such as '%.80s' is kept for those who log in by an outside source", c.PutUser.Name)
		}
		return cmp.Or(checkLength("user name", c.PutUser.Name), c.CheckKnown())
	case c.PutPermission != nil:
		return Permission(*c.PutPermission).Check()
	case c.PutTopicPermission != nil:
		return cmp.Or(TopicPermission(*c.PutTopicPermission).Check(), checkLength("exchange name", c.PutTopicPermission.Exchange))
	}
	return c.CheckKnown()
}

func checkLength(what, name string) error {
	if len(name) > maxNameBytes {
		return fault.Errorf(fault.PreconditionFailed, "the %s has %d bytes, and the limit is %d", what, len(name), maxNameBytes)
	}
	return nil
}

// CheckKnown fails if the command names a limit or a hashing algorithm that this release does not know.
func (c *Command) CheckKnown() error {
	switch {
	case c.PutUser != nil:
		return cmp.Or(c.PutUser.Password.checkKnown(), c.PutUser.Limits.CheckNames(userLimits...))
	case c.UserLimits != nil:
		return c.UserLimits.CheckNames(userLimits...)
	}
	return nil
}

// Vhosts tells which vhosts exist at the moment when a command is applied.
type Vhosts interface {
	HasVhost(name string) bool
}

// Apply returns the state after a command, which is s itself if nothing changes, and whether the command made
// what it names. The index is the command's place in the log. Apply is deterministic, and an error is a refusal.
func (s *State) Apply(c *Command, index uint64, vhosts Vhosts) (next *State, created bool, err error) {
	switch {
	case c.PutUser != nil:
		return s.putUser(c.PutUser, index)
	case c.PutPermission != nil:
		return s.putPermission(Permission(*c.PutPermission), vhosts)
	case c.PutTopicPermission != nil:
		return s.putTopicPermission(TopicPermission(*c.PutTopicPermission), vhosts)
	case c.UserLimits != nil:
		next, err = s.changeLimits(c.UserLimits)
	case c.DeleteUser != nil:
		next, err = s.deleteUser(c.DeleteUser)
	case c.DeletePermission != nil:
		next, err = s.deletePermission(c.DeletePermission.Name, c.DeletePermission.Vhost)
	case c.DeleteTopicPermissions != nil:
		next, err = s.deleteTopicPermissions(c.DeleteTopicPermissions)
	case c.LogOut != nil:
		next = s.logOut(c.LogOut)
	default:
		next = s
	}
	return next, false, err
}

func errNoUser(kind fault.Kind, name string) error {
	return fault.Errorf(kind, "user '%s' not found", name)
}

func (s *State) putUser(c *HashedUserChange, index uint64) (next *State, created bool, err error) {
	u, old := User{Name: c.Name, CreatedIndex: index}, s.User(c.Name)
	switch {
	case old == nil && c.MustExist:
		return nil, false, errNoUser(fault.NotFound, c.Name)
	case old != nil && c.MustBeNew:
		return nil, false, fault.Errorf(fault.PreconditionFailed, "user '%s' already exists", c.Name)
	case s.DemotesLastAdministrator(c):
		return nil, false, errLastAdministrator(c.Name)
	case old != nil:
		u = *old
	}
	if c.Password != nil {
		u.Password = Password(*c.Password)
	}
	if u.Password.Hash == "" {
		u.Password.Algorithm = SHA256 // one form for "no password", and one that RabbitMQ's tools know
	}
	if c.Tags != nil {
		u.Tags = c.Tags
	}
	if c.Limits != nil {
		u.Limits = (&LimitsChange{Set: c.Limits}).ApplyTo(nil)
	}
	return s.withUser(u), old == nil, nil
}

func (s *State) deleteUser(c *userRef) (*State, error) {
	switch {
	case s.User(c.Name) == nil:
		return nil, errNoUser(fault.NotFound, c.Name)
	case c.KeepAdministrator && s.isLastAdministrator(c.Name):
		return nil, errLastAdministrator(c.Name)
	}
	return s.withoutUser(c.Name), nil
}

func (s *State) changeLimits(c *LimitsChange) (*State, error) {
	old := s.User(c.Name)
	if old == nil {
		return nil, errNoUser(fault.NotFound, c.Name)
	}
	u := *old
	u.Limits = c.ApplyTo(u.Limits)
	return s.withUser(u), nil
}

func (s *State) logOut(c *logOut) *State {
	if c.Outside {
		return s.withOutsideLogouts(s.outsideLogouts.withAmong(c.Session, keptOutsideLogouts))
	}
	old := s.User(c.User)
	if old == nil {
		return s
	}
	u := *old
	u.Logouts = u.Logouts.With(c.Session)
	return s.withUser(u)
}

// checkGrant refuses a permission whose user or vhost is missing.
func (s *State) checkGrant(user, vhost string, vhosts Vhosts) error {
	if !vhosts.HasVhost(vhost) {
		return fault.Errorf(fault.NotFound, "vhost '%s' not found", vhost)
	}
	if s.User(user) == nil {
		return errNoUser(fault.PreconditionFailed, user)
	}
	return nil
}

func (s *State) putPermission(p Permission, vhosts Vhosts) (next *State, created bool, err error) {
	if err := s.checkGrant(p.User, p.Vhost, vhosts); err != nil {
		return nil, false, err
	}
	_, existed := s.Permission(p.User, p.Vhost)
	return s.withPermission(p), !existed, nil
}

func (s *State) putTopicPermission(p TopicPermission, vhosts Vhosts) (next *State, created bool, err error) {
	if err := s.checkGrant(p.User, p.Vhost, vhosts); err != nil {
		return nil, false, err
	}
	_, existed := s.TopicPermission(p.User, p.Vhost, p.Exchange)
	return s.withTopicPermission(p), !existed, nil
}

func (s *State) deletePermission(user, vhost string) (*State, error) {
	next := s.withoutPermission(user, vhost)
	if next == s {
		return nil, fault.Errorf(fault.NotFound, "user '%s' has no permission in vhost '%s'", user, vhost)
	}
	return next, nil
}

func (s *State) deleteTopicPermissions(c *deleteTopicPermissions) (*State, error) {
	next := s.withoutTopicPermissions(c.User, c.Vhost, c.Exchanges...)
	if next == s {
		return nil, fault.Errorf(fault.NotFound, "user '%s' has no such topic permission in vhost '%s'", c.User, c.Vhost)
	}
	return next, nil
}

// The rest are auth's share of commands that change vhosts too.

// InitialState is what every cluster's log starts from: guest, an administrator with full permissions in one vhost.
func InitialState(vhost string) *State {
	guest := User{Name: Guest, Password: GuestPassword(), Tags: Tags{Administrator}}
	return new(State).withUser(guest).WithVhost(vhost, Guest)
}

// WithVhost gives the creator of a vhost, if that is a user, full permissions in it.
func (s *State) WithVhost(vhost, creator string) *State {
	return s.withPermission(FullPermission(creator, vhost))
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

// Seeded returns the state that a new cluster starts with, in which the first user has a permission in vhost.
func (s *State) Seeded(c *Seed, vhost string, index uint64) (*State, error) {
	next := s.WithSessionKey(c.SessionKey)
	if c.WithoutGuest || c.User != nil {
		next = next.withoutUser(Guest)
	}
	if c.User == nil {
		return next.WithVhost(vhost, Guest), nil
	}
	next, _, err := next.putUser(c.User, index)
	if err != nil {
		return nil, err
	}
	u := *next.User(c.User.Name)
	u.Remote = !c.Confined
	permission := FullPermission(u.Name, vhost)
	if p := c.Permission; p != nil {
		permission.Configure, permission.Write, permission.Read = p.Configure, p.Write, p.Read
	}
	return next.withUser(u).withPermission(permission), nil
}
