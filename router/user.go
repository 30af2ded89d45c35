package router

import (
	"context"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
)

// A UserChange makes or changes a user. What is nil stays as it is.
type UserChange struct {
	Name string
	// Password is in the clear, and is hashed before it leaves this node. "" erases the password.
	Password *string
	// Hash comes from auth.ParsePassword, and counts if Password is nil. An empty one erases the password.
	Hash   *auth.Password
	Tags   auth.Tags
	Limits auth.Limits // in place of all that the user has
	// MustExist fails with 404 instead of making the user, and MustBeNew with 406 instead of changing it.
	MustExist, MustBeNew bool
}

// Access returns the users and their permissions.
func (v *View) Access() *auth.State { return v.access }

// Authenticator returns the node's one authenticator.
func (r *Router) Authenticator() *auth.Authenticator { return r.authenticator }

// loginState waits for the node's first lease: until then the view may be one
// that the log has long left behind, with a guest in it. Later, a node that is
// cut off goes by what it knows, so that operators can still ask it what is wrong.
func (r *Router) loginState(ctx context.Context) (*auth.State, error) {
	if !r.everLeased.Load() {
		if _, err := r.Current(ctx); err != nil {
			return nil, err
		}
		r.everLeased.Store(true)
	}
	return r.View().access, nil
}

// Guard returns what checks a user's operations in a vhost. Keep it for as long as the connection lasts.
func (r *Router) Guard(user, vhost string) *auth.Guard {
	return auth.NewGuard(guardSource{r}, user, vhost)
}

type guardSource struct{ *Router }

func (s guardSource) Access() *auth.State { return s.View().access }

func (s guardSource) IsTopic(vhost, exchange string) bool {
	x := s.View().vhost(vhost).exchanges.Get(exchange)
	return x != nil && x.Topical()
}

// An AccessChange says that users or permissions have changed, or that a vhost
// is gone. A name that it lists may have been given to a new user or vhost already.
type AccessChange struct{ DeletedUsers, DeletedVhosts []string }

// WatchAccess registers, before the node starts, a callback that must not block. It runs after a view is published.
func (r *Router) WatchAccess(watcher func(AccessChange)) {
	r.accessWatchers = append(r.accessWatchers, watcher)
}

func accessChange(old, next *View) (c AccessChange) {
	for u := range old.access.Users() {
		if now := next.access.User(u.Name); now == nil || now.CreatedIndex != u.CreatedIndex {
			c.DeletedUsers = append(c.DeletedUsers, u.Name)
		}
	}
	for host := range old.Vhosts() {
		if now := next.Vhost(host.Name); now == nil || now.CreatedIndex != host.CreatedIndex {
			c.DeletedVhosts = append(c.DeletedVhosts, host.Name)
		}
	}
	return c
}

// PutUser makes or changes a user.
func (r *Router) PutUser(ctx context.Context, c UserChange) (created bool, err error) {
	change, err := r.hashed(ctx, c)
	if err != nil {
		return false, err
	}
	return r.put(ctx, command{PutUser: change})
}

func (r *Router) hashed(ctx context.Context, c UserChange) (*userChange, error) {
	change := &userChange{
		Name: c.Name, Password: (*passwordRecord)(c.Hash), Tags: c.Tags, Limits: c.Limits,
		MustExist: c.MustExist, MustBeNew: c.MustBeNew,
	}
	switch {
	case c.Password == nil:
	case *c.Password == "":
		change.Password = new(passwordRecord)
	default:
		hash, err := r.authenticator.Hash(ctx, r.View().access.User(c.Name), *c.Password)
		if err != nil {
			return nil, err
		}
		change.Password = (*passwordRecord)(&hash)
	}
	return change, nil
}

// DeleteUser removes a user with its permissions, or fails with 404.
func (r *Router) DeleteUser(ctx context.Context, name string) error {
	return r.change(ctx, command{DeleteUser: &named{Name: name}})
}

// SetUserLimits sets max-connections, max-channels or both, and keeps the one not given.
func (r *Router) SetUserLimits(ctx context.Context, user string, limits auth.Limits) error {
	return r.change(ctx, command{UserLimits: &limitsChange{Name: user, Set: limits}})
}

// ClearUserLimits removes the named limits, or all if none is named.
func (r *Router) ClearUserLimits(ctx context.Context, user string, names ...string) error {
	return r.change(ctx, command{UserLimits: &limitsChange{Name: user, Clear: names, ClearAll: len(names) == 0}})
}

