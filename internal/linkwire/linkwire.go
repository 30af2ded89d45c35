// Package linkwire is what a link adds to AMQP 0-9-1 between two Warrens, so that each message arrives once and in
// order. The source queue numbers its deliveries, and each destination queue stores a number once. The link between
// them keeps no state, and may die at any moment.
//
// A link uses this only if both brokers offer [Capability], and it acks after the confirm. It then
//
//  1. connects to the destination with [NameProperty];
//  2. consumes with [NameArgument] and [AttemptArgument], and so gets a [Ticket] in each delivery's [TicketHeader];
//  3. publishes in the order of delivery, on one channel in confirm mode, and leaves that header as it is;
//  4. acks, without waiting for further deliveries, what has been confirmed and what it drops on purpose;
//  5. after a nack or a return, publishes nothing new until all is answered, and then publishes again, in order,
//     all that was not accepted. Ending the attempt has the same effect;
//  6. cancels its consumer before it closes, if it is not about to try again.
//
// Any other link removes the header, which an application may have written.
//
// # The source
//
// A newer attempt replaces the consumer of an older one at once, and an older one is refused while a newer one
// consumes. Whatever the link has not acked goes to its next consumer first, in the same order and under the same
// numbers, and does not count as a failed delivery. Other consumers can have those messages after [Hold], or at once
// if the link has cancelled. Those that they leave keep their numbers. A passive declaration with [NameArgument] counts
// all that the link has not acked among the queue's messages.
//
// Invariant: a series and a number name one message for ever. New numbers are in a new series after each new consumer
// and each new leader, and are given only once the series before is settled. So a queue that is declared again,
// restored or revived cannot give a number twice.
//
// # The destination
//
// The node removes the header. A queue confirms, and does not store, a number that it has taken before. It remembers
// each number and not just the highest, so a message that new bindings bring to it late is not taken for a repeat.
//
// Invariant: a queue takes a message only if it has the one that the same channel sent it before. So what follows a
// refusal is refused too, however old and new attempts overlap. Likewise the node refuses all that follows a mandatory
// message with no route. A channel starts afresh when its numbers go back or its series changes.
//
// Both ends keep each user's links apart, so nobody can replace another user's consumer or use up its numbers.
package linkwire

import (
	"encoding/binary"
	"errors"
	"time"
)

const (
	// Capability is among the server's capabilities in connection.start.
	Capability = "warren_link_tickets"
	// NameProperty is a client property: the link's name, as a string. Only such a connection's tickets are read.
	NameProperty = "warren_link"
	// NameArgument is a consumer argument: the link's name, as a string. It is the same for all attempts, and no other link has it.
	NameArgument = "x-warren-link"
	// AttemptArgument is a consumer argument: an integer from 1 up that is higher for each new consumer of the link.
	AttemptArgument = "x-warren-attempt"
	// TicketHeader holds an encoded Ticket, as a long string.
	TicketHeader = "x-warren-ticket"
)

const (
	// Window is how many numbers a link may have from its first unsettled one on.
	Window = 1 << 16
	// Hold is how long a source keeps the unacked messages of a link that has gone from its other consumers.
	Hold = time.Minute
)

// A Ticket names a message on its way over a link. The zero value is no ticket.
type Ticket struct {
	Series uint64 // not 0
	Number uint64 // from 1
	Floor  uint64 // the source has settled every lower number of the series
}

// MaxTicketBytes bounds an encoded ticket.
const MaxTicketBytes = 8 + 2*binary.MaxVarintLen64

// Valid reports whether a source could have given the ticket.
func (t Ticket) Valid() bool {
	return t.Series != 0 && 0 < t.Floor && t.Floor <= t.Number && t.Number-t.Floor < Window && t.Number < 1<<63
}

// Append encodes the ticket: the series in 8 bytes, big-endian, and then as varints the number and how far it is above the floor.
func (t Ticket) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, t.Series)
	return binary.AppendUvarint(binary.AppendUvarint(b, t.Number), t.Number-t.Floor)
}

var errTicket = errors.New("it is no ticket that a Warren has given")

// ParseTicket is the inverse of Append. It returns only valid tickets.
func ParseTicket(data []byte) (Ticket, error) {
	if len(data) < 8 {
		return Ticket{}, errTicket
	}
	number, n := binary.Uvarint(data[8:])
	if n <= 0 {
		return Ticket{}, errTicket
	}
	above, m := binary.Uvarint(data[8+n:])
	t := Ticket{Series: binary.BigEndian.Uint64(data), Number: number, Floor: number - above}
	if m <= 0 || 8+n+m != len(data) || !t.Valid() {
		return Ticket{}, errTicket
	}
	return t, nil
}
