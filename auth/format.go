package auth

import (
	"cmp"
	"errors"
	"fmt"
)

// This file is the stored format, in CBOR. Fields go by number, and a number is never given another meaning.
// Where nil means "keep" and empty means "none", a field has no omitempty, so that both survive.
//
// The Store embeds Command, Record and Seed in its own records, so they share their numbers with
// router/format.go. A test there fails if two fields have the same one.

// A Command is one change of the State. It has one of its fields set.
type Command struct {
	PutUser                *HashedUserChange       `cbor:"23,keyasint,omitempty"`
	DeleteUser             *userRef                `cbor:"24,keyasint,omitempty"`
	UserLimits             *LimitsChange           `cbor:"25,keyasint,omitempty"`
	PutPermission          *PermissionRecord       `cbor:"26,keyasint,omitempty"`
	DeletePermission       *userRef                `cbor:"27,keyasint,omitempty"`
	PutTopicPermission     *TopicPermissionRecord  `cbor:"28,keyasint,omitempty"`
	DeleteTopicPermissions *deleteTopicPermissions `cbor:"29,keyasint,omitempty"`
	LogOut                 *logOut                 `cbor:"38,keyasint,omitempty"`
}

// A Seed holds the users of a new cluster. See Service.NewSeed.
type Seed struct {
	User         *HashedUserChange `cbor:"2,keyasint,omitempty"`
	WithoutGuest bool              `cbor:"3,keyasint,omitempty"`
	SessionKey   SessionKey        `cbor:"4,keyasint"`
	// Permission has the patterns of User, if they are not ".*". Confined keeps a User named guest on loopback.
	Permission *PermissionRecord `cbor:"5,keyasint,omitempty"`
	Confined   bool              `cbor:"6,keyasint,omitempty"`
}

// A Record is one item of a snapshot. It has one of its fields set.
type Record struct {
	User            *userRecord            `cbor:"20,keyasint,omitempty"`
	Permission      *PermissionRecord      `cbor:"21,keyasint,omitempty"`
	TopicPermission *TopicPermissionRecord `cbor:"22,keyasint,omitempty"`
	OutsideLogouts  *Logouts               `cbor:"19,keyasint,omitempty"`
}

// A HashedUserChange is a UserChange as it is stored, with no password in the clear.
type HashedUserChange struct {
	Name      string          `cbor:"1,keyasint"`
	Password  *passwordRecord `cbor:"2,keyasint"`
	Tags      Tags            `cbor:"3,keyasint"`
	Limits    Limits          `cbor:"4,keyasint"`
	MustExist bool            `cbor:"5,keyasint,omitempty"`
	MustBeNew bool            `cbor:"6,keyasint,omitempty"`
	// KeepAdministrator refuses the change if it leaves no administrator. Commands of 42d9be6 lack it.
	KeepAdministrator bool `cbor:"7,keyasint,omitempty"`
}

// A LimitsChange changes the limits of a user or a vhost. It clears before it sets.
type LimitsChange struct {
	Name     string   `cbor:"1,keyasint"` // of the user or the vhost
	Set      Limits   `cbor:"2,keyasint,omitempty"`
	Clear    []string `cbor:"3,keyasint,omitempty"`
	ClearAll bool     `cbor:"4,keyasint,omitempty"`
}

// A PermissionRecord is a Permission as it is stored.
type PermissionRecord struct {
	User      string `cbor:"1,keyasint"`
	Vhost     string `cbor:"2,keyasint"`
	Configure string `cbor:"3,keyasint"`
	Write     string `cbor:"4,keyasint"`
	Read      string `cbor:"5,keyasint"`
}

// A TopicPermissionRecord is a TopicPermission as it is stored.
type TopicPermissionRecord struct {
	User     string `cbor:"1,keyasint"`
	Vhost    string `cbor:"2,keyasint"`
	Exchange string `cbor:"3,keyasint"`
	Write    string `cbor:"4,keyasint"`
	Read     string `cbor:"5,keyasint"`
}

type userRef struct {
	Vhost string `cbor:"1,keyasint,omitempty"` // of a permission
	Name  string `cbor:"2,keyasint"`
	// KeepAdministrator is for deleting a user. See HashedUserChange.
	KeepAdministrator bool `cbor:"3,keyasint,omitempty"`
}

type deleteTopicPermissions struct {
	User      string   `cbor:"1,keyasint"`
	Vhost     string   `cbor:"2,keyasint"`
	Exchanges []string `cbor:"3,keyasint,omitempty"`
}

type logOut struct {
	User    string  `cbor:"1,keyasint"`
	Session Session `cbor:"2,keyasint"`
	Outside bool    `cbor:"3,keyasint,omitempty"` // an outsideSession, which has no User
}

type passwordRecord struct {
	Algorithm string `cbor:"1,keyasint"`
	Hash      string `cbor:"2,keyasint"`
}

func (p *passwordRecord) checkKnown() error {
	if p == nil || p.Hash == "" {
		return nil
	}
	if _, known := algorithms[p.Algorithm]; !known {
		return errUnknownAlgorithm(p.Algorithm)
	}
	return nil
}

type userRecord struct {
	Name         string         `cbor:"1,keyasint"`
	Password     passwordRecord `cbor:"2,keyasint"`
	Tags         Tags           `cbor:"3,keyasint,omitempty"`
	Limits       Limits         `cbor:"4,keyasint,omitempty"`
	Remote       bool           `cbor:"5,keyasint,omitempty"`
	CreatedIndex uint64         `cbor:"6,keyasint,omitempty"`
	Logouts      Logouts        `cbor:"7,keyasint,omitempty"`
}

// Records yields the state, but for its session key, in the order that Restore needs: users before their permissions.
func (s *State) Records(yield func(Record) bool) {
	for u := range s.Users() {
		if !yield(Record{User: &userRecord{u.Name, passwordRecord(u.Password), u.Tags, u.Limits, u.Remote, u.CreatedIndex, u.Logouts}}) {
			return
		}
	}
	for p := range s.Permissions() {
		if !yield(Record{Permission: (*PermissionRecord)(&p)}) {
			return
		}
	}
	for p := range s.TopicPermissions() {
		if !yield(Record{TopicPermission: (*TopicPermissionRecord)(&p)}) {
			return
		}
	}
	if len(s.outsideLogouts) > 0 {
		yield(Record{OutsideLogouts: &s.outsideLogouts})
	}
}

// Restore returns the state with one more record of a snapshot. It fails if the record
// holds something that this release does not know, or a permission of a missing user.
func (s *State) Restore(r Record) (*State, error) {
	var user string
	switch {
	case r.User != nil:
		return s.restoreUser(r.User)
	case r.OutsideLogouts != nil:
		return s.withOutsideLogouts(*r.OutsideLogouts), nil
	case r.Permission != nil:
		s, user = s.withPermission(Permission(*r.Permission)), r.Permission.User
	case r.TopicPermission != nil:
		s, user = s.withTopicPermission(TopicPermission(*r.TopicPermission)), r.TopicPermission.User
	default:
		return nil, errors.New("an empty record")
	}
	if s.User(user) == nil {
		return nil, fmt.Errorf("a permission names the missing user '%s'", user)
	}
	return s, nil
}

func (s *State) restoreUser(r *userRecord) (*State, error) {
	if err := cmp.Or(r.Password.checkKnown(), r.Limits.CheckNames(userLimits...)); err != nil {
		return nil, fmt.Errorf("user '%s': %w", r.Name, err)
	}
	return s.withUser(User{r.Name, Password(r.Password), r.Tags, r.Limits, r.Remote, r.CreatedIndex, r.Logouts}), nil
}
