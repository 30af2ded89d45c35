// Package linkspec reads the values of the parameters that define links: shovels, federation's
// upstreams and their sets, and standbys. The keys are RabbitMQ 4.2's, with its older spellings.
//
// Invariants:
//   - No error, and no printed or marshalled form of a [URI], holds a password.
//   - A value that one release accepts is stored, so every later release must accept it too.
package linkspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

// A Component is a kind of parameter.
type Component string

// The components.
const (
	ShovelComponent      Component = "shovel"
	UpstreamComponent    Component = "federation-upstream"
	UpstreamSetComponent Component = "federation-upstream-set"
	StandbyComponent     Component = "standby"
)

// Components lists every component, in order of name.
var Components = []Component{UpstreamComponent, UpstreamSetComponent, ShovelComponent, StandbyComponent}

// Portable reports whether parameters of the component are a part of definitions. A standby is
// not: it belongs to the one cluster that follows.
func (c Component) Portable() bool {
	return c == ShovelComponent || c == UpstreamComponent || c == UpstreamSetComponent
}

// Pausable is false for a set of upstreams, which runs nothing by itself.
func (c Component) Pausable() bool { return c != UpstreamSetComponent }

const (
	// MaxValueBytes bounds the JSON text of a value.
	MaxValueBytes = 64 << 10
	// MaxURIs bounds the list of URIs for one end of a link.
	MaxURIs = 32
	// MaxPrefetch is the highest prefetch that AMQP 0-9-1 can ask for. It also stands for 0, which means no limit.
	MaxPrefetch = 1<<16 - 1
	// DefaultReconnectDelay is RabbitMQ's.
	DefaultReconnectDelay = 5 * time.Second
)

// An AckMode says when a link acks a message at its source.
type AckMode string

// The modes.
const (
	OnConfirm AckMode = "on-confirm"
	OnPublish AckMode = "on-publish"
	NoAck     AckMode = "no-ack"
)

// Check validates the value of a parameter in a vhost, and returns the URIs in it. Of a standby
// it checks only the size: whoever makes one parses it first.
func Check(c Component, vhost string, value json.RawMessage) ([]URI, error) {
	value, err := Canonical(value) // the form that is stored may be the longer one
	if err != nil {
		return nil, err
	}
	switch c {
	case ShovelComponent:
		s, err := ParseShovel(value)
		return append(s.Source.URIs, s.Destination.URIs...), err
	case UpstreamComponent:
		u, err := ParseUpstream(vhost, value)
		return u.URIs, err
	case UpstreamSetComponent:
		_, err := ParseUpstreamSet(value)
		return nil, err
	case StandbyComponent:
		return nil, checkSize(value)
	}
	return nil, fmt.Errorf("there is no component %.60q", c)
}

// Canonical rewrites a value without spaces, and with its keys in order.
func Canonical(value json.RawMessage) (json.RawMessage, error) {
	if err := checkSize(value); err != nil {
		return nil, err
	}
	var v field.Value
	if !json.Valid(value) {
		return nil, errors.New("it needs a value in JSON")
	}
	if err := v.UnmarshalJSON(value); err != nil {
		return nil, fmt.Errorf("in its value, %w", err)
	}
	return field.Table{{Value: v}}.Canonical()[0].Value.MarshalJSON()
}

func checkSize(value json.RawMessage) error {
	if len(value) > MaxValueBytes {
		return fmt.Errorf("its value has %d bytes, and the limit is %d", len(value), MaxValueBytes)
	}
	return nil
}
