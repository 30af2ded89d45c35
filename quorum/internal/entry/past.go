package entry

import "github.com/warrenmq/warren/internal/codec"

// The types in this file are for a queue that keeps its past. See package history.

// Retention says for how long a queue keeps settled messages, and how many bytes of them, which may be
// Unlimited. With the zero value it keeps none.
type Retention struct{ Age, Bytes int64 }

// A Client is who did something, as a trace shows it. The zero value is unknown.
type Client struct{ User, Name string }

// CodeOptional encodes or decodes a client, which takes no room if it is unknown.
func (who *Client) CodeOptional(c *codec.Coder) {
	codec.Optional(c, tagClient, who, func() { codec.Text(c, &who.User, &who.Name) })
}

// Identify names the client whose publishes follow on the lane.
type Identify struct{ Client Client }

func (*Identify) op() op { return opIdentify }

func (i *Identify) code(c *codec.Coder) { i.Client.CodeOptional(c) }

// A Selection chooses settled messages: those that were published from Since to Until, both included, and
// that have the MessageID, unless that is empty.
type Selection struct {
	Since, Until int64
	MessageID    string
}

// GiveWay drops the chunks of the past that are numbered up to Through, to free disk space.
type GiveWay struct{ Through uint64 }

func (*GiveWay) op() op { return opGiveWay }

func (g *GiveWay) code(c *codec.Coder) { codec.Uint(c, &g.Through) }

// SealChunk is the leader's own. It moves a chunk's journal out of memory. Its body is the chunk's page.
type SealChunk struct{ Chunk uint64 }

func (*SealChunk) op() op { return opSealChunk }

func (s *SealChunk) code(c *codec.Coder) { codec.Uint(c, &s.Chunk) }

// A Settled is a message of the past, with about what it takes in the log.
type Settled struct {
	Message ID
	Bytes   uint32
}

// Feed is the leader's own. It gives a rewind its next messages, if the last that it was given is After.
// With none, it ends the rewind.
type Feed struct {
	Action   uint64
	After    ID
	Messages []Settled
}

func (*Feed) op() op { return opFeed }

func (f *Feed) code(c *codec.Coder) {
	codec.Uint(c, &f.Action)
	codec.Uint(c, &f.After)
	codec.List(c, &f.Messages, func(s *Settled) {
		codec.Uint(c, &s.Message)
		codec.Uint(c, &s.Bytes)
	})
}
