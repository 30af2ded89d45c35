package auth

import (
	"slices"

	"github.com/warrenmq/warren/internal/fault"
)

// canAdminister reports whether the user can manage the others. The API takes no certificate, so that needs a password.
func (u *User) canAdminister() bool { return u != nil && u.Is(Administrator) && u.Password.Hash != "" }

// isLastAdministrator reports whether the user can manage the others, and nobody else can.
func (s *State) isLastAdministrator(name string) bool {
	if !s.User(name).canAdminister() {
		return false
	}
	for u := range s.Users() {
		if u.Name != name && u.canAdminister() {
			return false
		}
	}
	return true
}

func errLastAdministrator(name string) error {
	return fault.Errorf(fault.PreconditionFailed,
		"user '%s' is the last administrator with a password, and must stay one: make another first", name)
}

// DemotesLastAdministrator reports whether a change would be refused for taking the tag or the password
// of the last administrator.
func (s *State) DemotesLastAdministrator(c *HashedUserChange) bool {
	return c.KeepAdministrator && c.demotes() && s.isLastAdministrator(c.Name)
}

// demotes reports whether the change leaves its user unable to manage the others, whatever the user was.
func (c *HashedUserChange) demotes() bool {
	return c.Tags != nil && !slices.Contains(c.Tags, Administrator) || c.Password != nil && c.Password.Hash == ""
}

// AdministratorsFirst reorders changes that are made together, so that one administrator can take the
// place of another. Changes of one user keep their order.
func AdministratorsFirst(changes []HashedUserChange) {
	rank := map[string]int{}
	for i := range changes {
		rank[changes[i].Name] = 0
		if changes[i].demotes() {
			rank[changes[i].Name] = 1
		}
	}
	slices.SortStableFunc(changes, func(a, b HashedUserChange) int { return rank[a.Name] - rank[b.Name] })
}
