package auth

import (
	"cmp"
	"context"
	"crypto/rand"
)

// A FirstUser is the user that a new cluster starts with. The zero FirstUser is the administrator guest.
type FirstUser struct {
	// If either is set, the user may log in from anywhere. The one that is not set is "guest".
	Name, Password string
	// Tags, unless nil, take the place of administrator.
	Tags Tags
	// The user's patterns in the first vhost. "" stands for ".*".
	Configure, Write, Read string
}

func (f FirstUser) permission() Permission {
	return Permission{Configure: cmp.Or(f.Configure, ".*"), Write: cmp.Or(f.Write, ".*"), Read: cmp.Or(f.Read, ".*")}
}

// Check refuses a pattern that is not valid.
func (f FirstUser) Check() error { return f.permission().Check() }

// NewSeed returns a valid Seed with a new session key. withoutGuest leaves out a first user that has neither name nor password.
func (s *Service) NewSeed(ctx context.Context, first FirstUser, withoutGuest bool) (Seed, error) {
	seed := Seed{WithoutGuest: withoutGuest, SessionKey: SessionKey(rand.Text())}
	named, permission := first.Name != "" || first.Password != "", first.permission()
	if permission != FullPermission("", "") {
		seed.Permission = (*PermissionRecord)(&permission)
	}
	if !named && (withoutGuest || first.Tags == nil && seed.Permission == nil) {
		return seed, nil
	}
	if first.Tags == nil {
		first.Tags = Tags{Administrator}
	}
	user, err := s.HashUser(ctx, UserChange{Name: cmp.Or(first.Name, Guest), Password: new(cmp.Or(first.Password, Guest)), Tags: first.Tags})
	if err != nil {
		return Seed{}, err
	}
	seed.User, seed.Confined = user, !named
	return seed, cmp.Or(first.Check(), (&Command{PutUser: user}).Validate())
}
