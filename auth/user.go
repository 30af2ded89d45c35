package auth

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Guest is the user that a cluster starts with, unless it is seeded with another. Its password is its name.
const Guest = "guest"

// A User is an account.
type User struct {
	Name     string
	Password Password
	Tags     Tags
	Limits   Limits
	// Remote lets a user named guest log in from other machines, on a node that has no list of LoopbackUsers.
	Remote bool
	// CreatedIndex tells a user from a deleted one of the same name.
	CreatedIndex uint64
	Logouts      Logouts
}

func (u *User) equal(other *User) bool {
	return u.Name == other.Name && u.Password == other.Password && u.Remote == other.Remote && u.CreatedIndex == other.CreatedIndex &&
		slices.Equal(u.Tags, other.Tags) && maps.Equal(u.Limits, other.Limits) && slices.Equal(u.Logouts, other.Logouts)
}

// The tags that have a meaning. Any other word may be a tag too.
const (
	Management    = "management"
	Policymaker   = "policymaker"
	Monitoring    = "monitoring"
	Administrator = "administrator"
	Impersonator  = "impersonator"
	// MessageBrowser is Warren's own, and no other tag includes it. It only grants, so a broker that
	// does not know it leaves its user with less.
	MessageBrowser = "message_browser"
)

// Is reports whether the user has a tag, or one that includes it.
func (u *User) Is(tag string) bool { return u.Tags.include(tag) }

func (t Tags) include(tag string) bool {
	has := func(tag string) bool { return slices.Contains(t, tag) }
	switch tag {
	case Management:
		return has(Management) || has(Policymaker) || has(Monitoring) || has(Administrator) || has(MessageBrowser)
	case Policymaker, Monitoring:
		return has(tag) || has(Administrator)
	}
	return has(tag)
}

// Tags are the tags of a user or a vhost, in the order given.
type Tags []string

// ParseTags splits lists that are separated by commas, and drops blanks and repeats. The result is never nil.
func ParseTags(lists ...string) Tags {
	tags, seen := Tags{}, map[string]bool{"": true}
	for _, list := range lists {
		for tag := range strings.SplitSeq(list, ",") {
			tag = strings.TrimSpace(tag)
			if !seen[tag] {
				tags, seen[tag] = append(tags, tag), true
			}
		}
	}
	return tags
}

// MarshalJSON writes a list, even for nil.
func (t Tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

// UnmarshalJSON reads a list, or the one string with commas that older tools write.
func (t *Tags) UnmarshalJSON(data []byte) error {
	lists := make([]string, 1)
	if json.Unmarshal(data, &lists[0]) != nil && json.Unmarshal(data, &lists) != nil {
		return fmt.Errorf("tags must be a list of strings, or one string with commas, not %.40s", data)
	}
	*t = ParseTags(lists...)
	return nil
}
