package router

import (
	"cmp"
	"context"

	"github.com/warrenmq/warren/auth"
)

// A Seed is what a new cluster starts with. The zero Seed keeps guest and the vhost "/".
type Seed struct {
	User auth.FirstUser
	// Vhost takes the place of "/".
	Vhost string
	// WithoutGuest removes guest even if no user is given, as when a definitions file brings the users.
	WithoutGuest bool
}

// firstView is what every cluster's log starts from.
func firstView() *View {
	v := &View{access: auth.InitialState(defaultVhost)}
	v.vhosts = v.vhosts.With(defaultVhost, newVhost(&Vhost{Name: defaultVhost, Description: "Default virtual host"}))
	return v
}

// Seed sets up a new cluster. Only the first call in a cluster's life has an
// effect, so every node calls it at every start, before it lets clients in.
func (r *Router) Seed(ctx context.Context, s Seed) (first bool, err error) {
	if view, err := r.Current(ctx); err != nil || view.seeded {
		return false, err
	}
	users, err := r.auth.NewSeed(ctx, s.User, s.WithoutGuest)
	if err != nil {
		return false, err
	}
	return r.put(ctx, command{Seed: &seed{Vhost: cmp.Or(s.Vhost, defaultVhost), Seed: users}})
}

func (tx *txn) seed(c *seed) error {
	if tx.seeded {
		return nil
	}
	if err := tx.putVhost(&vhostChange{Name: c.Vhost}); err != nil {
		return err
	}
	access, err := tx.access.Seeded(&c.Seed, c.Vhost, tx.index)
	if err != nil {
		return err
	}
	tx.setAccess(access)
	if unused := tx.vhost(defaultVhost); c.Vhost != defaultVhost && unused.Vhost != nil && !unused.Protected && unused.queues.Len() == 0 {
		if err := tx.deleteVhost(defaultVhost); err != nil {
			return err
		}
	}
	tx.seeded, tx.modified, tx.created = true, true, true
	return nil
}
