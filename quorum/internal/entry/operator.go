package entry

import "github.com/warrenmq/warren/internal/codec"

// The commands in this file are an operator's. They travel on a lane like a client's.

// Mark changes nothing. Its reply names its entry, which follows all that was confirmed before it was sent.
type Mark struct{}

func (*Mark) op() op { return opMark }

func (*Mark) code(*codec.Coder) {}

// A Verb is what an Act does with each of its messages.
type Verb uint8

// The verbs.
const (
	Move    Verb = iota + 1 // to the Act's Target
	Replay                  // to the queue that last dead-lettered it
	Discard                 // for good
	Wake                    // so that it is ready now
	Rewind                  // a copy of a settled one, to the Act's Target
)

// HasTarget reports whether all of the action's messages go to the Act's Target.
func (v Verb) HasTarget() bool { return v == Move || v == Rewind }

// Code encodes or decodes the verb, or 0 for none.
func (v *Verb) Code(c *codec.Coder) { codec.Enum(c, "verb", v, Rewind) }

// Act starts an action on messages that are in the queue now, and that no consumer holds.
type Act struct {
	Verb                     Verb
	Target                   uint64
	Ready, Delayed, Retrying bool // where to look
	All                      bool // or else only Messages
	Messages                 []ID
	Parked                   bool // it looks among those too

	// A Rewind takes none of those, but what Past selects. That was Expected messages when it was asked for.
	Past     Selection
	Expected uint64

	Client Client
}

func (*Act) op() op { return opAct }

func (a *Act) code(c *codec.Coder) {
	a.Code(c)
	if c.Decoding() && a.Verb == 0 {
		c.Input().FailUnknown("verb", 0)
	}
}

// Code encodes or decodes the command, or the zero Act of a queue that has had none.
func (a *Act) Code(c *codec.Coder) {
	a.Verb.Code(c)
	codec.Uint(c, &a.Target)
	c.Bool(&a.Ready, &a.Delayed, &a.Retrying, &a.All)
	codec.List(c, &a.Messages, func(id *ID) { codec.Uint(c, id) })
	OptionalFlag(c, tagActParked, &a.Parked)
	if c.Field(tagActPast, a.Verb == Rewind) {
		codec.Int(c, &a.Past.Since, &a.Past.Until)
		codec.Text(c, &a.Past.MessageID)
		codec.Uint(c, &a.Expected)
	} else {
		a.Past, a.Expected = Selection{}, 0
	}
	a.Client.CodeOptional(c)
}

// Halt makes the action of the given number take no more messages, and calls back those that are on their way.
type Halt struct{ Action uint64 }

func (*Halt) op() op { return opHalt }

func (h *Halt) code(c *codec.Coder) { codec.Uint(c, &h.Action) }

// Decline takes the place of a message on a queue's lane, and is answered as a refusal. The message may have
// been sent under the same number before. The target takes whichever comes first, so its answer settles where
// the message is.
type Decline struct{}

func (*Decline) op() op { return opDecline }

func (*Decline) code(*codec.Coder) {}
