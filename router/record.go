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

type seed struct {
	Vhost string `cbor:"1,keyasint"`
	auth.Seed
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

// matchResults tell which patterns match which names.
type matchResults struct {
	Names []string `cbor:"1,keyasint"`
	// Bits has, for each pattern, two bits for each name, from the lowest up: tested and matched.
	Bits map[string][]byte `cbor:"2,keyasint"`
}

type importDefinitions struct {
	Users            []auth.HashedUserChange      `cbor:"1,keyasint"`
	Vhosts           []vhostChange                `cbor:"2,keyasint"`
	VhostLimits      []auth.LimitsChange          `cbor:"3,keyasint"`
	Permissions      []auth.PermissionRecord      `cbor:"4,keyasint"`
	TopicPermissions []auth.TopicPermissionRecord `cbor:"5,keyasint"`
	Parameters       []parameterRecord            `cbor:"6,keyasint"`
	Policies         []policyRecord               `cbor:"7,keyasint"`
	Exchanges        []exchangeRecord             `cbor:"8,keyasint"`
	Queues           []declareQueue               `cbor:"9,keyasint"`
	Bindings         []bindingRecord              `cbor:"10,keyasint"`
}
