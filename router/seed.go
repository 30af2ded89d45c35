package router

import (
	"cmp"
	"context"
	"crypto/rand"

	"github.com/warrenmq/warren/auth"
)

// A Seed is what a new cluster starts with. The zero Seed keeps guest and the vhost "/".
type Seed struct {
	// If either is set, an administrator with full permissions takes the place of
	// guest, and may log in from anywhere. The one that is not set is "guest".
	User, Password string
	// Vhost takes the place of "/".
	Vhost string
	// WithoutGuest removes guest even if no user is given, as when a definitions file brings the users.
	WithoutGuest bool
}

// firstView is what every cluster's log starts from.
func firstView() *View {
	v := &View{access: new(auth.State).
		WithUser(auth.User{Name: auth.Guest, Password: auth.GuestPassword(), Tags: auth.Tags{auth.Administrator}}).
		WithPermission(auth.FullPermission(auth.Guest, defaultVhost))}
	v.vhosts = v.vhosts.With(defaultVhost, newVhost(&Vhost{Name: defaultVhost, Description: "Default virtual host"}))
	return v
}

// Seed sets up a new cluster. Only the first call in a cluster's life has an
// effect, so every node calls it at every start, before it lets clients in.
func (r *Router) Seed(ctx context.Context, s Seed) (first bool, err error) {
	if view, err := r.Current(ctx); err != nil || view.seeded {
		return false, err
	}
	c := &seed{Vhost: cmp.Or(s.Vhost, defaultVhost), WithoutGuest: s.WithoutGuest, SessionKey: auth.SessionKey(rand.Text())}
	if s.User != "" || s.Password != "" {
		c.User, err = r.hashed(ctx, UserChange{
			Name: cmp.Or(s.User, auth.Guest), Password: new(cmp.Or(s.Password, auth.Guest)), Tags: auth.Tags{auth.Administrator},
		})
		if err != nil {
			return false, err
		}
	}
	return r.put(ctx, command{Seed: c})
}

func (d *draft) seed(c *seed) error {
	if d.seeded {
		return nil
	}
	owner := auth.Guest
	if c.WithoutGuest || c.User != nil {
		d.setAccess(d.access.WithoutUser(auth.Guest))
	}
	if c.User != nil {
		if err := d.putUser(c.User); err != nil {
			return err
		}
		owner = c.User.Name
		u := *d.access.User(owner)
		u.Remote = true
		d.setAccess(d.access.WithUser(u))
	}
	if err := d.putVhost(&vhostChange{Name: c.Vhost}); err != nil {
		return err
	}
	d.setAccess(d.access.WithPermission(auth.FullPermission(owner, c.Vhost)))
	if unused := d.vhost(defaultVhost); c.Vhost != defaultVhost && unused.Vhost != nil && !unused.Protected && unused.queues.Len() == 0 {
		if err := d.deleteVhost(defaultVhost); err != nil {
			return err
		}
	}
	d.sessionKey, d.seeded, d.modified, d.created = c.SessionKey, true, true, true
	return nil
}
