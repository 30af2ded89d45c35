package entry

import "github.com/warrenmq/warren/internal/codec"

// A ParkReason is why a queue had nowhere to put a message, and parked it.
type ParkReason uint8

// The reasons. The last two are of dead letters.
const (
	NotParked    ParkReason = iota
	DefaultLimit            // it has passed a delivery limit that nobody set, and there is no dead-letter exchange
	NoRoute                 // the dead-letter exchange is missing, or leads to no queue
	Cycle                   // it leads only to queues in which the message has died before
	ParkReasons
)

// Code encodes or decodes the reason.
func (r *ParkReason) Code(c *codec.Coder) { codec.Enum(c, "reason to park", r, ParkReasons-1) }

// String is the name that operators see.
func (r ParkReason) String() string {
	return [ParkReasons]string{"", "delivery_limit", "no_route", "cycle"}[r]
}

// ParseParkReason is the inverse of String.
func ParseParkReason(name string) (ParkReason, bool) {
	for r := range ParkReasons {
		if r.String() == name {
			return r, true
		}
	}
	return NotParked, false
}
