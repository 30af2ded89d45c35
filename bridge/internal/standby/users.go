package standby

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/auth"
)

// A userPlan is what following does to this cluster's users. Users belong to the whole cluster, so it leaves alone the
// administrators that the standby did not bring, and deletes nobody who has a permission in another vhost.
type userPlan struct {
	put []auth.UserChange
	// administrators are those that the standby has brought, or is about to.
	administrators []string
	// revoke lose their permissions in the vhost, and delete are deleted.
	revoke, delete []string
}

// planUsers takes the users who have permissions in the vhost here and at the first site, and the last plan's administrators.
func planUsers(state *auth.State, vhost string, here, there []auth.UserChange, brought []string) (plan userPlan) {
	isOwnAdministrator := func(name string) bool {
		u := state.User(name)
		return u != nil && u.Is(auth.Administrator) && !slices.Contains(brought, name)
	}
	for _, u := range there {
		if isOwnAdministrator(u.Name) {
			continue
		}
		if u.Tags == nil {
			u.Tags = auth.Tags{} // nil would keep those that it has
		}
		if u.Limits == nil {
			u.Limits = auth.Limits{}
		}
		plan.put = append(plan.put, u)
		if slices.Contains(u.Tags, auth.Administrator) {
			plan.administrators = append(plan.administrators, u.Name)
		}
	}
	usedElsewhere := map[string]bool{}
	for p := range state.Permissions() {
		usedElsewhere[p.User] = usedElsewhere[p.User] || p.Vhost != vhost
	}
	wanted := keysOf(there, func(u auth.UserChange) string { return u.Name })
	for _, u := range here {
		switch {
		case wanted[u.Name] || isOwnAdministrator(u.Name):
		case usedElsewhere[u.Name]:
			plan.revoke = append(plan.revoke, u.Name)
		default:
			plan.delete = append(plan.delete, u.Name)
		}
	}
	// One that is to lose its tag is still the standby's until that has been done.
	for _, name := range brought {
		if u := state.User(name); u != nil && u.Is(auth.Administrator) && !slices.Contains(plan.administrators, name) {
			plan.administrators = append(plan.administrators, name)
		}
	}
	slices.Sort(plan.administrators)
	return plan
}

func (plan userPlan) remove(ctx context.Context, users *auth.Service, vhost string) error {
	for _, name := range plan.revoke {
		if err := users.DeletePermission(ctx, name, vhost); err != nil {
			return err
		}
	}
	for _, name := range plan.delete {
		if err := users.DeleteUser(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
