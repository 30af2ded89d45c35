package amqp

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
)

// The defaults of an Offer, which are RabbitMQ's.
const (
	DefaultHeartbeat  = time.Minute
	DefaultChannelMax = 2047
	DefaultFrameMax   = wire.MaxFrameMax
)

const (
	// external is the mechanism that logs a client in by its certificate.
	external = "EXTERNAL"
	// anonymous is for clients without credentials. Only AMQP 1.0, which shares the list of mechanisms, offers it.
	anonymous = "ANONYMOUS"
)

var knownMechanisms = []string{"AMQPLAIN", "PLAIN", external, anonymous}

// An Offer is what a server proposes in the handshake. A zero field stands for its default.
type Offer struct {
	// Mechanisms are the only ways to log in, in the order of preference. By default all are.
	Mechanisms []string
	// Heartbeat is negative for none. A client may choose another.
	Heartbeat time.Duration
	// A client may only lower these.
	ChannelMax, FrameMax int
}

// Check refuses what cannot be offered.
func (o Offer) Check() error {
	for _, name := range o.Mechanisms {
		if !slices.Contains(knownMechanisms, name) {
			return fmt.Errorf("the login mechanisms are %s, and %q is none of them", strings.Join(knownMechanisms, ", "), name)
		}
	}
	switch {
	case o.Heartbeat > 0 && (o.Heartbeat%time.Second != 0 || o.Heartbeat > math.MaxUint16*time.Second):
		return fmt.Errorf("the heartbeat must be 1 to %d whole seconds, not %v", math.MaxUint16, o.Heartbeat)
	case o.ChannelMax < 0 || o.ChannelMax > math.MaxUint16:
		return fmt.Errorf("the maximum number of channels must be between 1 and %d, not %d", math.MaxUint16, o.ChannelMax)
	case o.FrameMax != 0 && (o.FrameMax < wire.MinFrameMax || o.FrameMax > wire.MaxFrameMax):
		return fmt.Errorf("the maximum frame size must be between %d and %d bytes, not %d", wire.MinFrameMax, wire.MaxFrameMax, o.FrameMax)
	}
	return nil
}

func (o Offer) tune() wire.ConnectionTune {
	return wire.ConnectionTune{
		ChannelMax: uint16(cmp.Or(o.ChannelMax, DefaultChannelMax)),
		FrameMax:   uint32(cmp.Or(o.FrameMax, DefaultFrameMax)),
		Heartbeat:  uint16(max(cmp.Or(o.Heartbeat, DefaultHeartbeat), 0) / time.Second),
	}
}

// mechanisms lists those for a client. By default one with no certificate is not offered EXTERNAL.
func (o Offer) mechanisms(certified bool) string {
	switch {
	case len(o.Mechanisms) > 0:
		return strings.Join(slices.DeleteFunc(slices.Clone(o.Mechanisms), func(name string) bool { return name == anonymous }), " ")
	case certified:
		return "AMQPLAIN PLAIN EXTERNAL"
	}
	return "AMQPLAIN PLAIN"
}

// forbids reports whether a mechanism is one that Warren has, and that is turned off.
func (o Offer) forbids(mechanism string) bool {
	return len(o.Mechanisms) > 0 && slices.Contains(knownMechanisms, mechanism) && !slices.Contains(o.Mechanisms, mechanism)
}
