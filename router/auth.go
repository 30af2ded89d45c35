package router

import (
	"context"

	"github.com/warrenmq/warren/auth"
)

// Auth returns the node's service for logins, users and permissions.
func (r *Router) Auth() *auth.Service { return r.auth }

// Access returns the users and their permissions, as they were at the moment of the view.
func (v *View) Access() *auth.State { return v.access }

// An authStore is the auth.Store that keeps auth's state in the view, and its commands in the topology's log.
type authStore struct{ router *Router }

func (s authStore) State() *auth.State { return s.router.View().access }

func (s authStore) IsTopic(vhost, exchange string) bool {
	x := s.router.View().vhost(vhost).exchanges.Get(exchange)
	return x != nil && x.Topical()
}

func (s authStore) AwaitCurrent(ctx context.Context) error {
	_, err := s.router.Current(ctx)
	return err
}

func (s authStore) Commit(ctx context.Context, c auth.Command) (created bool, err error) {
	return s.router.put(ctx, command{Command: c})
}

func (s authStore) Subscribe(changed func(old, next *auth.State, deletedVhosts []string)) {
	s.router.accessChanged = changed
}

func (tx *txn) applyAuth(c *auth.Command) error {
	next, created, err := tx.access.Apply(c, tx.index, &tx.View)
	if err == nil && tx.isDryRun() {
		err = c.Validate() // second, since RabbitMQ reports a missing vhost or user first
	}
	if err != nil {
		return err
	}
	tx.created = created
	tx.setAccess(next)
	return nil
}

func (tx *txn) setAccess(next *auth.State) {
	if next != tx.access {
		tx.access, tx.modified = next, true
	}
}

// deletedVhosts includes those whose name has been given to a new vhost.
func deletedVhosts(old, next *View) (names []string) {
	for host := range old.Vhosts() {
		if now := next.Vhost(host.Name); now == nil || now.CreatedIndex != host.CreatedIndex {
			names = append(names, host.Name)
		}
	}
	return names
}
