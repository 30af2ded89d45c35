package admin

import (
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

// A vhostEntry says which vhosts a user may enter, for the length of one call. Lists ask for each of their items,
// so it keeps what an outside source's rights have said.
type vhostEntry struct {
	users *auth.Service
	user  *auth.Principal
	known map[string]bool
	// undecided is set once the source has failed to answer. It is not asked again, or a list would wait for each vhost.
	undecided error
}

func (e *vhostEntry) allows(view *router.View, vhost string) bool {
	if e.user.Authz == "" {
		_, member := view.Access().Permission(e.user.Name, vhost)
		return member
	}
	if allowed, known := e.known[vhost]; known || e.undecided != nil {
		return allowed
	}
	err := e.users.GuardOf(e.user, vhost).Enter()
	if fault.Is(err, fault.Overloaded) {
		e.undecided = err
	}
	if e.known == nil {
		e.known = map[string]bool{}
	}
	e.known[vhost] = err == nil
	return err == nil
}
