package router

import (
	"encoding/json"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/field"
)

// This file goes on with the stored format: see format.go. Where nil means
// "keep" and empty means "none", a field has no omitempty, so that both survive.

// A named is the name of anything, with its vhost if it has one.
type named struct {
	Vhost string `cbor:"1,keyasint,omitempty"`
	Name  string `cbor:"2,keyasint"`
}

type vhostRecord struct {
	Name             string      `cbor:"1,keyasint"`
	Description      string      `cbor:"2,keyasint,omitempty"`
	Tags             auth.Tags   `cbor:"3,keyasint,omitempty"`
	DefaultQueueType QueueType   `cbor:"4,keyasint,omitempty"`
	Protected        bool        `cbor:"5,keyasint,omitempty"`
	Limits           auth.Limits `cbor:"6,keyasint,omitempty"`
	CreatedIndex     uint64      `cbor:"7,keyasint,omitempty"`
}

type vhostChange struct {
	Name             string     `cbor:"1,keyasint"`
	Description      *string    `cbor:"2,keyasint"`
	Tags             auth.Tags  `cbor:"3,keyasint"`
	DefaultQueueType *QueueType `cbor:"4,keyasint"`
	Protected        *bool      `cbor:"5,keyasint"`
	Creator          string     `cbor:"6,keyasint,omitempty"`
	MustExist        bool       `cbor:"7,keyasint,omitempty"`
}

// A limitsChange clears before it sets.
type limitsChange struct {
	Name     string      `cbor:"1,keyasint"` // of the vhost or the user
	Set      auth.Limits `cbor:"2,keyasint,omitempty"`
	Clear    []string    `cbor:"3,keyasint,omitempty"`
	ClearAll bool        `cbor:"4,keyasint,omitempty"`
}

type passwordRecord struct {
	Algorithm string `cbor:"1,keyasint"`
	Hash      string `cbor:"2,keyasint"`
}

type userRecord struct {
	Name         string         `cbor:"1,keyasint"`
	Password     passwordRecord `cbor:"2,keyasint"`
	Tags         auth.Tags      `cbor:"3,keyasint,omitempty"`
	Limits       auth.Limits    `cbor:"4,keyasint,omitempty"`
	Remote       bool           `cbor:"5,keyasint,omitempty"`
	CreatedIndex uint64         `cbor:"6,keyasint,omitempty"`
	Logouts      auth.Logouts   `cbor:"7,keyasint,omitempty"`
}

func newUserRecord(u *auth.User) *userRecord {
	return &userRecord{u.Name, passwordRecord(u.Password), u.Tags, u.Limits, u.Remote, u.CreatedIndex, u.Logouts}
}

func (r *userRecord) user() auth.User {
	return auth.User{
		Name: r.Name, Password: auth.Password(r.Password), Tags: r.Tags, Limits: r.Limits, Remote: r.Remote, CreatedIndex: r.CreatedIndex,
		Logouts: r.Logouts,
	}
}

type userChange struct {
	Name      string          `cbor:"1,keyasint"`
	Password  *passwordRecord `cbor:"2,keyasint"`
	Tags      auth.Tags       `cbor:"3,keyasint"`
	Limits    auth.Limits     `cbor:"4,keyasint"`
	MustExist bool            `cbor:"5,keyasint,omitempty"`
	MustBeNew bool            `cbor:"6,keyasint,omitempty"`
}

type permissionRecord struct {
	User      string `cbor:"1,keyasint"`
	Vhost     string `cbor:"2,keyasint"`
	Configure string `cbor:"3,keyasint"`
	Write     string `cbor:"4,keyasint"`
	Read      string `cbor:"5,keyasint"`
}

type topicPermissionRecord struct {
	User     string `cbor:"1,keyasint"`
	Vhost    string `cbor:"2,keyasint"`
	Exchange string `cbor:"3,keyasint"`
	Write    string `cbor:"4,keyasint"`
	Read     string `cbor:"5,keyasint"`
}

type deleteTopicPermissions struct {
	User      string   `cbor:"1,keyasint"`
	Vhost     string   `cbor:"2,keyasint"`
	Exchanges []string `cbor:"3,keyasint,omitempty"`
}

type seed struct {
	Vhost        string          `cbor:"1,keyasint"`
	User         *userChange     `cbor:"2,keyasint,omitempty"`
	WithoutGuest bool            `cbor:"3,keyasint,omitempty"`
	SessionKey   auth.SessionKey `cbor:"4,keyasint"`
}

type logOut struct {
	User    string       `cbor:"1,keyasint"`
	Session auth.Session `cbor:"2,keyasint"`
}

type parameterRecord struct {
	Name  string          `cbor:"1,keyasint"`
	Value json.RawMessage `cbor:"2,keyasint"`
}

type policyRecord struct {
	Vhost      string      `cbor:"1,keyasint"`
	Name       string      `cbor:"2,keyasint"`
	Operator   bool        `cbor:"3,keyasint,omitempty"`
	Pattern    string      `cbor:"4,keyasint"`
	ApplyTo    string      `cbor:"5,keyasint"`
	Priority   int64       `cbor:"6,keyasint,omitempty"`
	Definition field.Table `cbor:"7,keyasint"`
}

type deletePolicy struct {
	Vhost    string `cbor:"1,keyasint"`
	Name     string `cbor:"2,keyasint"`
	Operator bool   `cbor:"3,keyasint,omitempty"`
}

// verdicts say which patterns match which names.
type verdicts struct {
	Names []string `cbor:"1,keyasint"`
	// Bits has, for each pattern, two bits for each name, from the lowest up: judged and matched.
	Bits map[string][]byte `cbor:"2,keyasint"`
}

type importDefinitions struct {
	Users            []userChange            `cbor:"1,keyasint"`
	Vhosts           []vhostChange           `cbor:"2,keyasint"`
	VhostLimits      []limitsChange          `cbor:"3,keyasint"`
	Permissions      []permissionRecord      `cbor:"4,keyasint"`
	TopicPermissions []topicPermissionRecord `cbor:"5,keyasint"`
	Parameters       []parameterRecord       `cbor:"6,keyasint"`
	Policies         []policyRecord          `cbor:"7,keyasint"`
	Exchanges        []exchangeRecord        `cbor:"8,keyasint"`
	Queues           []declareQueue          `cbor:"9,keyasint"`
	Bindings         []bindingRecord         `cbor:"10,keyasint"`
}
