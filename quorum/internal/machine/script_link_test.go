package machine

import (
	"fmt"

	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// linkKey reads link= and user=.
func (l line) linkKey() entry.LinkKey {
	return entry.LinkKey{User: uint32(l.number("user", 1)), Name: uint64(l.number("link", 1))}
}

// linkAttempt reads attempt=. A consumer's series is its own number.
func (l line) linkAttempt() entry.LinkAttempt {
	if !l.has("attempt") {
		return entry.LinkAttempt{}
	}
	return entry.LinkAttempt{Key: l.linkKey(), Attempt: uint64(l.number("attempt", 0)), Series: l.consumer()}
}

// linkTicket is that of a line's i-th message. The first has number= and after=, and each other follows the one before.
func (l line) linkTicket(i int) entry.LinkTicket {
	if !l.has("number") {
		return entry.LinkTicket{}
	}
	ticket := linkwire.Ticket{Series: uint64(l.number("series", 1)), Number: uint64(l.number("number", 0)) + uint64(i), Floor: uint64(l.number("floor", 1))}
	if i > 0 {
		return entry.LinkTicket{Key: l.linkKey(), Ticket: ticket, After: ticket.Number - 1}
	}
	return entry.LinkTicket{Key: l.linkKey(), Ticket: ticket, After: uint64(l.number("after", 0))}
}

func describeTicket(t linkwire.Ticket) string {
	return when(t.Series != 0, fmt.Sprintf(" series=%d number=%d floor=%d", t.Series, t.Number, t.Floor))
}
