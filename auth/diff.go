package auth

import (
	"iter"

	"github.com/warrenmq/warren/internal/tree"
)

// An AccountDifference is how one user differs between two states. In each pair, the side that lacks the thing is nil.
type AccountDifference struct {
	Old, New         *User // the same, if only permissions differ
	Permissions      []Pair[Permission]
	TopicPermissions []Pair[TopicPermission]
}

// A Pair is something before and after a change.
type Pair[T any] struct{ Old, New *T }

// Diff yields the users that differ between two states, in order of name. See tree.Diff for its cost.
func Diff(old, next *State) iter.Seq[AccountDifference] {
	return func(yield func(AccountDifference) bool) {
		for a := range tree.Diff(old.accounts, next.accounts) {
			d := AccountDifference{Old: a.Old.user, New: a.New.user}
			for g := range tree.Diff(a.Old.grants, a.New.grants) {
				if g.Old.resources != g.New.resources {
					d.Permissions = append(d.Permissions, Pair[Permission]{g.Old.resources.permission(), g.New.resources.permission()})
				}
				for t := range tree.Diff(g.Old.topics, g.New.topics) {
					d.TopicPermissions = append(d.TopicPermissions, Pair[TopicPermission]{t.Old.permission(), t.New.permission()})
				}
			}
			if !yield(d) {
				return
			}
		}
	}
}

func (r *resourceRules) permission() *Permission {
	if r == nil {
		return nil
	}
	return &r.Permission
}

func (r *topicRules) permission() *TopicPermission {
	if r == nil {
		return nil
	}
	return &r.TopicPermission
}
