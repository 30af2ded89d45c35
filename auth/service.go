package auth

import (
	"context"
	"sync/atomic"
)

// A Store replicates the State.
type Store interface {
	StateReader
	// AwaitCurrent returns when State holds every change that has been answered on any node.
	AwaitCurrent(ctx context.Context) error
	// Commit validates a command, and returns its outcome when every node has applied it.
	Commit(ctx context.Context, c Command) (created bool, err error)
	// Subscribe sets the function to call after the state has changed or a vhost was deleted.
	Subscribe(changed func(old, next *State, deletedVhosts []string))
}

// A Service is one node's access to users and permissions. It is safe for concurrent
// use. When a method that changes something returns, every node enforces the change.
type Service struct {
	*Authenticator
	// Attempts is for the protocols to count in, as they may refuse a login whose password is right.
	Attempts Attempts

	store      Store
	watchers   []func(Change)
	wasCurrent atomic.Bool
}

// NewService returns the service of a node. A store has only one.
func NewService(store Store) *Service {
	s := &Service{store: store}
	s.Authenticator = NewAuthenticator(s.loginState)
	s.Verifiers.state = store.State
	store.Subscribe(s.notify)
	return s
}

// State returns the latest state that this node has applied, which may be stale.
func (s *Service) State() *State { return s.store.State() }

// loginState waits until the node has caught up once. Before that, its state may be a very old one that still has
// guest in it. Later, a node that is cut off goes by what it knows, so that operators can still ask it what is wrong.
func (s *Service) loginState(ctx context.Context) (*State, error) {
	if !s.wasCurrent.Load() {
		if err := s.store.AwaitCurrent(ctx); err != nil {
			return nil, err
		}
		s.wasCurrent.Store(true)
	}
	return s.State(), nil
}

// Guard returns what checks an internal user's operations in a vhost. Keep it for as long as the connection lasts.
func (s *Service) Guard(user, vhost string) *Guard { return NewGuard(s.store, user, vhost) }

// GuardOf is Guard for anybody who has logged in. For the Operator it is nil.
func (s *Service) GuardOf(p *Principal, vhost string) *Guard {
	if p.Operator {
		return nil
	}
	g := s.Guard(p.Name, vhost)
	if p.HasOutsideSource() {
		var authorizer *outsideSource
		if source := s.chain.source(p.Authz); source.isAuthorizer() {
			authorizer = source
		}
		g.outside.Store(newOutsideRights(p, authorizer, vhost, ""))
	}
	return g
}

// A Change says that access may have been revoked: users or permissions have changed, or a
// vhost is gone. A name that it lists may have been given to a new user or vhost already.
type Change struct{ DeletedUsers, DeletedVhosts []string }

// Watch registers, before the node starts, a callback that must not block. It runs once State shows the change.
func (s *Service) Watch(watcher func(Change)) { s.watchers = append(s.watchers, watcher) }

func (s *Service) notify(old, next *State, deletedVhosts []string) {
	change := Change{DeletedVhosts: deletedVhosts}
	for u := range old.Users() {
		now := next.User(u.Name)
		if now == nil || now.CreatedIndex != u.CreatedIndex {
			change.DeletedUsers = append(change.DeletedUsers, u.Name)
		}
		if now == nil || now.Password != u.Password {
			s.Verifiers.forget(u.Password)
		}
	}
	for _, watcher := range s.watchers {
		watcher(change)
	}
}

// A UserChange makes or changes a user. What is nil stays as it is.
type UserChange struct {
	Name string
	// Password is in the clear, and is hashed before it leaves this node. "" erases the password.
	Password *string
	// Hash comes from ParsePassword, and counts if Password is nil. An empty one erases the password.
	Hash   *Password
	Tags   Tags
	Limits Limits // in place of all that the user has
	// MustExist fails with NotFound instead of making the user, and MustBeNew with PreconditionFailed instead of changing it.
	MustExist, MustBeNew bool
}

