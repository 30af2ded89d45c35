package entry

import "github.com/warrenmq/warren/internal/codec"

// A Ticket numbers a restored message, so that a migration can send it again without doubling it.
// The zero value is no ticket.
type Ticket struct {
	Batch    uint64 // chosen at random by the sender
	Position uint16
}

func (t *Ticket) code(c *codec.Coder) {
	codec.Optional(c, tagTicket, t, func() {
		codec.Uint(c, &t.Batch)
		codec.Uint(c, &t.Position)
	})
}
