package history

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

// MaxSteps bounds a story. That of a message which is requeued without end keeps its first and its latest steps.
const MaxSteps = 200

// A Story is the steps of one message in one queue, in order.
type Story []Step

// with returns the story with one more step. The journal does not say who settled a delivery, since that is whoever got it.
func (s Story) with(step Step) Story {
	if n := len(s); n > 0 && s[n-1].Kind == Delivered && step.Kind != Delivered {
		step.Client = s[n-1].Client
	}
	if len(s) == MaxSteps {
		s = slices.Delete(s, MaxSteps/2, MaxSteps/2+1)
	}
	return append(s, step)
}

// Ended reports whether the message has left the queue.
func (s Story) Ended() bool { return len(s) > 0 && s[len(s)-1].Kind.Ends() }

// Code encodes or decodes the story.
func (s *Story) Code(c *codec.Coder) {
	codec.List(c, (*[]Step)(s), func(step *Step) { step.Code(c) })
}

// Encode returns the story as an entry.History has it. An empty one is empty.
func (s Story) Encode() string {
	if len(s) == 0 {
		return ""
	}
	c := codec.Encoder(nil)
	s.Code(c)
	return string(c.Encoded())
}

// DecodeStory is the inverse of Encode.
func DecodeStory(encoded string) (s Story, err error) {
	if encoded == "" {
		return nil, nil
	}
	c := codec.Decoder([]byte(encoded))
	s.Code(c)
	if err := c.Input().End(); err != nil {
		return nil, fmt.Errorf("a message's story: %w", err)
	}
	return s, s.Check()
}

// Check refuses a story that no queue could have told.
func (s Story) Check() error {
	if len(s) > MaxSteps+1 { // an export adds the first step to a story that has lost it
		return fmt.Errorf("%w: a story has %d steps", codec.ErrMalformed, len(s))
	}
	if i := slices.IndexFunc(s, func(step Step) bool { return step.Kind.Ends() }); i >= 0 && i < len(s)-1 {
		return fmt.Errorf("%w: a story goes on after its end", codec.ErrMalformed)
	}
	return nil
}