// PutUser makes or changes a user. It fails with PreconditionFailed if that would leave no administrator with a password.
func (s *Service) PutUser(ctx context.Context, c UserChange) (created bool, err error) {
	change, err := s.HashUser(ctx, c)
	if err != nil {
		return false, err
	}
	return s.store.Commit(ctx, Command{PutUser: change})
}

// HashUser turns a change into the form that a command carries.
func (s *Service) HashUser(ctx context.Context, c UserChange) (*HashedUserChange, error) {
	change := &HashedUserChange{
		Name: c.Name, Password: (*passwordRecord)(c.Hash), Tags: c.Tags, Limits: c.Limits,
		MustExist: c.MustExist, MustBeNew: c.MustBeNew, KeepAdministrator: true,
	}
	switch {
	case c.Password == nil:
	case *c.Password == "":
		change.Password = new(passwordRecord)
	default:
		hash, err := s.Hash(ctx, s.State().User(c.Name), *c.Password)
		if err != nil {
			return nil, err
		}
		change.Password = (*passwordRecord)(&hash)
	}
	return change, nil
}

// DeleteUser removes a user with its permissions. It fails with NotFound, or as PutUser does.
func (s *Service) DeleteUser(ctx context.Context, name string) error {
	return s.commit(ctx, Command{DeleteUser: &userRef{Name: name, KeepAdministrator: true}})
}

// DeleteGuest removes guest even if it is the last administrator.
func (s *Service) DeleteGuest(ctx context.Context) error {
	return s.commit(ctx, Command{DeleteUser: &userRef{Name: Guest}})
}

// SetUserLimits sets max-connections, max-channels or both, and keeps the one not given.
func (s *Service) SetUserLimits(ctx context.Context, user string, limits Limits) error {
	return s.commit(ctx, Command{UserLimits: &LimitsChange{Name: user, Set: limits}})
}

// ReplaceUserLimits sets the given limits and removes the others, in one command.
func (s *Service) ReplaceUserLimits(ctx context.Context, user string, limits Limits) error {
	return s.commit(ctx, Command{UserLimits: &LimitsChange{Name: user, Set: limits, ClearAll: true}})
}

// ClearUserLimits removes the named limits, or all if none is named.
func (s *Service) ClearUserLimits(ctx context.Context, user string, names ...string) error {
	return s.commit(ctx, Command{UserLimits: &LimitsChange{Name: user, Clear: names, ClearAll: len(names) == 0}})
}

// PutPermission sets a permission. It fails with NotFound for an unknown vhost,
// and with PreconditionFailed for an unknown user or a bad pattern.
func (s *Service) PutPermission(ctx context.Context, p Permission) (created bool, err error) {
	return s.store.Commit(ctx, Command{PutPermission: (*PermissionRecord)(&p)})
}

// DeletePermission removes a permission, or fails with NotFound.
func (s *Service) DeletePermission(ctx context.Context, user, vhost string) error {
	return s.commit(ctx, Command{DeletePermission: &userRef{Vhost: vhost, Name: user}})
}

// PutTopicPermission sets a topic permission, and fails as PutPermission does. The exchange need not exist.
func (s *Service) PutTopicPermission(ctx context.Context, p TopicPermission) (created bool, err error) {
	return s.store.Commit(ctx, Command{PutTopicPermission: (*TopicPermissionRecord)(&p)})
}

// DeleteTopicPermissions removes a user's topic permissions for the given exchanges
// of a vhost, or for all if none is given. It fails with NotFound if there are none.
func (s *Service) DeleteTopicPermissions(ctx context.Context, user, vhost string, exchanges ...string) error {
	return s.commit(ctx, Command{DeleteTopicPermissions: &deleteTopicPermissions{User: user, Vhost: vhost, Exchanges: exchanges}})
}

func (s *Service) commit(ctx context.Context, c Command) error {
	_, err := s.store.Commit(ctx, c)
	return err
}