// PutPermission sets a permission. It fails with 404 for an unknown vhost, and with 406 for an unknown user or a bad pattern.
func (r *Router) PutPermission(ctx context.Context, p auth.Permission) (created bool, err error) {
	return r.put(ctx, command{PutPermission: (*permissionRecord)(&p)})
}

// DeletePermission removes a permission, or fails with 404.
func (r *Router) DeletePermission(ctx context.Context, user, vhost string) error {
	return r.change(ctx, command{DeletePermission: &named{Vhost: vhost, Name: user}})
}

// PutTopicPermission sets a topic permission, and fails as PutPermission does. The exchange need not exist.
func (r *Router) PutTopicPermission(ctx context.Context, p auth.TopicPermission) (created bool, err error) {
	return r.put(ctx, command{PutTopicPermission: (*topicPermissionRecord)(&p)})
}

// DeleteTopicPermissions removes a user's topic permissions for the given
// exchanges of a vhost, or for all if none is given. It fails with 404 if there are none.
func (r *Router) DeleteTopicPermissions(ctx context.Context, user, vhost string, exchanges ...string) error {
	return r.change(ctx, command{DeleteTopicPermissions: &deleteTopicPermissions{User: user, Vhost: vhost, Exchanges: exchanges}})
}

func (d *draft) setAccess(next *auth.State) {
	if next != d.access {
		d.access, d.modified = next, true
	}
}

// removeAccess takes a state that lacks something, and fails if that was not there.
func (d *draft) removeAccess(next *auth.State, format string, names ...any) error {
	if next == d.access {
		return fault.Errorf(fault.NotFound, format, names...)
	}
	d.setAccess(next)
	return nil
}

const noUser = "user '%s' not found"

func (d *draft) putUser(c *userChange) (err error) {
	u, old := auth.User{Name: c.Name, CreatedIndex: d.index}, d.access.User(c.Name)
	switch {
	case old == nil && c.MustExist:
		return fault.Errorf(fault.NotFound, noUser, c.Name)
	case old != nil && c.MustBeNew:
		return fault.Errorf(fault.PreconditionFailed, "user '%s' already exists", c.Name)
	case old != nil:
		u = *old
	}
	if err := checkName("user", c.Name); err != nil {
		return err
	}
	if setIfGiven(&u.Password, (*auth.Password)(c.Password)); u.Password.Hash == "" {
		u.Password.Algorithm = auth.SHA256 // one form for "no password", and one that RabbitMQ's tools know
	}
	if c.Tags != nil {
		u.Tags = c.Tags
	}
	if c.Limits != nil {
		if u.Limits, err = (&limitsChange{Set: c.Limits}).applyTo(nil, userLimits...); err != nil {
			return err
		}
	}
	d.created = old == nil
	d.setAccess(d.access.WithUser(u))
	return nil
}

var userLimits = []string{auth.MaxConnections, auth.MaxChannels}

func (d *draft) changeUserLimits(c *limitsChange) (err error) {
	old := d.access.User(c.Name)
	if old == nil {
		return fault.Errorf(fault.NotFound, noUser, c.Name)
	}
	u := *old
	if u.Limits, err = c.applyTo(u.Limits, userLimits...); err == nil {
		d.setAccess(d.access.WithUser(u))
	}
	return err
}

// checkGrant refuses a permission whose user or vhost is missing, or whose patterns are not valid.
func (d *draft) checkGrant(user, vhost string, checkPatterns func() error) error {
	if err := d.checkVhost(vhost); err != nil {
		return err
	}
	if d.access.User(user) == nil {
		return fault.Errorf(fault.PreconditionFailed, noUser, user)
	}
	if d.rehearsing() {
		return checkPatterns()
	}
	return nil
}

func (d *draft) putPermission(p auth.Permission) error {
	if err := d.checkGrant(p.User, p.Vhost, p.Check); err != nil {
		return err
	}
	_, existed := d.access.Permission(p.User, p.Vhost)
	d.created = !existed
	d.setAccess(d.access.WithPermission(p))
	return nil
}

func (d *draft) putTopicPermission(p auth.TopicPermission) error {
	if err := d.checkGrant(p.User, p.Vhost, p.Check); err != nil {
		return err
	}
	if err := checkShort("exchange name", p.Exchange); err != nil {
		return err
	}
	_, existed := d.access.TopicPermission(p.User, p.Vhost, p.Exchange)
	d.created = !existed
	d.setAccess(d.access.WithTopicPermission(p))
	return nil
}
