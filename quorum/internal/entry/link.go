package entry

import (
	"cmp"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/linkwire"
)

// A LinkKey names a link to a queue at either of its ends. The node that knows the user makes it.
type LinkKey struct {
	User uint32 // a hash of the user's name
	Name uint64 // a hash of that and of the link's name
}

// Compare orders keys.
func (k LinkKey) Compare(other LinkKey) int {
	return cmp.Or(cmp.Compare(k.User, other.User), cmp.Compare(k.Name, other.Name))
}

// Code encodes or decodes the key.
func (k *LinkKey) Code(c *codec.Coder) {
	codec.Uint(c, &k.User)
	codec.Uint(c, &k.Name)
}

// A LinkAttempt makes a consumer a link's. The zero value is for any other consumer.
type LinkAttempt struct {
	Key     LinkKey
	Attempt uint64
	Series  uint64 // for the numbers that it is given: random, and not 0
}

func (a *LinkAttempt) code(c *codec.Coder) {
	codec.Optional(c, tagLinkAttempt, a, func() {
		a.Key.Code(c)
		codec.Uint(c, &a.Attempt, &a.Series)
		if c.Decoding() && a.Series == 0 {
			c.Input().Fail()
		}
	})
}

// A LinkTicket comes with a message that a link publishes. The zero value is for any other message.
type LinkTicket struct {
	Key LinkKey
	linkwire.Ticket
	After uint64 // the number that the same channel sent to this queue before, or 0
}

func (t *LinkTicket) code(c *codec.Coder) {
	codec.Optional(c, tagLinkTicket, t, func() {
		t.Key.Code(c)
		codec.Uint(c, &t.Series, &t.Number, &t.Floor, &t.After)
		if c.Decoding() && !t.Valid() {
			c.Input().Fail()
		}
	})
}
