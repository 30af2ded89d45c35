package auth

import (
	"context"

	"github.com/warrenmq/warren/internal/fault"
)

// SetChain says where logins are checked. Call it before the node starts.
func (s *Service) SetChain(c Chain) { s.chain = c }

// Assume returns who a delegate is now. It fails with AccessRefused if that is nobody any more.
func (s *Service) Assume(_ context.Context, d Delegate) (*Principal, error) {
	if d.Operator {
		return Operator, nil
	}
	if u := d.User(s.State()); u != nil {
		return u.Principal(), nil
	}
	return nil, fault.Errorf(fault.AccessRefused, "user '%s' is deleted", d.Name)
}

// GuardOf returns what checks a principal's operations in a vhost. For the Operator that is nil.
func (s *Service) GuardOf(p *Principal, vhost string) *Guard {
	if p.Operator {
		return nil
	}
	return s.Guard(p.Name, vhost)
}
