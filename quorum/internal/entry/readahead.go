package entry

import "github.com/warrenmq/warren/internal/codec"

// ReadAhead asks for messages that the lane will hand to a client later, without waiting for a commit. They arrive
// as deliveries to Buffer, and stay the queue's until a HandOver. The reply counts the messages that are ready, these included.
type ReadAhead struct {
	Buffer   uint64 // from the lane's consumer numbers
	Consumer uint64 // whom they are for, or 0 for gets
	Count    uint64 // at most
	Leave    uint64 // so many must stay ready, besides one for each of the queue's consumers
	MaxBytes uint32 // of a message
	MinTTL   int64  // that a message must have left
}

func (*ReadAhead) op() op { return opReadAhead }

func (r *ReadAhead) code(c *codec.Coder) {
	codec.Uint(c, &r.Buffer, &r.Consumer, &r.Count, &r.Leave)
	codec.Uint(c, &r.MaxBytes)
	codec.Int(c, &r.MinTTL)
}

// HandOver says that a message which was read ahead has gone to a client, and so is a delivery like any other.
type HandOver struct {
	Delivery uint64
	Client   Client // of a get
}

func (*HandOver) op() op { return opHandOver }

func (h *HandOver) code(c *codec.Coder) {
	codec.Uint(c, &h.Delivery)
	h.Client.CodeOptional(c)
}

// GiveBack puts back all that was read ahead for a buffer and not handed over, whether or not it has reached the lane.
type GiveBack struct{ Buffer uint64 }

func (*GiveBack) op() op { return opGiveBack }

func (g *GiveBack) code(c *codec.Coder) { codec.Uint(c, &g.Buffer) }
