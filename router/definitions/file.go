// Package definitions reads and writes RabbitMQ's definitions files, from 3.0 on.
//
// It knows the file's spellings and what in it has no meaning for Warren.
// Whether the things defined are valid, and fit what exists, is the router's to say.
package definitions

import (
	"encoding/json"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/field"
)

// MaxBytes is the size of the largest file.
const MaxBytes = 64 << 20

// The components of parameters that are the broker's own.
const (
	limitsComponent   = "vhost-limits"
	operatorComponent = "operator_policy"
)

// clusterLists are the lists that the file of a single vhost lacks.
type clusterLists struct {
	Users            []user            `json:"users"`
	Vhosts           []vhost           `json:"vhosts"`
	Permissions      []permission      `json:"permissions"`
	TopicPermissions []topicPermission `json:"topic_permissions"`
	GlobalParameters []globalParameter `json:"global_parameters"`
}

type user struct {
	Name             string      `json:"name"`
	Password         *string     `json:"password,omitempty"`
	PasswordHash     *string     `json:"password_hash"`
	HashingAlgorithm string      `json:"hashing_algorithm"`
	Tags             auth.Tags   `json:"tags"`
	Limits           auth.Limits `json:"limits"`
}

// A vhost has its settings at the top, in its metadata, or in both.
type vhost struct {
	Name string `json:"name"`
	vhostSettings
	Metadata metadata `json:"metadata"`
}

type metadata vhostSettings

type vhostSettings struct {
	Description      *string   `json:"description,omitempty"`
	Tags             auth.Tags `json:"tags"`
	DefaultQueueType *string   `json:"default_queue_type,omitempty"`
	Protected        *bool     `json:"protected_from_deletion,omitempty"`
}

type permission struct {
	User      string `json:"user"`
	Vhost     string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

type topicPermission struct {
	User     string `json:"user"`
	Vhost    string `json:"vhost"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

type globalParameter struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

type parameter struct {
	Vhost     string          `json:"vhost,omitempty"`
	Component string          `json:"component"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
}

type policy struct {
	Vhost string `json:"vhost,omitempty"`
	Name  string `json:"name"`
	policyValue
}

type policyValue struct {
	Pattern    *string     `json:"pattern"`
	ApplyTo    string      `json:"apply-to"`
	Priority   int64       `json:"priority"`
	Definition field.Table `json:"definition"`
}

type queue struct {
	Name       string      `json:"name"`
	Vhost      string      `json:"vhost,omitempty"`
	Type       string      `json:"type,omitempty"` // only in files that tools have put together
	Durable    *bool       `json:"durable"`
	AutoDelete bool        `json:"auto_delete"`
	Arguments  field.Table `json:"arguments"`
}

type exchange struct {
	Name       string      `json:"name"`
	Vhost      string      `json:"vhost,omitempty"`
	Type       string      `json:"type"`
	Durable    *bool       `json:"durable"`
	AutoDelete bool        `json:"auto_delete"`
	Internal   bool        `json:"internal"`
	Arguments  field.Table `json:"arguments"`
}

type binding struct {
	Source          string      `json:"source"`
	Vhost           string      `json:"vhost,omitempty"`
	Destination     string      `json:"destination"`
	DestinationType string      `json:"destination_type"`
	RoutingKey      string      `json:"routing_key"`
	Arguments       field.Table `json:"arguments"`
}
