package entry

import "github.com/warrenmq/warren/internal/codec"

// Modify adds annotations to the message of one of the lane's deliveries, ahead of the Settle that gives it back or rejects it.
type Modify struct {
	Delivery    uint64
	Annotations string // an encoded field table
}

func (*Modify) op() op { return opModify }

func (m *Modify) code(c *codec.Coder) {
	codec.Uint(c, &m.Delivery)
	codec.Text(c, &m.Annotations)
}
